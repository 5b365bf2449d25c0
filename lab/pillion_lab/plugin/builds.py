"""Fixtures for the compiled programs."""

import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from pillion_lab.build import is_sanitized, update
from pillion_lab.errors import LabError, UnavailableError
from pillion_lab.programs import build_directory, checkout


def _writable(path: Path) -> bool:
    return os.access(next(p for p in (path, *path.parents) if p.exists()), os.W_OK)


@functools.cache
def _build_once(config: pytest.Config) -> Path | LabError:
    directory = build_directory()
    if directory is None:
        return UnavailableError("no build directory: set PILLION_BUILD")
    if checkout() and not _writable(directory):
        # Someone else's checkout can still be tested, from a build of one's own.
        temporary = Path(tempfile.mkdtemp(prefix="pillion-build-"))
        config.add_cleanup(lambda: shutil.rmtree(temporary))
        directory = temporary / ("sanitize" if is_sanitized(directory) else "release")
    try:
        update(directory)
    except LabError as error:
        return error
    return directory


def current_build(config: pytest.Config) -> Path:
    """The `build` fixture's value, for hooks that need it during collection."""
    outcome = _build_once(config)
    if isinstance(outcome, UnavailableError):
        pytest.skip(str(outcome), allow_module_level=True)
    if isinstance(outcome, LabError):
        pytest.fail(str(outcome), pytrace=False)
    return outcome


@pytest.fixture(scope="session")
def build(pytestconfig: pytest.Config) -> Path:
    """The Meson build directory, up to date: $PILLION_BUILD, or else build/release."""
    return current_build(pytestconfig)


@pytest.fixture(scope="session")
def sanitized(build: Path) -> bool:
    """Whether the programs run under sanitizers, and so are slower and larger."""
    return is_sanitized(build)
