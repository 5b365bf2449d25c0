"""What pillion-lab says before it measures anything."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pillion_lab


def lab(*arguments, through=(), **environment):
    return subprocess.run(
        [*through, sys.executable, "-m", "pillion_lab", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(Path(pillion_lab.__file__).parents[1]), **environment},
        capture_output=True,
        text=True,
        timeout=30,
        check=False,
    )


def test_list_names_what_run_takes():
    result = lab("list")
    assert result.returncode == 0
    assert result.stdout.startswith("http ")
    assert "uring-rps" in result.stdout
    assert "keep-alive" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "required"),
        (("run", "ftp"), "invalid choice"),
        (("run", "http", "--contenders", "apache"), "no contender 'apache': pillion, floor"),
        (("run", "http", "--loads", "bulk"), "no load 'bulk': keep-alive"),
        (("run", "http", "--repeats", "0"), "must be from 1"),
        (("run", "http", "--seconds", "nan"), "must be from 0.1"),
    ],
)
def test_wrong_usage(arguments, message):
    result = lab(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_one_cpu_is_refused():
    result = lab(
        "run", "http", through=["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    )
    assert result.returncode == 1
    assert "need a CPU each" in result.stderr


def test_missing_privileges_are_named():
    drop = ["setpriv", "--bounding-set=-net_admin,-sys_admin", "--inh-caps=-all"]
    result = lab("run", "http", through=drop if os.geteuid() == 0 else [])
    assert result.returncode == 1
    assert "use sudo" in result.stderr


@pytest.mark.usefixtures("privileged")
def test_a_missing_program_is_named_before_anything_is_made(tmp_path):
    result = lab("run", "http", "--results", tmp_path / "results", PILLION_BUILD=str(tmp_path))
    assert result.returncode == 1
    assert f"pillion-httpd is not in {tmp_path}" in result.stderr
    assert not (tmp_path / "results").exists()
