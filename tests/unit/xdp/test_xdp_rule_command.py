"""pillion rule: its words, its edits, and what keeps an operator from being shut out."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rule_rig import LIMIT, RULE
from xdp_frames import HOST, PEER, frame, ip, udp

from pillion_lab.bpf import Action
from pillion_lab.guard import Guard

DNS = frame(ip(4), udp(53))
REFUSALS = {
    "": "the action (drop, pass or limit) is missing",
    "reject": "drop, pass or limit, not 'reject'",
    "drop --proto icmp --dport 80": "--dport contradicts --proto icmp",
    "drop --proto 99 --sport 80": "--sport contradicts --proto 99",
    "drop --proto udp --tcp-set syn": "--tcp-set contradicts --proto udp",
    "drop --tcp-set syn,ack --tcp-clear ack": "both have ack",
    "drop --tcp-clear syn,": "--tcp-clear takes fin, syn",
    "drop --src 198.18.0.0/15 --dst fd00::/8": "--src is IPv4 and --dst is IPv6",
    "drop --proto icmp --dst fd00::/8": "use --proto icmpv6",
    "drop --proto icmpv6 --src 198.18.0.2": "use --proto icmp",
    "drop --proto 44": "extension header",
    "drop --proto 256": "--proto takes",
    "drop --src 198.018.0.2": "leading zero",
    "drop --dport 65536": "--dport takes",
    "drop --dport 9-8": "rising range",
    "drop --dport 8-": "--dport takes",
    "drop --dport 80 --dport 443": "--dport is given twice",
    "limit": "limit needs --rate",
    "limit --rate 0": "--rate takes a whole number from 1",
    "limit --rate 18446744073709551617": "--rate takes",
    "limit --rate 5 --ipv6-bits 48": "--ipv6-bits needs --per-source",
    "limit --rate 5 --per-source --ipv4-bits 33": "from 1 to 32",
    "drop --rate 5": "--rate is for limit, not for drop",
    "pass --per-source": "--per-source is for limit, not for pass",
}


def test_contradictions_are_usage_errors_by_name(ruled):
    for words, cause in REFUSALS.items():
        assert cause in ruled.guard.run("rule add", *words.split(), status=2).stderr
    for verb, words in ("del", []), ("del", ["x"]), ("enforce", ["0"]), ("flush", ["1"]):
        ruled.guard.run(f"rule {verb}", *words, status=2)
    assert ruled.listed("id") == []


def test_rules_are_listed_in_the_words_that_add_them(ruled):
    canonical = [
        "drop",
        "pass --proto 99 --src 0.0.0.0/0",
        "drop --proto ah --dst ::/0 --dry-run",
        "drop --dport 0-65535",
        "pass --src fd00::/9 --dst fd00::1/128 --sport 0",
        "drop --proto tcp --sport 1-2 --dport 3 --tcp-set fin,cwr --tcp-clear ack --length 40-60",
        "limit --rate 1000000000",
        "limit --rate 1 --burst 1000000 --per-source --ipv4-bits 24 --ipv6-bits 48",
    ]
    ids = ruled.add(*canonical, "--src=198.18.0.9/24 DROP --tcp-set SYN")
    canonical.append("drop --proto tcp --src 198.18.0.0/24 --tcp-set syn")
    assert ruled.listed("id", "rule") == list(zip(ids, canonical, strict=True))
    rows = [line.split(None, 4) for line in ruled.guard.run("rule list").stdout.splitlines()[1:]]
    assert [(int(row[0]), row[4].split("  #")[0]) for row in rows] == ruled.listed("id", "rule")


def test_ids_counters_and_limits_outlive_edits_of_other_rules(ruled):
    [gone, kept] = ruled.add("drop --dport 1", "limit --dport 53 --rate 1 --burst 100")
    ruled.judge(frame(ip(4), udp(1)))
    start = time.monotonic()
    ruled.program.run(DNS, repeat=100)
    ruled.guard.run("rule del", gone)
    [first, middle] = ruled.add("pass --dport 2 --at 1", "pass --dport 3 --at 2")
    assert gone < kept < first < middle
    assert ruled.listed("id", "packets") == [(first, 0), (middle, 0), (kept, 100)]
    assert [ruled.judge(DNS) for _ in range(100)].count(LIMIT) >= 100 - (time.monotonic() - start)

    assert f"id {gone}" in ruled.guard.run("rule del", kept, gone, status=1).stderr
    assert "give 1 to 4" in ruled.guard.run("rule add", "drop", "--at", 5, status=1).stderr
    assert ruled.listed("id") == [first, middle, kept]


def test_dry_run_becomes_a_real_rule_in_its_place(ruled):
    trial, last = ruled.add("drop --dport 53 --dry-run", "pass")
    assert ruled.judge(DNS) is None
    ruled.guard.run("rule enforce", trial)
    assert ruled.judge(DNS) == RULE
    assert ruled.listed("id", "dry_run", "packets", "dropped") == [
        (trial, False, 2, 1),
        (last, False, 1, 0),
    ]


def test_concurrent_edits_lose_no_rule_and_let_no_packet_through(ruled):
    [guarding] = ruled.add("drop --dport 53")
    is_done = threading.Event()

    def flood():
        sent = 0
        while not is_done.is_set():
            ruled.program.run(DNS, repeat=10_000)
            sent += 10_000
        return sent

    with ThreadPoolExecutor(5) as threads:
        flooding = threads.submit(flood)
        try:
            added = list(threads.map(ruled.add, (f"pass --sport {n} --at 1" for n in range(16))))
        finally:
            is_done.set()
    assert sorted(ruled.listed("id")) == sorted([guarding, *(one for [one] in added)])
    assert ruled.listed("dropped")[-1] == flooding.result()


def test_unconfirmed_change_is_rolled_back_with_its_counters(ruled):
    [old] = ruled.add("drop --dport 53")
    ruled.judge(DNS)
    ruled.guard.run("rule del", old, "--confirm", 0.3)
    while ruled.program.run(DNS).action == Action.PASS:
        time.sleep(0.02)
    assert ruled.listed("id", "dropped") == [(old, 2)]


def test_change_on_trial_is_in_force_and_holds_off_others(build, testbed):
    guard = Guard(testbed.dut, build).attach()
    assert guard.run("rule list", "--json").stdout == '{"version":1,"rules":[]}\n'
    guard.run("rule flush")
    assert "pillion confirm" in guard.run("rule add", "drop", "--confirm", 600).stderr
    assert "drop" in guard.run("rule list").stdout
    assert "awaits confirmation" in guard.run("rule add", "pass", status=1).stderr


@pytest.mark.parametrize(
    ("family", "variable"), [(4, "SSH_CLIENT={} 50000 22"), (6, "SSH_CONNECTION={} 50000 {} 22")]
)
def test_cutting_ones_own_ssh_session_needs_force(ruled, build, family, variable):
    session = variable.format(PEER[family], HOST[family])
    remote = Guard(ruled.guard.host, build, before=["env", session])

    def add(words, status=0):
        return remote.run("rule add", *words.split(), status=status)

    cutting = ["", f"--src {PEER[family]}", f"--dst {HOST[family]}", "--dport 20-30"]
    for match in [*cutting, "--tcp-set psh", "--length 100-200"]:
        assert "ssh session" in add(f"drop {match}", status=1).stderr
    add("limit --rate 1", status=1)
    generous = add("limit --rate 5000").stdout.strip()
    add("drop", status=1)
    remote.run("rule del", generous)
    for match in "--proto udp", "--dport 23", "--tcp-set syn", "--src 198.19.0.0/16":
        assert not add(f"drop {match}").stderr
    remote.run("rule enforce", add("drop --dry-run").stdout.strip(), status=1)

    sparing = add("pass --dport 22").stdout.strip()
    add("drop")
    remote.run("rule del", sparing, status=1)
    assert "warning" in add("limit --rate 1000 --at 1").stderr
    assert "warning" in add("drop --at 1 --force").stderr
