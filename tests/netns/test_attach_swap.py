"""Swapping the program: what it keeps, and which builds may do it."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

import veth_only
from attached import (
    NO_ADMIN,
    SMALL_LISTS,
    SOURCE,
    blocked,
    capacity,
    nothing_passes,
    refusal,
    udp_path,
)
from deployed import FEWEST, as_user, assert_serves_anew, httpd_command, start_listening, unused_uid
from pillion_lab.bpf import BpfObject
from pillion_lab.guard import Guard
from pillion_lab.waiting import wait_until
from transfers import assert_serves

pytestmark = pytest.mark.commands("setpriv")

OTHER_BUILDS = {"next-layout": "maps of layout ", "larger-values": "a map 'counters' that is not"}
COMMANDS = [
    ["attach"],
    ["detach"],
    ["admit", "--user", "nobody"],
    ["block add", SOURCE],
    ["block list"],
    ["rule add", "drop", "--proto", "udp"],
    ["rule list"],
    ["confirm"],
    ["status"],
    ["stats", "--interval", 0],
]


@pytest.fixture
def guard(build, testbed):
    return Guard(testbed.dut, build)


def run_other(build, testbed, name, *words):
    program = build / f"tests/netns/attach/pillion-{name}"
    return testbed.dut.run([program, *words, "--dev", "dut0"], check=False)


def dropped_in_all(guard):
    lines = guard.run("metrics").stdout.splitlines()
    [line] = [each for each in lines if 'reason="blocked"' in each and "bytes" not in each]
    return int(line.split()[-1])


def test_reloading_and_upgrading_lose_no_state_and_pass_no_packet(build, testbed, guard, xdp_mode):
    guard.attach(xdp_mode, *SMALL_LISTS)
    server = start_listening(testbed.dut, httpd_command(build, testbed))
    with udp_path(testbed) as path, testbed.peer.connect(testbed.dut.address(), 80) as connection:
        guard.run("block add", SOURCE)
        with nothing_passes(*path) as sent:
            guard.run("rule add", "drop", "--proto", "udp", "--dport", 9)
            rules = guard.run("rule list").stdout
            for flags in ([], ["--capacity", 2000], []):
                before = testbed.dut.xdp_program()
                guard.run("attach", *flags)
                assert testbed.dut.xdp_program() != before
                assert_serves(connection)

            program = testbed.dut.xdp_program()
            for name, cause in OTHER_BUILDS.items():
                result = run_other(build, testbed, name, "attach")
                assert result.returncode == 1
                assert cause in result.stderr
            assert testbed.dut.xdp_program() == program
        assert_serves(connection)

    wait_until(lambda: dropped_in_all(guard) == len(sent), "every datagram to be counted")
    assert blocked(guard) == {f"{SOURCE}/32": len(sent)}
    assert capacity(guard) == 2000
    assert guard.run("rule list").stdout == rules
    assert "detached" not in server.stderr


@pytest.mark.link(queues=2)
def test_a_later_release_takes_over_under_running_servers(build, testbed, guard):
    def later(*words):
        result = run_other(build, testbed, "later-release", *words)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def total(counter):
        report = json.loads(later("stats", "--interval", 0, "--json"))
        return report["interfaces"][0]["verdicts"][counter]["total"]

    def serve(queue, *before):
        command = httpd_command(build, testbed, "--queues", queue, "--port", 8000 + queue)
        return start_listening(testbed.dut, [*before, *command])

    address = testbed.dut.address()
    guard.attach("native", *SMALL_LISTS)
    guard.run("rule add", "drop", "--proto", "udp", "--dport", 9)
    guard.run("stage load", build / "examples/shed.bpf.o")
    shown = [guard.run(verb).stdout for verb in ("rule list", "stage show")]
    serve(0)
    with udp_path(testbed) as path, testbed.peer.connect(address, 8000) as connection:
        # The package is upgraded before the pipeline is.
        later("block", "add", SOURCE)
        with nothing_passes(*path) as sent:
            later("attach")
        assert_serves(connection)

    wait_until(lambda: total("xdp_dropped_blocked") == len(sent), "every datagram to be counted")
    assert f"drops={len(sent)} " in later("block", "list")
    assert [later("rule", "list"), later("stage", "show")] == shown
    with testbed.peer.socket(kind=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"for the new code", (address, 7))
    wait_until(lambda: total("xdp_dropped_later") == 1, "the new reason to be counted")

    # The older server lends the later pipeline, but the older command would lose its map.
    serve(1, *NO_ADMIN)
    assert_serves_anew(testbed.peer, address, 8001)
    assert "a map 'later'" in refusal(guard, "attach")


def test_an_older_program_loads_no_stage_into_a_later_release(build, testbed):
    assert run_other(build, testbed, "later-release", "attach", *SMALL_LISTS).returncode == 0
    program = testbed.dut.xdp_program()
    shed = testbed.dut.start(
        [build / "examples/shed", "dut0", 80, 1, build / "examples/shed.bpf.o"]
    )
    shed.wait_for_line("a map 'later'", timeout=30)
    assert (shed.wait(), testbed.dut.xdp_program()) == (1, program)


@pytest.mark.unsanitized("the sanitizer's runtime must be the first library")
@veth_only.reads_processes
def test_a_program_that_starts_during_a_swap_can_lend_the_new_one(build, testbed, guard):
    guard.attach("native", *SMALL_LISTS)
    program = testbed.dut.xdp_program()
    preload = f"LD_PRELOAD={build}/tests/netns/attach/liblate-socket.so"
    server = testbed.dut.start(["env", preload, *httpd_command(build, testbed)])
    status = Path(f"/proc/{server.pid}/status")
    wait_until(lambda: "(stopped)" in status.read_text(), "the server to take its seat")
    swap = testbed.dut.start(guard.command("attach"))
    wait_until(lambda: testbed.dut.xdp_program() != program, "the swap")
    server.send_signal(signal.SIGCONT)
    assert swap.wait() == 0
    Guard(testbed.dut, build, NO_ADMIN).run("block add", SOURCE)


def test_attaching_again_keeps_every_stage(build, guard):
    guard.attach("native", *SMALL_LISTS)
    guard.run("rule add", "drop", "--proto", "udp", "--dport", 9)
    guard.run("stage load", build / "examples/shed.bpf.o")
    guard.run("scrub add", 100, 200)
    guard.run("spread", "--cpus", min(os.sched_getaffinity(0)))

    def stages():
        # Linux's own frames may be counted meanwhile.
        spread = [row["cpu"] for row in json.loads(guard.run("spread", "--json").stdout)["cpus"]]
        return spread, [
            guard.run(verb).stdout for verb in ("rule list", "stage show", "scrub list")
        ]

    before = stages()
    guard.run("attach", "--capacity", 5)
    assert stages() == before


def assert_all_refuse(testbed, guard, cause):
    program = testbed.dut.xdp_program()
    for command in COMMANDS:
        text = refusal(guard, *command)
        assert cause in text
        assert "was left as it is" in text
    assert cause in " ".join(guard.run("doctor", status=1).stdout.split())
    assert testbed.dut.xdp_program() == program


@pytest.mark.parametrize(("name", "cause"), OTHER_BUILDS.items())
def test_another_builds_pipeline_is_refused_until_it_is_forced_off(
    build, testbed, guard, name, cause
):
    assert run_other(build, testbed, name, "attach", *SMALL_LISTS).returncode == 0
    assert_all_refuse(testbed, guard, cause)
    server = testbed.dut.run(httpd_command(build, testbed), check=False)
    assert server.returncode == 1
    assert cause in server.stderr
    guard.run("detach", "--force")
    assert testbed.dut.xdp_program() is None


@pytest.mark.commands("bpftool")
@veth_only.opens_bpf_objects
def test_an_unknown_stage_stops_commands_but_not_programs(build, testbed, guard):
    # The object's own maps for the stages that are off are there too, as a later build's may be.
    with BpfObject(build / "bpf/pipeline.bpf.o", {"stages": 1 << 30}) as loaded:
        details = Path(f"/proc/self/fdinfo/{loaded.program('pillion').descriptor}").read_text()
        number = re.search(r"prog_id:\s*(\d+)", details)[1]
        testbed.dut.run(["bpftool", "net", "attach", "xdpdrv", "id", number, "dev", "dut0"])
    assert_all_refuse(testbed, guard, "a stage that this build does not know")
    start_listening(testbed.dut, httpd_command(build, testbed))
    assert_serves_anew(testbed.peer, testbed.dut.address())
    # The server's answer is not the whole picture.
    for command in (["status"], ["stats", "--interval", 0], ["metrics"]):
        assert "was left as it is" in refusal(guard, *command)


def test_a_capacity_must_hold_what_is_there(testbed, guard):
    guard.attach("native", "--capacity", 3)
    guard.run("block add", "198.19.0.1", "fd00:1::/32")
    guard.run("allow add", "198.19.0.2")
    program = testbed.dut.xdp_program()
    assert "3 entries, which do not fit" in refusal(guard, "attach", "--capacity", 2)
    assert testbed.dut.xdp_program() == program

    refusal(guard, "block add", "198.19.0.3")
    guard.run("attach", "--capacity", 4)
    guard.run("block add", "198.19.0.3", "--confirm", 600)
    assert "awaits confirmation" in refusal(guard, "attach", "--capacity", 5)
    guard.run("attach")
    guard.run("confirm")
    assert list(blocked(guard)) == ["198.19.0.1/32", "198.19.0.3/32", "fd00:1::/32"]
    assert guard.run("allow list").stdout.startswith("198.19.0.2/32")


@pytest.mark.slow
def test_commands_that_race_all_take_effect(build, testbed, guard):
    def race(*commands):
        processes = [testbed.dut.start(guard.command(*command)) for command in commands]
        assert [(each.wait(), each.stderr) for each in processes] == [(0, "")] * len(commands)

    race(*[["attach", *SMALL_LISTS]] * 3)
    server = testbed.dut.start(httpd_command(build, testbed))
    race(
        ["attach"],
        ["block add", "198.19.0.1"],
        ["attach", "--capacity", 2000],
        ["rule add", "drop", "--proto", "udp", "--dport", 9],
        ["block add", "198.19.0.2"],
    )
    server.wait_for_line("listening on", timeout=30)
    assert_serves_anew(testbed.peer, testbed.dut.address())
    assert (list(blocked(guard)), capacity(guard)) == (["198.19.0.1/32", "198.19.0.2/32"], 2000)
    assert len(json.loads(guard.run("rule list", "--json").stdout)["rules"]) == 1


@pytest.mark.link(queues=2)
def test_a_servers_pipeline_takes_stages_and_is_still_lent(build, testbed, guard):
    starter = unused_uid()

    def serve(queue):
        command = httpd_command(build, testbed, "--queues", queue, "--port", 8000 + queue)
        granted = [*FEWEST, "ipc_lock", "perfmon"]
        return start_listening(testbed.dut, [*as_user(starter, granted), *command])

    first = serve(0)
    as_starter = Guard(testbed.dut, build, as_user(starter, []))
    assert "run it as root" in refusal(as_starter, "block add", SOURCE)
    with testbed.peer.connect(testbed.dut.address(), 8000) as connection:
        guard.run("block add", "198.19.0.1")
        Guard(testbed.dut, build, NO_ADMIN).run("rule add", "drop", "--proto", "udp")
        assert_serves(connection)

    as_starter.run("block add", SOURCE)
    stranger = Guard(testbed.dut, build, as_user(unused_uid(), []))
    assert "no permission" in refusal(stranger, "block list")
    second = serve(1)
    first.stop()
    assert list(blocked(as_starter)) == ["198.19.0.1/32", f"{SOURCE}/32"]
    second.kill()
    assert testbed.dut.xdp_program() is None
