"""What makes a run of the flood experiment valid, and what Pillion must reach in it."""

from collections.abc import Callable, Iterator, Sequence

from pillion_lab.experiments.checks import Check, Judged, judge
from pillion_lab.experiments.contenders import Contender
from pillion_lab.experiments.flood_contenders import FLOOR, LINUX, PILLION
from pillion_lab.experiments.flood_samples import (
    BASES,
    FLOOD_OF,
    FLOOD_RATE,
    FloodSample,
    load_name,
    median_of,
    samples_of,
)
from pillion_lab.experiments.loads import KEEP_ALIVE, Load
from pillion_lab.experiments.points import Point
from pillion_lab.flood import FloodKind


def _key(contender: Contender, kind: FloodKind | None, base: Load) -> tuple[str, str]:
    return contender.name, load_name(kind, base)


def _goodput(point: Point) -> float:
    """A server that answered nothing counts as one request a second, so ratios stay finite."""
    return max(point.spread.median, 1)


def _goodput_ratio(subject: Point, *rivals: Point) -> float:
    return _goodput(subject) / max(map(_goodput, rivals))


def _share_ratio(*flooded_and_calm: Point) -> float:
    pairs = zip(flooded_and_calm[::2], flooded_and_calm[1::2], strict=True)
    subject, *rivals = (_goodput_ratio(flooded, calm) for flooded, calm in pairs)
    return subject / max(rivals)


def _both_readings(
    kind: FloodKind, base: Load, name: str, rivals: Sequence[Contender], bound: float
) -> Iterator[Check]:
    heading = f"{kind.upper()}, {base.name}"
    servers = [PILLION, *rivals]
    flooded = [_key(each, kind, base) for each in servers]
    yield Check(f"{heading}: goodput / {name}", flooded, _goodput_ratio, at_least=bound)
    pairs = [_key(each, flood, base) for each in servers for flood in (kind, None)]
    yield Check(f"{heading}: share kept / {name}", pairs, _share_ratio, at_least=bound)


def _targets(points: Sequence[Point]) -> Iterator[Check]:
    linux = list(dict.fromkeys(p.contender for p in points if p.contender.on_kernel_tcp))
    for base in BASES:
        yield from _both_readings("udp", base, "the floor's", [FLOOR], 0.9)
    for base in BASES:
        yield from _both_readings("syn", base, "the floor's", [FLOOR], 0.9)
    for base in BASES:
        yield from _both_readings("syn", base, "Linux's", linux or [LINUX], 5)
    # With keep-alive, only the flood can make a warm server grow.
    yield Check(
        "SYN: memory at the end / after the warm-up",
        [_key(PILLION, "syn", KEEP_ALIVE)],
        lambda point: median_of(point, lambda each: each.resident_end / each.resident_warm),
        at_most=1.01,
    )
    yield Check(
        "connections that Pillion lost, in all",
        [point.key for point in points if point.contender == PILLION],
        lambda *its: sum(each.lost_connections for point in its for each in samples_of(point)),
        at_most=0,
    )


def _in_each(
    name: str, points: Sequence[Point], read: Callable[[FloodSample], float], bound: float
) -> Check:
    def least(*measured: Point) -> float:
        return min(median_of(point, read) for point in measured)

    return Check(name, [point.key for point in points], least, at_least=bound)


def _baselines(points: Sequence[Point]) -> Iterator[Check]:
    def cookies(sample: FloodSample) -> float:
        return sample.cookies / max(sample.packets, 1)

    flooded = [point for point in points if FLOOD_OF[point.load]]
    syn = [point for point in points if FLOOD_OF[point.load] == "syn"]
    yield _in_each("flood offered / its rate", flooded, lambda s: s.offered / FLOOD_RATE, 0.95)
    # Linux may be too slow to take it all, and then only has less to do.
    yield _in_each(
        "flood delivered / its rate, but to Linux",
        [point for point in flooded if not point.contender.on_kernel_tcp],
        lambda sample: sample.delivered / FLOOD_RATE,
        0.95,
    )
    yield _in_each(
        "UDP dropped by Pillion's XDP / delivered",
        [p for p in points if p.contender == PILLION and FLOOD_OF[p.load] == "udp"],
        lambda sample: sample.dropped_udp / max(sample.packets, 1),
        0.95,
    )
    yield _in_each(
        "SYNs answered / delivered", syn, lambda s: s.answered / max(s.delivered, 1), 0.9
    )
    yield _in_each("XDP's cookies / SYNs", [p for p in syn if p.contender == PILLION], cookies, 0.8)
    yield _in_each(
        "Linux's cookies / SYNs", [p for p in syn if p.contender.on_kernel_tcp], cookies, 0.8
    )
    calm = [_key(each, None, KEEP_ALIVE) for each in (FLOOR, LINUX)]
    yield Check("no flood, keep-alive: floor / io_uring", calm, _goodput_ratio, at_least=2)


def judge_flood(points: Sequence[Point]) -> Judged:
    return judge(points, list(_baselines(points)), list(_targets(points)))
