"""Rules on veth. A socket of the kernel behind the pipeline says what got through."""

import json
import select
import socket
import struct
import time
from contextlib import ExitStack
from functools import reduce
from operator import truediv

import pytest
from scapy.layers.inet import IP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    fragment6,
)
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from pillion_lab.guard import Guard
from routing import ip, wire

CLOSED, OPEN, MARK = 5300, 5301, 5302
_SOL_PACKET, _PACKET_AUXDATA, _VLAN_VALID = 263, 8, 0x10


@pytest.fixture
def guard(build, testbed, xdp_mode):
    return Guard(testbed.dut, build).attach(xdp_mode)


def add(guard, *rules):
    for rule in rules:
        guard.run("rule add", *rule.split())


def counts(guard, key):
    return [rule[key] for rule in json.loads(guard.run("rule list", "--json").stdout)["rules"]]


class Witness:
    """UDP sockets on the device under test, and a way to send them frames."""

    def __init__(self, testbed, stack):
        self.testbed = testbed
        self.link = Ether(src=testbed.peer.interface.mac, dst=testbed.dut.interface.mac)
        self._wire = stack.enter_context(wire(testbed.peer))
        self._sockets = {}
        for port in CLOSED, OPEN, MARK:
            opened = stack.enter_context(testbed.dut.socket(socket.AF_INET6, socket.SOCK_DGRAM))
            opened.bind(("::", port))
            self._sockets[port] = opened

    def ip(self, family, **fields):
        ends = {"src": self.testbed.peer.address(family), "dst": self.testbed.dut.address(family)}
        return (IP if family == 4 else IPv6)(**ends | fields)

    def send(self, packets):
        for packet in packets:
            self._wire.send(bytes(self.link / packet))

    def received(self, port):
        """All that has been sent so far and got through, since frames keep their order."""
        self.send([self.ip(4) / UDP(sport=9, dport=MARK) / b"mark"])
        assert self._sockets[MARK].recv(16) == b"mark"
        payloads = []
        while select.select([self._sockets[port]], [], [], 0)[0]:
            payloads.append(self._sockets[port].recv(65536))
        return payloads

    def names(self, port):
        return {payload.decode().strip() for payload in self.received(port)}


@pytest.fixture
def witness(testbed):
    with ExitStack() as stack:
        yield Witness(testbed, stack)


def disguised(witness, port):
    """Each is a list of packets, of which Linux makes a datagram that holds its name."""
    v4, v6, priority, options = witness.ip(4), witness.ip(6), Dot1Q(vlan=0), IPv6ExtHdrDestOpt()
    first4, first6 = witness.ip(4, id=port), [v6, IPv6ExtHdrFragment(id=port)]
    cases = {
        "ipv4": [v4],
        "ipv6": [v6],
        "priority-tag": [priority, v4],
        "qinq": [Dot1AD(vlan=0), priority, v6],
        "eight-tags": [*[priority] * 8, v4],
        "nine-tags": [*[priority] * 9, v4],
        "ip-options": [witness.ip(4, options=[IPOption_NOP()] * 40)],
        "extension-headers": [v6, IPv6ExtHdrHopByHop(), IPv6ExtHdrRouting(), options],
        "nine-headers": [v6, *[options] * 9],
        "atomic-fragment": first6,
    }

    def whole(name, layers, size=0):
        return reduce(truediv, [*layers, UDP(sport=9, dport=port), name.ljust(size).encode()])

    packets = {name: [whole(name, layers)] for name, layers in cases.items()}
    for name, step in ("fragments", 1), ("reversed-fragments", -1):
        first4.id = first6[1].id = first4.id + 10
        packets[name] = fragment(whole(name, [first4], 3000), 1000)[::step]
        packets[name + "6"] = fragment6(whole(name + "6", first6, 3000), 1280)[::step]
    packets["tiny-fragments"] = fragment(whole("tiny-fragments", [witness.ip(4, id=port + 90)]), 8)
    return packets


def delivered(witness, port):
    packets = disguised(witness, port)
    for pieces in packets.values():
        witness.send(pieces)
    return witness.names(port)


@pytest.mark.parametrize(
    "rules",
    [[f"drop --proto udp --dport {CLOSED}"], [f"pass --dport {OPEN}-{MARK}", "drop"]],
    ids=["drop", "pass"],
)
def test_no_disguise_that_linux_accepts_gets_past_a_rule(guard, witness, rules):
    names = set(disguised(witness, CLOSED))
    # Kernels differ in how many tags and headers they take.
    names -= {"nine-tags", "nine-headers"}
    assert delivered(witness, CLOSED) >= names
    add(guard, *rules)
    assert delivered(witness, CLOSED) == set()
    assert delivered(witness, OPEN) == names


@pytest.mark.commands("ping")
def test_neighbours_are_still_found_when_all_else_is_dropped(guard, testbed, witness, family):
    add(guard, f"pass --proto udp --dport {OPEN}-{MARK}", "drop")
    for host in testbed.dut, testbed.peer:
        ip(host, f"neighbour flush dev {host.interface.name} nud all", family=family)
    address = testbed.dut.address(family)
    kind = socket.AF_INET if family == 4 else socket.AF_INET6
    with testbed.peer.socket(kind, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"found", (address, OPEN))
    deadline = time.monotonic() + 10
    while not witness.received(OPEN):
        assert time.monotonic() < deadline
    assert testbed.peer.run(["ping", "-c1", "-W0.1", address], check=False).returncode == 1


def nping(testbed, *arguments, count=5):
    dut, peer = testbed.dut, testbed.peer
    link = ["-e", peer.interface.name, "--dest-mac", dut.interface.mac, "--send-eth"]
    pace = ["--no-capture", "--count", count, "--delay", "1ms"]
    peer.run(["nping", *link, *pace, *arguments, dut.address(4)])


@pytest.mark.slow
@pytest.mark.commands("nping")
def test_nping_meets_each_kind_of_rule(guard, testbed, witness):
    add(
        guard,
        "drop --tcp-set syn,fin",
        "drop --proto icmp --length 500-65535",
        f"drop --proto udp --dport {CLOSED}",
        f"limit --dport {OPEN} --rate 1 --burst 10 --per-source",
    )
    start = time.monotonic()
    nping(testbed, "--tcp", "--flags", "syn,fin", "-p", 80)
    for size in 471, 472:
        nping(testbed, "--icmp", "--data-length", size)
    for disguise in [], ["--ip-options", "R"], ["--mf"]:
        nping(testbed, "--udp", "-p", CLOSED, *disguise)
    nping(testbed, "--udp", "-p", OPEN, "--data-string", "greedy", count=100)
    nping(testbed, "--udp", "-p", OPEN, "--data-string", "modest", "-S", "198.18.0.9")

    assert witness.received(CLOSED) == []
    arrived = witness.received(OPEN)
    assert arrived.count(b"modest") == 5
    assert 10 <= arrived.count(b"greedy") <= 10 + time.monotonic() - start
    assert counts(guard, "dropped") == [5, 5, 15, 105 - len(arrived)]


@pytest.mark.commands("curl")
@pytest.mark.matrix(xdp_mode="native")
def test_rule_guards_a_running_server(build, testbed, httpd):
    guard = Guard(testbed.dut, build)
    fetch = ["curl", "-s", "--connect-timeout"]
    add(guard, "drop --src ::/0 --dport 80 --tcp-set syn")
    assert testbed.peer.run([*fetch, 0.3, httpd.url("/small", family=6)], check=False).returncode
    assert counts(guard, "dropped") != [0]
    add(guard, "pass --dport 80 --at 1", "drop")
    assert testbed.peer.run([*fetch, 10, httpd.url("/small", family=6)]).stdout


def next_frame_from(tap, source):
    """As it was on the wire: Linux shows the outer tag beside the frame."""
    while True:
        frame, [(_, _, facts)], _, _ = tap.recvmsg(2048, 64)
        status, tag, protocol = struct.unpack("=I12xHH", facts)
        if frame[6:12] == source:
            outer = struct.pack("!HH", protocol, tag) if status & _VLAN_VALID else b""
            return frame[:12] + outer + frame[12:]


@pytest.mark.parametrize("offload", ["on", "off"])
def test_vlan_tags_hide_no_blocked_source(guard, testbed, offload):
    """A bridge moves the outer tag out of the frame, and veth's offload then leaves it there."""
    dut, peer, sender = testbed.dut, testbed.peer, "02:00:00:00:aa:07"
    ip(
        peer,
        "link add tagger type veth peer name tagged",
        "link add switch type bridge",
        *(f"link set {port} master switch" for port in ("tagged", peer.interface.name)),
        *(f"link set {name} up" for name in ("tagger", "tagged", "switch")),
    )
    features = ["txvlan", "rxvlan", "tx-vlan-stag-hw-insert", "rx-vlan-stag-hw-parse"]
    for host in dut, peer:
        settings = [word for feature in features for word in (feature, offload)]
        host.run(["ethtool", "-K", host.interface.name, *settings])
    guard.run("block add", "198.19.0.7")

    link = Ether(src=sender, dst=dut.interface.mac)
    with wire(peer, "tagger") as tagger, wire(dut) as tap:
        tap.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
        await_forwarding(peer)
        for tagged in link, link / Dot1Q(vlan=7), link / Dot1AD(vlan=5) / Dot1Q(vlan=7):
            blocked, other = (
                bytes(tagged / IP(src=source, dst=dut.address(4)) / UDP(sport=9, dport=9))
                for source in ("198.19.0.7", "198.19.0.8")
            )
            tagger.send(blocked)
            tagger.send(other)
            assert next_frame_from(tap, other[6:12]) == other
    [entry] = json.loads(guard.run("block list", "--json").stdout)["entries"]
    assert entry["drops"] == 3


def await_forwarding(host):
    deadline = time.monotonic() + 10
    while host.run(["bridge", "link"]).stdout.count("state forwarding") < 2:
        assert time.monotonic() < deadline
