"""What tests and experiments are written against: two hosts and the link between them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.host import Host
from pillion_lab.process import Process


@dataclass(frozen=True)
class LinkOptions:
    queues: int = 1
    mtu: int = 1500
    loss: float = 0
    """The share of packets dropped at random in each direction, in steps of one in a million."""
    gateway: bool = False
    """Put the peer on another subnet, behind a router. Loss implies it."""

    def __post_init__(self) -> None:
        if self.queues < 1:
            raise ValueError(f"queues must be at least 1, not {self.queues}")
        if not 1280 <= self.mtu <= 65535:
            raise ValueError(f"mtu must be from 1280 (IPv6's least) to 65535, not {self.mtu}")
        if not 0 <= self.loss <= 1:
            raise ValueError(f"loss must be from 0 to 1, not {self.loss}")


@dataclass(frozen=True)
class Drops:
    to_dut: int = 0
    to_peer: int = 0


class Link(ABC):
    def __init__(self, options: LinkOptions) -> None:
        self.options = options

    @abstractmethod
    def drops(self) -> Drops:
        """The packets dropped so far to make the loss that was asked for."""


@dataclass(frozen=True)
class Testbed:
    __test__ = False  # pytest would take the name for a class of tests

    dut: Host
    """The device under test."""
    peer: Host
    link: Link
    scratch: Path
    """A directory for small files that goes with the testbed. It may be held in memory."""

    @property
    def processes(self) -> list[Process]:
        return [*self.dut.processes, *self.peer.processes]

    def finish_processes(self) -> None:
        """Stop what still runs, peer first. Raise LabError for crashes and sanitizer reports."""
        failures = []
        for process in reversed(self.processes):
            try:
                process.finish()
            except LabError as error:
                failures.append(str(error))
        if failures:
            raise LabError("\n\n".join(failures))
