"""The workflows' promises that actionlint cannot see, and that ./dev's lint can fail."""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WORKFLOWS = {path.name: path.read_text() for path in (ROOT / ".github/workflows").iterdir()}


def test_no_pull_request_reaches_a_self_hosted_runner():
    [text] = [text for text in WORKFLOWS.values() if "self-hosted" in text]
    [triggers] = re.findall(r"^on:\n((?: .*\n)+)", text, re.M)
    assert set(re.findall(r"^  (\w+):", triggers, re.M)) == {"push", "workflow_dispatch"}
    assert "\nconcurrency:\n  group: performance-gate\n  cancel-in-progress: false\n" in text


@pytest.mark.parametrize("name", sorted(WORKFLOWS))
def test_a_workflow_may_only_read(name):
    text = WORKFLOWS[name]
    assert re.findall(r"permissions:(.*\n(?: .*\n)*)", text) == ["\n  contents: read\n"]
    assert text.count("actions/checkout@") == text.count("persist-credentials: false")


@pytest.mark.parametrize(
    ("status", "titles"), [(0, []), (1, ["Fail"]), (3, ["Too noisy to tell"]), (4, ["Error"])]
)
def test_the_gates_job_passes_only_if_the_gate_does(tmp_path, status, titles):
    [script] = re.findall(r"shell: bash\n +run: \|\n((?: {10}.*\n)+)", WORKFLOWS["gate.yml"])
    gate = f'sudo() {{ printf "[%s]" "$@"; echo; return {status}; }}\n'
    summary = tmp_path / "summary"
    variables = {"BASELINE": "a b", "INVENTORY": "$(rack)", "UPDATE": "false"}
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", gate + textwrap.dedent(script)],
        env={"PATH": os.defpath, "GITHUB_STEP_SUMMARY": str(summary), **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status
    assert re.findall(r"::error title=(.*?)::", result.stdout) == titles
    assert "[gate][--baseline][a b][--inventory][$(rack)]\n" in summary.read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("inputs.update &&", "inputs.updat &&", 'property "updat" is not defined'),
        ("linux, pillion-gate]", "linux, gate]", 'label "gate" is unknown'),
    ],
)
def test_a_broken_workflow_fails_the_lint(tmp_path, right, wrong, message):
    if not (actionlint := ROOT / ".venv/bin/actionlint").exists():
        pytest.skip("actionlint is not in .venv: run ./dev lint")
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/actionlint").symlink_to(actionlint)
    # Only this step of the lint, since the others need the sources and a build.
    step = (ROOT / "dev").read_text().replace('\nmain "$@"', "\nlint_workflows")
    (tmp_path / "dev").write_text(step)

    def lint():
        return subprocess.run(
            ["bash", "dev"], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    assert lint().returncode == 0
    (tmp_path / ".github/workflows/gate.yml").write_text(
        WORKFLOWS["gate.yml"].replace(right, wrong)
    )
    result = lint()
    assert result.returncode != 0
    assert message in result.stdout
