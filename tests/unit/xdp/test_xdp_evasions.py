"""No tag, option, fragment, header or padding takes a packet past a rule."""

import time
from itertools import count

import pytest
from rule_rig import HIDDEN, LIMIT, RULE, ruled_pipeline
from scapy.layers.inet import ICMP, IPOption_NOP
from scapy.layers.inet6 import IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, IPv6ExtHdrRouting
from scapy.layers.ipsec import AH
from scapy.layers.l2 import Dot1AD, Dot1Q
from xdp_frames import HOST, PEER, destination_options, frame, ip, tcp, udp

BLOCKED = "xdp_dropped_blocked"
TAGS = [[], [Dot1Q(vlan=7)], [Dot1Q(vlan=0, prio=5)], [Dot1AD(), Dot1Q()], [Dot1Q(vlan=0)] * 8]
AUTHENTICATED = AH(nh=6, payloadlen=4, icv=bytes(12))
DISGUISES = {
    "ipv4": [ip(4)],
    "ipv4-options": [ip(4, options=[IPOption_NOP()] * 40)],
    "ipv4-first-fragment": [ip(4, flags="MF")],
    "ipv4-fragment-with-options": [ip(4, flags="MF", options=[IPOption_NOP()] * 4)],
    "ipv4-ah": [ip(4), AUTHENTICATED],
    "ipv6": [ip(6)],
    "no-length": [ip(6, plen=0), IPv6ExtHdrHopByHop()],
    "segments-left": [ip(6), IPv6ExtHdrRouting(addresses=[HOST[6]], segleft=1)],
    "eight-headers": [ip(6), *[destination_options()] * 8],
    "beyond-the-first-buffer": [ip(6), *[destination_options(2048)] * 3],
    "ipv6-ah": [ip(6), destination_options(), AUTHENTICATED],
    "atomic-fragment": [ip(6), IPv6ExtHdrFragment()],
    "ipv6-first-fragment": [ip(6), IPv6ExtHdrFragment(m=1), destination_options()],
}
identifications = count(1)


def disguises(layers, transport):
    yield from (frame(*tags, *layers, transport) for tags in TAGS)
    tagged = frame(Dot1Q(), *layers, transport)
    yield tagged[:12] + b"\x91\x00" + tagged[14:]


@pytest.mark.parametrize("layers", DISGUISES.values(), ids=DISGUISES)
def test_ports_and_flags_are_seen_through(ruled, layers):
    ruled.add("drop --dport 23 --tcp-set syn")
    for transport, verdict in (tcp(23), RULE), (tcp(22), None), (tcp(23, flags="A"), None):
        assert {ruled.judge(one) for one in disguises(layers, transport)} == {verdict}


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


@pytest.mark.parametrize(
    ("rules", "dropped"),
    [
        ([], []),
        (["pass --dport 22", "drop --dport 23 --tcp-set syn --dry-run"], []),
        (["drop --dport 23 --tcp-set syn --src 198.19.0.0/16"], ["nine-tags"]),
        (["drop --dport 23 --tcp-set syn"], HIDING),
        (["limit --rate 1000"], ["nine-tags"]),
    ],
    ids=["no-rule", "none-that-drops", "for-another-source", "drop", "limit"],
)
def test_what_hides_is_dropped_while_a_rule_might_have_dropped_it(ruled, rules, dropped):
    ruled.add(*rules)
    verdicts = {name: ruled.judge(hiding) for name, hiding in HIDING.items()}
    assert verdicts == {name: HIDDEN if name in dropped else None for name in HIDING}


def test_what_hides_counts_against_a_limit_that_it_might_fit(ruled):
    ruled.add("pass --dport 22", "limit --dport 23 --tcp-set syn --rate 1000")
    assert {ruled.judge(one) for name, one in HIDING.items() if name != "nine-tags"} == {None}
    assert ruled.listed("packets") == [0, len(HIDING) - 1]


def test_hiding_earns_no_pass(ruled):
    ruled.add("pass --dport 22 --tcp-set ack", "drop")
    assert None not in {ruled.judge(hiding) for hiding in HIDING.values()}


@pytest.mark.parametrize(
    "rules", [["drop --dport 53"], ["pass --proto udp --dport 54", "drop"]], ids=["drop", "pass"]
)
def test_later_fragments_follow_their_first(ruled, family, rules):
    ruled.add(*rules)
    unwanted, wanted = (fragments(family, 17, datagram(port), [1000, 2000]) for port in (53, 54))
    interleaved = [piece for pair in zip(unwanted, wanted, strict=True) for piece in pair]
    assert [ruled.judge(piece) for piece in interleaved] == [RULE, None] * 3


@pytest.mark.parametrize(
    "rules", [["drop --dport 53"], ["pass --proto udp --dport 54", "drop"]], ids=["drop", "pass"]
)
def test_in_reverse_order_only_the_wanted_datagram_is_complete(ruled, family, rules):
    ruled.add(*rules)
    for port, verdict in (54, None), (53, RULE):
        pieces = fragments(family, 17, datagram(port), [1000, 2000])[::-1]
        assert [ruled.judge(piece) for piece in pieces] == [None, None, verdict]


def test_fragments_count_against_their_datagrams_limit(ruled, family):
    ruled.add("limit --dport 53 --rate 1 --burst 1")
    pieces = fragments(family, 17, datagram(53), range(8, 400, 8))
    assert LIMIT in [ruled.judge(piece) for piece in pieces][1:]


def test_length_is_that_of_the_whole_datagram(ruled, family):
    whole = 3000 + {4: 20, 6: 40}[family]
    ruled.add(f"drop --length {whole}-65535")
    for size, verdict in (2999, None), (3000, RULE):
        pieces = fragments(family, 17, datagram(53, size), [104, 2000])
        assert {ruled.judge(piece) for piece in pieces} == {verdict}
    assert ruled.judge(fragments(family, 1, bytes(ICMP()) + bytes(4000), [104])[0]) == HIDDEN


def test_udp_header_cannot_make_a_fragment_shorter_than_it_is(ruled, family):
    ruled.add("drop --length 1000-65535")
    lying = datagram(53, 100) + bytes(2900)
    assert ruled.judge(fragments(family, 17, lying, [1400])[0]) == RULE
    pieces = fragments(family, 17, lying, [16, 1400])
    assert [ruled.judge(piece) for piece in pieces] == [None, RULE, RULE]


def test_padding_is_no_part_of_the_length(ruled):
    ruled.add("drop --length 28")
    assert ruled.judge(frame(ip(4), udp()).ljust(100)) == RULE


def test_pass_rule_lets_only_a_trickle_of_stray_fragments_through(ruled):
    ruled.add(f"pass --proto udp --src {PEER[4]} --dport 54", "drop")
    assert ruled.judge(fragments(6, 17, datagram(54), [1000])[1]) == RULE
    assert ruled.judge(fragments(4, 6, datagram(54), [1000])[1]) == RULE
    start = time.monotonic()
    ruled.program.run(fragments(4, 17, datagram(54), [1000])[1], repeat=100_000)
    most = 256 * (1 + time.monotonic() - start)
    assert 0 < 100_002 - ruled.listed("dropped")[1] <= most


def test_no_disguise_hides_a_blocked_source(build, privileged):
    with ruled_pipeline(build) as guarded:
        guarded.guard.run("allow add", "198.19.0.0/16")
        guarded.find_program()
        assert guarded.judge(HIDING["nine-tags"]) is None
        guarded.guard.run("block add", "--force", *PEER.values())
        frames = [one for layers in DISGUISES.values() for one in disguises(layers, tcp())]
        assert {guarded.judge(one) for one in frames} == {BLOCKED}
        verdicts = {name: guarded.judge(hiding) for name, hiding in HIDING.items()}
        assert verdicts == dict.fromkeys(HIDING, BLOCKED) | {"nine-tags": HIDDEN}
