"""What mTCP's API costs: one server on it and on the native API. See docs/performance.md."""

from pillion_lab.errors import LabError
from pillion_lab.experiments.comparison import (
    LEAN_URING,
    best_from,
    best_linux,
    check_points,
    compare,
    is_chosen,
)
from pillion_lab.experiments.contenders import MTCP_API, NATIVE_API, ON_LINUX
from pillion_lab.experiments.experiment import Experiment, Outcome, Settings
from pillion_lab.experiments.loads import CLOSE, KEEP_ALIVE
from pillion_lab.experiments.points import Point
from pillion_lab.experiments.verdicts import Target

_CONTENDERS = (MTCP_API, NATIVE_API, *ON_LINUX)
_LOADS = (KEEP_ALIVE, CLOSE)
_TARGETS = tuple(
    target
    for load in _LOADS
    for target in (
        Target(
            f"{load.label} / native", best_from(MTCP_API, load), best_from(NATIVE_API, load), 0.85
        ),
        Target(f"{load.label} / Linux", best_from(MTCP_API, load), best_linux(load), 1.5),
    )
)


def _plan(settings: Settings) -> list[Point]:
    return [
        Point(contender, load)
        for load in _LOADS
        for contender in _CONTENDERS
        if is_chosen(load.name, settings.loads) and is_chosen(contender.name, settings.contenders)
    ]


def _check(settings: Settings) -> None:
    if settings.other_build:
        raise LabError("mtcp compares the two APIs of one build: leave --other-build out")
    check_points(_plan(settings))


def _run(settings: Settings) -> Outcome:
    return compare(_plan(settings), settings, [LEAN_URING], _TARGETS)


MTCP = Experiment(
    name="mtcp",
    description="one epoll server on mTCP's API and on the native one, against io_uring and nginx",
    contenders=tuple(contender.name for contender in _CONTENDERS),
    loads=tuple(load.name for load in _LOADS),
    check=_check,
    run=_run,
)
