"""A program's own stage, through libpillion, and the example that sheds new connections."""

import errno
import re
import signal

import pytest

import veth_only
from pillion_lab.bpf import Action
from pillion_lab.waiting import wait_until
from staging import DROP, PRELUDE, Staging, assert_sheds, compile_stage, marked_syn

pytestmark = pytest.mark.link(queues=2)


@pytest.fixture
def staging(build, testbed):
    return Staging(testbed.dut, build)


@pytest.fixture
def start(build, testbed):
    """Runs stages/stager.c up to its first wait, which it gets at the end if it has none."""

    def start(*script, queue=0, device=testbed.dut.interface.name):
        program = build / "tests/netns/stages/stager"
        process = testbed.dut.start([program, device, queue, *script, "await", "end"])
        process.wait_for_line("awaiting", timeout=30)
        return process

    return start


def resume(process):
    process.send_signal(signal.SIGUSR1)
    process.wait_for_line("awaiting end", timeout=30)


def outcomes(process):
    words = [line.split() for line in process.stdout.splitlines()]
    return [int(outcome) for verb, outcome in words if not verb.startswith("await")]


def acts(staging):
    return staging.test_run(marked_syn()).action == Action.DROP


@pytest.mark.link(queues=1)
def test_the_example_sheds_new_connections_while_it_is_overloaded(
    build, testbed, staging, xdp_mode
):
    arguments = [testbed.dut.interface.name, 7, 2, build / "examples/shed.bpf.o", xdp_mode]
    server = testbed.dut.start([build / "examples/shed", *arguments])
    assert_sheds(testbed, server, staging.counted)


@veth_only.opens_bpf_objects
def test_a_dead_programs_stage_does_nothing_though_its_seat_is_taken_again(staging, start):
    staging.attach()
    owner = start("memory", staging.probe)
    staging.order(DROP)
    staging.run("attach")
    assert acts(staging)
    shown = staging.show()
    assert (shown["name"], shown["owner_pid"], shown["active"]) == ("stager", owner.pid, True)

    owner.kill()
    wait_until(lambda: not acts(staging), "the stage to end with its program")
    heir = start("await", "turn", "file", staging.probe)
    assert not acts(staging)
    assert "does nothing, since the program" in staging.run("stage show").stdout
    resume(heir)
    assert staging.show()["owner_pid"] == heir.pid
    assert not any(staging.read("orders"))


@veth_only.opens_bpf_objects
def test_stopping_ends_it_though_a_child_lives_on(staging, start):
    staging.attach()
    owner = start("file", staging.probe, "fork", "-", "await", "turn", "stop", "-")
    staging.order(DROP)
    assert acts(staging)
    resume(owner)
    assert not acts(staging)
    staging.run("stage load", staging.probe)
    assert not any(staging.read("orders"))


def test_a_second_program_and_the_command_are_told_whose_it_is(staging, start):
    owner = start("file", staging.probe, "map", "orders", "await", "turn", "map", "orders")
    rival = start("file", staging.probe, "map", "orders", "await", "turn", "file", staging.probe,
                  queue=1)  # fmt: skip
    assert outcomes(rival) == [-errno.EBUSY, outcomes(owner)[1]]
    cause = f"has 'probe.bpf.o', from the program with pid {owner.pid}"
    assert cause in rival.stderr
    assert cause in staging.run("stage load", staging.probe, status=1).stderr

    staging.run("stage unload")
    resume(rival)
    resume(owner)
    assert outcomes(rival)[-1] == 0
    assert outcomes(owner)[-1] == staging.map_ids()["orders"] != outcomes(owner)[1]


def test_a_program_reloads_its_own_and_keeps_its_maps(staging, start):
    owner = start("file", staging.probe, "map", "orders", "file", staging.changed_probe,
                  "map", "orders", "map", ".bss", "map", "sockets")  # fmt: skip
    maps = staging.map_ids()
    assert outcomes(owner) == [0, maps["orders"], 0, maps["orders"], maps[".bss"], -errno.ENOENT]


def test_without_privileges_it_uses_the_maps_of_the_commands_stage(staging, start):
    program = start("map", "counters", "drop", "nobody", "await", "turn", "map", "counters",
                    "memory", "/bin/sh")  # fmt: skip
    staging.run("stage load", staging.probe)
    resume(program)
    assert outcomes(program) == [-errno.ENOENT, 0, staging.map_ids()["counters"], -errno.EPERM]
    assert "load it before pillion_drop_privileges" in program.stderr


@veth_only.opens_bpf_objects
def test_a_program_leaves_the_commands_stage_alone(staging, start):
    staging.attach().run("stage load", staging.probe)
    staging.order(DROP)
    program = start("file", staging.changed_probe, "stop", "-")
    assert outcomes(program) == [-errno.EBUSY, 0]
    assert "from 'pillion stage load'" in program.stderr
    assert acts(staging)


@pytest.mark.commands("clang")
def test_failures_reach_the_log(staging, start, tmp_path):
    source = "PILLION_STAGE(frame, packet) { return *(char *)(long)frame->data; }"
    unchecked = compile_stage(tmp_path / "mine.o", PRELUDE + source)
    program = start("file", unchecked, "file", "/bin/sh", "file", tmp_path / "absent")
    assert outcomes(program) == [-errno.EACCES, -errno.ENOEXEC, -errno.ENOENT]
    for words in f"verifier: ; {source[:28]}", "invalid access to packet", "no BPF", "No such file":
        assert words in program.stderr
    assert staging.show() is None

    without_xdp = start("file", staging.probe, "map", "orders", device="-")
    assert outcomes(without_xdp) == [-errno.EOPNOTSUPP] * 2


def test_the_page_quotes_the_example_as_it_is(pytestconfig):
    sources = [path.read_text() for path in (pytestconfig.rootpath / "examples").glob("shed*.c")]
    quotes = re.findall(
        r"```c\n(.*?)```", (pytestconfig.rootpath / "docs/stage.md").read_text(), re.S
    )
    assert quotes
    for quote in quotes:
        assert any(quote in source for source in sources), quote
