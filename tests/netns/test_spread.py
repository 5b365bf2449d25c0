"""`pillion spread`: its verdicts under BPF_PROG_TEST_RUN, and where Linux then does its work."""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from scapy.layers.inet import ICMP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, ICMPv6ND_NS, IPv6ExtHdrDestOpt, fragment6
from scapy.layers.inet6 import IPv6ExtHdrFragment as FragmentHeader
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.packet import Raw
from scapy.utils import checksum

from onward import Pillion, cable, ip
from pillion_lab.bpf import Action
from pillion_lab.flood import Flood
from pillion_lab.waiting import wait_until
from transfers import SMALL

CPUS = sorted(os.sched_getaffinity(0))[:2]
BOTH = ",".join(map(str, CPUS))
ETHERNET = Ether(src="02:00:00:00:bb:01", dst="02:00:00:00:cc:01")
PORT = 5001

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="give the tests two CPUs")


@pytest.fixture
def testbed(testbed_for_linux):
    return testbed_for_linux


@pytest.fixture
def pillion(build, testbed):
    return Pillion(build, testbed.dut)


@pytest.fixture
def quiet_peer(testbed):
    """Its own IPv6 announcements would show in the counters."""
    testbed.peer.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6"])


@pytest.fixture
def on_first_cpu():
    """veth receives on the sender's CPU, so whatever runs on the second has been redirected."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CPUS[:1])
    yield
    os.sched_setaffinity(0, allowed)


def incoming_cpu(connected):
    return connected.getsockopt(socket.SOL_SOCKET, socket.SO_INCOMING_CPU)


def test_flows_and_datagrams_stay_together_and_all_are_spread_evenly(pillion, quiet_peer):
    pillion.run("attach", "--xdp", "generic")
    pillion.run("spread", "--cpus", BOTH)
    noise = random.Random(1).randbytes
    counted = pillion.spread_packets()

    def cpus_given(frames):
        with pillion.running_program() as program:
            for frame in map(bytes, frames):
                result = program.run(frame)
                assert (result.action, result.frame) == (Action.REDIRECT, frame)
        before = counted.copy()
        counted.update(pillion.spread_packets())
        return {cpu: n - before[cpu] for cpu, n in counted.items() if n > before[cpu]}

    for family in (4, 6):
        extended = ip(4, options=b"\1\1\1\1") if family == 4 else ip(6) / IPv6ExtHdrDestOpt()
        flow = [ETHERNET / ip(family) / TCP(seq=n, flags=n) / noise(n * 300) for n in range(20)]
        flow += [ETHERNET / Dot1Q() / ip(family) / TCP(), ETHERNET / extended / TCP()]
        assert len(cpus_given(flow)) == 1

        pieces = []
        for port in range(12):
            datagram = UDP(sport=port) / noise(100)
            pieces += (
                fragment(ip(4) / datagram, 64)
                if family == 4
                else fragment6(ip(6) / FragmentHeader() / datagram, 112)
            )
        assert len(cpus_given(ETHERNET / piece for piece in pieces)) == 1

    model = bytes(ETHERNET / ip(4) / UDP())

    def varied(offset):
        return [model[:offset] + n.to_bytes(2, "big") + model[offset + 2 :] for n in range(1000)]

    source, destination, source_port, destination_port = 28, 32, 34, 36
    for offset in (source, destination, source_port, destination_port):
        assert 400 < cpus_given(varied(offset))[CPUS[0]] < 600
    pillion.run("spread", "--cpus", BOTH, "--no-ports")
    assert len(cpus_given(varied(source_port))) == 1
    assert len(cpus_given(varied(source))) == 2


def unfinished(family, transport, payload):
    """As a veth's peer sends it, and as it would be on a wire."""
    whole = bytes(ETHERNET / ip(family) / transport / Raw(payload))
    start = len(whole) - len(transport) - len(payload)
    addresses = whole[26:34] if family == 4 else whole[22:54]
    protocol, field = (6, start + 16) if TCP in transport else (17, start + 6)
    pseudo = addresses + bytes([0, protocol]) + (len(whole) - start).to_bytes(2, "big")
    return whole[:field] + (checksum(pseudo) ^ 0xFFFF).to_bytes(2, "big") + whole[
        field + 2 :
    ], whole


def test_native_veth_frames_get_their_checksums_finished_or_stay_put(pillion):
    pillion.run("attach", "--xdp", "native")
    pillion.run("spread", "--cpus", BOTH)
    noise = random.Random(2).randbytes

    with pillion.running_program() as program:

        def outcome(frame):
            result = program.run(bytes(frame))
            return result.action, result.frame

        for family in (4, 6):
            for transport in (TCP(), UDP()):
                for size in (0, 1, *(512 - len(transport) + n for n in (-1, 0, 1)), 1447, 9001):
                    sent, whole = unfinished(family, transport, noise(size))
                    for frame in (sent, whole):
                        assert outcome(frame + b"pad") == (Action.REDIRECT, whole + b"pad")
            sums_to_zero = bytes(ETHERNET / ip(family) / UDP() / bytes(2))[-4:-2]
            sent, whole = unfinished(family, UDP(), sums_to_zero)
            assert whole[-4:-2] == b"\xff\xff"
            assert outcome(sent) == (Action.REDIRECT, whole)

        for packet in (ip(4) / ICMP(), ip(6) / ICMPv6EchoRequest(), ip(4, frag=9, proto=17)):
            assert outcome(ETHERNET / packet)[0] == Action.REDIRECT
        for frame in [
            ETHERNET / ip(4) / UDP(dport=4789, chksum=0) / noise(80),
            ETHERNET / ip(6) / UDP(dport=4789, chksum=1) / noise(80),
            ETHERNET / ip(4, proto=132) / noise(80),
            unfinished(4, TCP(), noise(100))[0][:-1],
            unfinished(4, TCP(), noise(11000))[0],
            ETHERNET / ARP(hwsrc=ETHERNET.src, psrc="198.19.0.1", pdst="198.19.0.2"),
            ETHERNET / ip(6, hlim=255) / ICMPv6ND_NS(),
        ]:
            assert outcome(frame) == (Action.PASS, bytes(frame))


def connect(testbed, stack, family, count):
    """Pairs of a client and the kernel's socket on the device under test."""
    listener = stack.enter_context(testbed.dut.socket(socket.AF_INET6))
    listener.bind(("::", 0))
    listener.listen()
    for _ in range(count):
        client = testbed.peer.connect(testbed.dut.address(family), listener.getsockname()[1])
        server = listener.accept()[0]
        server.settimeout(30)
        yield stack.enter_context(client), stack.enter_context(server)


def cpu_of(pair):
    client, server = pair
    client.sendall(b"?")
    assert server.recv(1) == b"?"
    return incoming_cpu(server)


def datagrams_for_no_port(host):
    lines = host.run(["cat", "/proc/net/snmp"]).stdout.splitlines()
    names, values = (line.split() for line in lines if line.startswith("Udp:"))
    return int(values[names.index("NoPorts")])


def test_flows_follow_the_chosen_cpus_and_no_change_loses_a_datagram(
    testbed, pillion, xdp_mode, on_first_cpu
):
    pillion.run("attach", "--xdp", xdp_mode)
    testbed.dut.run(["ip", "route", "add", "198.19.0.0/16", "dev", "dut0"])
    flood = Flood(testbed, "udp", rate=2000, seconds=120, port=PORT)

    def spread(cpus, queue_size=16384):
        pillion.run("spread", "--cpus", cpus, "--queue-size", queue_size)

    spread(CPUS[1])
    with ExitStack() as stack:
        pairs = [*connect(testbed, stack, 4, 20), *connect(testbed, stack, 6, 20)]
        assert set(map(cpu_of, pairs)) == {CPUS[1]}

        spread(BOTH)
        placed = list(map(cpu_of, pairs))
        assert set(placed) == set(CPUS)
        spread(BOTH, 16383)
        assert list(map(cpu_of, pairs)) == placed
        pillion.run("attach")
        assert list(map(cpu_of, pairs)) == placed
        report = pillion.json("spread")
        assert report["queue_size"] == 16383
        assert all(row["packets"] for row in report["cpus"])

        spread(CPUS[1], 16383)
        assert set(map(cpu_of, pairs)) == {CPUS[1]}
        pillion.run("spread off")
        assert pillion.run("spread").stdout.startswith("off")
        assert set(map(cpu_of, pairs)) == {CPUS[0]}

    sent = flood.stop().sent
    assert sent > 0
    wait_until(lambda: datagrams_for_no_port(testbed.dut) == sent, f"{sent} datagrams", timeout=20)


def assert_transfers_arrive(testbed, pillion):
    data = random.Random(3).randbytes(4 << 20)
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        for family in (4, 6):
            [(client, server)] = connect(testbed, stack, family, 1)
            sending = thread.submit(client.sendall, data)
            assert stack.enter_context(server.makefile("rb")).read(len(data)) == data
            sending.result()
    assert pillion.json("spread")["cpus"][0]["bytes"] > 2 * len(data)
    assert testbed.dut.tcp_counters()["InCsumErrors"] == 0


def assert_datagrams_arrive_unless_blocked(testbed, pillion):
    pillion.run("block add", "198.18.0.66")
    with testbed.dut.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", PORT))
        server.settimeout(20)
        for source in ("198.18.0.66", "198.18.0.67"):
            command = ["nping", "--udp", "-N", "-c", 1, "-p", PORT, "-S", source, "--send-ip"]
            testbed.peer.run([*command, "--data-string", source, testbed.dut.address()])
        assert server.recv(100) == b"198.18.0.67"

        with testbed.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.connect((testbed.dut.address(), PORT))
            server.connect(client.getsockname())
            for datagram in (b"whole", random.randbytes(20000)):
                client.send(datagram)
                assert (server.recv(65536), incoming_cpu(server)) == (datagram, CPUS[1])


@pytest.mark.commands("nping")
@pytest.mark.parametrize(
    ("xdp_mode", "mtu"), [("native", 1500), ("native", 9000), ("generic", 1500)]
)
def test_linuxs_traffic_arrives_intact(testbed, pillion, xdp_mode, mtu, on_first_cpu):
    for host in (testbed.dut, testbed.peer):
        host.run(["ip", "link", "set", host.interface.name, "mtu", mtu])
    pillion.run("attach", "--xdp", xdp_mode)
    pillion.run("spread", "--cpus", CPUS[1])
    assert_transfers_arrive(testbed, pillion)
    assert_datagrams_arrive_unless_blocked(testbed, pillion)

    frame = ETHERNET / Dot1Q(vlan=7, prio=2) / ip(4) / UDP() / b"probe"
    with cable(testbed.peer) as peer, cable(testbed.dut) as linux:
        peer.send(frame)
        assert linux.receive_until(b"probe")[-1] == bytes(frame)


@pytest.mark.commands("bpftool", "curl")
def test_a_running_servers_frames_are_not_spread(testbed, pillion, build, site, quiet_peer):
    server = testbed.dut.start(
        [build / "apps/pillion-httpd", "--dev", testbed.dut.interface.name, "--root", site]
    )
    server.wait_for_line("listening")
    pillion.run("spread", "--cpus", BOTH)
    assert testbed.peer.run(["curl", "-s", testbed.dut.url("/small")]).stdout.encode() == SMALL
    assert pillion.spread_packets() == dict.fromkeys(CPUS, 0)

    assert "spread_queues" in pillion.maps()
    pillion.run("spread off")
    assert "spread_queues" not in pillion.maps()


def test_bad_input_is_refused_and_changes_nothing(build, testbed, pillion, tmp_path):
    assert "pillion attach" in pillion.run("spread", "--cpus", BOTH, status=1).stderr
    pillion.run("attach")
    pillion.run("spread", "--cpus", CPUS[0])
    for status, cause, *flags in [
        (1, "no CPU 1021-1023", "--cpus", f"{CPUS[0]},1021-1023"),
        (2, "CPU 5000 is past the limit", "--cpus", "0-5000"),
        (2, "no list of CPUs", "--cpus", "1-0"),
        (2, "--queue-size", "--cpus", 0, "--queue-size", 16385),
        (2, "need --cpus", "--no-ports"),
        (2, "not both", "off", "--cpus", 0),
        (2, "unexpected argument 'on'", "on"),
    ]:
        assert cause in pillion.run("spread", *flags, status=status).stderr

    (tmp_path / "online").write_text(f"{CPUS[0]}\n")
    pretend = 'mount --bind "$0" /sys/devices/system/cpu/online && exec "$@"'
    halved = Pillion(
        build, testbed.dut, ["unshare", "-m", "sh", "-c", pretend, tmp_path / "online"]
    )
    assert f"CPU {CPUS[1]} is offline" in halved.run("spread", "--cpus", BOTH, status=1).stderr
    assert list(pillion.spread_packets()) == CPUS[:1]
