"""Estimates from noisy rounds. Figures are logarithms, so that a ratio is a difference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import fmean

LOOKS = (8, 12, 16, 24, 32, 48)
"""A run may stop only after so many rounds, since every look is a chance to be wrong."""
FEWEST_ROUNDS = 5
# At one look, for a build that is just on the edge. A false failure is the dearer mistake, and a
# build that should fail is usually well past the edge of passing.
FALSE_FAILURE = 0.0005
FALSE_PASS = 0.025
_TRIMMED_ONE_IN = 6
_MOST_CORRELATION = 0.7
_MOST_FREEDOM = 200


def _share_within(angle: float, freedom: int) -> float:
    """Student's P(|T| < t) for t = sqrt(freedom) tan(angle): a finite series in the cosine."""
    odd = freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total


@cache
def student_t(risk: float, freedom: int) -> float:
    """The value that Student's t exceeds with that chance."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        if _share_within(middle, freedom) < 1 - 2 * risk:
            low = middle
        else:
            high = middle
    return math.sqrt(freedom) * math.tan(low)


@dataclass(frozen=True)
class Estimate:
    centre: float
    variance: float
    """Of the centre, not of a round."""
    freedom: float

    def reach(self, risk: float) -> float:
        """The truth is further than this from the centre, on a given side, with that chance."""
        return student_t(risk, min(int(self.freedom), _MOST_FREEDOM)) * math.sqrt(self.variance)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference of independent estimates, with Welch's degrees of freedom."""
        variance = self.variance + other.variance
        weight = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        freedom = variance**2 / weight if weight else self.freedom
        return Estimate(self.centre - other.centre, variance, freedom)


def _inflation(deviations: Sequence[float]) -> float:
    """How many rounds count as one, because each resembles the one before."""
    if not (squares := sum(each**2 for each in deviations)):
        return 1
    correlation = sum(a * b for a, b in pairwise(deviations)) / squares
    # Deviations from the run's own mean understate it.
    correlation += (1 + 3 * correlation) / len(deviations)
    correlation = min(max(correlation, 0), _MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


def estimate(rounds: Sequence[float]) -> Estimate:
    """A trimmed mean with Yuen's variance, so that a stalled round neither moves nor widens it."""
    cut = len(rounds) // _TRIMMED_ONE_IN
    kept = sorted(rounds)[cut : len(rounds) - cut]
    clamped = [min(max(each, kept[0]), kept[-1]) for each in rounds]
    mean = fmean(clamped)
    deviations = [each - mean for each in clamped]
    variance = sum(each**2 for each in deviations) / (len(kept) * (len(kept) - 1))
    return Estimate(fmean(kept), variance * _inflation(deviations), len(kept) - 1)
