"""RFC 2544, section 26.1: the highest rate at which a device loses no frame."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pillion_lab.errors import LabError
from pillion_lab.traffic.generator import HIGHEST_RATE, Generator, Pace
from pillion_lab.traffic.loads import PacketLoad
from pillion_lab.traffic.target import Target

FRAME_SIZES = (64, 128, 256, 512, 1024, 1280, 1518)
"""Section 9.1's, for Ethernet."""
_PREAMBLE_AND_GAP = 20
_TAG = 4

Verdict = Literal["pass", "loss", "void"]
Limit = Literal["device", "generator", "line"]


@dataclass(frozen=True)
class Search:
    """The times are those of sections 23 and 24, which allow shorter trials before the last."""

    seconds: float = 10
    confirm_seconds: float = 60
    drain: float = 2
    rest: float = 5
    resolution: float = 0.01
    """The search ends when a rate that passed is within this share of one that did not."""
    lateness: float = 0.01
    """A generator may take this share longer than a trial's time to send its frames."""
    attempts: int = 3
    """So many void trials put a rate beyond the generator."""
    lowest_rate: int = 10

    def __post_init__(self) -> None:
        for names, lowest, highest in (
            (("seconds", "confirm_seconds"), 0.01, 1500),
            (("drain", "rest"), 0, 60),
            (("resolution",), 0.0001, 0.5),
            (("lateness",), 0, 1),
            (("attempts", "lowest_rate"), 1, math.inf),
        ):
            for name in names:
                if not lowest <= (value := getattr(self, name)) <= highest:
                    raise ValueError(f"{name} must be from {lowest} to {highest}, not {value}")


@dataclass(frozen=True)
class Trial:
    rate: int
    seconds: float
    sent: int
    through: int
    sent_rate: float
    errors: int = 0
    """The generator's own."""

    @property
    def verdict(self) -> Verdict:
        if self.errors:
            return "void"
        if self.through < self.sent:
            return "loss"  # even if too few were sent: more would have fared no better
        return "pass" if self.sent >= math.ceil(self.rate * self.seconds) else "void"


@dataclass(frozen=True)
class Throughput:
    rate: int
    """Frames a second in the confirming trial, or 0 if none passed."""
    limit: Limit
    """What kept it from being higher. Unless that is the device, the device may do more."""
    trials: tuple[Trial, ...]


RunTrial = Callable[[int, float], Trial]


def line_rate(bits_a_second: float, load: PacketLoad, target: Target) -> int:
    """The frames a second that fill an Ethernet."""
    size = load.mean_size(target.family) + _PREAMBLE_AND_GAP + (_TAG if target.vlan else 0)
    return max(int(bits_a_second / 8 / size), 1)


def trials_with(
    generator: Generator,
    load: PacketLoad,
    target: Target,
    search: Search,
    counter: Callable[[], int] | None = None,
) -> RunTrial:
    """`counter` reads the device's total. Without one, frames must come back to the generator."""

    def run(rate: int, seconds: float) -> Trial:
        before = counter() if counter else 0
        pace = Pace(seconds * (1 + search.lateness), rate, math.ceil(rate * seconds), search.drain)
        report = generator.send(load, target, pace)
        through = counter() - before if counter else report.returned
        if not 0 <= through <= pace.most:
            raise LabError(
                f"{through} frames were counted of {report.sent} sent: stop other traffic, and "
                "whatever duplicates frames or resets the counter"
            )
        time.sleep(search.rest)
        return Trial(rate, seconds, report.sent, through, report.rate, report.errors)

    return run


class _Bracket:
    """The lowest rate that has failed, and why."""

    def __init__(self, run: RunTrial, search: Search, highest: int, limit: Limit) -> None:
        self._run, self._search = run, search
        self.trials: list[Trial] = []
        self.ceiling = highest
        self.limit = limit

    def passes(self, rate: int, seconds: float) -> Trial | None:
        for _ in range(self._search.attempts):
            self.trials.append(trial := self._run(rate, seconds))
            if trial.verdict == "pass":
                return trial
            if trial.verdict == "loss":
                break
        self.ceiling, self.limit = rate, "device" if trial.verdict == "loss" else "generator"
        return None

    def narrow(self, best: Trial | None, seconds: float) -> Trial | None:
        while True:
            floor = best.rate if best else self._search.lowest_rate - 1
            if self.ceiling - floor <= max(self.ceiling * self._search.resolution, 1):
                return best
            rate = (floor + self.ceiling) // 2
            # The first trials may ask for many times what the generator can send.
            if not best and floor < (reached := int(self.trials[-1].sent_rate)):
                rate = min(rate, reached)
            best = self.passes(rate, seconds) or best


def find_throughput(
    run: RunTrial, line: int, search: Search, generators_highest: int = HIGHEST_RATE
) -> Throughput:
    """Bisect from the line's rate down with short trials, and confirm the result in a long one."""
    highest = min(line, generators_highest)
    bracket = _Bracket(run, search, highest, "line" if highest == line else "generator")
    found = bracket.passes(highest, search.seconds) or bracket.narrow(None, search.seconds)
    rate, step = found.rate if found else 0, search.resolution
    while rate:
        if confirmed := bracket.passes(rate, search.confirm_seconds):
            best = bracket.narrow(confirmed, search.confirm_seconds) or confirmed
            reached = min(best.rate, round(best.sent_rate))
            return Throughput(reached, bracket.limit, tuple(bracket.trials))
        # A buffer hides an overload from a short trial. Back off in growing steps.
        lower = max(int(rate * (1 - step)), search.lowest_rate)
        rate, step = lower if lower < rate else 0, min(2 * step, 0.5)
    return Throughput(0, bracket.limit, tuple(bracket.trials))
