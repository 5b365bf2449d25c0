"""The guard experiment's points: a filter, and a task whose cost is measured."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pillion_lab.bpf import Action
from pillion_lab.errors import LabError, UnavailableError
from pillion_lab.experiments.blocklists import Blocklist, write_feed
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.filters import EMPTY, Filter, Guard
from pillion_lab.experiments.points import interleave
from pillion_lab.experiments.replay import Repetition, Replay
from pillion_lab.experiments.samples import Spread, spread_of


@dataclass(frozen=True)
class Task:
    name: str
    label: str
    blocklist: Callable[[], Blocklist]
    sources: str = "listed"
    """Which of the list's sources the frames come from."""
    is_repeated: bool = False
    """One frame at a time is repeated, so that every cache is warm."""
    is_loading: bool = False
    """The cost is that of loading the list, not of a frame."""

    @property
    def unit(self) -> str:
        return "s" if self.is_loading else "ns"


@dataclass
class CostPoint:
    filter: Filter
    task: Task
    samples: list[float] = field(default_factory=list)
    failure: str | None = None
    """The reason. A failed point has no samples."""

    @property
    def key(self) -> tuple[str, str]:
        return self.filter.name, self.task.name

    @property
    def spread(self) -> Spread:
        return spread_of(self.samples)

    def record(self) -> dict[str, object]:
        names = {"contender": self.filter.name, "load": self.task.name}
        if self.failure:
            return {**names, "failure": self.failure}
        samples = [{"value": sample} for sample in self.samples]
        return {**names, "unit": self.task.unit, **asdict(self.spread), "samples": samples}


@contextmanager
def _pinned(cpu: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class _Bench:
    """Keeps what is slow to set up for all samples of the points that take turns."""

    def __init__(self, stack: ExitStack, settings: Settings) -> None:
        self._stack = stack
        self._settings = settings
        self._blocklist = cache(lambda make: make())
        self._program = cache(lambda its, make: its.set_up(stack, settings, self._blocklist(make)))
        self._replay = cache(self._new_replay)
        self._feed = cache(self._new_feed)

    def measure(self, point: CostPoint) -> float:
        if point.task.is_loading:
            return self._time_loading(point.task)
        drops = point.task.sources == "listed" and point.filter != EMPTY
        replay = self._replay(point.filter, point.task)
        with _pinned(self._settings.cpus.server):
            return replay.nanoseconds_a_frame(
                self._settings.seconds, Action.DROP if drops else Action.PASS
            )

    def _new_replay(self, its: Filter, task: Task) -> Replay | Repetition:
        blocklist = self._blocklist(task.blocklist)
        program = self._program(its, task.blocklist)
        sources = blocklist.sources[task.sources]
        if task.is_repeated and program:
            return Repetition(program, blocklist.family, sources)
        return Replay(self._stack, program, blocklist.family, sources)

    def _new_feed(self, task: Task) -> Path:
        blocklist = self._blocklist(task.blocklist)
        directory = Path(self._stack.enter_context(TemporaryDirectory(prefix="pillion-lab-")))
        return write_feed(directory / "feed.txt", blocklist.family, blocklist.blocked)

    def _time_loading(self, task: Task) -> float:
        blocklist = self._blocklist(task.blocklist)
        with ExitStack() as stack:
            guard = Guard(stack, self._settings, blocklist)
            seconds = guard.load(self._feed(task))
            replay = Replay(stack, guard.program(), blocklist.family, blocklist.sources["listed"])
            replay.nanoseconds_a_frame(0, Action.DROP)
            return seconds


def _take_sample(point: CostPoint, measure: Callable[[], float]) -> str:
    try:
        point.samples.append(measure())
    except UnavailableError:
        raise
    except LabError as error:
        point.failure = str(error)
        point.samples.clear()
        return "failed"
    return f"{point.samples[-1]:,.2f} {point.task.unit}"


def sample_group(points: Sequence[CostPoint], settings: Settings) -> None:
    """The points take turns. Their lists are in the kernel all at once, and gone afterwards."""
    with ExitStack() as stack:
        bench = _Bench(stack, settings)
        for point in interleave(points, settings.repeats):
            if not point.failure:
                result = _take_sample(point, partial(bench.measure, point))
                print(f"{', '.join(point.key):<32} {result:>12}", file=sys.stderr)
