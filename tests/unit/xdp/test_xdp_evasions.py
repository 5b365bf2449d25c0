"""No tag, option, fragment, header or padding takes a packet past a rule."""

import time

import pytest
from rule_frames import HIDING, datagram, disguised, fragments
from rule_rig import HIDDEN, LIMIT, RULE, ruled_pipeline
from scapy.layers.inet import ICMP
from xdp_frames import PEER, frame, ip, tcp, udp

BLOCKED = "xdp_dropped_blocked"


def test_ports_and_flags_are_seen_through(ruled):
    ruled.add("drop --dport 23 --tcp-set syn")
    for transport, verdict in (tcp(23), RULE), (tcp(22), None), (tcp(23, flags="A"), None):
        for name, one in disguised(transport).items():
            assert ruled.judge(one) == verdict, name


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
        frames = disguised(tcp()).values()
        assert {guarded.judge(one) for one in frames} == {BLOCKED}
        verdicts = {name: guarded.judge(hiding) for name, hiding in HIDING.items()}
        assert verdicts == dict.fromkeys(HIDING, BLOCKED) | {"nine-tags": HIDDEN}
