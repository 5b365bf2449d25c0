"""What the blocklist costs a frame, and how long it takes to load. See docs/performance.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from pillion_lab.errors import LabError
from pillion_lab.experiments.blocklists import (
    addresses_only,
    clustered,
    expiring,
    longest_chain,
    mixed_lengths,
    nested,
)
from pillion_lab.experiments.checks import Check, Judged, judge, judged_tables, outcome_of
from pillion_lab.experiments.comparison import is_chosen
from pillion_lab.experiments.experiment import Experiment, Outcome, Settings
from pillion_lab.experiments.filters import EMPTY, PILLION, TRIE, XDP_FILTER, Filter
from pillion_lab.experiments.guard_points import CostPoint, Task, sample_group
from pillion_lab.experiments.tables import STYLES, failure_note, new_table, spread_text
from pillion_lab.host import Family
from pillion_lab.requirements import require_commands, require_root

_FAMILIES: tuple[Family, ...] = (4, 6)
_FILTERS = (PILLION, XDP_FILTER, TRIE, EMPTY)
_AGAINST_XDP_FILTER = {
    "address": "a listed address",
    "cluster": "one of a cluster",
    "repeat": "one frame repeated",
}


@dataclass(frozen=True)
class Sizes:
    addresses: int = 10_000
    prefixes: int = 1_000_000
    sources: int = 100_000


def _groups(family: Family, sizes: Sizes) -> Iterator[list[CostPoint]]:
    def points(task: Task, *filters: Filter) -> list[CostPoint]:
        named = replace(task, name=f"{task.name}-{family}", label=f"IPv{family}, {task.label}")
        return [CostPoint(each, named) for each in filters]

    addresses = partial(addresses_only, family, sizes.addresses)
    cluster, timed, nest = (
        partial(m, family, sizes.addresses) for m in (clustered, expiring, nested)
    )
    prefixes = partial(mixed_lengths, family, sizes.prefixes, sizes.sources)
    tenth = partial(mixed_lengths, family, sizes.prefixes // 10, sizes.sources // 10)
    few, some, many = f"{sizes.addresses:,}", f"{sizes.prefixes // 10:,}", f"{sizes.prefixes:,}"
    yield [
        *points(Task("address", f"{few}: listed", addresses), PILLION, XDP_FILTER, EMPTY),
        *points(Task("cluster", f"{few}: clustered", cluster), PILLION, XDP_FILTER),
        *points(
            Task("repeat", f"{few}: one frame, no replay", cluster, is_repeated=True),
            PILLION,
            XDP_FILTER,
        ),
        *points(Task("expiring", f"{few}: expiring", timed), PILLION),
        *points(Task("nested", f"{few}: nested", nest), PILLION, TRIE),
        *points(Task("chain", "the longest chain", partial(longest_chain, family)), PILLION),
    ]
    yield [
        *points(Task("unlisted", f"{many}: unlisted", prefixes, "unlisted"), PILLION, TRIE, EMPTY),
        *points(Task("listed", f"{many}: listed", prefixes), PILLION, TRIE),
        *points(Task("allowed", f"{many}: allowed", prefixes, "allowed"), PILLION),
        *points(Task("load-tenth", some, tenth, is_loading=True), PILLION),
        *points(Task("load-all", many, prefixes, is_loading=True), PILLION),
    ]


def plan(settings: Settings, sizes: Sizes) -> list[list[CostPoint]]:
    """The points to measure, in groups that take turns."""
    return [
        [
            point
            for point in group
            if is_chosen(point.filter.name, settings.contenders)
            and is_chosen(point.task.name, settings.loads)
        ]
        for family in _FAMILIES
        for group in _groups(family, sizes)
    ]


def _ratio(subject: CostPoint, reference: CostPoint) -> float:
    return subject.spread.median / reference.spread.median


def _targets(family: Family) -> Iterator[Check]:
    unlisted = f"unlisted-{family}"
    tenth, whole = (PILLION.name, f"load-tenth-{family}"), (PILLION.name, f"load-all-{family}")
    for load, what in _AGAINST_XDP_FILTER.items():
        yield Check(
            f"IPv{family}: {what} / xdp-filter",
            [(PILLION.name, f"{load}-{family}"), (XDP_FILTER.name, f"{load}-{family}")],
            _ratio,
            at_most=1,
        )
    yield Check(
        f"IPv{family}: an unlisted source / one LPM trie",
        [(PILLION.name, unlisted), (TRIE.name, unlisted)],
        _ratio,
        at_most=0.5,
    )
    yield Check(f"IPv{family}: loading all / a tenth", [whole, tenth], _ratio, at_most=10)
    yield Check(
        f"IPv{family}: loading all, in seconds",
        [whole],
        lambda point: point.spread.median,
        at_most=10,
    )


def judge_guard(points: Sequence[CostPoint]) -> Judged:
    return judge(points, (), [check for family in _FAMILIES for check in _targets(family)])


def _cell(point: CostPoint | None) -> RenderableType:
    if point is None:
        return ""
    if point.failure:
        return Text("failed", STYLES["failed"])
    form = ".2f" if point.task.is_loading else ",.0f"
    return f"{point.spread.median:{form}} {spread_text(point.spread)}".rstrip()


def _table(title: str, points: Sequence[CostPoint]) -> Iterator[RenderableType]:
    filters = [each for each in _FILTERS if any(point.filter == each for point in points)]
    table = new_table(title, "entries", *(each.name for each in filters))
    for task in dict.fromkeys(point.task for point in points):
        row = {point.filter: point for point in points if point.task == task}
        table.add_row(task.label, *(_cell(row.get(each)) for each in filters))
    if points:
        yield table


def _report(points: Sequence[CostPoint], judged: Judged) -> RenderableType:
    return Group(
        *(failure_note(p.filter.label, p.task.name, p.failure) for p in points if p.failure),
        *_table("ns a frame, with the replay", [p for p in points if not p.task.is_loading]),
        *_table("seconds of `pillion block load`", [p for p in points if p.task.is_loading]),
        *judged_tables(judged),
    )


def _check(settings: Settings) -> None:
    require_root("the benchmark")
    require_commands("ip", "taskset")
    if not (points := [point for group in plan(settings, Sizes()) for point in group]):
        raise LabError("none of those contenders is measured under those loads: choose others")
    for point in points:
        point.filter.check()


def run_guard(sizes: Sizes, settings: Settings) -> Outcome:
    groups = plan(settings, sizes)
    for group in groups:
        sample_group(group, settings)
    points = [point for group in groups for point in group]
    judged = judge_guard(points)
    return outcome_of(points, judged, _report(points, judged))


GUARD = Experiment(
    name="guard",
    description="the blocklist's cost a frame against xdp-filter and an LPM trie, and its loading",
    contenders=tuple(each.name for each in _FILTERS),
    loads=tuple(
        dict.fromkeys(
            point.task.name
            for family in _FAMILIES
            for group in _groups(family, Sizes())
            for point in group
        )
    ),
    check=_check,
    run=partial(run_guard, Sizes()),
    seconds=0.3,
    pinned=False,
)
