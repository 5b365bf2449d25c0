"""The HTTP benchmark: one core against one core, with a 64-byte file. See docs/performance.md."""

from pillion_lab.errors import LabError
from pillion_lab.experiments.comparison import (
    LEAN_URING,
    best_from,
    best_linux,
    check_points,
    compare,
    is_chosen,
)
from pillion_lab.experiments.contenders import (
    FLOOR,
    ON_LINUX,
    PILLION,
    URING,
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
)
from pillion_lab.experiments.points import Point
from pillion_lab.experiments.verdicts import Target

CONTENDERS = (PILLION, FLOOR, *ON_LINUX)
SERVER_LOADS = (KEEP_ALIVE, CLOSE, LONE, SERIAL)
# These measure the client, so they need only the server that holds it back least.
_CLIENT_LOADS = (LOAD_KEEP_ALIVE, LOAD_CLOSE)


STRONG_FLOOR = Target(
    "keep-alive: floor / io_uring", best_from(FLOOR, KEEP_ALIVE), best_from(URING, KEEP_ALIVE), 2
)
KEEP_ALIVE_OVER_LINUX = Target(
    "keep-alive / Linux", best_from(PILLION, KEEP_ALIVE), best_linux(KEEP_ALIVE), 1.5
)
KEEP_ALIVE_OVER_FLOOR = Target(
    "keep-alive / floor", best_from(PILLION, KEEP_ALIVE), best_from(FLOOR, KEEP_ALIVE), 0.8
)
CLOSE_OVER_LINUX = Target(
    "connection per request / Linux", best_from(PILLION, CLOSE), best_linux(CLOSE), 2.5
)

BASELINES = (STRONG_FLOOR, LEAN_URING)
TARGETS = (
    KEEP_ALIVE_OVER_LINUX,
    KEEP_ALIVE_OVER_FLOOR,
    CLOSE_OVER_LINUX,
    Target("lone request's time / Linux", best_from(PILLION, LONE), best_linux(LONE), 1),
    Target("the same, no pause / Linux", best_from(PILLION, SERIAL), best_linux(SERIAL), 1),
    Target(
        "pillion-load / canned, keep-alive",
        best_from(FLOOR, LOAD_KEEP_ALIVE),
        best_from(FLOOR, KEEP_ALIVE),
        0.8,
    ),
    Target(
        "pillion-load / canned, close", best_from(FLOOR, LOAD_CLOSE), best_from(FLOOR, CLOSE), 0.8
    ),
)


def plan(settings: Settings) -> list[Point]:
    """The points to measure, with those that are compared next to each other."""
    contenders = [each for each in CONTENDERS if is_chosen(each.name, settings.contenders)]
    if settings.other_build:
        contenders.insert(0, other_pillion(settings.other_build))
    return [
        Point(contender, load)
        for load in (*SERVER_LOADS, *_CLIENT_LOADS)
        for contender in contenders
        if is_chosen(load.name, settings.loads) and (load in SERVER_LOADS or contender == FLOOR)
    ]


def _check(settings: Settings) -> None:
    if not (points := plan(settings)):
        raise LabError("pillion-load is measured against the floor: add floor to --contenders")
    check_points(points)


def _run(settings: Settings) -> Outcome:
    return compare(plan(settings), settings, BASELINES, TARGETS)


HTTP = Experiment(
    name="http",
    description="a 64-byte file from Pillion, the floor, io_uring and nginx, on one core each",
    contenders=tuple(contender.name for contender in CONTENDERS),
    loads=tuple(load.name for load in (*SERVER_LOADS, *_CLIENT_LOADS)),
    check=_check,
    run=_run,
)
