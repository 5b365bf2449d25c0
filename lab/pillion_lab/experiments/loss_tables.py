"""The loss experiment's points and verdicts for a terminal of 80 columns."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pillion_lab.experiments.checks import Judged, judged_tables
from pillion_lab.experiments.flows import Traffic
from pillion_lab.experiments.loss_points import FlowPoint
from pillion_lab.experiments.tables import STYLES, failure_note, new_table, spread_text


def _figures(point: FlowPoint) -> list[RenderableType]:
    if point.failure:
        return [Text("failed", STYLES["failed"])]
    spread = point.spread
    return [
        format(spread.median, point.traffic.form),
        spread_text(spread),
        f"{point.median_of(lambda sample: sample.total_megabits):.1f}",
        f"{point.median_of(lambda sample: sample.lost):.2%}",
        f"{point.median_of(lambda sample: sample.lateness_us):.0f}",
    ]


def _traffic_table(traffic: Traffic, points: Sequence[FlowPoint]) -> Table:
    headings = (traffic.unit, "spread", "Mbit/s\nin all", "lost", "link late,\nµs")
    table = new_table(traffic.title, "TCP", *headings)
    for point in points:
        if point.traffic == traffic:
            table.add_row(point.stack.label, *_figures(point))
    return table


def _failures(points: Sequence[FlowPoint]) -> Iterator[Text]:
    for point in points:
        if point.failure:
            yield failure_note(point.stack.label, point.traffic.name, point.failure)


def report(points: Sequence[FlowPoint], judged: Judged) -> RenderableType:
    return Group(
        *_failures(points),
        *(_traffic_table(each, points) for each in dict.fromkeys(p.traffic for p in points)),
        *judged_tables(judged),
    )
