"""A point is one contender under one load. Points are sampled in turn, so drift hits all alike."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import TypeVar

from pillion_lab.errors import LabError, UnavailableError
from pillion_lab.experiments.contenders import Contender, Server
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.loads import Load
from pillion_lab.experiments.samples import Sample, Spread, spread_of
from pillion_lab.experiments.stage import Stage, fresh_stage
from pillion_lab.kernel_tcp import KernelTcpWatch

_AnyPoint = TypeVar("_AnyPoint")
_Measure = Callable[["Point", Stage], Sample]


@dataclass
class Point:
    contender: Contender
    load: Load
    samples: list[Sample] = field(default_factory=list)
    failure: str | None = None
    """The reason and the logs. A failed point has no samples."""

    @property
    def key(self) -> tuple[str, str]:
        return self.contender.name, self.load.name

    @property
    def spread(self) -> Spread:
        return spread_of(sample.value for sample in self.samples)

    @property
    def client_bound(self) -> bool:
        return 2 * sum(sample.client_bound for sample in self.samples) > len(self.samples)

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.samples.clear()

    def record(self) -> dict[str, object]:
        names = {"contender": self.contender.name, "load": self.load.name}
        if self.failure:
            return {**names, "failure": self.failure}
        samples = [
            {**asdict(sample), "server_us_per_request": sample.server_us_per_request}
            for sample in self.samples
        ]
        figures = {"unit": self.load.unit, **asdict(self.spread), "client_bound": self.client_bound}
        return {**names, **figures, "samples": samples}


def best_of(points: Sequence[Point]) -> Point | None:
    """The fastest of points under one load. A failed one comes first: it might have been."""

    def rank(point: Point) -> float:
        return point.spread.median if point.load.is_latency else -point.spread.median

    failed = next((point for point in points if point.failure), None)
    return failed or min(points, key=rank, default=None)


@contextmanager
def serving(point: Point, stage: Stage) -> Iterator[Server]:
    """The point's server. It must last the block, and one on AF_XDP must bypass the kernel."""
    watch = KernelTcpWatch(stage.testbed.dut)
    server = point.contender.start(stage, point.load.keep_alive)
    yield server
    if not server.process.running:
        raise LabError("the server ended under load")
    if not point.contender.on_kernel_tcp:
        watch.verify()
    server.stop()


def _serve_and_measure(point: Point, stage: Stage) -> Sample:
    with serving(point, stage):
        return point.load.measure(stage)


def with_logs(error: LabError, stage: Stage) -> str:
    logs = [process.describe() for process in stage.testbed.processes]
    return "\n".join([str(error), *(log for log in logs if log not in str(error))])


def take_sample(point: Point, settings: Settings, measure: _Measure = _serve_and_measure) -> None:
    """Add a sample to the point, or fail it."""
    with fresh_stage(settings) as stage:
        try:
            point.samples.append(measure(point, stage))
        except UnavailableError:
            raise
        except LabError as error:
            point.fail(with_logs(error, stage))


def interleave(points: Sequence[_AnyPoint], repeats: int) -> Iterator[_AnyPoint]:
    """Each point once a round. Every other round runs backwards, so that none is always first."""
    for round_number in range(repeats):
        yield from reversed(points) if round_number % 2 else points


def _progress(point: Point, done: int, total: int, elapsed: float) -> str:
    result = "failed" if point.failure else f"{point.samples[-1].value:,.0f} {point.load.unit}"
    left = elapsed / done * (total - done)
    what = f"{point.contender.name}, {point.load.name}"
    return f"[{done:{len(str(total))}}/{total}] {what:<26} {result:>18}   {left:3.0f} s left"


def sample_all(
    points: Sequence[Point], settings: Settings, measure: _Measure = _serve_and_measure
) -> None:
    """Progress is a line after each sample: an animation would take CPU from the contenders."""
    total = len(points) * settings.repeats
    start = time.monotonic()
    for done, point in enumerate(interleave(points, settings.repeats), start=1):
        if not point.failure:
            take_sample(point, settings, measure)
            print(_progress(point, done, total, time.monotonic() - start), file=sys.stderr)
