"""The loss experiment's points."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from pillion_lab.errors import LabError
from pillion_lab.experiments.flows import FlowSample, Stack, Traffic
from pillion_lab.experiments.samples import Spread, median_if_known, spread_of

_MOST_LOST_BY_ACCIDENT = 0.0002  # lowers the goodput at 1% loss by 1%


@dataclass
class FlowPoint:
    stack: Stack
    traffic: Traffic
    samples: list[FlowSample] = field(default_factory=list)
    failure: str | None = None
    """The reason and the logs. A failed point has no samples."""

    @property
    def key(self) -> tuple[Stack, Traffic]:
        return self.stack, self.traffic

    @property
    def spread(self) -> Spread:
        return spread_of(sample.value for sample in self.samples)

    def median_of(self, read: Callable[[FlowSample], float | None]) -> float:
        return median_if_known(map(read, self.samples)) or 0

    def add(self, sample: FlowSample) -> None:
        """Raise LabError for a sample that says nothing about the path that was asked for."""
        if not sample.total_megabits:
            raise LabError("nothing arrived while the sample was taken")
        if sample.lost_by_accident > _MOST_LOST_BY_ACCIDENT:
            raise LabError(
                f"the link lost {sample.lost_by_accident:.2%} of the packets by accident: "
                "run on a machine that does nothing else"
            )
        self.samples.append(sample)

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.samples.clear()

    def record(self) -> dict[str, object]:
        names = {"contender": self.stack.name, "load": self.traffic.name}
        if self.failure:
            return {**names, "failure": self.failure}
        samples = [asdict(sample) for sample in self.samples]
        return {**names, "unit": self.traffic.unit, **asdict(self.spread), "samples": samples}
