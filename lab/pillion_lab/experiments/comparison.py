"""What the experiments that compare HTTP servers have in common."""

from collections.abc import Sequence

from pillion_lab.experiments.contenders import NGINX, URING, Contender
from pillion_lab.experiments.experiment import Outcome, Settings
from pillion_lab.experiments.loads import KEEP_ALIVE, Load
from pillion_lab.experiments.points import Point, sample_all
from pillion_lab.experiments.tables import full_report, short_report
from pillion_lab.experiments.verdicts import Best, Target, judge
from pillion_lab.programs import find_program
from pillion_lab.requirements import require_commands, require_root


def best_from(server: Contender, load: Load) -> Best:
    return Best(load, lambda contender: contender.family == server.family)


def best_linux(load: Load) -> Best:
    return Best(load, lambda contender: contender.on_kernel_tcp)


LEAN_URING = Target(
    "keep-alive: io_uring / nginx", best_from(URING, KEEP_ALIVE), best_from(NGINX, KEEP_ALIVE), 1.3
)


def is_chosen(name: str, chosen: tuple[str, ...]) -> bool:
    return not chosen or name in chosen


def check_points(points: Sequence[Point]) -> None:
    require_root("the benchmark")
    require_commands("ip", "taskset")
    for point in points:
        point.contender.check()
        find_program(point.load.program)


def compare(
    points: Sequence[Point],
    settings: Settings,
    baselines: Sequence[Target],
    targets: Sequence[Target],
) -> Outcome:
    sample_all(points, settings)
    judgement = judge(points, baselines, targets)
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
