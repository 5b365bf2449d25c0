"""The HTTP benchmark under floods of UDP, SYNs, ACKs and RSTs. See docs/performance.md."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from pillion_lab.errors import LabError
from pillion_lab.experiments.checks import Judged, judged_tables, outcome_of
from pillion_lab.experiments.comparison import check_points, is_chosen
from pillion_lab.experiments.experiment import Experiment, Outcome, Settings
from pillion_lab.experiments.flood_contenders import (
    FLOOR,
    LINUX,
    LINUX_RPS,
    PILLION,
    UNGUARDED,
    guarded_pillion,
)
from pillion_lab.experiments.flood_samples import (
    BASES,
    FLOOD_OF,
    load_name,
    median_of,
    samples_of,
    serve_under_flood,
)
from pillion_lab.experiments.flood_verdicts import judge_flood
from pillion_lab.experiments.loads import Load
from pillion_lab.experiments.points import Point, sample_all
from pillion_lab.experiments.tables import (
    client_bound_note,
    failures,
    median_text,
    new_table,
    spread_text,
)
from pillion_lab.programs import find_program
from pillion_lab.requirements import require_commands

_CONTENDERS = (PILLION, UNGUARDED, FLOOR, LINUX, LINUX_RPS)
# The others meet every flood.
_FLOODS_MET = {UNGUARDED: ("udp",), LINUX_RPS: (None, "syn")}


def plan(settings: Settings) -> list[Point]:
    """The points to measure, with those that are compared next to each other."""
    contenders = [each for each in _CONTENDERS if is_chosen(each.name, settings.contenders)]
    if settings.other_build:
        contenders.insert(0, guarded_pillion("other-build", "other build", settings.other_build))
    return [
        Point(contender, load)
        for load, kind in FLOOD_OF.items()
        for contender in contenders
        if is_chosen(load.name, settings.loads) and kind in _FLOODS_MET.get(contender, (kind,))
    ]


def _share_kept(point: Point, base: Load, points: Sequence[Point]) -> float | None:
    """Of its own goodput without a flood, where the guard has nothing to do."""
    server = PILLION if point.contender == UNGUARDED else point.contender
    for calm in points:
        if calm.key == (server.name, load_name(None, base)) and calm.samples and calm != point:
            return point.spread.median / calm.spread.median
    return None


def _details(point: Point, base: Load, points: Sequence[Point]) -> list[str]:
    if point.failure:
        return []
    kept = _share_kept(point, base, points)
    delivered = median_of(point, lambda sample: sample.delivered)
    return [
        spread_text(point.spread),
        "" if kept is None else f"{kept:.0%}",
        f"{delivered:,.0f}" if FLOOD_OF[point.load] else "",
        str(sum(sample.lost_connections for sample in samples_of(point)) or ""),
    ]


def _goodput_table(base: Load, points: Sequence[Point]) -> Iterator[Table]:
    table = new_table(base.label, "flood, server", base.unit, "spread", "kept", "flood/s", "lost")
    for point in points:
        if point.load.keep_alive == base.keep_alive:
            kind = FLOOD_OF[point.load]
            name = f"{kind.upper() if kind else 'none'}, {point.contender.label}"
            table.add_row(name, median_text(point), *_details(point, base, points))
    if table.row_count:
        yield table


def _memory_table(points: Sequence[Point]) -> Iterator[Table]:
    table = new_table("Pillion's resident MB", "load", "idle", "warm", "at the end")
    for point in points:
        if point.contender == PILLION and point.samples and FLOOD_OF[point.load] in (None, "syn"):
            table.add_row(
                point.load.label,
                f"{median_of(point, lambda sample: sample.resident_idle) / 1e6:.1f}",
                f"{median_of(point, lambda sample: sample.resident_warm) / 1e6:.1f}",
                f"{median_of(point, lambda sample: sample.resident_end) / 1e6:.1f}",
            )
    if table.row_count:
        yield table


def _report(points: Sequence[Point], judged: Judged) -> RenderableType:
    return Group(
        *failures(points),
        *(table for base in BASES for table in _goodput_table(base, points)),
        *_memory_table(points),
        *judged_tables(judged),
        *client_bound_note(points),
    )


def _check(settings: Settings) -> None:
    if not (points := plan(settings)):
        raise LabError("none of those contenders meets those floods: choose others")
    check_points(points)
    require_commands("ethtool")
    find_program("pillion-flood")


def _run(settings: Settings) -> Outcome:
    points = plan(settings)
    sample_all(points, settings, serve_under_flood)
    judged = judge_flood(points)
    return outcome_of(points, judged, _report(points, judged))


FLOOD = Experiment(
    name="flood",
    description="goodput under 200,000 packets a second of UDP, spoofed SYNs, ACKs and RSTs",
    contenders=tuple(contender.name for contender in _CONTENDERS),
    loads=tuple(load.name for load in FLOOD_OF),
    check=_check,
    run=_run,
    seconds=1,
)
