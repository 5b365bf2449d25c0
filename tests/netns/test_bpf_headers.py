"""The BPF compile finds asm/types.h wherever the host's compiler does, with no gcc-multilib."""

import subprocess
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unsanitized("it makes a build of its own"),
    pytest.mark.commands("bwrap", "gcc", "meson", "ninja"),
]

INCLUDE = Path("/usr/include")


@pytest.mark.parametrize("triplet", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
def test_the_multiarch_directory_is_found(privileged, pytestconfig, tmp_path, triplet):
    """This machine's own multiarch directory stands in under each name, and under no other."""
    own = subprocess.check_output(["gcc", "-print-multiarch"], text=True).strip()
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", INCLUDE]
    for entry in INCLUDE.iterdir():
        if entry.name != "asm" and not entry.name.endswith("-linux-gnu") and entry.exists():
            sandbox += ["--ro-bind", entry, entry]
    sandbox += ["--ro-bind", INCLUDE / own, INCLUDE / triplet]
    compiler = "gcc" if triplet == own else f"gcc -idirafter {INCLUDE / triplet}"
    script = """
        CC=$1 meson setup -Dtests=disabled "$3" "$2"
        ninja -C "$3" -d keepdepfile bpf/pipeline.bpf.o
    """
    command = [*sandbox, "sh", "-ec", script, "sh", compiler, pytestconfig.rootpath, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{INCLUDE / triplet}/asm/types.h" in (tmp_path / "bpf/pipeline.debug.d").read_text()
