"""The gate's error rates, on seeded noise. No test here measures a time."""

import random
from collections import Counter
from statistics import median

import pytest

from gate_runs import first_rounds, play, simulated, wander
from pillion_lab.gate.judge import Verdict, is_settled
from pillion_lab.gate.noise import FALSE_PASS, LOOKS, estimate, student_t
from pillion_lab.gate.rules import Rules

# A round's ratio then has a deviation of 10%, and one round in 25 is far out.
SHARED_MACHINE = {"noise": 0.07, "stalls": 0.02, "correlation": 0.2}


@pytest.mark.parametrize(
    ("risk", "freedom", "published"),
    [
        (0.025, 1, 12.706),
        (0.025, 2, 4.303),
        (0.005, 5, 4.032),
        (0.001, 10, 4.144),
        (0.001, 31, 3.375),
    ],
)
def test_students_t_agrees_with_the_tables(risk, freedom, published):
    assert student_t(risk, freedom) == pytest.approx(published, abs=0.001)


def share_of_misses(rounds, correlation):
    chance = random.Random(1)
    found = [estimate(list(wander(chance, rounds, 1, correlation))) for _ in range(2000)]
    return sum(abs(each.centre) > each.reach(FALSE_PASS) for each in found) / len(found) / 2


@pytest.mark.parametrize("rounds", [5, 8, 24])
def test_an_interval_holds_the_truth(rounds):
    assert share_of_misses(rounds, 0) <= 1.5 * FALSE_PASS


def test_correlated_rounds_count_as_fewer():
    assert share_of_misses(24, 0.5) <= 2 * FALSE_PASS


def test_a_stalled_round_neither_moves_nor_widens_an_estimate():
    calm = [0.01, -0.02, 0.0, 0.02, -0.01, 0.01, -0.03, 0.03]
    assert estimate([-5 if each == -0.03 else each for each in calm]) == estimate(calm)


def test_a_difference_has_the_noise_of_both_sides():
    steady, noisy = estimate([0.0] * 8), estimate([0.1, -0.1, 0.2, -0.2] * 2)
    assert (steady - steady).reach(0.01) == 0
    assert (steady - noisy).reach(0.01) == pytest.approx(noisy.reach(0.01))
    assert (noisy - steady).reach(0.01) == pytest.approx(noisy.reach(0.01))
    assert (noisy - noisy).variance == pytest.approx(2 * noisy.variance)


@pytest.fixture(scope="module")
def baselines():
    played = [play(simulated(-seed, **SHARED_MACHINE), None) for seed in range(1, 101)]
    accepted = [run for verdict, run in played if verdict is Verdict.PASS]
    assert len(accepted) >= 85
    return accepted


def verdicts(baselines, **changes):
    runs = [
        play(simulated(seed, **SHARED_MACHINE | changes), baseline)
        for seed, baseline in enumerate(baselines * 2, start=1000)
    ]
    shares = Counter(verdict for verdict, _ in runs)
    return {each: shares[each] / len(runs) for each in Verdict}, median(r.rounds for _, r in runs)


def test_an_unchanged_build_never_fails_and_stops_early(baselines):
    shares, rounds = verdicts(baselines)
    assert shares[Verdict.FAIL] == shares[Verdict.ERROR] == 0
    assert shares[Verdict.PASS] >= 0.98
    assert rounds <= 16


def test_a_build_a_fifth_slower_fails(baselines):
    shares, rounds = verdicts(baselines, pillion=0.8)
    assert shares[Verdict.PASS] == 0
    assert shares[Verdict.FAIL] >= 0.99
    assert rounds <= 16


def test_a_virtual_machine_whose_ratios_move_between_runs_still_gets_its_verdicts():
    """A round's ratio deviates by 12%, and its level by 3% from run to run."""
    chance = random.Random(1)

    def run(speed):
        level = speed * chance.lognormvariate(0, 0.03)
        return simulated(chance.random(), noise=0.085, pillion=level)

    updates = [play(run(1), None) for _ in range(40)]
    assert {verdict for verdict, _ in updates} == {Verdict.PASS}
    unchanged, slower = (
        Counter(play(run(speed), baseline)[0] for _, baseline in updates) for speed in (1, 0.8)
    )
    assert unchanged[Verdict.FAIL] == slower[Verdict.PASS] == 0
    assert min(unchanged[Verdict.PASS], slower[Verdict.FAIL]) >= 38


def test_looking_often_keeps_false_failures_rare_at_the_tolerance_itself(baselines):
    assert verdicts(baselines, pillion=0.93)[0][Verdict.FAIL] <= 0.02


def test_a_build_on_the_margin_itself_seldom_passes(baselines):
    assert verdicts(baselines[:25], pillion=0.837)[0][Verdict.PASS] <= 0.1


@pytest.mark.parametrize(("pillion", "wrong"), [(1, Verdict.FAIL), (0.8, Verdict.PASS)])
def test_overwhelming_noise_gives_no_wrong_verdict(baselines, pillion, wrong):
    shares, rounds = verdicts(baselines[:15], noise=0.4, pillion=pillion)
    assert shares[wrong] == 0
    assert shares[Verdict.TOO_NOISY] >= 0.6
    assert rounds == LOOKS[-1]


def test_a_quiet_machine_needs_only_the_first_look():
    verdict, baseline = play(simulated(1), None)
    assert (verdict, baseline.rounds) == (Verdict.PASS, 32)
    verdict, run = play(simulated(2), baseline)
    assert (verdict, run.rounds) == (Verdict.PASS, LOOKS[0])


def test_a_run_stops_only_at_a_look_or_at_its_last_round():
    run, baseline = simulated(2), simulated(1)
    stops = [n for n in range(1, 21) if is_settled(first_rounds(run, n), baseline, Rules(), 20)]
    assert stops == [8, 12, 16, 20]


def test_an_error_stops_a_run_after_one_round():
    verdict, run = play(simulated(2), simulated(1, rounds=2))
    assert (verdict, run.rounds) == (Verdict.ERROR, 1)


def test_a_figure_of_nothing_is_an_error():
    verdict, run = play(simulated(2, linux=0), simulated(1))
    assert (verdict, run.rounds) == (Verdict.ERROR, 1)
