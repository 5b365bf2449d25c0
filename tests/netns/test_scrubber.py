"""`pillion scrub`: its verdicts under BPF_PROG_TEST_RUN against a model, and on veth."""

import itertools
import random
import signal
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, TCP, UDP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.packet import Raw

import veth_only
from onward import NEXT_HOP, SOURCE, VICTIM, Pillion, cable, ip
from pillion_lab.bpf import Action
from pillion_lab.flood import let_xdp_tx_arrive
from pillion_lab.waiting import wait_until
from transfers import SMALL

ROUTER, HERE = "02:00:00:00:bb:01", "02:00:00:00:cc:01"
KEPT = {4: "198.19.100.1", 6: "fd00:3::1"}
PAIRS = {100: (200, None), 101: (200, NEXT_HOP), 4094: (1, None)}

pytestmark = pytest.mark.commands("ethtool")


@pytest.fixture
def pillion(build, testbed):
    return Pillion(build, testbed.dut)


@pytest.fixture
def attached(pillion):
    pillion.run("attach")
    return pillion


def tagged(vlan, packet, **tag):
    return Ether(src=ROUTER, dst=HERE) / Dot1Q(vlan=vlan, **tag) / packet


def payloads():
    """Each with whether it is in transit, and whether it is so only where nothing is kept."""
    for family in (4, 6):
        yield ip(family) / TCP(), True, False
        yield ip(family) / UDP() / Raw(bytes(5000)), True, False
        yield ip(family, dst=KEPT[family]) / TCP(dport=179), True, True
    yield ip(4) / ICMP(), True, False
    for piece in fragment(ip(4) / UDP() / Raw(bytes(100)), 64):
        yield piece, True, False
    yield ip(6) / IPv6ExtHdrFragment(offset=9, nh=17) / Raw(bytes(8)), True, False
    yield ip(6) / IPv6ExtHdrDestOpt() / UDP(), True, False
    yield ip(6, hlim=255) / ICMPv6EchoRequest(), True, False
    yield ip(6, hlim=254) / ICMPv6ND_NS(), True, False
    yield ip(6, hlim=255) / ICMPv6ND_NS(), False, False
    yield ip(6, hlim=255) / ICMPv6ND_NA(), False, False
    yield ip(6, dst="fe80::1") / TCP(dport=179), False, False
    yield ARP(hwsrc=ROUTER, psrc=SOURCE[4], pdst=VICTIM[4]), False, False
    yield ip(4, version=5) / TCP(), False, False


@veth_only.opens_bpf_objects
def test_verdicts_bytes_and_counters_follow_the_model(attached):
    attached.run("scrub add", 100, 200)
    attached.run(
        "scrub add", 101, 200, "--next-hop", NEXT_HOP, "--keep", KEPT[4], "--keep", KEPT[6]
    )
    attached.run("scrub add", 4094, 1)
    chance = random.Random(1)
    expected = {vlan: [0, 0, 0, 0] for vlan in PAIRS}
    link_headers = itertools.product(
        [HERE, "ff:ff:ff:ff:ff:ff", "33:33:00:00:00:01"],
        [(), (0,), (4095,), (200,), (100,), (101,), (4094,), (100, 7), (101, 100), (7, 100)],
    )

    def build(destination, source, vlans, priority, ethertype, payload):
        kinds = [0x88A8, 0x8100][2 - len(vlans) :]
        tags = [kind << 16 | priority << 12 | vlan for kind, vlan in zip(kinds, vlans, strict=True)]
        macs = bytes.fromhex((destination + source).replace(":", ""))
        return macs + b"".join(tag.to_bytes(4, "big") for tag in tags) + ethertype + payload

    packets = [(bytes(Ether(src=ROUTER, dst=HERE) / p)[12:], *rest) for p, *rest in payloads()]
    with attached.running_program() as program:
        for (to, vlans), (packet, in_transit, is_kept) in itertools.product(link_headers, packets):
            rest = chance.randrange(16), packet[:2], packet[2:]
            frame = build(to, ROUTER, vlans, *rest)
            clean, next_hop = PAIRS.get(vlans[0] if vlans else None, (None, None))
            is_sent = clean and to == HERE and in_transit and not (is_kept and next_hop)
            result = program.run(frame)
            if is_sent:
                macs = (next_hop, HERE) if next_hop else (HERE, ROUTER)
                assert result.action == Action.TX
                assert result.frame == build(*macs, (clean, *vlans[1:]), *rest)
            else:
                assert (result.action, result.frame) == (Action.PASS, frame)
            if clean:
                expected[vlans[0]][0 if is_sent else 2] += 1
                expected[vlans[0]][1 if is_sent else 3] += len(frame)

    columns = "sent_packets", "sent_bytes", "passed_packets", "passed_bytes"
    assert {v: [p[c] for c in columns] for v, p in attached.pairs().items()} == expected
    row = attached.run("scrub list").stdout.splitlines()[2].split()
    assert row == ["101", "200", NEXT_HOP, *map(str, expected[101][:3]), *KEPT.values()]


def npings_frame(testbed):
    """nping cannot tag, so its frame is taken from the link, to be sent again with a tag."""
    command = ["nping", "--udp", "-N", "-c", 1, "--send-eth", "--dest-mac", HERE, "-S", SOURCE[4]]
    command += ["-e", testbed.peer.interface.name, "--data-string", "probe", testbed.dut.address()]
    with cable(testbed.dut) as linux:
        testbed.peer.run(command)
        return linux.receive_until(b"probe")[-1]


@pytest.mark.commands("nping")
@pytest.mark.link(mtu=9000)
def test_clean_traffic_comes_back_and_the_rest_is_dropped_or_the_hosts(testbed, pillion, xdp_mode):
    pillion.run("attach", "--xdp", xdp_mode)
    if xdp_mode == "native":
        let_xdp_tx_arrive(testbed)
    assert "NAPI" not in pillion.run("scrub add", 100, 200).stderr
    pillion.run("scrub add", 101, 201, "--next-hop", NEXT_HOP)
    blocked = {4: "198.19.0.66", 6: "fd00:1::66"}
    pillion.run("block add", *blocked.values())
    pillion.run("rule add", "drop", "--proto", "udp", "--dport", 19)

    def qinq(outer):
        tags = Dot1AD(vlan=outer, prio=3) / Dot1Q(vlan=100)
        return Ether(src=ROUTER, dst=HERE) / tags / ip(6) / UDP() / b"probe, the last"

    good = [ip(f) / UDP() / (b"probe" * n) for f in (4, 6) for n in (1, 1700)]
    bad = [ip(f, src=blocked[f]) / UDP() / b"probe" for f in (4, 6)]
    bad.append(ip(4) / UDP(dport=19) / b"probe")
    hosts = [
        tagged(100, ARP(hwsrc=ROUTER, psrc=SOURCE[4], pdst=VICTIM[4]) / b"probe"),
        tagged(100, ip(6, hlim=255) / ICMPv6ND_NS()) / b"probe",
        tagged(300, ip(4) / UDP() / b"probe"),
        Ether(src=ROUTER, dst=HERE) / ip(4) / UDP() / b"probe, the last",
    ]
    npings = npings_frame(testbed)[14:]
    routed = Ether(src=HERE, dst=NEXT_HOP) / Dot1Q(vlan=201, type=0x800) / npings
    with cable(testbed.peer) as peer, cable(testbed.dut) as linux:
        peer.send(tagged(101, npings, type=0x800), tagged(101, bad[0]))
        peer.send(*(tagged(100, p, prio=5, dei=1) for p in bad + good), *hosts, qinq(100))
        returned = [f for f in peer.receive_until(b"the last") if b"probe" in f]
        passed = [f for f in linux.receive_until(b"the last") if b"probe" in f]
    retagged = [tagged(200, p, prio=5, dei=1) for p in good]
    assert returned == list(map(bytes, [routed, *retagged, qinq(200)]))
    assert passed == list(map(bytes, hosts))
    assert [pair["sent_packets"] for pair in pillion.pairs().values()] == [len(good) + 1, 1]


@pytest.mark.commands("bpftool")
@veth_only.opens_bpf_objects
def test_it_comes_and_goes_under_a_running_server(testbed, pillion, build, site):
    server = testbed.dut.start(
        [build / "apps/pillion-httpd", "--dev", testbed.dut.interface.name, "--root", site]
    )
    server.wait_for_line("listening")
    frame = bytes(tagged(100, ip(4) / TCP()))

    def assert_served(client):
        client.sendall(b"GET /small HTTP/1.1\r\nHost: a\r\n\r\n")
        answer = b""
        while not answer.endswith(SMALL):
            answer += client.recv(4096) or pytest.fail("the connection was closed")

    def action():
        with pillion.running_program() as program:
            return program.run(frame).action

    with testbed.peer.connect(testbed.dut.address(), 80) as client:
        pillion.run("scrub add", 100, 200)
        pillion.run("scrub add", 101, 201)
        assert action() == Action.TX
        assert_served(client)

        pillion.run("scrub add", 100, 202)
        assert pillion.pairs()[100].items() >= {"clean": 202, "sent_packets": 1}.items()
        pillion.run("scrub del", 100)
        assert action() == Action.PASS
        pillion.run("scrub add", 100, 200)
        assert pillion.pairs()[100]["sent_packets"] == 0

        assert "scrub_banks" in pillion.maps()
        pillion.run("scrub del", 100, 101)
        assert "scrub_banks" not in pillion.maps()
        assert pillion.pairs() == {}
        assert_served(client)


@pytest.mark.commands("bpftool")
@veth_only.reads_processes
def test_a_pair_is_not_lost_with_a_stage_that_goes_off_meanwhile(testbed, attached):
    attached.run("scrub add", 9, 10)
    with attached.lock_held("scrub"):
        adding = testbed.dut.start(attached.command("scrub add", 100, 200))
        process = Path(f"/proc/{adding.pid}")
        wait_until(lambda: "bpf-map" in (process / "maps").read_text(), "it to open the stage")
        adding.send_signal(signal.SIGSTOP)
        wait_until(lambda: "(stopped)" in (process / "status").read_text(), "it to stop")
    attached.run("scrub del", 9)
    adding.send_signal(signal.SIGCONT)
    assert adding.wait() == 0, adding.describe()
    assert list(attached.pairs()) == [100]


def test_loops_and_bad_input_are_refused_and_change_nothing(pillion):
    assert "pillion attach" in pillion.run("scrub add", 1, 2, status=1).stderr
    pillion.run("attach")
    program = pillion.host.xdp_program()
    assert "loop" in pillion.run("scrub add", 5, 5, status=1).stderr
    assert pillion.host.xdp_program() == program

    pillion.run("scrub add", 100, 200)
    before = pillion.pairs()
    for status, cause, *words in [
        (1, "VLAN 200 would be both", "scrub add", 200, 300),
        (1, "VLAN 100 would be both", "scrub add", 50, 100),
        (1, "VLAN 7 is not a dirty one", "scrub del", 100, 7),
        (2, "'4095' is no VLAN id", "scrub add", 1, 4095),
        (2, "is missing", "scrub add", 1),
        (2, "is missing", "scrub del"),
        (2, "unexpected argument '3'", "scrub add", 1, 2, 3),
        (2, "no MAC address", "scrub add", 1, 2, "--next-hop", "198.18.0.2"),
        (2, "no IP address", "scrub add", 1, 2, "--keep", "198.18.0.0/24"),
    ]:
        assert cause in pillion.run(*words, status=status).stderr
    assert pillion.pairs() == before


def test_each_warnings_cure_ends_it(build, testbed, attached):
    def cure(warning, host, start):
        command = warning.split("run: ")[1].split(";")[0]
        assert command.startswith(start)
        host.run(command.replace("PEER", testbed.peer.interface.name).split())

    stripping, no_way_out = attached.run("scrub add", 1, 2).stderr.splitlines()
    assert "strips VLAN tags" in stripping
    assert "NAPI" in no_way_out
    cure(stripping, testbed.dut, "ethtool -K dut0 rxvlan off")
    cure(no_way_out, testbed.peer, "ethtool -K PEER gro on")
    assert attached.run("scrub add", 1, 2).stderr == ""

    testbed.dut.run(["ip", "link", "add", "link", "dut0", "name", "upper", "up", "type", "macvlan"])
    upper = Pillion(build, testbed.dut, where=["--dev", "upper"])
    upper.run("attach", "--xdp", "generic")
    warnings = upper.run("scrub add", 1, 2, "--next-hop", NEXT_HOP).stderr
    assert "promisc" not in warnings
    [warning] = [w for w in upper.run("scrub add", 1, 2).stderr.split("\n") if "promisc" in w]
    cure(warning, testbed.dut, "ip link set dev upper promisc on")
    assert "promisc" not in upper.run("scrub add", 1, 2).stderr
