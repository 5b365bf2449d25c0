"""Runs of a simulated machine, for the gate's tests."""

import math
import random
from dataclasses import replace

from pillion_lab.gate.judge import is_settled, judge
from pillion_lab.gate.noise import LOOKS
from pillion_lab.gate.record import Metric, Record
from pillion_lab.gate.rules import Rules

RATES = {
    "keep-alive": {"pillion": 390_000, "floor": 460_000, "linux": 205_000},
    "close": {"pillion": 108_000, "floor": 120_000, "linux": 38_000},
}


def wander(chance, rounds, deviation, correlation):
    value = chance.gauss(0, deviation)
    for _ in range(rounds):
        yield value
        value = correlation * value + chance.gauss(0, deviation * math.sqrt(1 - correlation**2))


def simulated(seed=0, *, rounds=LOOKS[-1], noise=0.01, stalls=0.0, correlation=0.0, **speeds):
    """The whole machine drifts by 30%, and each server has `noise` of its own besides."""
    chance = random.Random(seed)
    drift = list(wander(chance, rounds, 0.3, 0.9))

    def samples(rate):
        luck = wander(chance, rounds, noise, correlation)
        return [
            rate * math.exp(shared + own) * (0.4 if chance.random() < stalls else 1)
            for shared, own in zip(drift, luck, strict=True)
        ]

    metrics = [
        Metric(
            name,
            "requests/s",
            "higher",
            {server: samples(rate * speeds.get(server, 1)) for server, rate in rates.items()},
            "floor",
        )
        for name, rates in RATES.items()
    ]
    return Record(
        testbed="veth",
        started="2026-01-01T00:00:00+00:00",
        commit=None,
        machines={"local": {"id": "one", "cpus": 2}},
        state={"local": {"seed": seed}},
        settings={"xdp": "native", "cpus": (0, 1)},
        generators_expected=("client",),
        generators_ran=("client",),
        metrics=metrics,
    )


def first_rounds(run, count):
    metrics = [
        replace(each, samples={server: values[:count] for server, values in each.samples.items()})
        for each in run.metrics
    ]
    return replace(run, metrics=metrics)


def play(run, baseline):
    """Stop where a testbed would. Returns the verdict and what was measured."""
    for count in (1, *LOOKS):
        if is_settled(so_far := first_rounds(run, count), baseline, Rules(), LOOKS[-1]):
            return judge(so_far, baseline, Rules()).verdict, so_far
    raise AssertionError("the gate never stopped")
