"""The pipeline that stays: attaching it, the programs that join it, and detaching it."""

import json
import signal

import pytest

from attached import SMALL_LISTS, nothing_passes, refusal, udp_path
from deployed import add_macvlan, assert_serves_anew, httpd_command, start_listening
from pillion_lab.guard import Guard
from pillion_lab.host import Interface
from pillion_lab.namespace import NamespaceHost
from transfers import assert_serves

with_resets = pytest.mark.kernel_tcp(connections=0)


@pytest.fixture
def guard(build, testbed):
    return Guard(testbed.dut, build)


@pytest.fixture
def serve(build, testbed):
    return lambda *flags: start_listening(testbed.dut, httpd_command(build, testbed, *flags))


@pytest.mark.matrix(xdp_mode="native")
def test_it_stays_in_its_mode_until_it_is_detached(build, testbed, guard, xdp_mode, platform):
    def assert_warns_only_of_a_restart(result):
        restarts = xdp_mode == "native" and platform is not None and platform.nic == "igb"
        warnings = ["makes igb restart" in line for line in result.stderr.splitlines()]
        assert warnings == [True] * restarts, result.stderr

    assert_warns_only_of_a_restart(guard.run("attach", "--xdp", xdp_mode, *SMALL_LISTS))
    first = testbed.dut.xdp_program()
    assert first.mode == xdp_mode

    other = {"native": "generic", "generic": "native"}[xdp_mode]
    server = testbed.dut.run(httpd_command(build, testbed, "--xdp", other), check=False)
    for text in (refusal(guard, "attach", "--xdp", other), server.stderr):
        assert f"attached with --xdp {xdp_mode}" in text
        assert "'pillion detach'" in text
    assert testbed.dut.xdp_program() == first

    guard.run("attach")
    second = testbed.dut.xdp_program()
    assert (second.id != first.id, second.mode) == (True, xdp_mode)
    assert_warns_only_of_a_restart(guard.run("detach"))
    assert testbed.dut.xdp_program() is None
    assert "nothing to detach" in refusal(guard, "detach")


def rings_of(testbed):
    def bpftool(*words):
        return json.loads(testbed.dut.run(["bpftool", "--json", *words]).stdout)

    ids = bpftool("prog", "show", "id", testbed.dut.xdp_program().id)["map_ids"]
    [relays] = [each for each in ids if bpftool("map", "show", "id", each)["name"] == "relays"]
    return [entry for entry in bpftool("map", "dump", "id", relays) if "error" not in str(entry)]


@pytest.mark.slow
@pytest.mark.commands("bpftool")
@with_resets
def test_programs_come_and_go_and_the_dead_leave_no_effect(testbed, guard, serve):
    guard.attach("native", *SMALL_LISTS)
    program = testbed.dut.xdp_program()
    with udp_path(testbed) as (sender, receiver):
        for turn in range(10):  # more than there are seats
            server = serve("--port", 8000 + turn, "--drop-udp")
            assert_serves_anew(testbed.peer, testbed.dut.address(), 8000 + turn)
            with nothing_passes(sender, receiver):
                pass
            assert turn > 0 or len(rings_of(testbed)) == 1
            server.send_signal(signal.SIGTERM if turn % 9 == 0 else signal.SIGKILL)
            server.wait()

            receiver.settimeout(10)
            sender.send(b"again")
            assert receiver.recv(10) == b"again"
            with pytest.raises(ConnectionRefusedError):
                testbed.peer.connect(testbed.dut.address(), 8000 + turn)
    assert testbed.dut.xdp_program() == program
    assert rings_of(testbed) == []


@pytest.mark.link(queues=2)
@pytest.mark.kernel_tcp(connections=1)
def test_detaching_names_the_living_programs_and_needs_force(testbed, guard, serve):
    guard.attach("native", *SMALL_LISTS)
    living, dead = serve("--queues", 0), serve("--queues", 1, "--port", 81)
    dead.kill()
    with testbed.peer.connect(testbed.dut.address(), 80) as connection:
        text = refusal(guard, "detach")
        assert f"in use by pillion-httpd (pid {living.pid}); stop that first" in text
        assert "--force" in text
        assert_serves(connection)

    assert f"(pid {living.pid}); restart" in guard.run("detach", "--force").stderr
    assert testbed.dut.xdp_program() is None
    assert "restart this program" in living.wait_for_line("the pipeline was detached from dut0")
    assert_serves_anew(testbed.peer, testbed.dut.address())

    # Its end does not touch the next pipeline.
    guard.attach("native", *SMALL_LISTS)
    assert living.stop() == 0
    guard.run("detach")


def test_a_servers_own_pipeline_is_neither_replaced_nor_detached(testbed, guard, serve):
    serve()
    program = testbed.dut.xdp_program()
    for command in (["attach"], ["detach"], ["detach", "--force"]):
        assert "belongs to the programs that run there" in refusal(guard, *command)
    guard.run("admit", "--user", "nobody")
    assert testbed.dut.xdp_program() == program


def test_someone_elses_program_stays(build, testbed, guard):
    foreign = build / "tests/netns/foreign.bpf.o"
    testbed.dut.run(["ip", "link", "set", "dut0", "xdpgeneric", "obj", foreign, "sec", "xdp"])
    program = testbed.dut.xdp_program()
    for command in (["attach"], ["attach", "--xdp", "native"], ["detach"], ["detach", "--force"]):
        assert "'foreign'" in refusal(guard, *command)
    assert testbed.dut.xdp_program() == program


@pytest.mark.link(queues=2)
@pytest.mark.commands("ethtool")
def test_the_fallback_to_generic_mode_is_reported_and_can_be_forbidden(testbed, guard):
    testbed.dut.run(["ethtool", "-L", "dut0", "rx", 1])
    assert "give it more queues" in refusal(guard, "attach", "--xdp", "native", *SMALL_LISTS)
    assert testbed.dut.xdp_program() is None
    assert "warning: using generic XDP on dut0" in guard.run("attach", *SMALL_LISTS).stderr
    assert testbed.dut.xdp_program().mode == "generic"


def test_kinds_of_device(build, testbed):
    testbed.dut.run(["ip", "tuntap", "add", "tun0", "mode", "tun"])
    tun = NamespaceHost(testbed.dut.namespace, Interface("tun0", "", "", ""), testbed.scratch)
    assert "not an Ethernet interface" in refusal(Guard(tun, build), "attach")

    macvlan = Guard(add_macvlan(testbed, 11), build)
    assert "only generic XDP" in refusal(macvlan, "attach", "--xdp", "native")
    assert macvlan.run("attach", *SMALL_LISTS).stderr == ""


@pytest.mark.unsanitized("the sanitizer's runtime must be the first library")
def test_a_driver_that_restarts_draws_a_warning_first(build, testbed):
    preload = f"LD_PRELOAD={build}/tests/netns/attach/libmodel-driver.so"
    guard = Guard(testbed.dut, build, ["env", preload])
    warning = "native XDP makes i40e restart the queues or the link of dut0"

    powerless = Guard(testbed.dut, build, ["setpriv", "--bounding-set=-all", "env", preload])
    assert warning in refusal(powerless, "attach").splitlines()[0]
    assert f"attaching {warning}" in guard.run("attach", *SMALL_LISTS).stderr
    assert guard.run("attach").stderr == ""
    assert f"detaching {warning}" in guard.run("detach").stderr
    assert guard.run("attach", "--xdp", "generic", *SMALL_LISTS).stderr == ""
    assert guard.run("detach").stderr == ""


@pytest.mark.commands("setpriv")
def test_the_doctor_knows_a_pipeline_without_programs(build, testbed, guard):
    guard.attach("generic", *SMALL_LISTS)
    text = " ".join(guard.run("doctor").stdout.split())
    assert "attached in generic mode, and stays" in text
    assert "detach the pipeline, and attach it with --xdp native" in text

    stranger = Guard(testbed.dut, build, ["setpriv", "--reuid", 12345])
    text = " ".join(testbed.dut.run(stranger.command("doctor"), check=False).stdout.split())
    assert "that of 'pillion attach', or someone else's" in text


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--capacity", 0], 2, "--capacity"),
        (["--xdp", "offload"], 2, "native or generic"),
        (["--owner", "no such user"], 1, "no user is named"),
        (["--owner", 2**32], 1, "no user is named"),
    ],
)
def test_bad_flags_attach_nothing(testbed, guard, flags, status, cause):
    assert cause in guard.run("attach", *flags, status=status).stderr
    assert testbed.dut.xdp_program() is None
