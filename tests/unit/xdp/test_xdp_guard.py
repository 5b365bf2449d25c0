"""drop_udp: no tag, option or fragment hides UDP from it, and it touches nothing else."""

import pytest
from scapy.layers.inet import ICMP, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6ND_NS,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.ipsec import AH
from scapy.layers.l2 import ARP, Dot1Q
from xdp_frames import HOST, PEER, STRANGER, TAGS, destination_options, frame, ip, tcp, udp
from xdp_rig import STEERED

DROPPED = "xdp_dropped_udp"
FRAGMENT = "xdp_passed_fragment"

# The layers in front of UDP, and the length at which an untagged frame shows its protocol.
DISGUISES = {
    "ipv4": ([ip(4)], 34),
    "ipv4-forwarded": ([ip(4, STRANGER[4])], 34),
    "ipv4-options": ([ip(4, options=[IPOption_NOP()] * 40)], 34),
    "ipv4-first-fragment": ([ip(4, flags="MF")], 34),
    "ipv4-later-fragment": ([ip(4, frag=100, proto=17)], 34),
    "ipv4-ah": ([ip(4), AH(nh=17, payloadlen=1)], 38),
    "ipv6": ([ip(6)], 54),
    "ipv6-ah": ([ip(6), AH(nh=17, payloadlen=1)], 58),
    "hop-by-hop": ([ip(6), IPv6ExtHdrHopByHop()], 58),
    "segments-left": ([ip(6), IPv6ExtHdrRouting(addresses=[HOST[6]], segleft=1)], 58),
    "eight-headers": ([ip(6), *[destination_options()] * 8], 114),
    "ipv6-first-fragment": ([ip(6), IPv6ExtHdrFragment(m=1)], 58),
    "ipv6-later-fragment": ([ip(6), IPv6ExtHdrFragment(offset=100, nh=17)], 58),
    # RFC 8200 §4.5: the byte where other headers have their length is ignored.
    "options-in-fragment": ([ip(6), IPv6ExtHdrFragment(m=1, res1=9), destination_options()], 66),
}


@pytest.fixture
def guarded(make_rig, xdp_socket):
    made = make_rig()
    made.drop_udp()
    made.set_alive(0, xdp_socket)
    return made


@pytest.mark.parametrize("seat", [0, 7])
def test_udp_is_dropped_only_while_the_program_that_asked_lives(rig, xdp_socket, seat):
    rig.drop_udp(seat)
    assert rig.judge(frame(ip(4), udp())) == "xdp_passed_not_tcp"
    rig.set_alive(seat, xdp_socket)
    assert rig.judge(frame(ip(4), udp())) == DROPPED


def test_bytes_are_counted_in_all_of_a_frames_buffers(guarded):
    for length in (60, 9000):
        guarded.judge(frame(ip(4), udp()).ljust(length))
    assert guarded.tally(DROPPED) == (2, 9060)


@pytest.mark.parametrize(("layers", "shown_at"), DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("tags", [[], *TAGS.values()], ids=["untagged", *TAGS])
def test_udp_is_dropped_once_it_shows_and_only_when_asked(guarded, rig, tags, layers, shown_at):
    whole = frame(*tags, *layers, udp(53), b"payload")
    lengths = range(14, len(whole) + 1)
    dropped = [length for length in lengths if guarded.judge(whole[:length]) == DROPPED]
    assert dropped == list(range(shown_at + 4 * len(tags), len(whole) + 1))
    assert rig.judge(whole).startswith("xdp_passed_")


def test_udp_beyond_the_first_buffer_is_dropped(guarded):
    assert guarded.judge(frame(ip(6), *[destination_options(2048)] * 8, udp())) == DROPPED


@pytest.mark.parametrize(
    ("layers", "verdict"),
    [
        ([ip(4), tcp()], STEERED),
        ([ip(6), tcp()], STEERED),
        ([ip(4), tcp(22)], "xdp_passed_other_port"),
        ([ip(4, frag=100, proto=6), bytes(8)], FRAGMENT),
        ([ARP(psrc=PEER[4], pdst=HOST[4], hwsrc="02:00:00:00:00:02")], "xdp_passed_not_ip"),
        ([ip(6), ICMPv6ND_NS(tgt=HOST[6])], "xdp_passed_not_tcp"),
        ([ip(4), ICMP(type=3, code=3), ip(4), udp()], "xdp_passed_not_tcp"),
        ([Dot1Q(), ip(4), tcp()], "xdp_passed_vlan"),
    ],
    ids=["tcp", "tcp6", "ssh", "tcp-fragment", "arp", "nd", "icmp-quoting-udp", "tagged-tcp"],
)
def test_other_traffic_is_untouched(guarded, layers, verdict):
    assert guarded.judge(frame(*layers)) == verdict


def test_payload_of_a_later_fragment_is_not_read_as_a_header(guarded):
    looks_like_options_then_udp = bytes([17]) + bytes(15)
    header = IPv6ExtHdrFragment(offset=100, nh=60)
    assert guarded.judge(frame(ip(6), header, looks_like_options_then_udp)) == FRAGMENT


@pytest.mark.parametrize(
    "hiding",
    [
        frame(*[Dot1Q(vlan=0)] * 9, ip(4), udp()),
        frame(ip(6), *[destination_options()] * 9, udp()),
        frame(ip(6), IPv6ExtHdrFragment(m=1, nh=60)),
        frame(ip(6), IPv6ExtHdrFragment(m=1, nh=60)) + bytes([6]) + bytes(27),
    ],
    ids=["nine-tags", "nine-headers", "split-chain", "chain-in-padding"],
)
def test_what_may_hide_udp_is_dropped_only_when_asked(guarded, rig, hiding):
    assert guarded.judge(hiding) == "xdp_dropped_hidden_headers"
    assert rig.judge(hiding).startswith("xdp_passed_")
