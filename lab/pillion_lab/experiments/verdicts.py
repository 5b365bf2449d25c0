"""Ratios between points of one run, held against bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pillion_lab.experiments.contenders import Contender
from pillion_lab.experiments.loads import Load
from pillion_lab.experiments.points import Point, best_of

Status = Literal["met", "missed", "void", "failed", "not run"]


@dataclass(frozen=True)
class Best:
    """Picks the best point under a load, among the contenders that pass a test."""

    load: Load
    among: Callable[[Contender], bool]

    def pick(self, points: Sequence[Point]) -> Point | None:
        return best_of([p for p in points if p.load == self.load and self.among(p.contender)])


@dataclass(frozen=True)
class Target:
    name: str
    subject: Best
    reference: Best
    bound: float
    """For the ratio of the medians: the least for a rate, the most for a latency."""

    @property
    def is_upper_bound(self) -> bool:
        return self.subject.load.is_latency

    def is_met_by(self, ratio: float) -> bool:
        return ratio <= self.bound if self.is_upper_bound else ratio >= self.bound


@dataclass(frozen=True)
class Verdict:
    target: Target
    status: Status
    ratio: float | None = None
    against: Point | None = None
    client_bound: bool = False
    """One side of the ratio was held back by its client."""

    def record(self) -> dict[str, object]:
        return {
            "target": self.target.name,
            "at_most" if self.target.is_upper_bound else "at_least": self.target.bound,
            "ratio": self.ratio,
            "against": self.against.contender.name if self.against else None,
            "client_bound": self.client_bound,
            "status": self.status,
        }


@dataclass(frozen=True)
class Judgement:
    baselines: list[Verdict]
    targets: list[Verdict]
    void: bool


def _judge_one(target: Target, points: Sequence[Point], *, void: bool) -> Verdict:
    subject, reference = target.subject.pick(points), target.reference.pick(points)
    if subject is None or reference is None:
        return Verdict(target, "not run")
    if subject.failure or reference.failure:
        return Verdict(target, "failed")
    ratio = subject.spread.median / reference.spread.median
    status: Status = "void" if void else "met" if target.is_met_by(ratio) else "missed"
    return Verdict(target, status, ratio, reference, subject.client_bound or reference.client_bound)


def judge(
    points: Sequence[Point], baselines: Sequence[Target], targets: Sequence[Target]
) -> Judgement:
    """A baseline that is weak, or could not be measured, voids every target."""
    checks = [_judge_one(baseline, points, void=False) for baseline in baselines]
    void = any(check.status in ("missed", "failed") for check in checks)
    return Judgement(checks, [_judge_one(target, points, void=void) for target in targets], void)
