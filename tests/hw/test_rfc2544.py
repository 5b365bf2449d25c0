"""RFC 2544's search: against devices whose limits are known, and through `pillion-lab`."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pillion_lab
from pillion_lab.cli import main
from pillion_lab.errors import LabError
from pillion_lab.traffic import send_command
from pillion_lab.traffic.builtin import BuiltinFlood
from pillion_lab.traffic.generator import Report
from pillion_lab.traffic.loads import LOADS
from pillion_lab.traffic.rfc2544 import (
    FRAME_SIZES,
    Search,
    Trial,
    find_throughput,
    line_rate,
    trials_with,
)
from pillion_lab.traffic.target import Target, target_in

LINE = 14_880_952
SEARCH = Search()


def model(device=math.inf, generator=math.inf, buffer=0):
    def run(rate, seconds):
        sent = math.ceil(min(rate, generator) * seconds)
        return Trial(rate, seconds, sent, min(sent, device * seconds + buffer), sent / seconds)

    return run


def lab(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "pillion_lab", *map(str, arguments)],
        cwd=Path(pillion_lab.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )


def test_line_rates_are_those_of_appendix_b():
    target = Target("198.18.0.1", "02:00:00:00:00:01", "198.19.0.0/16")
    rates = [line_rate(10e6, LOADS["udp-flood"].sized(size), target) for size in FRAME_SIZES]
    assert rates == [14880, 8445, 4528, 2349, 1197, 961, 812]
    assert line_rate(10e9, LOADS["syn-flood"], target) == LINE
    assert line_rate(10e6, LOADS["imix"], target) == 3273  # frames of 361.83 bytes


@pytest.mark.parametrize(
    ("limits", "expected", "limit"),
    [
        ({}, LINE, "line"),
        ({"device": 10}, 10, "device"),
        ({"device": 3_333_333}, 3_333_333, "device"),
        ({"device": LINE - 1}, LINE - 1, "device"),
        ({"generator": 700_000}, 700_000, "generator"),
        ({"generator": 700_000, "device": 650_000}, 650_000, "device"),
        ({"generator": 700_000, "device": 750_000}, 700_000, "generator"),
        # A short trial passes at 1,600, and the long one at no more than 1,100.
        ({"device": 1000, "buffer": 6000}, 1100, "device"),
    ],
)
def test_the_search_finds_the_limit_and_names_it(limits, expected, limit):
    found = find_throughput(model(**limits), LINE, SEARCH)
    assert expected * 0.99 <= found.rate <= expected
    assert found.limit == limit
    passed = {(trial.rate, trial.seconds) for trial in found.trials if trial.verdict == "pass"}
    assert (found.rate, 60) in passed
    assert len(found.trials) < 40


def test_a_device_that_always_loses_has_no_throughput():
    def fails_when_long(rate, seconds):
        return model(device=1000 if seconds < 60 else 0)(rate, seconds)

    for run in (model(device=0), fails_when_long):
        found = find_throughput(run, LINE, SEARCH)
        assert (found.rate, found.limit, found.trials[-1].rate) == (0, "device", 10)


def test_a_generators_own_ceiling_is_not_the_lines():
    found = find_throughput(model(), LINE, SEARCH, generators_highest=10_000)
    assert (found.rate, found.limit) == (10_000, "generator")


def test_a_void_trial_proves_nothing_and_is_run_again():
    hiccups = [Trial(LINE, 10, 5, 5, 0.5), Trial(LINE, 10, LINE * 10, 7, LINE, errors=1)]

    def run(rate, seconds):
        return hiccups.pop() if hiccups else model()(rate, seconds)

    found = find_throughput(run, LINE, SEARCH)
    assert [trial.verdict for trial in found.trials] == ["void", "void", "pass", "pass"]
    assert (found.rate, found.limit) == (LINE, "line")


@pytest.mark.usefixtures("build")
def test_a_counter_that_counts_other_traffic_is_an_error(testbed):
    def received_twice():
        return 2 * int(testbed.dut.read("/sys/class/net/dut0/statistics/rx_packets"))

    search = Search(drain=0, rest=0, lateness=1)
    sender, load = BuiltinFlood(testbed.peer), LOADS["udp-flood"]
    with pytest.raises(LabError, match="stop other traffic"):
        trials_with(sender, load, target_in(testbed), search, received_twice)(10, 0.1)


TREX = pytest.param("trex", "scrubber", marks=pytest.mark.outside("TRex", variable="PILLION_TREX"))


@pytest.mark.slow
@pytest.mark.commands("ethtool")
@pytest.mark.usefixtures("build", "privileged")
@pytest.mark.parametrize(
    ("generator", "through"), [("pillion-flood", "scrubber"), ("pillion-flood", "guard"), TREX]
)
def test_a_bottleneck_is_found_on_veth(generator, through):
    # The link carries 100 of these frames a second and holds 3, so 0.2 s can pass 23 at most.
    # A stalled machine only lowers the result.
    words = "--frames 1254 --bottleneck 1M --line-rate 8M --json --quick --resolution 0.3"
    words += " --seconds 0.1 --confirm-seconds 0.2 --drain 0.2 --lateness 1"
    result = lab("rfc2544", "--generator", generator, "--through", through, *words.split())
    assert result.returncode == 0, result.stderr
    [found] = json.loads(result.stdout)["results"]
    assert found["limit"] == "device", result.stderr
    assert 0 < found["rate"] <= 125, result.stderr
    assert {trial["verdict"] for trial in found["trials"]} >= {"pass", "loss"}


@pytest.mark.commands("ethtool")
@pytest.mark.usefixtures("build", "privileged")
def test_the_commands_print_what_happened():
    words = "--frames imix,9018 --line-rate 1k --quick --seconds 0.01 --confirm-seconds 0.01"
    result = lab("rfc2544", *words.split(), "--lateness", 1, "--family", 6, "--xdp", "generic")
    assert result.returncode == 0, result.stderr
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("imix", "1", "line"),
        ("9018", "1", "line"),
    ]

    result = lab("traffic", "send", "http-close", "--count", 20, "--seconds", 60, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["generator"], report["sent"], report["answered"]) == ("pillion-load", 20, 20)
    assert "imix  UDP frames" in (listing := lab("traffic", "list").stdout)
    assert "generators: pillion-load, ab, trex" in listing


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("traffic send imix --generator ab", "these can: pillion-flood, nping, trex"),
        ("traffic send imix --generator trex --trex=", "PILLION_TREX"),
        ("traffic send syn-flood --size 100", "for a UDP load"),
        ("traffic send imix --seconds nan", "seconds must be from"),
        ("rfc2544 --frames 63", "64 to 9018 bytes"),
        ("rfc2544 --frames http-close", "no packet load"),
        ("rfc2544 --line-rate fast", "such as 10G"),
        ("rfc2544 --generator nping --through guard", "use pillion-flood or trex"),
        ("traffic send udp", "these are: udp-flood"),
        ("rfc2544 --resolution 0", "resolution must be from"),
    ],
)
def test_wrong_usage_is_named(words, complaint, capsys, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"])  # main() adds to it
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert complaint in capsys.readouterr().err


def test_requests_that_all_fail_are_a_failure_and_an_unanswered_flood_is_not(monkeypatch, capsys):
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr(send_command, "_on_veth", lambda *_: Report(sent=5, seconds=1))
    assert [main(["traffic", "send", name]) for name in ("http-close", "imix")] == [1, 0]
    assert "none of the 5 requests" in capsys.readouterr().err
