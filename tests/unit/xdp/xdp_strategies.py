"""Hypothesis strategies for configurations, and for frames that come close to what they steer."""

import struct
from ipaddress import ip_address

from hypothesis import strategies as st
from xdp_model import (
    AH,
    DESTINATION_OPTIONS,
    EXTENSIONS,
    FRAGMENT,
    ICMP,
    ICMP_ERRORS,
    IPV4,
    IPV6,
    TCP,
    UDP,
    VLAN_TAGS,
    Configuration,
    Seat,
)

# Some share their last byte, and so a slot of the cache. Some differ in one word only.
ADDRESSES = {
    4: [ip_address(text) for text in ("198.18.0.1", "198.19.0.1", "198.18.0.3", "198.18.1.0")],
    6: [
        ip_address(text)
        for text in ("fd00::1", "fd01::1", "fd00:0:1::1", "fd00::1:0:1", "::ffff:198.18.0.1")
    ],
}
ALL_ADDRESSES = [*ADDRESSES[4], *ADDRESSES[6]]
PORTS = [80, 80 << 8, 1, 65535]
QUEUES = range(4)
RINGLESS_SEAT = 2
LIMITS = [0, 100, 1792, 3840, 9000]

octets = st.integers(0, 255)
words = st.integers(0, 65535)


def mostly(usual, unusual, odds=8):
    """One of the usual values, or once in `odds` times a draw from the strategy."""
    choices = st.sampled_from([*usual] * (odds - 1) + [unusual] * len(usual))
    return choices.flatmap(lambda chosen: unusual if chosen is unusual else st.just(chosen))


def subsets(items):
    """Each item has an even chance. st.sets would favour small ones."""
    masks = st.integers(0, 2 ** len(items) - 1)
    return masks.map(lambda mask: frozenset(x for i, x in enumerate(items) if not mask >> i & 1))


@st.composite
def seats(draw, number):
    addresses = draw(subsets(ALL_ADDRESSES))
    slots = {address.packed[-1]: address for address in sorted(draw(subsets(ADDRESSES[4])))}
    return Seat(
        number=number,
        is_alive=draw(st.booleans()),
        has_ring=number != RINGLESS_SEAT,
        addresses=addresses,
        cached=addresses & set(slots.values()),
        ports={port: 15 - draw(st.integers(0, 15)) for port in PORTS},
        bound=frozenset((a, port) for port in PORTS for a in draw(subsets(ALL_ADDRESSES))),
        longest_frame=draw(st.sampled_from(LIMITS)),
        queues_with_sockets=draw(
            mostly([frozenset(QUEUES)], subsets(QUEUES), odds=2) | subsets(QUEUES)
        ),
    )


@st.composite
def configurations(draw):
    numbers = draw(st.sampled_from([[0], [0, 1], [1, 7], [0, RINGLESS_SEAT], [RINGLESS_SEAT]]))
    return Configuration(draw(st.booleans()), tuple(draw(seats(number)) for number in numbers))


addresses = {
    version: mostly([address.packed for address in known], st.binary(min_size=size, max_size=size))
    for (version, known), size in zip(ADDRESSES.items(), (4, 16), strict=True)
}
ports = mostly(PORTS, words)
header_words = mostly([5], st.integers(0, 15), odds=4)
fragment_fields = mostly(
    [0, 0x4000], st.sampled_from([0x2000] * 12 + [1 << bit for bit in range(16)]), odds=4
)
# 0 stands for the rest of the frame. The others end within or near the headers.
ip_lengths = mostly([0], st.sampled_from([4, 8, 12, 20, 24, 28, 36, 1000]))
# What follows the ports: UDP's length, and TCP's flags.
transport_tails = st.sampled_from(
    [b"", *(struct.pack("!H7xB2x", *pair) for pair in [(0, 0x02), (20, 0x12), (3000, 0x91)])]
)
extension_counts = mostly([0], st.integers(1, 3), odds=2)
# Plain headers in front, without which a long chain would hardly ever be free of other faults.
padding_counts = mostly([0], st.integers(5, 9), odds=3)
extension_kinds = st.sampled_from(EXTENSIONS)
extension_lengths = mostly([0, 1], st.sampled_from([2, 255]))
extension_fields = mostly([0], st.sampled_from([1, 1, 7, 8, 0x100, 0x8000]), odds=3)
protocols = {v: mostly([TCP, TCP, ICMP[v], ICMP[v], UDP, UDP], st.just(AH) | octets) for v in ICMP}
hop_limits = st.sampled_from([255, 64])
quoted_protocols = mostly([TCP], st.sampled_from([UDP, *ICMP.values()]))
icmp_types = {
    v: mostly(errors, st.integers(0, 13) | st.integers(129, 138) | octets, odds=4)
    for v, errors in ICMP_ERRORS.items()
}
quoted_sources = {v: mostly([None], addresses[v]) for v in ICMP}
deep_tags = st.integers(8, 9).map(lambda count: [VLAN_TAGS[0]] * count)
tags = mostly([[]], st.lists(st.sampled_from(VLAN_TAGS), min_size=1, max_size=3) | deep_tags)
ethertypes = {4: mostly([IPV4], words, odds=20), 6: mostly([IPV6], words, odds=20)}


def ipv4_header(draw, protocol, source, destination):
    size = draw(header_words)
    fixed = struct.pack(
        "!BxH2xHxB2x", 0x40 | size, draw(ip_lengths), draw(fragment_fields), protocol
    )
    return (fixed + source + destination).ljust(4 * size, b"\1")


def ipv6_header(draw, protocol, source, destination):
    extensions = b""
    for _ in range(draw(extension_counts)):
        kind, length = draw(extension_kinds), draw(extension_lengths)
        header = struct.pack("!BBH", protocol, length, draw(extension_fields))
        extensions = (
            header.ljust(8 + length * {FRAGMENT: 0, AH: 4}.get(kind, 8), b"\0") + extensions
        )
        protocol = kind
    for _ in range(draw(padding_counts)):
        extensions = struct.pack("!B7x", protocol) + extensions
        protocol = DESTINATION_OPTIONS
    fixed = struct.pack("!B3xHBB", 0x60, draw(ip_lengths), protocol, draw(hop_limits))
    return fixed + source + destination + extensions


@st.composite
def built_frames(draw):
    """Only the headers, as far as the program needs them."""
    version = draw(st.sampled_from([4, 6]))
    ip_header = ipv4_header if version == 4 else ipv6_header
    here, there = draw(addresses[version]), draw(addresses[version])
    protocol = draw(protocols[version])
    data = struct.pack("!HH", draw(ports), draw(ports))
    if protocol == ICMP[version]:
        source = draw(quoted_sources[version]) or here
        quoted = ip_header(draw, draw(quoted_protocols), source, there)
        data = struct.pack("!B7x", draw(icmp_types[version])) + quoted + data + bytes(4)
    else:
        data += draw(transport_tails)
    link = bytes(12) + b"".join(struct.pack("!HH", tag, 7) for tag in draw(tags))
    link += draw(ethertypes[version]).to_bytes(2)
    return link + ip_header(draw, protocol, there, here) + data


damage = mostly([[]], st.lists(st.tuples(words, octets), min_size=1, max_size=3), odds=3)
cuts = mostly([0], st.integers(1, 8) | st.integers(1, 200), odds=5)


@st.composite
def mutated_frames(draw):
    frame = bytearray(draw(built_frames()))
    for position, bits in draw(damage):
        frame[12 + position % (len(frame) - 12)] ^= bits
    # The kernel runs no frame that is shorter than an Ethernet header.
    return bytes(frame[: max(14, len(frame) - draw(cuts))])


raw_frames = st.builds(
    lambda start, rest: bytes(12) + start + rest,
    st.sampled_from([b"\x08\x00\x45", b"\x86\xdd\x60", b"\x81\x00", b"\x08\x06"]),
    st.binary(max_size=120),
)
frames = st.sampled_from([mutated_frames()] * 9 + [raw_frames]).flatmap(lambda chosen: chosen)
arrivals = st.lists(st.tuples(frames, st.sampled_from(QUEUES)), min_size=10, max_size=10)
