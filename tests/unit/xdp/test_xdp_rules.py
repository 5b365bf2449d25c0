"""What each kind of rule matches, in which order, and what it counts."""

import ipaddress
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rule_frames import MATCHES, SAMPLES
from rule_rig import HIDDEN, LIMIT, RULE
from scapy.layers.inet import IP
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6MLQuery,
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    ICMPv6ND_RA,
    ICMPv6ND_RS,
    IPv6,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
)
from scapy.layers.l2 import ARP, Dot1Q
from xdp_frames import HOST, PEER, frame, ip, udp

from pillion_lab.bpf import Action


def sent_by(address, port=53):
    layer, family = (IPv6, 6) if ":" in address else (IP, 4)
    return frame(layer(src=address, dst=HOST[family]), udp(port))


def test_rule_drops_what_it_names_and_nothing_else(ruled):
    for match, names in MATCHES.items():
        ruled.replace(f"drop {match}")
        verdicts = {name: ruled.judge(sample) for name, sample in SAMPLES.items()}
        assert verdicts == {n: RULE if n in names.split() else None for n in SAMPLES}, match


def test_ipv6_from_a_mapped_address_escapes_no_rule_for_either_family(ruled):
    ruled.add("pass --src 198.19.0.7", "drop --src 198.19.0.0/24")
    assert ruled.judge(sent_by("::ffff:198.19.0.7")) == HIDDEN
    assert ruled.judge(sent_by("::ffff:198.19.1.7")) is None
    ruled.add("drop --src ::/0")
    assert ruled.judge(sent_by("::ffff:198.19.1.7")) == HIDDEN


def test_first_match_decides_and_counts(ruled):
    ruled.add("drop --proto udp --dry-run", "pass --dport 53", "drop --proto udp", "drop")
    dns, other = SAMPLES["dns"], SAMPLES["routed"]
    assert [ruled.judge(sample) for sample in (dns, dns, other)] == [None, None, RULE]
    assert ruled.listed("packets", "bytes", "dropped", "would_drop") == [
        (3, 2 * len(dns) + len(other), 0, 3),
        (2, 2 * len(dns), 0, 0),
        (1, len(other), 1, 0),
        (0, 0, 0, 0),
    ]


@pytest.mark.parametrize("rule", ["drop", "drop --proto icmpv6", "drop --src ::/0"])
def test_arp_and_neighbour_discovery_outlive_any_rule(ruled, rule):
    ruled.add(rule)
    local = IPv6(src="fe80::2", dst="ff02::1", hlim=1)
    spared = [
        [ARP(psrc=PEER[4], pdst=HOST[4], hwsrc="02:00:00:00:00:02")],
        *(
            [ip(6, hlim=255), kind()]
            for kind in (ICMPv6ND_NS, ICMPv6ND_NA, ICMPv6ND_RS, ICMPv6ND_RA)
        ),
        [Dot1Q(), ip(6, hlim=255), ICMPv6ND_NS()],
        [local, IPv6ExtHdrHopByHop(), ICMPv6MLQuery()],
    ]
    impostors = [
        [ip(6, hlim=254), ICMPv6ND_NS()],
        [ip(6, hlim=255), IPv6ExtHdrFragment(m=1), ICMPv6ND_NS()],
        [ip(6, hlim=255), ICMPv6EchoRequest()],
        [ip(6, "ff02::1", hlim=1), ICMPv6MLQuery()],
        [IPv6(src="fe80::2", dst=HOST[6], hlim=1), IPv6ExtHdrHopByHop(), ICMPv6MLQuery()],
    ]
    assert {ruled.judge(frame(*layers)) for layers in spared} == {None}
    assert {ruled.judge(frame(*layers)) for layers in impostors} == {RULE}


def passed_of(ruled, frames):
    return sum(ruled.program.run(one).action == Action.PASS for one in frames)


class Stopwatch:
    def __init__(self):
        self._start = time.monotonic()

    def earned(self, rate):
        """The most that a limit can have let through since, beyond its burst."""
        return int((time.monotonic() - self._start) * rate)


def test_limit_lets_its_burst_through_to_the_later_rules(ruled):
    ruled.add("limit --proto udp --rate 1 --burst 20", "drop")
    watch = Stopwatch()
    verdicts = [ruled.judge(sent_by(f"198.19.0.{n}")) for n in range(100)]
    within = verdicts.count(RULE)
    assert set(verdicts) == {RULE, LIMIT}
    assert 20 <= within <= 20 + watch.earned(1)
    assert ruled.listed("packets", "dropped") == [(100, 100 - within), (within, within)]


def test_limit_per_source_and_overall_limit_both_apply(ruled):
    ruled.add("limit --rate 1 --burst 10 --per-source", "limit --rate 1 --burst 40")
    watch = Stopwatch()
    greedy = passed_of(ruled, [sent_by("198.19.1.0")] * 100)
    others = passed_of(ruled, [sent_by(f"198.19.0.{n}") for n in range(100)])
    assert 10 <= greedy <= 10 + watch.earned(1)
    assert 40 <= greedy + others <= 40 + watch.earned(1)


def test_dry_limit_counts_what_it_would_drop(ruled):
    ruled.add("limit --rate 1 --burst 5 --dry-run")
    watch = Stopwatch()
    assert passed_of(ruled, [SAMPLES["dns"]] * 50) == 50
    [(dropped, would_drop)] = ruled.listed("dropped", "would_drop")
    assert dropped == 0
    assert 45 - watch.earned(1) <= would_drop <= 45


@pytest.mark.parametrize("scope", ["", "--per-source"])
@pytest.mark.parametrize("rate", [100, 100_000])
def test_all_cpus_together_get_the_rate_and_no_more(ruled, rate, scope):
    """The burst lasts for ten seconds, so that a pause in the flood forfeits nothing."""
    cpus = sorted(os.sched_getaffinity(0))[:4]
    burst, dns = 10 * rate, SAMPLES["dns"]
    ruled.add(f"limit --rate {rate} --burst {burst} {scope}")

    def flood(cpu):
        os.sched_setaffinity(0, [cpu])
        ruled.program.run(dns, repeat=burst // 2 // len(cpus) + 200_000)

    outer = Stopwatch()
    ruled.program.run(dns, repeat=burst // 2)
    inner = Stopwatch()
    with ThreadPoolExecutor(len(cpus)) as threads:
        list(threads.map(flood, cpus))
    time.sleep(0.05)
    least = burst + inner.earned(rate) - 1
    while ruled.program.run(dns, repeat=100).action == Action.PASS:
        pass
    most = burst + outer.earned(rate) + len(cpus)
    [(packets, dropped)] = ruled.listed("packets", "dropped")
    assert least <= packets - dropped <= most


def test_pause_earns_no_more_than_the_burst(ruled):
    ruled.add("limit --rate 1000 --burst 10")
    ruled.program.run(SAMPLES["dns"], repeat=20)
    time.sleep(0.1)
    watch = Stopwatch()
    assert 10 <= passed_of(ruled, [SAMPLES["dns"]] * 100) <= 10 + watch.earned(1000)


@pytest.mark.parametrize(
    ("flags", "first", "same", "other"),
    [
        ("", "198.19.0.2", "198.19.0.2", "198.19.0.3"),
        ("", "fd00:0:0:2::1", "fd00:0:0:2:ffff::9", "fd00:0:0:3::1"),
        ("--ipv4-bits 23", "198.19.0.2", "198.19.1.9", "198.19.2.2"),
        ("--ipv6-bits 47", "fd00::1", "fd00:0:1:9::", "fd00:0:2::1"),
        ("--ipv6-bits 128", "198.19.0.2", "198.19.0.2", "::ffff:198.19.0.2"),
        ("--ipv6-bits 127", "fd00::2", "fd00::3", "fd00::4"),
    ],
)
def test_each_source_has_a_limit_of_its_own(ruled, flags, first, same, other):
    ruled.add(f"limit --rate 1 --burst 30 --per-source {flags}")
    watch = Stopwatch()
    passed = passed_of(ruled, [sent_by(first)] * 30 + [sent_by(same)] * 30)
    assert 30 <= passed <= 30 + watch.earned(1)
    assert passed_of(ruled, [sent_by(other)] * 30) == 30


def test_rules_do_not_share_a_sources_limit(ruled):
    ruled.add(*(f"limit --dport {port} --rate 1 --burst 9 --per-source" for port in (1, 2)))
    assert passed_of(ruled, [sent_by(PEER[4], port) for port in (1, 2)] * 9) == 18


@pytest.mark.slow
@pytest.mark.unsanitized("the BPF object is the same in every build")
def test_spoofed_flood_neither_frees_a_limited_source_nor_starves_another(ruled):
    """Half again as many sources as the table holds, and too fast for most to expire."""
    ruled.add("limit --rate 1 --burst 1000 --per-source")
    heavy, template = sent_by("fd00:1::1"), sent_by("fd00:2::1")
    watch = Stopwatch()
    passed = passed_of(ruled, [heavy] * 1000)
    spoofed = (template[:26] + n.to_bytes(4) + template[30:] for n in range(400_000))
    assert passed_of(ruled, spoofed) == 400_000
    passed += passed_of(ruled, [heavy] * 1000)
    assert passed <= 1000 + watch.earned(1)
    newcomers = [sent_by(str(ipaddress.ip_address("198.19.0.0") + n)) for n in range(50)]
    assert passed_of(ruled, newcomers * 10) == 500


def test_each_place_in_a_full_list_is_tried_in_order(ruled):
    ports = range(1, 1025)
    ruled.replace(*(f"{'drop' if port % 2 else 'pass'} --dport 0-{port}" for port in ports))
    template = sent_by(PEER[4])
    frames = [template[:36] + port.to_bytes(2) + template[38:] for port in [*ports, 1025]]
    assert [passed_of(ruled, [one]) for one in frames] == [0, 1] * 512 + [1]
    assert ruled.listed("packets") == [1] * len(ports)
    assert "room for 1024" in ruled.guard.run("rule add", "drop", status=1).stderr
