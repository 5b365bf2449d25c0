"""The loss experiment: goodput and fairness against Linux's CUBIC. See docs/performance.md."""

import math
import sys
from collections.abc import Sequence

from pillion_lab.errors import LabError, UnavailableError
from pillion_lab.experiments.checks import Check, Judged, judge, outcome_of
from pillion_lab.experiments.experiment import Experiment, Outcome, Settings
from pillion_lab.experiments.flows import (
    BOTTLENECK_RATE,
    LOSSY,
    RECEIVE,
    ROUND_TRIP,
    SEND,
    SHARE,
    Stack,
    Traffic,
)
from pillion_lab.experiments.loss_points import FlowPoint
from pillion_lab.experiments.loss_tables import report
from pillion_lab.experiments.points import interleave
from pillion_lab.programs import find_program
from pillion_lab.requirements import require_commands, require_root

PILLION = Stack("pillion", "Pillion")
LINUX = Stack("linux", "Linux", is_pillion=False)
_TRAFFIC = (SEND, RECEIVE, SHARE)

_SEGMENT_BITS = 1448 * 8
# RFC 9438 §5.1: on a path like this CUBIC does as Reno, whose window averages sqrt(1.5 / loss).
_MODEL_MEGABITS = math.sqrt(1.5 / LOSSY.loss) * _SEGMENT_BITS / ROUND_TRIP / 1e6
_FAIR = {"at_least": 1 / 3, "at_most": 2 / 3}


def _ratio(point: FlowPoint, reference: FlowPoint) -> float:
    return point.spread.median / reference.spread.median


BASELINES = (
    Check(
        "Linux's goodput / the Reno model's",
        [(LINUX, SEND)],
        lambda point: point.spread.median / _MODEL_MEGABITS,
        at_least=0.75,
    ),
    Check(
        "Linux's time limited by buffers",
        [(LINUX, SEND)],
        lambda point: point.median_of(lambda sample: sample.limited_by_buffers),
        at_most=0.02,
    ),
    Check(
        "two Linux flows' goodput / the bottleneck",
        [(LINUX, SHARE)],
        lambda point: point.median_of(lambda sample: sample.total_megabits) * 1e6 / BOTTLENECK_RATE,
        at_least=0.85,
    ),
    Check("Linux's share beside Linux", [(LINUX, SHARE)], lambda p: p.spread.median, **_FAIR),
)
TARGETS = (
    Check("goodput as sender / Linux", [(PILLION, SEND), (LINUX, SEND)], _ratio, at_least=0.9),
    Check("goodput as receiver / Linux", [(PILLION, RECEIVE), (LINUX, SEND)], _ratio, at_least=0.9),
    Check("Linux's share beside Pillion", [(PILLION, SHARE)], lambda p: p.spread.median, **_FAIR),
)


def plan(settings: Settings) -> list[FlowPoint]:
    """The points to measure. Linux sending to Linux is the reference for both directions."""
    stacks = [s for s in (PILLION, LINUX) if s.name in (settings.contenders or [s.name])]
    if settings.other_build:
        stacks.insert(0, Stack("other-build", "other build", build=settings.other_build))
    wanted: list[tuple[Stack, Traffic]] = [
        (stack, SEND if (stack, traffic) == (LINUX, RECEIVE) else traffic)
        for traffic in _TRAFFIC
        for stack in stacks
        if traffic.name in (settings.loads or [traffic.name])
    ]
    return [FlowPoint(*pair) for pair in dict.fromkeys(wanted)]


def _check(settings: Settings) -> None:
    require_root("the experiment")
    require_commands("ip", "taskset", "ethtool")
    find_program("pillion-line")
    for build in (None, settings.other_build):
        find_program("pillion-stream", build)


def _take_turn(point: FlowPoint, settings: Settings, seed: int) -> str:
    """Add samples to the point, or fail it. Returns a word on the outcome."""
    try:
        samples = point.traffic.measure(point.stack, settings, seed)
        for sample in samples:
            point.add(sample)
    except UnavailableError:
        raise
    except LabError as error:
        point.fail(str(error))
        return "failed"
    return ", ".join(format(sample.value, point.traffic.form) for sample in samples)


def _sample_all(points: Sequence[FlowPoint], settings: Settings) -> None:
    total = len(points) * settings.repeats
    for done, point in enumerate(interleave(points, settings.repeats), start=1):
        if not point.failure:
            what = f"{point.stack.name}, {point.traffic.name}"
            result = _take_turn(point, settings, seed=(done - 1) // len(points))
            print(f"[{done:{len(str(total))}}/{total}] {what:<22} {result}", file=sys.stderr)


def judge_loss(points: Sequence[FlowPoint]) -> Judged:
    return judge(points, BASELINES, TARGETS)


def _run(settings: Settings) -> Outcome:
    points = plan(settings)
    _sample_all(points, settings)
    judged = judge_loss(points)
    return outcome_of(points, judged, report(points, judged))


LOSS = Experiment(
    name="loss",
    description="goodput on a lossy path, and the share of a bottleneck, against Linux's CUBIC",
    contenders=(PILLION.name, LINUX.name),
    loads=tuple(traffic.name for traffic in _TRAFFIC),
    check=_check,
    run=_run,
    seconds=4,
    pinned=False,
)
