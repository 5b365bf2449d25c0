"""A command that runs in the background, with its output in files."""

import os
import re
import select
import shlex
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.waiting import wait_until

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+:\d+: runtime error: ")
_QUOTED_CHARACTERS = 8000


class Process:
    """Made by Host.start and Host.run. `pid` is the command's own, not a wrapper's."""

    def __init__(self, command: Sequence[str], launcher: Sequence[str], log_stem: Path) -> None:
        """Start `command` through `launcher`, which must end in an exec."""
        self.command = shlex.join(command)
        self.stdout_path = log_stem.with_suffix(".out")
        self.stderr_path = log_stem.with_suffix(".err")
        self._status_seen = False
        with self.stdout_path.open("wb") as stdout, self.stderr_path.open("wb") as stderr:
            # In a session of its own, the terminal's Ctrl-C leaves it to the lab to stop it.
            self._child = subprocess.Popen(
                [*launcher, *command],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def stdout(self) -> str:
        return self.stdout_path.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_path.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def describe(self) -> str:
        """The command, its state and the end of its output."""
        state = "running" if self.running else f"exit status {self._child.returncode}"
        output = self.stdout[-_QUOTED_CHARACTERS:] + self.stderr[-_QUOTED_CHARACTERS:]
        return f"`{self.command}` ({state})\n{output}".rstrip()

    def wait_for_line(self, text: str, timeout: float = 10) -> str:
        """Return the first whole line, of either stream, that contains `text`."""

        def find() -> str | None:
            was_running = self.running
            for stream in (self.stderr, self.stdout):
                for line in stream.split("\n")[:-1]:
                    if text in line:
                        return line
            if not was_running:
                raise LabError(f"ended before printing {text!r}")
            return None

        try:
            return wait_until(find, f"the line {text!r}", timeout)
        except LabError as error:
            raise LabError(f"{error}: {self.describe()}") from None

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 60) -> int:
        """Return the exit status, negative for a signal, which is then the caller's to judge.

        A time-out, which kills the process, and a sanitizer's report raise LabError.
        """
        if not self._ends_within(timeout):
            self.kill()
            raise LabError(f"killed after {timeout:g} s: {self.describe()}")
        status = self._child.wait()
        self._status_seen = True
        self._reject_sanitizer_report()
        return status

    def _ends_within(self, timeout: float) -> bool:
        """Popen.wait would poll, and so be up to 50 ms late."""
        if not self.running:
            return True
        with os.fdopen(os.pidfd_open(self.pid), "rb", buffering=0) as end:
            poller = select.poll()
            poller.register(end, select.POLLIN)
            return bool(poller.poll(max(timeout, 0) * 1000))

    def stop(self, timeout: float = 20) -> int:
        """Send SIGTERM and wait. Any end but status 0 or that signal raises LabError."""
        clean = (0, -signal.SIGTERM) if self.running else (0,)
        self.send_signal(signal.SIGTERM)
        status = self.wait(timeout)
        if status not in clean:
            raise LabError(f"unexpected exit status: {self.describe()}")
        return status

    def kill(self) -> None:
        """Send SIGKILL to the process and its group, and wait for it to go."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
            self._status_seen = True

    def finish(self) -> None:
        """Stop the process if nobody has, and raise LabError if it went wrong unnoticed."""
        if self._status_seen:
            self._reject_sanitizer_report()
        else:
            self.stop()

    def _reject_sanitizer_report(self) -> None:
        if _SANITIZER_REPORT.search(self.stderr):
            raise LabError(f"sanitizer report: {self.describe()}")
