"""./dev's command line, and its care for a checkout that root does not own."""

import os
import shutil
import subprocess

import pytest

NOBODY = 65534


@pytest.mark.parametrize(
    "arguments",
    [[], ["bogus"], ["install"], ["install", "--prefix"], ["build", "bogus"], ["lint", "extra"]],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(pytestconfig, arguments):
    command = [pytestconfig.rootpath / "dev", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert result.stdout == ""
    assert "usage: ./dev" in result.stderr


@pytest.mark.usefixtures("privileged")
def test_generated_files_go_back_to_the_owner_and_no_others(pytestconfig, tmp_path):
    checkout = tmp_path / "checkout"
    generated = ["build/release/a.o", ".venv/bin/ruff", "lab/pillion_lab/__pycache__/a.pyc"]
    for name in [*generated, "tests/by_root.py", "traffic/by_root.c", "../python"]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    (checkout / ".venv/bin/python").symlink_to(tmp_path / "python")
    os.chown(checkout, NOBODY, NOBODY)

    subprocess.run([shutil.copy(pytestconfig.rootpath / "dev", checkout), "hand-back"], check=True)

    for name in generated:
        assert (checkout / name).stat().st_uid == (checkout / name).parent.stat().st_uid == NOBODY
    assert (checkout / "tests/by_root.py").stat().st_uid == 0
    assert (tmp_path / "python").stat().st_uid == 0
