"""Floods from a testbed's peer to its device under test, with spoofed sources."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pillion_lab.errors import LabError
from pillion_lab.host import Argument, Family
from pillion_lab.line import ImpairedLink
from pillion_lab.testbed import Testbed

FloodKind = Literal["udp", "syn", "ack", "rst"]

SPOOFED: Mapping[Family, str] = {4: "198.19.0.0/16", 6: "fd00:f100::/32"}
"""Where a flood claims to come from, unless told otherwise. No host has these addresses."""

_GRACE_SECONDS = 20


@dataclass(frozen=True)
class FloodReport:
    sent: int
    """Packets that the link took."""
    refused: int
    """Those that it had no room for."""
    seconds: float

    @property
    def rate(self) -> float:
        return self.sent / self.seconds if self.seconds else 0


def route_spoofed(testbed: Testbed) -> None:
    """Let the device under test answer SPOOFED. The answers reach the peer, which discards them."""
    for family, prefix in SPOOFED.items():
        testbed.dut.run(["ip", "route", "replace", prefix, "via", testbed.peer.address(family)])


def let_xdp_tx_arrive(testbed: Testbed) -> None:
    """A veth takes its peer's native XDP_TX only with GRO on, or with an XDP program of its own."""
    far_end = testbed.link.host if isinstance(testbed.link, ImpairedLink) else testbed.peer
    far_end.run(["ethtool", "--offload", far_end.interface.name, "gro", "on"])


class Flood:
    """Runs from when it is constructed, until `seconds` are over or `count` packets are sent.

    `sources` is a prefix or one address, inside 198.18.0.0/15 or fd00::/8.
    """

    def __init__(
        self,
        testbed: Testbed,
        kind: FloodKind,
        *,
        rate: int,
        seconds: float,
        count: int | None = None,
        family: Family = 4,
        port: int = 80,
        sources: str | None = None,
        cpus: Iterable[int] | None = None,
    ) -> None:
        if testbed.link.options.gateway or testbed.link.options.path_mtu:
            raise LabError("a flood needs the peer on the link of the device under test")
        self._seconds = seconds
        command: list[Argument] = [testbed.peer.program("pillion-flood"), kind]
        command += ["--dev", testbed.peer.interface.name, "--from", sources or SPOOFED[family]]
        command += ["--to", testbed.dut.address(family), "--to-mac", testbed.dut.interface.mac]
        command += ["--port", port, "--rate", rate, "-d", seconds]
        if count is not None:
            command += ["-n", count]
        self.process = testbed.peer.start(command, cpus=cpus)
        self.process.wait_for_line("flooding")

    def wait(self) -> FloodReport:
        """Let it run to its end."""
        if self.process.wait(self._seconds + _GRACE_SECONDS) != 0:
            raise LabError(f"the flood failed: {self.process.describe()}")
        report = json.loads(self.process.stdout)
        return FloodReport(report["sent"], report["refused"], report["seconds"])

    def stop(self) -> FloodReport:
        """End it now."""
        self.process.stop()
        return self.wait()
