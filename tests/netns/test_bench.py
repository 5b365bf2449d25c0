"""`pillion bench` on veth. The flood's pace is known, but no test depends on its being kept."""

import signal

import pytest

from onward import Pillion
from pillion_lab.flood import Flood, let_xdp_tx_arrive
from pillion_lab.waiting import wait_until

ACTIONS = ["drop", "pass", "tx", "redirect", "cpu"]
BRIEFLY = "--seconds", 0.1

pytestmark = pytest.mark.commands("ethtool")


@pytest.fixture
def pillion(build, testbed):
    return Pillion(build, testbed.dut)


def start_flood(testbed):
    """It has priority, so that a busy machine leaves no measurement without traffic."""
    running = Flood(testbed, "udp", rate=5000, seconds=120, port=9)
    testbed.peer.run(["renice", "-n", -20, "-p", running.process.pid], check=False)
    return running


@pytest.fixture
def flood(testbed):
    running = start_flood(testbed)
    yield running
    running.stop()


def received(host, device):
    return int(host.run(["cat", f"/sys/class/net/{device}/statistics/rx_packets"]).stdout)


@pytest.mark.parametrize(("xdp_mode", "touch"), [("native", "yes"), ("generic", "no")])
def test_it_goes_through_every_action(testbed, pillion, flood, xdp_mode, touch):
    let_xdp_tx_arrive(testbed)
    report = pillion.json("bench", "--xdp", xdp_mode, "--touch", touch, *BRIEFLY)
    results = report["results"]
    assert (report["mode"], report["driver"]) == (xdp_mode, "veth")
    assert [(r["action"], r["touch"]) for r in results] == [(a, touch == "yes") for a in ACTIONS]
    for result in results:
        assert 0 < result["packets_per_second"] <= result["received_per_second"]
        assert 42 <= result["bits_per_second"] / result["packets_per_second"] / 8 <= 70
        by_queue = sum(queue["received_per_second"] for queue in result["queues"])
        assert by_queue == pytest.approx(result["received_per_second"])
    counted = sum(result["received_per_second"] * result["seconds"] for result in results)
    leaving = [result for result in results if result["action"] in ("tx", "redirect")]
    returned = sum(result["packets_per_second"] * result["seconds"] for result in leaving)
    assert counted <= flood.stop().sent
    assert returned <= received(testbed.peer, testbed.peer.interface.name)
    assert testbed.dut.xdp_program() is None


def test_frames_that_do_not_leave_are_a_failure_only_if_asked_for(pillion, flood):
    result = pillion.run("bench", "--touch", "no", "--per-queue", *BRIEFLY)
    rows = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines()[3:]}
    assert float(rows["drop"][1]) > 0
    assert rows["queue"][:2] == ["0", "cpu"]
    for _, packets, bits, arrived, *remark in (rows["tx"], rows["redirect"]):
        assert (packets, bits, remark) == ("-", "-", ["not", "delivered"])
        assert float(arrived) > 0
    assert result.stderr.count("ethtool -K PEER gro on") == 2
    pillion.run("bench", "--actions", "tx", "--touch", "yes", *BRIEFLY, status=1)


def test_it_redirects_to_another_interface(testbed, pillion, flood):
    dut = testbed.dut
    dut.run(["ip", "link", "add", "out", "type", "veth", "peer", "name", "sink"])
    dut.run(["ethtool", "-K", "sink", "gro", "on"])
    flags = "--actions", "redirect", "--to", "out", *BRIEFLY
    assert "ip link set dev out up" in pillion.run("bench", *flags, status=1).stderr
    for device in ("out", "sink"):
        dut.run(["ip", "link", "set", device, "up"])

    report = pillion.json("bench", *flags)
    delivered = {r["touch"]: r["packets_per_second"] * r["seconds"] for r in report["results"]}
    assert (report["mode"], report["to"], list(delivered)) == ("native", "out", [False, True])
    assert 0 < min(delivered.values()) < sum(delivered.values()) <= received(dut, "sink")
    assert "xdp" not in dut.run(["ip", "link", "show", "out"]).stdout


def test_without_traffic_it_says_what_to_send(testbed, pillion):
    result = pillion.run("bench", "--wait", 0.01, status=1)
    waiting, failure = result.stderr.splitlines()
    assert result.stdout == ""
    assert "waiting up to 0.01 s" in waiting
    assert "no traffic arrives on dut0" in failure
    assert testbed.dut.interface.mac in failure


def test_it_goes_on_after_a_pause_in_the_traffic(testbed, pillion, flood):
    bench = testbed.dut.start(pillion.command("bench", "--wait", 60, "--seconds", 0.15))
    bench.wait_for_line("packets/s")
    flood.stop()
    wait_until(lambda: "waiting" in bench.stderr.split("warning")[-1], "it to wait", timeout=20)
    rows = bench.stdout.count("\n")
    again = start_flood(testbed)
    wait_until(lambda: bench.stdout.count("\n") > rows, "another result", timeout=20)
    assert "no traffic" not in bench.stdout
    bench.stop()
    again.stop()


def test_it_ends_with_the_traffic(testbed, pillion, flood):
    bench = testbed.dut.start(pillion.command("bench", "--wait", 0, *BRIEFLY))
    bench.wait_for_line("packets/s")
    flood.stop()
    assert bench.wait() == 1
    assert bench.stdout.count("no traffic") == bench.stderr.count("no traffic") == 1


def test_nothing_stays_after_a_signal(testbed, pillion, flood):
    for ending in (signal.SIGINT, signal.SIGKILL):
        bench = testbed.dut.start(pillion.command("bench", "--actions", "drop", "--seconds", 100))
        bench.wait_for_line("packets/s")
        assert testbed.dut.xdp_program() is not None
        bench.send_signal(signal.SIGTSTP)
        bench.send_signal(ending)
        assert bench.wait() == -ending
        wait_until(lambda: testbed.dut.xdp_program() is None, "the program to go", timeout=20)


def test_it_measures_a_pipeline_and_replaces_no_program(build, testbed, pillion, flood):
    pillion.run("attach", "--xdp", "generic")
    before = testbed.dut.xdp_program()
    report = pillion.json("bench", *BRIEFLY)
    [result] = report["results"]
    assert (report["mode"], result["action"]) == ("generic", "pipeline")
    assert 0 < result["packets_per_second"] * result["seconds"] <= flood.stop().sent
    assert 42 <= result["bits_per_second"] / result["packets_per_second"] / 8 <= 70
    for flags in (["--actions", "drop"], ["--touch", "no"], ["--xdp", "native"]):
        assert "pillion save --dev dut0" in pillion.run("bench", *flags, status=1).stderr
    assert testbed.dut.xdp_program() == before

    pillion.run("detach")
    foreign = build / "tests/netns/foreign.bpf.o"
    testbed.dut.run(["ip", "link", "set", "dut0", "xdpgeneric", "obj", foreign, "sec", "xdp"])
    before = testbed.dut.xdp_program()
    assert "xdpgeneric off" in pillion.run("bench", "--force", status=1).stderr
    assert testbed.dut.xdp_program() == before


def test_the_operators_session_needs_force_only_where_it_is_at_risk(build, testbed):
    dut = testbed.dut
    for command in [
        "link add other up type veth peer name far",
        "link set far up",
        "address add 198.19.1.1/24 dev other",
        "link add link dut0 name upper up type macvlan",
        "address add 198.19.2.1/24 dev upper",
    ]:
        dut.run(["ip", *command.split()])

    def refuses(client, server, *flags):
        session = ["env", f"SSH_CONNECTION={client} 50000 {server} 22"]
        errors = Pillion(build, dut, session).run("bench", "--wait", 0, *flags, status=1).stderr
        assert ("give --force" in errors) != ("no traffic" in errors)
        return "give --force" in errors

    direct = testbed.peer.address(), dut.address()
    assert refuses(*direct)
    assert refuses(testbed.peer.address(6), dut.address(6))
    assert refuses("198.19.2.2", "198.19.2.1")
    assert refuses(testbed.peer.address(), "198.19.1.1")
    assert not refuses("198.19.1.2", "198.19.1.1")
    assert not refuses("127.0.0.1", "127.0.0.1")
    assert not refuses(*direct, "--force")
    assert not refuses(*direct, "--actions", "pass")


@pytest.mark.unsanitized("the sanitizer's runtime must be the first library")
def test_a_driver_that_restarts_draws_a_warning(build, testbed):
    preload = f"LD_PRELOAD={build}/tests/netns/attach/libmodel-driver.so"
    pillion = Pillion(build, testbed.dut, ["env", preload])
    warning = "makes i40e restart the queues or the link of dut0"
    assert warning in pillion.run("bench", "--wait", 0, status=1).stderr
    assert warning not in pillion.run("bench", "--wait", 0, "--xdp", "generic", status=1).stderr


def test_native_mode_is_given_up_only_if_it_was_not_asked_for(build, testbed):
    testbed.dut.run(["ip", "link", "add", "link", "dut0", "name", "upper", "up", "type", "macvlan"])
    upper = Pillion(build, testbed.dut, where=["--dev", "upper"])
    assert upper.json("bench", "--wait", 0, status=1)["mode"] == "generic"
    refusal = upper.run("bench", "--xdp", "native", status=1).stderr
    assert "native" in refusal
    assert "no traffic" not in refusal


def test_bad_input_is_refused(pillion):
    for status, cause, *flags in [
        (2, "not 'drop,'", "--actions", "drop,"),
        (2, "not 'maybe'", "--touch", "maybe"),
        (2, "--to needs", "--actions", "tx", "--to", "lo"),
        (2, "--cpu needs", "--actions", "tx", "--cpu", 0),
        (1, "no CPU 1023", "--cpu", 1023),
        (1, "no Ethernet interface", "--to", "lo"),
    ]:
        assert cause in pillion.run("bench", *flags, status=status).stderr
