"""Frames for each kind of rule, and frames that try to get round one."""

from itertools import count

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.ipsec import AH
from scapy.layers.l2 import Dot1Q
from xdp_frames import HOST, PEER, STRANGER, destination_options, frame, ip, tcp, udp

SAMPLES = {
    "syn": frame(ip(4), tcp(80, flags="S")),
    "synack": frame(ip(4), tcp(81, flags="SA", sport=53)),
    "null6": frame(ip(6), tcp(82, flags=0)),
    "dns": frame(ip(4), udp(53), bytes(72)),
    "dns6": frame(ip(6, STRANGER[6]), udp(53), bytes(53)),
    "routed": frame(ip(4, STRANGER[4]), udp(80)),
    "ping": frame(ip(4), ICMP()),
    "error": frame(ip(4), ICMP(type=3), IP(src=HOST[4], dst=PEER[4]), tcp(80, sport=80)),
    "ping6": frame(ip(6), ICMPv6EchoRequest()),
    "gre": frame(ip(4, proto=47), bytes(8)),
    "ah": frame(ip(6), AH(nh=6, payloadlen=1), tcp(443, flags="A")),
}
MATCHES = {
    "": " ".join(SAMPLES),
    "--proto tcp": "syn synack null6 ah",
    "--proto udp": "dns dns6 routed",
    "--proto icmp": "ping error",
    "--proto icmpv6": "ping6",
    "--proto 47": "gre",
    "--proto ah": "ah",
    "--src 198.18.0.2/31": "syn synack dns routed ping error gre",
    "--src 198.18.0.0/31": "",
    "--src ::/0": "null6 dns6 ping6 ah",
    "--src fd00::2 --dst fd00::/32": "null6 ping6 ah",
    "--dst 198.19.0.0/16": "routed",
    "--dst fd00:1::1": "dns6",
    "--dport 80": "syn routed",
    "--dport 81-82": "synack null6",
    "--dport 0-65535": "syn synack null6 dns dns6 routed ah",
    "--proto udp --dport 80": "routed",
    "--sport 53": "synack",
    "--tcp-set syn": "syn synack",
    "--tcp-set syn --tcp-clear ack": "syn",
    "--tcp-clear fin,syn,rst,psh,ack,urg": "null6",
    "--length 100": "dns",
    "--length 101-65535": "dns6",
    "--length 0-28": "routed ping gre",
}


TAGS = {
    "untagged": "",
    "802.1q": "81000007",
    "priority": "8100a000",
    "qinq": "88a80001 81000001",
    "0x9100": "91000001",
    "eight-tags": "81000000" * 8,
}
DISGUISES = {
    "ipv4": [ip(4)],
    "ipv4-options": [ip(4, options=[IPOption_NOP()] * 40)],
    "ipv4-first-fragment": [ip(4, flags="MF")],
    "ipv4-fragment-with-options": [ip(4, flags="MF", options=[IPOption_NOP()] * 4)],
    "ipv4-ah": [ip(4), AH],
    "ipv6": [ip(6)],
    "no-length": [ip(6, plen=0), IPv6ExtHdrHopByHop()],
    "segments-left": [ip(6), IPv6ExtHdrRouting(addresses=[HOST[6]], segleft=1)],
    "eight-headers": [ip(6), *[destination_options()] * 8],
    "beyond-the-first-buffer": [ip(6), *[destination_options(2048)] * 3],
    "ipv6-ah": [ip(6), destination_options(), AH],
    "atomic-fragment": [ip(6), IPv6ExtHdrFragment()],
    "ipv6-first-fragment": [ip(6), IPv6ExtHdrFragment(m=1), destination_options()],
}
identifications = count(1)


def disguised(transport):
    """Each disguise behind each stack of tags, by name."""
    made = {}
    for name, layers in DISGUISES.items():
        carried = AH(nh={TCP: 6, UDP: 17}[type(transport)], payloadlen=4, icv=bytes(12))
        untagged = frame(*(carried if layer is AH else layer for layer in layers), transport)
        for stack, tags in TAGS.items():
            made[f"{name}/{stack}"] = untagged[:12] + bytes.fromhex(tags) + untagged[12:]
    return made


def fragments(family, protocol, data, cuts, padding=b""):
    """The datagram in pieces that start at 0 and at each cut."""
    identification = next(identifications)
    made = []
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        more = int(end is not None)
        if family == 4:
            headers = [ip(4, id=identification, proto=protocol, frag=start // 8, flags=more)]
        else:
            fields = {"id": identification, "nh": protocol, "offset": start // 8, "m": more}
            headers = [ip(6), IPv6ExtHdrFragment(**fields)]
        made.append(frame(*headers, data[start:end]) + padding)
    return made


def datagram(port, size=3000):
    return bytes(udp(port) / bytes(size - 8))


SYN = bytes(tcp(23))
SPLIT_CHAIN = bytes([60]) + bytes(7) + bytes([6]) + bytes(7) + SYN
# Each would read as a harmless TCP header, or as the last extension header before nothing.
HARMLESS, NOTHING_MORE = bytes(tcp(22, flags="A")), bytes([59]) + bytes(7)
HIDING = {
    "nine-tags": frame(*[Dot1Q(vlan=0)] * 9, ip(4), tcp(23)),
    "nine-headers": frame(ip(6), *[destination_options()] * 9, tcp(23)),
    "split-chain": fragments(6, 60, SPLIT_CHAIN, [8])[0],
    "split-chain-padded": fragments(6, 60, SPLIT_CHAIN, [8], NOTHING_MORE)[0],
    "chain-ends-before-ports": fragments(6, 60, SPLIT_CHAIN, [16], HARMLESS)[0],
    "nested-fragment": frame(ip(6), IPv6ExtHdrFragment(m=1), IPv6ExtHdrFragment(offset=9, nh=6)),
    # Linux cuts a first fragment to a multiple of 8 bytes, and takes the rest from the next.
    "flags-in-odd-tail": frame(ip(4, flags="MF"), AH(nh=6, payloadlen=1), SYN[:4] + HARMLESS[4:16]),
    "ports-in-padding": frame(ip(4, proto=6)) + HARMLESS,
    **{
        f"{name}-ipv{family}": fragments(family, 6, SYN, *arguments)[piece]
        for family in (4, 6)
        for name, piece, arguments in [
            ("tiny-first-fragment", 0, ([8],)),
            ("flags-in-padding", 0, ([8], HARMLESS[8:])),
            ("empty-first-fragment", 0, ([0], HARMLESS)),
            ("overlap-on-flags", 1, ([8],)),
        ]
    },
}
