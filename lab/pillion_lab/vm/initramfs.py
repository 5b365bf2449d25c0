"""The archive that a guest boots from: busybox, vm/init, and the modules to reach the host."""

import lzma
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pillion_lab.remote.channel import BOOTSTRAP
from pillion_lab.vm import recipe
from pillion_lab.vm.archive import run
from pillion_lab.vm.cache import Kernel, Tools

AGENT_PORT = "pillion.agent"
_SETTINGS = """
share_all() {{
    {mounts}
}}
run_agent() {{
    export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8
    until named=$(grep -lsx {port} /sys/class/virtio-ports/*/name); do sleep 0.05; done
    named=${{named%/name}}
    {python} -I -S -c {bootstrap} <>/dev/${{named##*/}} >&0
}}
"""


def _modprobe(tools: Tools, kernel: Kernel) -> list[str]:
    options = ["--dirname", str(kernel.root), "--set-version", kernel.release, "--config=/dev/null"]
    return [*tools.command("bin/kmod", "modprobe"), *options]


def _add_modules(directory: Path, tools: Tools, kernel: Kernel) -> None:
    steps = run(*_modprobe(tools, kernel), "--show-depends", "--all", *recipe.BOOT_MODULES)
    lines = (line.strip() for line in steps.splitlines() if line.startswith("insmod "))
    directory.mkdir()
    for order, line in enumerate(dict.fromkeys(lines)):
        module = Path(line.removeprefix("insmod "))
        content = module.read_bytes()
        name = f"{order:02}-{module.name.removesuffix('.xz')}"
        (directory / name).write_bytes(
            lzma.decompress(content) if module.suffix == ".xz" else content
        )


def _settings(shared: Sequence[Path]) -> str:
    mounts = (
        f"mount_share share{index} {shlex.quote(f'.{path}')} cache=none"
        for index, path in enumerate(shared)
    )
    return _SETTINGS.format(
        mounts="\n    ".join(mounts),
        port=AGENT_PORT,
        python=shlex.quote(str(Path(sys.executable).resolve())),
        bootstrap=shlex.quote(BOOTSTRAP),
    )


def write_initramfs(archive: Path, tools: Tools, kernel: Kernel, shared: Sequence[Path]) -> None:
    """`shared` are the directories that QEMU offers as share0, share1 and so on."""
    root = archive.with_suffix(".tree")
    busybox = tools.root / "bin/busybox"
    (root / "bin").mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    _add_modules(root / "modules", tools, kernel)
    (root / "settings").write_text(_settings(shared))
    scripts = {
        "init": (recipe.DIRECTORY / "init").read_text(),
        "modprobe": f'#!/run/guest/busybox sh\nexec {shlex.join(_modprobe(tools, kernel))} "$@"\n',
    }
    for name, text in scripts.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with archive.open("wb") as packed:
        command = [str(busybox), "cpio", "-o", "-H", "newc"]
        subprocess.run(command, cwd=root, input=names.encode(), stdout=packed, check=True)
    shutil.rmtree(root)
