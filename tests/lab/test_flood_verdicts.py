"""The flood and guard experiments judge made-up samples rightly."""

import json
from dataclasses import replace

import pytest

from pillion_lab.cli import main
from pillion_lab.experiments import flood, guard
from pillion_lab.experiments.cpus import Cpus
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.flood_samples import FloodSample
from pillion_lab.experiments.flood_verdicts import judge_flood

SETTINGS = Settings(Cpus(0, 1))
SOUND = FloodSample(
    value=0,
    requests=1,
    offered=200_000,
    delivered=200_000,
    answered=200_000,
    packets=1000,
    cookies=1000,
    dropped_udp=1000,
    resident_warm=1000,
    resident_end=1000,
)
CALM = {"pillion": 400, "floor": 400, "uring": 160, "uring-rps": 160}
FLOODED = {"pillion": 200, "unguarded": 100, "floor": 200, "uring": 8, "uring-rps": 8}
COSTS = {"pillion": 100, "xdp-filter": 100, "trie": 200, "empty": 40}
LOADING = {"load-tenth": 0.5, "load-all": 5}


def judged_flood(changed=None, settings=SETTINGS, **changes):
    points = flood.plan(settings)
    for point in points:
        value = (CALM if point.load.name.startswith("calm") else FLOODED)[point.contender.name]
        its = changes if " ".join(point.key) == changed else {}
        point.samples.append(replace(SOUND, **{"value": value, **its}))
    return judge_flood(points)


def missed(findings):
    return [finding.check.name for finding in findings if finding.status == "missed"]


def test_both_are_listed_with_their_loads(capsys):
    assert main(["list"]) == 0
    listing = capsys.readouterr().out
    assert listing.index("\nflood ") < listing.index("syn-close")
    assert listing.index("\nguard ") < listing.index("unlisted-6")


def test_a_sound_flood_run_meets_everything():
    judged = judged_flood()
    assert {finding.status for finding in (*judged.baselines, *judged.targets)} == {"met"}


@pytest.mark.parametrize(
    ("changed", "changes", "targets"),
    [
        (
            "pillion udp-close",
            {"value": 179},
            ["UDP, close: goodput / the floor's", "UDP, close: share kept / the floor's"],
        ),
        (
            "pillion calm-keep-alive",
            {"value": 450},
            [f"{kind}, keep-alive: share kept / the floor's" for kind in ("UDP", "SYN")],
        ),
        ("uring-rps syn-close", {"value": 17}, ["SYN, close: share kept / Linux's"]),
        (
            "uring syn-close",
            {"value": 41},
            ["SYN, close: goodput / Linux's", "SYN, close: share kept / Linux's"],
        ),
        ("uring syn-close", {"value": 0}, []),
        (
            "pillion syn-keep-alive",
            {"resident_end": 1011},
            ["SYN: memory at the end / after the warm-up"],
        ),
        ("pillion rst-close", {"lost_connections": 1}, ["connections that Pillion lost, in all"]),
    ],
)
def test_each_flood_target_can_be_missed(changed, changes, targets):
    judged = judged_flood(changed, **changes)
    assert (judged.void, missed(judged.targets)) == (False, targets)
    json.dumps(judged.record(), allow_nan=False)


@pytest.mark.parametrize(
    ("changed", "changes", "baseline"),
    [
        ("uring ack-close", {"offered": 180_000}, "flood offered"),
        ("pillion udp-close", {"delivered": 180_000}, "flood delivered"),
        ("pillion udp-close", {"dropped_udp": 0}, "UDP dropped"),
        ("floor syn-close", {"answered": 0}, "SYNs answered"),
        ("pillion syn-keep-alive", {"cookies": 0}, "XDP's cookies"),
        ("uring-rps syn-close", {"cookies": 0}, "Linux's cookies"),
        ("floor calm-keep-alive", {"value": 300}, "no flood"),
    ],
)
def test_a_flood_that_was_not_as_stated_voids_the_run(changed, changes, baseline):
    judged = judged_flood(changed, **changes)
    [name] = missed(judged.baselines)
    assert name.startswith(baseline)
    assert {finding.status for finding in judged.targets} == {"void"}


def test_what_a_selection_leaves_out_is_not_judged():
    judged = judged_flood(settings=replace(SETTINGS, contenders=("floor",)))
    assert {finding.status for finding in judged.targets} == {"not run"}


@pytest.mark.parametrize(
    ("changes", "targets"),
    [
        ({}, []),
        ({"xdp-filter address-4": 99}, ["IPv4: a listed address / xdp-filter"]),
        ({"pillion unlisted-6": 101}, ["IPv6: an unlisted source / one LPM trie"]),
        ({"pillion load-tenth-4": 0.49}, ["IPv4: loading all / a tenth"]),
        ({"pillion load-tenth-6": 2, "pillion load-all-6": 11}, ["IPv6: loading all, in seconds"]),
    ],
)
def test_each_guard_target_can_be_missed(changes, targets):
    points = [point for group in guard.plan(SETTINGS, guard.Sizes()) for point in group]
    for point in points:
        usual = LOADING.get(point.task.name[:-2], COSTS[point.filter.name])
        point.samples.append(changes.get(" ".join(point.key), usual))
    judged = guard.judge_guard(points)
    assert missed(judged.targets) == targets
    assert {finding.status for finding in judged.targets} <= {"met", "missed"}
