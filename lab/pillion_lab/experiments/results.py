"""The results file: an experiment's record, with all that is needed to place it later."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.experiments.experiment import Settings
from pillion_lab.programs import build_directory, checkout

FORMAT_VERSION = 1


def current_commit() -> str | None:
    """The checkout's commit, with "-dirty" if it has changes. None for an installed lab."""
    if (root := checkout()) is None:
        return None

    def git(*arguments: str) -> str:
        # Run by root, git must not rewrite the index of someone else's checkout.
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        changes = git("status", "--porcelain", "--untracked-files=no")
        return git("rev-parse", "HEAD") + ("-dirty" if changes else "")
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None


def describe_machine() -> dict[str, object]:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return {
        "kernel": platform.release(),
        "architecture": platform.machine(),
        "cpu": model[1] if model else None,
        "cpus": os.cpu_count(),
    }


class ResultsFile:
    """Made before a run, so that it names the commit measured and a bad path wastes no time."""

    def __init__(self, experiment: str, settings: Settings, directory: Path) -> None:
        started = datetime.now(UTC)
        self.path = directory / f"{experiment}-{started:%Y%m%d-%H%M%S}-{os.getpid()}.json"
        self._heading = {
            "format": FORMAT_VERSION,
            "experiment": experiment,
            "started": started.isoformat(timespec="seconds"),
            "commit": current_commit(),
            "build": build_directory(),
            "machine": describe_machine(),
            "settings": asdict(settings),
        }
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            self.path.unlink()
        except OSError as error:
            raise LabError(
                f"cannot write to {directory}: {error.strerror}; choose another with --results"
            ) from None

    def write(self, record: Mapping[str, object]) -> None:
        self.path.write_text(json.dumps({**self._heading, **record}, indent=1, default=str) + "\n")
