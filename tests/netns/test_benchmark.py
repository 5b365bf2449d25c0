"""Very short runs of the whole benchmark. They check what it reports, and never a speed."""

import json
import shlex

import pytest

from pillion_lab.cli import main
from pillion_lab.programs import find_program

pytestmark = pytest.mark.usefixtures("privileged", "build")

BRIEFLY = ["--repeats", "1", "--seconds", "0.15"]
CONTENDERS = ("pillion", "floor", "uring", "uring-rps", "nginx", "nginx-rps")


@pytest.fixture
def run_http(tmp_path):
    def run(*arguments):
        status = main(["run", "http", *BRIEFLY, "--results", str(tmp_path), *map(str, arguments)])
        [results] = tmp_path.glob("http-*.json")
        return status, json.loads(results.read_text())

    return run


def failures(results):
    return [point["failure"] for point in results["points"] if "failure" in point]


@pytest.mark.slow
@pytest.mark.commands("nginx")
def test_every_point_is_measured_and_every_target_judged(run_http, capsys):
    status, results = run_http()
    assert (failures(results), status) == ([], 0)
    assert {(point["contender"], point["load"]) for point in results["points"]} == {
        *(
            (contender, load)
            for contender in CONTENDERS
            for load in ("keep-alive", "close", "lone", "serial")
        ),
        ("floor", "load-keep-alive"),
        ("floor", "load-close"),
    }
    for point in results["points"]:
        [sample] = point["samples"]
        assert point["median"] == sample["value"] > 0
        if point["load"] in ("lone", "serial"):
            assert sample["p99_us"] >= sample["value"]
        else:
            assert 0 <= sample["server_cpu"] <= 1
    assert results["format"] == 1
    assert results["machine"]["kernel"]
    assert results["settings"]["xdp"] == "native"

    report = capsys.readouterr().out
    assert len(results["targets"]) == 7
    for target in results["targets"]:
        [row] = [line for line in report.splitlines() if line.strip().startswith(target["target"])]
        assert f"{target['ratio']:.2f}" in row
        assert row.split()[-1] == target["status"]


@pytest.mark.slow
def test_a_selection_in_generic_mode(run_http):
    status, results = run_http(
        "--xdp", "generic", "--contenders", "pillion,floor", "--loads", "close,load-close"
    )
    assert (failures(results), status) == ([], 0)
    assert len(results["points"]) == 3


@pytest.mark.slow
def test_one_server_is_measured_on_both_apis(tmp_path):
    selection = ["--contenders", "mtcp,native,uring", "--results", str(tmp_path)]
    assert main(["run", "mtcp", *BRIEFLY, *selection]) == 0
    [path] = tmp_path.glob("mtcp-*.json")
    results = json.loads(path.read_text())
    rates = {(point["contender"], point["load"]): point["median"] for point in results["points"]}
    assert [(target["at_least"], target["ratio"]) for target in results["targets"]] == [
        (bound, rates["mtcp", load] / rates[reference, load])
        for load in ("keep-alive", "close")
        for reference, bound in (("native", 0.85), ("uring", 1.5))
    ]


@pytest.mark.parametrize(
    ("script", "in_log"),
    [
        pytest.param("echo no such luck >&2; exit 1", "no such luck", id="never starts"),
        pytest.param(
            'exec {floor} --dev "$2" --file "$0"', "requests failed", id="answers wrongly"
        ),
        pytest.param("echo listening on nothing; kill -SEGV $$", "exit status -11", id="crashes"),
    ],
)
def test_a_bad_server_gives_its_log_and_no_number(run_http, build, tmp_path, script, in_log):
    impostor = tmp_path / "pillion-httpd"
    floor = find_program("pillion-floor", build)
    impostor.write_text(f"#!/bin/sh\nulimit -c 0\n{script.format(floor=shlex.quote(str(floor)))}\n")
    impostor.chmod(0o755)

    status, results = run_http("--other-build", tmp_path, "--contenders=floor", "--loads=close")
    bad, good = results["points"]
    assert status == 1
    assert set(bad) == {"contender", "load", "failure"}
    assert in_log in bad["failure"]
    assert good["median"] > 0


@pytest.mark.slow
@pytest.mark.commands("curl", "nginx")
def test_demo_shows_a_response_and_ends_with_the_targets(capsys):
    assert main(["demo", *BRIEFLY]) == 0
    shown = capsys.readouterr().out
    assert shown.index("HTTP/1.1 200 OK") < shown.index("io_uring") < shown.index("/ Linux")
