"""The HTTP benchmark: one core against one core, with a 64-byte file. See docs/performance.md."""

from pillion_lab.errors import LabError
from pillion_lab.experiments.contenders import (
    CONTENDERS,
    FLOOR,
    NGINX,
    PILLION,
    URING,
    Contender,
    other_pillion,
)
from pillion_lab.experiments.experiment import Experiment, Outcome, Settings
from pillion_lab.experiments.loads import (
    CLOSE,
    KEEP_ALIVE,
    LOAD_CLOSE,
    LOAD_KEEP_ALIVE,
    LONE,
    SERIAL,
    Load,
)
from pillion_lab.experiments.points import Point, sample_all
from pillion_lab.experiments.tables import full_report, short_report
from pillion_lab.experiments.verdicts import Best, Target, judge
from pillion_lab.programs import find_program
from pillion_lab.requirements import require_commands, require_root

SERVER_LOADS = (KEEP_ALIVE, CLOSE, LONE, SERIAL)
# These measure the client, so they need only the server that holds it back least.
_CLIENT_LOADS = (LOAD_KEEP_ALIVE, LOAD_CLOSE)


def _of(server: Contender, load: Load) -> Best:
    return Best(load, lambda contender: contender.family == server.family)


def _linux(load: Load) -> Best:
    return Best(load, lambda contender: contender.on_kernel_tcp)


BASELINES = (
    Target("keep-alive: floor / io_uring", _of(FLOOR, KEEP_ALIVE), _of(URING, KEEP_ALIVE), 2),
    Target("keep-alive: io_uring / nginx", _of(URING, KEEP_ALIVE), _of(NGINX, KEEP_ALIVE), 1.3),
)
TARGETS = (
    Target("keep-alive / Linux", _of(PILLION, KEEP_ALIVE), _linux(KEEP_ALIVE), 1.5),
    Target("keep-alive / floor", _of(PILLION, KEEP_ALIVE), _of(FLOOR, KEEP_ALIVE), 0.8),
    Target("connection per request / Linux", _of(PILLION, CLOSE), _linux(CLOSE), 2.5),
    Target("lone request's time / Linux", _of(PILLION, LONE), _linux(LONE), 1),
    Target("the same, no pause / Linux", _of(PILLION, SERIAL), _linux(SERIAL), 1),
    Target(
        "pillion-load / canned, keep-alive",
        _of(FLOOR, LOAD_KEEP_ALIVE),
        _of(FLOOR, KEEP_ALIVE),
        0.8,
    ),
    Target("pillion-load / canned, close", _of(FLOOR, LOAD_CLOSE), _of(FLOOR, CLOSE), 0.8),
)


def _is_chosen(name: str, chosen: tuple[str, ...]) -> bool:
    return not chosen or name in chosen


def plan(settings: Settings) -> list[Point]:
    """The points to measure, with those that are compared next to each other."""
    contenders = [each for each in CONTENDERS if _is_chosen(each.name, settings.contenders)]
    if settings.other_build:
        contenders.insert(0, other_pillion(settings.other_build))
    return [
        Point(contender, load)
        for load in (*SERVER_LOADS, *_CLIENT_LOADS)
        for contender in contenders
        if _is_chosen(load.name, settings.loads) and (load in SERVER_LOADS or contender == FLOOR)
    ]


def _check(settings: Settings) -> None:
    require_root("the benchmark")
    require_commands("ip", "taskset")
    points = plan(settings)
    if not points:
        raise LabError("pillion-load is measured against the floor: add floor to --contenders")
    for point in points:
        point.contender.check()
        find_program(point.load.program)


def _run(settings: Settings) -> Outcome:
    points = plan(settings)
    sample_all(points, settings)
    judgement = judge(points, BASELINES, TARGETS)
    return Outcome(
        record={
            "points": [point.record() for point in points],
            "void": judgement.void,
            "baselines": [verdict.record() for verdict in judgement.baselines],
            "targets": [verdict.record() for verdict in judgement.targets],
        },
        report=full_report(points, judgement),
        summary=short_report(points, judgement),
        complete=not any(point.failure for point in points),
    )


HTTP = Experiment(
    name="http",
    description="a 64-byte file from Pillion, the floor, io_uring and nginx, on one core each",
    contenders=tuple(contender.name for contender in CONTENDERS),
    loads=tuple(load.name for load in (*SERVER_LOADS, *_CLIENT_LOADS)),
    check=_check,
    run=_run,
)
