"""Any figure from some of a run's points, held against bounds."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pillion_lab.experiments.experiment import Outcome
from pillion_lab.experiments.tables import STYLES, baseline_notes, new_table
from pillion_lab.experiments.verdicts import Status


class Measured(Protocol):
    failure: str | None

    @property
    def key(self) -> Hashable: ...

    def record(self) -> dict[str, object]: ...


@dataclass(frozen=True)
class Check:
    name: str
    needs: Sequence[Hashable]
    ratio: Callable[..., float]
    """Takes the points whose keys are `needs`."""
    at_least: float = -math.inf
    at_most: float = math.inf


@dataclass(frozen=True)
class Finding:
    check: Check
    status: Status
    ratio: float | None = None

    def record(self) -> dict[str, object]:
        bounds = {"at_least": self.check.at_least, "at_most": self.check.at_most}
        finite = {name: bound for name, bound in bounds.items() if math.isfinite(bound)}
        return {"target": self.check.name, **finite, "ratio": self.ratio, "status": self.status}


@dataclass(frozen=True)
class Judged:
    baselines: list[Finding]
    targets: list[Finding]
    void: bool

    def record(self) -> dict[str, object]:
        return {
            "void": self.void,
            "baselines": [finding.record() for finding in self.baselines],
            "targets": [finding.record() for finding in self.targets],
        }


def _judge_one(check: Check, points: Sequence[Measured], *, void: bool) -> Finding:
    measured = {point.key: point for point in points}
    if not check.needs or not all(need in measured for need in check.needs):
        return Finding(check, "not run")
    needed = [measured[need] for need in check.needs]
    if any(point.failure for point in needed):
        return Finding(check, "failed")
    ratio = check.ratio(*needed)
    met = check.at_least <= ratio <= check.at_most
    return Finding(check, "void" if void else "met" if met else "missed", ratio)


def judge(
    points: Sequence[Measured], baselines: Sequence[Check], targets: Sequence[Check]
) -> Judged:
    """A baseline that is weak, or could not be measured, voids every target."""
    checked = [_judge_one(baseline, points, void=False) for baseline in baselines]
    void = any(finding.status in ("missed", "failed") for finding in checked)
    return Judged(checked, [_judge_one(target, points, void=void) for target in targets], void)


def _needs(check: Check) -> str:
    if math.isinf(check.at_most):
        return f"≥ {check.at_least:.2f}"
    if math.isinf(check.at_least):
        return f"≤ {check.at_most:.2f}"
    return f"{check.at_least:.2f} to {check.at_most:.2f}"


def _finding_table(heading: str, findings: Sequence[Finding]) -> Iterator[Table]:
    table = new_table("", heading, "ratio", "needs", "")
    for finding in findings:
        if finding.status != "not run":
            ratio = "" if finding.ratio is None else f"{finding.ratio:.2f}"
            status = Text(finding.status, STYLES[finding.status])
            table.add_row(finding.check.name, ratio, _needs(finding.check), status)
    if table.row_count:
        yield table


def judged_tables(judged: Judged) -> Iterator[RenderableType]:
    yield from _finding_table("baseline", judged.baselines)
    yield from _finding_table("target", judged.targets)
    yield from baseline_notes([finding.status for finding in judged.baselines], void=judged.void)


def outcome_of(points: Sequence[Measured], judged: Judged, report: RenderableType) -> Outcome:
    return Outcome(
        record={"points": [point.record() for point in points], **judged.record()},
        report=report,
        summary=report,
        complete=not any(point.failure for point in points),
    )
