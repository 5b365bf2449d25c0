"""Points and verdicts for a terminal of 80 columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pillion_lab.experiments.loads import Load
from pillion_lab.experiments.points import Point, best_of
from pillion_lab.experiments.samples import Sample, Spread, median_if_known
from pillion_lab.experiments.verdicts import Judgement, Status, Verdict

_Key = TypeVar("_Key")
STYLES = {"met": "green", "missed": "bold red", "void": "bold yellow", "failed": "bold red"}
_CLIENT_BOUND = "* client-bound: the client's CPU was the limit, and the server could do more"
_VOID = (
    "THIS RUN IS VOID: a baseline was weak or failed, so no ratio above can be trusted. "
    "Run it again on a machine that does nothing else."
)


def _grouped(points: Iterable[Point], key: Callable[[Point], _Key]) -> dict[_Key, list[Point]]:
    groups: dict[_Key, list[Point]] = {}
    for point in points:
        groups.setdefault(key(point), []).append(point)
    return groups


def new_table(title: str, first: str, *figures: str) -> Table:
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    table.min_width = len(title)
    table.add_column(first)
    for heading in figures:
        table.add_column(heading, justify="right")
    return table


def spread_text(spread: Spread) -> str:
    """Empty for a single sample."""
    return f"±{spread.relative:.0%}" if spread.median and spread.lowest < spread.highest else ""


def failure_note(contender: str, load: str, failure: str) -> Text:
    return Text.assemble((f"{contender} failed under {load}: ", STYLES["failed"]), failure, "\n")


def _mark(client_bound: bool) -> str:
    return "*" if client_bound else " "


def median_text(point: Point) -> Text:
    if point.failure:
        return Text("failed", STYLES["failed"])
    digits = 1 if point.load.is_latency else 0
    return Text(f"{point.spread.median:,.{digits}f}{_mark(point.client_bound)}")


def _figure(point: Point, read: Callable[[Sample], float | None], form: str) -> str:
    median = median_if_known(map(read, point.samples))
    return "" if median is None else format(median, form)


def _details(point: Point) -> list[str]:
    if point.failure:
        return []
    spread = spread_text(point.spread)
    if point.load.is_latency:
        return [spread, _figure(point, lambda sample: sample.p99_us, ",.1f")]
    return [
        spread,
        _figure(point, lambda sample: sample.server_cpu, ".0%"),
        _figure(point, lambda sample: sample.client_cpu, ".0%"),
        _figure(point, lambda sample: sample.server_us_per_request, ".2f"),
        str(sum(sample.retransmissions for sample in point.samples) or ""),
    ]


def _credited(points: Sequence[Point]) -> list[Point]:
    """The best set-up of each server, among points under one load."""
    families = _grouped(points, lambda point: point.contender.family).values()
    return [best for family in families if (best := best_of(family))]


def _load_table(load: Load, points: Sequence[Point]) -> Table:
    rate_details = ("server\nCPU", "client\nCPU", "server µs\na request", "resent")
    details = ("p99 µs",) if load.is_latency else rate_details
    table = new_table(load.label, "server", load.unit, "spread", *details)
    credited = _credited(points)
    for point in points:
        style = None if point in credited else "dim"
        table.add_row(point.contender.label, median_text(point), *_details(point), style=style)
    return table


def _overview(points: Sequence[Point]) -> Table:
    loads = _grouped(points, lambda point: point.load)
    headings = (f"{load.label}\n{load.unit}" for load in loads)
    table = new_table("one core each; Linux with or without RPS, as is better", "server", *headings)
    for family in _grouped(points, lambda point: point.contender.family).values():
        cells = (best_of([point for point in family if point.load == load]) for load in loads)
        table.add_row(
            family[0].contender.label, *(median_text(cell) if cell else "" for cell in cells)
        )
    return table


def _verdict_table(heading: str, verdicts: Sequence[Verdict]) -> Iterator[Table]:
    table = new_table("", heading, "against", "ratio", "needs", "")
    for verdict in verdicts:
        if verdict.status != "not run":
            table.add_row(
                verdict.target.name,
                verdict.against.contender.label if verdict.against else "",
                ""
                if verdict.ratio is None
                else f"{verdict.ratio:.2f}{_mark(verdict.client_bound)}",
                f"{'≤' if verdict.target.is_upper_bound else '≥'} {verdict.target.bound:g}",
                Text(verdict.status, STYLES[verdict.status]),
            )
    if table.row_count:
        yield table


def failures(points: Sequence[Point]) -> Iterator[Text]:
    for point in points:
        if point.failure:
            yield failure_note(point.contender.label, point.load.label, point.failure)


def baseline_notes(statuses: Sequence[Status], *, void: bool) -> Iterator[Text]:
    if void:
        yield Text(_VOID, STYLES["void"])
    elif "not run" in statuses:
        yield Text("This selection leaves the strength of the baselines unchecked.")


def client_bound_note(points: Sequence[Point]) -> Iterator[Text]:
    if any(point.client_bound for point in points):
        yield Text(_CLIENT_BOUND)


def _notes(points: Sequence[Point], judgement: Judgement) -> Iterator[Text]:
    yield from client_bound_note(points)
    yield from baseline_notes([check.status for check in judgement.baselines], void=judgement.void)


def full_report(points: Sequence[Point], judgement: Judgement) -> RenderableType:
    loads = _grouped(points, lambda point: point.load)
    return Group(
        *failures(points),
        *(_load_table(load, its_points) for load, its_points in loads.items()),
        *_verdict_table("baseline", judgement.baselines),
        *_verdict_table("target", judgement.targets),
        *_notes(points, judgement),
    )


def short_report(points: Sequence[Point], judgement: Judgement) -> RenderableType:
    return Group(
        *failures(points),
        _overview(points),
        *_verdict_table("baseline", judgement.baselines if judgement.void else []),
        *_verdict_table("target", judgement.targets),
        *_notes(points, judgement),
    )
