"""A testbed made ready for one sample: the file to serve, and the settings of the run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pillion_lab.experiments.experiment import Settings
from pillion_lab.testbed import Testbed
from pillion_lab.veth import veth_testbed

BODY = b"These sixty-four bytes are checked by the client on every reply\n"
_A_DAY = 86400


@dataclass(frozen=True)
class Stage:
    testbed: Testbed
    settings: Settings
    file: Path

    @property
    def url(self) -> str:
        return self.testbed.dut.url(f"/{self.file.name}")


@contextmanager
def fresh_stage(settings: Settings) -> Iterator[Stage]:
    """New namespaces, so that no server inherits another's TIME_WAIT sockets or settings."""
    with veth_testbed() as testbed:
        file = testbed.scratch / "www" / "file.txt"
        file.parent.mkdir()
        file.write_bytes(BODY)
        # A server may rightly refuse to cache a file that has only just changed.
        yesterday = file.stat().st_mtime - _A_DAY
        os.utime(file, (yesterday, yesterday))
        yield Stage(testbed, settings, file)
