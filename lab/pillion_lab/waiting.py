"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from pillion_lab.errors import LabError

T = TypeVar("T")


def wait_until(probe: Callable[[], T | None], what: str, timeout: float = 10) -> T:
    """Return the probe's first true result, or raise LabError after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return result
