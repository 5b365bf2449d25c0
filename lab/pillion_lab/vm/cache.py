"""QEMU and the guests' kernels, unpacked once into the user's cache."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.vm import recipe
from pillion_lab.vm.archive import Archive, run

_LIBRARIES = ("usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu")
_LOADER = "lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"
_KERNEL_PARTS = re.compile(r"linux-(image|base|binary|modules)-\d")


@dataclass(frozen=True)
class Tools:
    root: Path

    def command(self, program: str, name: str | None = None) -> list[str]:
        """Runs an unpacked program on its own libraries, so the host's do not matter."""
        libraries = ":".join(str(self.root / each) for each in _LIBRARIES)
        options = ["--library-path", libraries, "--argv0", name or Path(program).name]
        return [str(self.root / _LOADER), *options, str(self.root / program)]


@dataclass(frozen=True)
class Kernel:
    root: Path

    @property
    def image(self) -> Path:
        return self.root / "vmlinuz"

    @property
    def release(self) -> str:
        return next((self.root / "lib/modules").iterdir()).name


def cache_directory() -> Path:
    chosen = os.environ.get("PILLION_CACHE")
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pillion-lab"
    return Path(chosen or default).resolve()


def _entry(name: str, made_of: object, fill: Callable[[Path, Path], None], refresh: bool) -> Path:
    """An entry appears whole or not at all. `fill` is given it, and a directory for apt."""
    cache = cache_directory()
    entry = cache / f"{name}-{hashlib.sha256(repr(made_of).encode()).hexdigest()[:12]}"
    if entry.exists() and not refresh:
        return entry
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if refresh or not entry.exists():
            print(f"pillion-lab: fetching {name} into {cache}", file=sys.stderr)
            work = cache / f"{name}.partial"
            shutil.rmtree(work, ignore_errors=True)
            try:
                (work / "new").mkdir(parents=True)
                fill(work / "new", work / "apt")
                if entry.exists():
                    entry.rename(work / "old")
                (work / "new").rename(entry)
            finally:
                shutil.rmtree(work, ignore_errors=True)
    return entry


def fetch_tools(*, refresh: bool = False) -> Tools:
    def fill(root: Path, apt: Path) -> None:
        archive = Archive(apt, recipe.TOOL_SUITES)
        for deb in archive.download_with_dependencies(recipe.TOOL_PACKAGES, recipe.TOOL_SUITES[-1]):
            run("dpkg-deb", "--extract", deb, root)

    return Tools(_entry("qemu", (recipe.TOOL_SUITES, recipe.TOOL_PACKAGES), fill, refresh))


def _unpack_kernel(deb: Path, root: Path) -> None:
    """Releases differ in which package holds what, and where."""
    wanted = ["*/vmlinuz*", "*/modules.builtin*", "*/modules.order"]
    wanted += [f"*/kernel/{pattern}" for pattern in recipe.UNPACKED_MODULES]
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE) as source:
        places = ["--transform=s,.*/vmlinuz[^/]*$,vmlinuz,", "--transform=s,^\\./usr/,,"]
        command = ["tar", "--extract", "--wildcards", f"--directory={root}", *places, *wanted]
        tar = subprocess.run(
            command, stdin=source.stdout, capture_output=True, env={"LC_ALL": "C"}, check=False
        )
    # No package has all that is wanted.
    complaints = re.sub(rb".*(Not found in archive|previous errors)\n", b"", tar.stderr)
    if source.returncode != 0 or complaints:
        raise LabError(f"cannot unpack {deb.name}: {complaints.decode(errors='replace')}")


def fetch_kernel(name: str, *, refresh: bool = False) -> Kernel:
    if name not in recipe.KERNEL_SUITES:
        raise LabError(f"no guest kernel is named {name!r}: {', '.join(recipe.KERNEL_SUITES)}")
    suite = recipe.KERNEL_SUITES[name]

    def fill(root: Path, apt: Path) -> None:
        archive = Archive(apt, [suite])
        [image] = filter(_KERNEL_PARTS.match, archive.dependencies("linux-image-amd64"))
        parts = filter(_KERNEL_PARTS.match, archive.dependencies(image))
        for deb in archive.download([image, *parts]):
            _unpack_kernel(deb, root)
        if not Kernel(root).image.is_file():
            raise LabError(f"{image} and its parts hold no vmlinuz")
        run(*fetch_tools().command("bin/kmod", "depmod"), "--basedir", root, Kernel(root).release)

    return Kernel(_entry(f"linux-{name}", (suite, recipe.UNPACKED_MODULES), fill, refresh))
