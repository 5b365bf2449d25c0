"""The system's side of a process: its id, its end and its output."""

import os
import select
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class Child(ABC):
    pid: int

    def __init__(self, log_stem: Path) -> None:
        self.logs = log_stem.with_suffix(".out"), log_stem.with_suffix(".err")

    @abstractmethod
    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it still runs by then. The logs are then up to date."""

    @abstractmethod
    def send_signal(self, number: int) -> None: ...

    @abstractmethod
    def kill(self) -> None:
        """Send SIGKILL to its group, and wait for it to go."""


class LocalChild(Child):
    def __init__(self, command: Sequence[str], log_stem: Path) -> None:
        super().__init__(log_stem)
        with self.logs[0].open("wb") as stdout, self.logs[1].open("wb") as stderr:
            # In a session of its own, the terminal's Ctrl-C leaves it to the lab to stop it.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._process.pid

    def wait(self, seconds: float) -> int | None:
        # Popen.wait would poll, and so be up to 50 ms late.
        if seconds > 0 and self._process.poll() is None:
            with os.fdopen(os.pidfd_open(self.pid), "rb", buffering=0) as end:
                poller = select.poll()
                poller.register(end, select.POLLIN)
                if poller.poll(seconds * 1000):
                    return self._process.wait()
        return self._process.poll()

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
