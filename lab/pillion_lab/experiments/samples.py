"""What one run of a client yields, and the statistics of several."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

_SATURATED = 0.9
_MOST = 0.5


@dataclass(frozen=True)
class Sample:
    value: float
    """Requests a second, or for a lone request the median round trip in microseconds."""
    requests: int
    p99_us: float | None = None
    server_cpu: float | None = None
    client_cpu: float | None = None
    """The share of its CPU that the client used. Spinning for want of work does not count."""
    client_backlog: float | None = None
    """Frames waiting for the client, for each connection, on average."""
    retransmissions: int = 0

    @property
    def server_us_per_request(self) -> float | None:
        if self.server_cpu is None or not self.value:
            return None
        return self.server_cpu / self.value * 1e6

    @property
    def client_bound(self) -> bool:
        """Whether the rate is the limit of the client's CPU, and the server could do more.

        A server that spins always looks busy, so it also counts where the connections queue.
        """
        if self.client_backlog is None or self.client_cpu is None or self.server_cpu is None:
            return False
        return self.client_backlog > _MOST or self.client_cpu >= _SATURATED > self.server_cpu


@dataclass(frozen=True)
class Spread:
    median: float
    lowest: float
    highest: float

    @property
    def relative(self) -> float:
        """Half the range, as a share of the median."""
        return (self.highest - self.lowest) / 2 / self.median


def spread_of(values: Iterable[float]) -> Spread:
    ordered = sorted(values)
    return Spread(statistics.median(ordered), ordered[0], ordered[-1])


def median_if_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
