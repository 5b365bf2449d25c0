"""Finding the compiled programs, and running Meson's tests."""

import json
import sys

import pytest

from pillion_lab import programs
from pillion_lab.build import meson_tests
from pillion_lab.errors import UnavailableError
from pillion_lab.plugin.meson_suites import assert_passes


def make_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path


def test_a_named_build_is_the_only_place_searched(tmp_path, monkeypatch):
    monkeypatch.setenv("PILLION_BUILD", str(tmp_path / "build"))
    monkeypatch.setenv("PATH", str(make_program(tmp_path / "bin/pillion-httpd").parent))
    with pytest.raises(UnavailableError, match=r"pillion-httpd is not in .*: run \./dev build"):
        programs.find_program("pillion-httpd")
    built = make_program(tmp_path / "build/apps/pillion-httpd")
    assert programs.find_program("pillion-httpd") == built


def test_a_checkout_uses_its_optimised_build(monkeypatch, pytestconfig):
    monkeypatch.delenv("PILLION_BUILD", raising=False)
    assert programs.build_directory() == pytestconfig.rootpath.resolve() / "build/release"


def test_an_installed_lab_looks_beside_itself_and_then_on_path(tmp_path, monkeypatch):
    monkeypatch.delenv("PILLION_BUILD", raising=False)
    monkeypatch.setattr(programs, "checkout", lambda: None)
    monkeypatch.setattr(sys, "argv", [str(make_program(tmp_path / "bin/pillion-lab"))])
    on_path = make_program(tmp_path / "path/pillion-httpd")
    monkeypatch.setenv("PATH", str(on_path.parent))
    assert programs.find_program("pillion-httpd") == on_path
    beside = make_program(tmp_path / "bin/pillion-httpd")
    assert programs.find_program("pillion-httpd") == beside


def test_a_meson_test_that_fails_shows_its_output(tmp_path):
    entry = {
        "name": "broken",
        "cmd": ["sh", "-c", "echo $WHY >&2; exit 1"],
        "env": {"WHY": "off by one"},
        "workdir": None,
        "timeout": 30,
        "suite": ["pillion:unit"],
    }
    (tmp_path / "meson-info").mkdir()
    (tmp_path / "meson-info/intro-tests.json").write_text(json.dumps([entry]))
    assert meson_tests(tmp_path, "sim") == []
    [test] = meson_tests(tmp_path, "unit")
    with pytest.raises(pytest.fail.Exception, match="exit status 1\noff by one"):
        assert_passes(test)
