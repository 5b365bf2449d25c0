"""What did not run is never counted as passed."""

import sys

import pytest

SKIPS = """
import pytest

def test_in_the_body():
    pytest.skip("no such thing")

@pytest.mark.commands("pillion-no-such-command")
def test_in_set_up():
    pass

@pytest.mark.xfail
def test_known_to_fail():
    assert False
"""

NEEDS = """
import pytest

@pytest.mark.hardware("an i40e")
def test_nic():
    pass

@pytest.mark.outside("TRex", variable="PILLION_TREX")
def test_generator():
    pass

@pytest.mark.outside("pillion-no-such-command")
def test_absent():
    pass

@pytest.mark.outside("sh")
def test_present():
    pass

@pytest.mark.unsanitized("shadow memory")
def test_size():
    pass
"""


def test_a_skip_says_why(inner_pytest):
    result = inner_pytest(SKIPS)
    result.assert_outcomes(skipped=2, xfailed=1)
    result.stdout.fnmatch_lines(["*pillion-no-such-command not found on PATH: apt-get install*"])
    assert result.ret == 0


def test_in_ci_a_skip_is_a_failure(inner_pytest, monkeypatch):
    monkeypatch.setenv("CI", "true")
    result = inner_pytest(SKIPS)
    result.assert_outcomes(failed=1, errors=1, xfailed=1)
    result.stdout.fnmatch_lines(["*a skip is a failure when CI=true*no such thing"])
    assert result.ret == 1


def test_in_ci_a_skipped_module_is_a_failure(inner_pytest, monkeypatch):
    monkeypatch.setenv("CI", "true")
    result = inner_pytest("import pytest\npytest.importorskip('pillion_no_such_module')")
    result.assert_outcomes(errors=1)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_what_cannot_run_is_deselected_and_listed(inner_pytest, monkeypatch, tmp_path, workers):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("PILLION_BUILD", str(tmp_path / "sanitize"))
    monkeypatch.delenv("PILLION_TREX", raising=False)
    result = inner_pytest(NEEDS, "-n", workers)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(
        [
            "*= not run =*",
            "needs an i40e: pass --hardware",
            "*::test_nic",
            "needs TRex: set PILLION_TREX",
            "*::test_generator",
            "needs pillion-no-such-command on PATH",
            "*::test_absent",
            "needs a build without sanitizers: shadow memory",
            "*::test_size",
        ],
        consecutive=True,
    )


def test_it_runs_once_it_can(inner_pytest, monkeypatch, tmp_path):
    monkeypatch.setenv("PILLION_BUILD", str(tmp_path / "release"))
    monkeypatch.setenv("PILLION_TREX", str(tmp_path))
    inner_pytest(NEEDS, "--hardware").assert_outcomes(passed=4, deselected=1)


@pytest.mark.usefixtures("privileged")
@pytest.mark.commands("setpriv")
def test_without_privileges_a_testbed_says_what_it_needs(inner_pytest, pytester):
    pytester.makepyfile(test_inner="def test_it(testbed): pass")
    unprivileged = ["setpriv", "--bounding-set=-net_admin,-sys_admin", "--inh-caps=-all"]
    result = pytester.run(*unprivileged, sys.executable, "-m", "pytest", "-rs")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*needs root*use sudo*"])
