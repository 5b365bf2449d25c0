"""A Meson build directory: keeping it up to date, and asking what is in it."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.programs import checkout
from pillion_lab.requirements import require_commands


@dataclass(frozen=True)
class MesonTest:
    name: str
    command: list[str]
    env: dict[str, str]
    directory: Path
    timeout: float | None

    def run(self) -> subprocess.CompletedProcess[str]:
        """Run the test as Meson would. Both streams come back in `stdout`."""
        return subprocess.run(
            self.command,
            env=os.environ | self.env,
            cwd=self.directory,
            timeout=self.timeout,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )


def _introspect(build: Path, subject: str) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = json.loads(
        (build / "meson-info" / f"intro-{subject}.json").read_text()
    )
    return entries


def is_sanitized(build: Path) -> bool:
    """Whether the build uses sanitizers, or will once it is set up."""
    if not (build / "meson-info" / "intro-buildoptions.json").exists():
        return build.name == "sanitize"
    options = {option["name"]: option["value"] for option in _introspect(build, "buildoptions")}
    return options["b_sanitize"] not in ("none", [])


def update(build: Path) -> None:
    """Set up and compile the checkout in `build`. ./dev holds the options and takes the lock."""
    root = checkout()
    if root is None:
        return
    require_commands("meson", "ninja", "clang")
    profile = "sanitize" if is_sanitized(build) else "release"
    result = subprocess.run(
        [root / "dev", "build", profile, build],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise LabError(f"the build in {build} failed:\n{result.stdout[-8000:]}")


def meson_tests(build: Path, suite: str) -> list[MesonTest]:
    return [
        MesonTest(
            name=test["name"],
            command=test["cmd"],
            env=test["env"],
            directory=Path(test["workdir"] or build),
            timeout=test["timeout"] if test["timeout"] > 0 else None,
        )
        for test in _introspect(build, "tests")
        if any(name.partition(":")[2] == suite for name in test["suite"])
    ]
