"""pillion-line, which impairs the frames between two interfaces of a host."""

import json
import signal
from dataclasses import asdict

from pillion_lab.errors import LabError
from pillion_lab.host import Argument, Host
from pillion_lab.programs import find_program
from pillion_lab.testbed import DirectionCounters, Link, LinkCounters, LinkOptions
from pillion_lab.waiting import wait_until

TO_DUT, TO_PEER = "to_dut", "to_peer"
_FLAGS = (
    "loss",
    "rate",
    "queue",
    "mark_after",
    "delay",
    "reorder",
    "reorder_delay",
    "duplicate",
    "seed",
)


class ImpairedLink(Link):
    """It carries frames once it is constructed. The host has the interfaces TO_DUT and TO_PEER."""

    def __init__(self, options: LinkOptions, host: Host) -> None:
        super().__init__(options)
        command: list[Argument] = [find_program("pillion-line"), TO_DUT, TO_PEER]
        for name, value in asdict(options).items():
            if name in _FLAGS and value is not None:
                command += [f"--{name.replace('_', '-')}", value]
        self.host = host
        self._process = host.start(command)
        self.processes.append(self._process)
        self._process.wait_for_line("carrying frames")

    def counters(self) -> LinkCounters:
        def new_lines() -> list[str]:
            if not self._process.running:
                raise LabError(f"the link has ended: {self._process.describe()}")
            return self._process.stdout.split("\n")[printed:-1]

        printed = self._process.stdout.count("\n")
        self._process.send_signal(signal.SIGUSR1)
        [line] = wait_until(new_lines, "pillion-line to print its counters")
        towards = json.loads(line)
        return LinkCounters(
            to_dut=DirectionCounters(**towards[TO_DUT]),
            to_peer=DirectionCounters(**towards[TO_PEER]),
        )
