"""A real TRex on a veth. PILLION_TREX names the directory that holds _t-rex-64."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from described import FRAMES, PACKET_LOADS, check_packet_load
from pillion_lab.errors import LabError
from pillion_lab.flood import let_xdp_tx_arrive, route_spoofed
from pillion_lab.guard import Guard
from pillion_lab.traffic import devices, trex_server
from pillion_lab.traffic.generator import Pace
from pillion_lab.traffic.loads import LOADS
from pillion_lab.traffic.target import target_in
from pillion_lab.traffic.trex import Trex, TrexOptions
from pillion_lab.traffic.trex_server import TrexServer, configuration
from pillion_lab.waiting import wait_until

pytestmark = [
    pytest.mark.outside("TRex", variable="PILLION_TREX"),
    pytest.mark.usefixtures("build"),
    pytest.mark.commands("ethtool", "ss"),
    pytest.mark.slow,
]


@pytest.fixture
def xdp_mode():
    return "native"


@pytest.fixture
def options():
    return TrexOptions(str(Path(os.environ["PILLION_TREX"]).absolute()))


@pytest.fixture
def trex(testbed, options):
    with Trex(testbed.peer, options=options) as generator:
        yield generator


@pytest.fixture
def guard(testbed):
    return Guard(testbed.dut).attach("native", "--capacity", 1024)


@pytest.mark.kernel_tcp(0)
def test_packet_loads_are_as_described(testbed, trex, family):
    narrow = {4: "198.19.7.8/29", 6: "fd00:f100::7:8/125"}[family]
    for name in PACKET_LOADS:
        _, packets = check_packet_load(testbed, trex, name, target_in(testbed, family))
        assert len({packet.src for packet in packets}) > FRAMES / 2
        assert len({packet.sport for packet in packets}) > FRAMES / 2
    check_packet_load(testbed, trex, "imix", target_in(testbed, family, sources=narrow, vlan=7))


def test_the_guard_counts_what_trex_says_it_sent(testbed, trex, guard, family):
    target = target_in(testbed, family)
    dropped = devices.drop(guard, target)
    for name in ("udp-flood", "syn-flood", "imix"):
        before = dropped()
        report = trex.send(LOADS[name], target, Pace(60, rate=20_000, count=12_000))
        assert (report.sent, report.returned, dropped() - before) == (12_000, 0, 12_000)


def test_the_scrubber_returns_every_frame(testbed, trex, guard, family):
    let_xdp_tx_arrive(testbed)
    target = devices.scrub(guard, target_in(testbed, family), testbed.peer.interface.mac)
    report = trex.send(LOADS["imix"], target, Pace(60, rate=1000, count=120, drain=1))
    assert (report.sent, report.returned, report.errors) == (120, 120, 0)


def test_syns_are_answered_and_astf_fetches_from_the_httpd(testbed, trex, httpd, family):
    route_spoofed(testbed)
    target = target_in(testbed, family, path="/small")
    # The lab first learns the length of a response, in one more request.
    for name, connections in (("http-close", 201), ("http-keep-alive", 7)):
        before = httpd.counters()
        load = replace(LOADS[name], connections=6)
        report = trex.send(load, target, Pace(60, rate=500, count=200, drain=5))
        grown = {key: value - before[key] for key, value in httpd.counters().items()}
        assert (report.sent, report.answered, report.errors) == (200, 200, 0)
        assert (grown["http_responses_2xx"], grown["http_connections"]) == (201, connections)
    with pytest.raises(LabError, match="404"):
        trex.send(LOADS["http-close"], replace(target, path="/no"), Pace(1))
    report = trex.send(LOADS["syn-flood"], target, Pace(60, rate=1000, count=100, drain=0.5))
    assert (report.answered >= 100, report.returned) == (True, 0)


@pytest.mark.parametrize("name", ["http-close", "http-keep-alive"])
def test_astf_in_a_closed_loop_ends_with_its_time_or_when_stopped(testbed, trex, httpd, name):
    route_spoofed(testbed)
    target = target_in(testbed, path="/small")
    run = trex.start(LOADS[name], target, Pace(3000))
    wait_until(lambda: httpd.counters()["http_requests"] > 1000, "the load", 60)
    report = run.stop()
    assert 900 < report.answered <= httpd.counters()["http_requests"]
    assert report.errors == 0
    assert trex.send(LOADS[name], target, Pace(1)).answered > 0


@pytest.mark.kernel_tcp(0)
def test_the_server_is_out_of_reach_and_leaves_nothing(testbed, trex):
    def links():
        return testbed.peer.run(["ip", "-details", "link"]).stdout

    before, had_runtime_files = links(), Path("/run/dpdk").exists()
    run = trex.start(LOADS["udp-flood"], target_in(testbed), Pace(3000, rate=100))
    [server] = [each for each in testbed.peer.processes if "_t-rex-64" in each.command]
    inside = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
    assert ":4501" in testbed.peer.run([*inside, "ss", "-ltn"]).stdout
    addresses = json.loads(testbed.peer.run([*inside, "ip", "-json", "address"]).stdout)
    assert {link["ifname"] for link in addresses if link["addr_info"]} == {"lo"}
    assert testbed.peer.run(["ss", "-Hltn"]).stdout == ""
    assert run.stop().sent < 300_000
    trex.close()
    assert not server.running
    wait_until(lambda: links() == before, "the macvlan to go")
    assert Path("/run/dpdk").exists() == had_runtime_files


@pytest.mark.kernel_tcp(0)
def test_a_running_server_is_used_and_not_taken_from_another_user(testbed, options):
    peer, target = testbed.peer, target_in(testbed)
    trex = Trex(peer, options=replace(options, running=True))
    with pytest.raises(LabError, match="no TRex listens on port 4501"):
        trex.send(LOADS["udp-flood"], target, Pace(1))

    config = configuration(
        options, peer.interface.mac, target.mac, [min(os.sched_getaffinity(0))], 0
    )
    config |= {"interfaces": [peer.interface.name, "dummy"]}
    (file := testbed.scratch / "trex.yaml").write_text(json.dumps([config]))
    command = ["env", "-C", options.directory, "timeout", 300, "./_t-rex-64", "-i", "--software"]
    command += ["--no-key", "--iom", 0, "--no-watchdog", "--cfg", "/dev/fd/9"]
    hide_run = 'exec 9<"$0"; mount -t tmpfs run /run; exec "$@"'
    private_run = ["unshare", "--mount", "sh", "-ec", hide_run, file]
    server = peer.start([*private_run, *command], env={"LD_LIBRARY_PATH": "."})
    wait_until(lambda: ":4501" in peer.run(["ss", "-ltn"]).stdout, "TRex to listen", 120)
    check_packet_load(testbed, trex, "imix", target)
    run = trex.start(LOADS["udp-flood"], target, Pace(3000, rate=100))
    with pytest.raises(LabError, match=r"(?i)owned|taken"):
        trex.send(LOADS["udp-flood"], target, Pace(1))
    run.stop()
    trex.close()
    assert server.running
    server.kill()


def test_an_idle_server_ends_by_itself_and_fails_nothing(testbed, options, monkeypatch):
    monkeypatch.setattr(trex_server, "_IDLE_SECONDS", 1)
    mac = testbed.dut.interface.mac
    server = TrexServer(testbed.peer, options, [], stateful=False, next_mac=mac, seconds=1)
    wait_until(lambda: not server.process.running, "TRex to end", 60)
    server.stop()
    testbed.finish_processes()
