"""nping. A process has one source, one size and pauses of whole milliseconds, so several run."""

import math
import re
import signal
from ipaddress import ip_network

from pillion_lab.errors import LabError, UnsupportedError
from pillion_lab.host import Argument
from pillion_lab.process import Process
from pillion_lab.traffic.builtin import Listener
from pillion_lab.traffic.generator import Generator, Pace, Report, Run, interrupted_after
from pillion_lab.traffic.loads import Load, PacketLoad, udp_payload
from pillion_lab.traffic.target import Target

_HIGHEST_RATE = 10_000
_RATE_OF_ONE = 1000
_MOST_OF_ONE = 2**31 - 1
_FIRST_PORT = 20_000


def _read(process: Process) -> tuple[int, float]:
    sent = re.search(r"Raw packets sent: (\d+)", process.stdout)
    seconds = re.search(r"Tx time: ([\d.]+)s", process.stdout)
    if not sent or not seconds:
        raise LabError(f"nping failed: {process.describe()}")
    return int(sent[1]), float(seconds[1])


def _plan(load: PacketLoad, target: Target, pace: Pace) -> list[list[Argument]]:
    """What differs between the processes."""
    shapes: list[list[Argument]] = [
        ["--udp", "--data-length", udp_payload(size, target.family)] for size, _ in load.mix
    ] or [["--tcp", "--flags", "syn", "--win", 64240]]
    plan = []
    for shape, share in zip(shapes, load.shares(pace.most), strict=True):
        if not share:
            continue
        rate = pace.rate * share / pace.most if pace.rate else None
        copies = min(math.ceil(rate / _RATE_OF_ONE), share) if rate else 1
        delay = math.ceil(1000 * copies / rate) if rate else 0
        for copy in range(copies):
            count = min((share + copy) // copies, _MOST_OF_ONE)
            plan.append([*shape, "--count", count, "--delay", f"{delay}ms"])
    return plan


class Nping(Generator):
    name = "nping"

    @classmethod
    def supports(cls, load: Load) -> bool:
        return isinstance(load, PacketLoad) and not load.tcp_options

    def check(self) -> None:
        self._require_command("nping", "nmap")
        self.host.program("pillion-flood")

    def _start(self, load: Load, target: Target, pace: Pace) -> Run:
        assert isinstance(load, PacketLoad)
        if target.vlan:
            raise UnsupportedError("nping cannot tag frames: use pillion-flood or trex")
        if pace.rate and pace.rate > _HIGHEST_RATE:
            raise UnsupportedError(
                f"nping keeps no rate above {_HIGHEST_RATE}: give none, or use pillion-flood"
            )
        if not pace.rate and len(load.mix) > 1:
            raise UnsupportedError("nping keeps the ratios of a mix only at a rate: give one")
        interface, sources = self.host.interface, ip_network(target.sources)
        common = [*interrupted_after(pace.seconds), "nping", f"-{target.family}", "-v"]
        common += ["--no-capture", "--hide-sent", "--send-eth", "--interface", interface.name]
        common += ["--source-mac", interface.mac, "--dest-mac", target.mac, "-p", target.port]
        listener = Listener(self.host, target, pace)
        processes = []
        for index, own in enumerate(_plan(load, target, pace)):
            source = str(sources[(index + 1) % sources.num_addresses])
            origin: list[Argument] = ["--source-ip", source, "--source-port", _FIRST_PORT + index]
            command = [*common, *own, *origin, target.address]
            processes.append(self.host.start(command, cpus=self.cpus))

        def read() -> Report:
            counts, times = zip(*map(_read, processes), strict=True)
            return listener.complete(Report(sum(counts), max(times)))

        return Run(processes, pace, read, signal.SIGINT)
