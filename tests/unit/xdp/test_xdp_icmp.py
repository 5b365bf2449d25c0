"""ICMP errors about our TCP are steered like its segments. All other ICMP is Linux's."""

import pytest
from scapy.layers.inet import IP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from xdp_frames import HOST, PEER, PORT, SECOND, STRANGER, TAGS, frame, ip, padded, tcp
from xdp_rig import BOUND, STEERED

NOT_TCP = "xdp_passed_not_tcp"
PROTOCOL = {4: {"proto": 1}, 6: {"nh": 58}}
TOO_BIG = {4: 3, 6: 2}
NOPS = [IPOption_NOP()] * 40


def sent(family, source=None, **fields):
    return (IP if family == 4 else IPv6)(src=source or HOST[family], dst=PEER[family], **fields)


def quote(header, port=PORT):
    """A packet as far as every error quotes it."""
    return bytes(header / tcp(40000, sport=port))[:-12]


def error(family, quoted=None, outer=None):
    message = bytes([TOO_BIG[family]]).ljust(8, b"\0")
    layers = outer or [ip(family, **PROTOCOL[family])]
    return frame(*layers, message + (quoted or quote(sent(family))))


def test_only_errors_are_steered(rig, family):
    head, at = error(family), len(frame(ip(family)))
    verdicts = {kind: rig.judge(head[:at] + bytes([kind]) + head[at + 1 :]) for kind in range(256)}
    errors = {4: (3, 11, 12), 6: (1, 2, 3, 4)}[family]
    assert verdicts == {kind: STEERED if kind in errors else NOT_TCP for kind in range(256)}


@pytest.mark.parametrize(
    ("version", "outer", "inner"),
    [
        (4, None, sent(4)),
        (4, None, sent(4, flags="MF")),
        (4, None, sent(4, flags="DF", options=NOPS[:4])),
        (4, [ip(4, proto=1, options=NOPS)], sent(4, options=NOPS)),
        (6, None, sent(6)),
        (6, [ip(6), IPv6ExtHdrHopByHop(nh=58)], sent(6)),
    ],
    ids=["ipv4", "first-fragment", "options", "longest-options", "ipv6", "hop-by-hop"],
)
def test_eight_bytes_of_tcp_are_needed_and_enough(rig, version, outer, inner):
    whole = error(version, quote(inner), outer=outer)
    assert rig.judge(whole) == STEERED
    assert rig.judge(padded(whole, 1294)) == STEERED
    message = len(whole) - len(quote(inner)) - 8
    assert {rig.judge(whole[:length]) for length in range(message, len(whole))} == {NOT_TCP}


def test_quoted_source_port_decides(rig, family):
    reversed_ports = bytes(sent(family) / tcp(PORT, sport=22))
    assert rig.judge(error(family, reversed_ports)) == "xdp_passed_other_port"


def test_address_must_be_one_that_the_port_covers(rig, family):
    def about(address):
        outer = [ip(family, address, **PROTOCOL[family])]
        return rig.judge(error(family, quote(sent(family, address)), outer=outer))

    assert about(SECOND[family]) == STEERED
    assert about(STRANGER[family]) == "xdp_passed_other_address"
    rig.set_port(PORT, BOUND)
    rig.add_endpoint(HOST[family], PORT)
    assert about(HOST[family]) == STEERED
    assert about(SECOND[family]) == "xdp_passed_other_address"


@pytest.mark.parametrize(
    ("version", "quoted"),
    [
        (4, quote(sent(4, SECOND[4]))),
        *(
            (6, quote(sent(6, near)))
            for near in ("fd01::1", "fd00:0:1::1", "fd00::1:0:1", "fd00::3")
        ),
        (4, bytes(sent(4) / UDP(sport=PORT, dport=40000))),
        (6, bytes(sent(6) / UDP(sport=PORT, dport=40000))),
        (4, quote(sent(4, frag=1, proto=6))),
        (4, quote(sent(4, frag=4096, proto=6))),
        (4, quote(sent(4, ihl=4))),
        (4, quote(sent(4, version=6))),
        (6, quote(sent(6, version=4))),
        (4, quote(sent(6))),
        (6, quote(sent(4)) + bytes(20)),
        (6, quote(sent(6) / IPv6ExtHdrHopByHop())),
    ],
    ids=[
        "another-source",
        *(f"another-source6-word-{word}" for word in range(4)),
        "udp",
        "udp6",
        "second-fragment",
        "late-fragment",
        "short-header",
        "ipv4-as-6",
        "ipv6-as-4",
        "ipv6-in-icmp",
        "ipv4-in-icmp6",
        "extension-header",
    ],
)
def test_other_quotes_are_left_to_linux(rig, version, quoted):
    assert rig.judge(error(version, quoted)) == NOT_TCP


def test_icmp_of_the_other_family_is_left_to_linux(rig):
    assert rig.judge(error(4, outer=[ip(4, proto=58)])) == NOT_TCP
    assert rig.judge(error(6, outer=[ip(6, nh=1)])) == NOT_TCP


def test_tagged_and_fragmented_errors_are_left_to_linux(rig, family):
    tagged = [*TAGS["802.1q"], ip(family, **PROTOCOL[family])]
    first = {4: [ip(4, proto=1, flags="MF")], 6: [ip(6), IPv6ExtHdrFragment(nh=58, m=1)]}[family]
    assert rig.judge(error(family, outer=tagged)) == "xdp_passed_vlan"
    assert rig.judge(error(family, outer=first)) == "xdp_passed_fragment"


def test_error_returns_to_linux_with_its_port(rig, family):
    rig.clear_sockets()
    assert rig.judge(error(family)) == "xdp_passed_no_socket"
