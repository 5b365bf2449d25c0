"""The benchmark's statistics and verdicts, on made-up samples."""

import io
from collections import Counter

import pytest
from rich.console import Console

from pillion_lab.experiments.cpus import Cpus, cpu_mask
from pillion_lab.experiments.experiment import Settings
from pillion_lab.experiments.http import BASELINES, TARGETS, plan
from pillion_lab.experiments.points import interleave
from pillion_lab.experiments.samples import Sample, spread_of
from pillion_lab.experiments.tables import full_report, short_report
from pillion_lab.experiments.verdicts import judge

CPUS = Cpus(server=0, client=1)
CONTENDERS = ("pillion", "floor", "uring", "uring-rps", "nginx", "nginx-rps")
GOOD_RUN = {
    "keep-alive": dict(zip(CONTENDERS, (400, 500, 200, 120, 100, 60), strict=True)),
    "close": dict(zip(CONTENDERS, (100, 120, 30, 25, 20, 40), strict=True)),
    "lone": dict(zip(CONTENDERS, (50, 45, 55, 50, 70, 65), strict=True)),
    "serial": dict(zip(CONTENDERS, (20, 18, 40, 45, 60, 65), strict=True)),
    "load-keep-alive": {"floor": 450},
    "load-close": {"floor": 96},
}


def run_with(changes=None, **selection):
    """The points of GOOD_RUN. A change is another median, or the text of a failure."""
    points = plan(Settings(CPUS, **selection))
    for point in points:
        load, contender = point.load.name, point.contender.name
        value = (changes or {}).get((contender, load), GOOD_RUN[load][contender])
        if isinstance(value, str):
            point.samples.append(Sample(987654, requests=1))
            point.fail(value)
        else:
            point.samples += [Sample(each, requests=1) for each in (value * 3, value, value - 1)]
    return points


def verdicts(points):
    return {verdict.target.name: verdict for verdict in judge(points, BASELINES, TARGETS).targets}


def render(report, points):
    console = Console(file=io.StringIO(), width=80)
    console.print(report(points, judge(points, BASELINES, TARGETS)))
    return console.file.getvalue()


def test_an_outlier_widens_the_spread_and_leaves_the_median():
    spread = spread_of([100, 10, 110, 90, 105])
    assert (spread.median, spread.lowest, spread.highest) == (100, 10, 110)
    assert spread.relative == 0.5


def test_cpu_time_per_request():
    assert Sample(250_000, requests=1, server_cpu=0.5).server_us_per_request == pytest.approx(2)


@pytest.mark.parametrize(
    ("server_cpu", "client_cpu", "backlog", "bound"),
    [
        pytest.param(1.0, 0.5, 0.01, False, id="server saturated"),
        pytest.param(1.0, 1.0, 0.1, False, id="both busy, queue at the server"),
        pytest.param(1.0, 1.0, 0.8, True, id="server spins, queue at the client"),
        pytest.param(0.6, 1.0, 0.1, True, id="server has time to spare"),
        pytest.param(0.6, 0.6, 0.1, False, id="neither saturated"),
    ],
)
def test_client_bound(server_cpu, client_cpu, backlog, bound):
    sample = Sample(1, 1, server_cpu=server_cpu, client_cpu=client_cpu, client_backlog=backlog)
    assert sample.client_bound == bound


@pytest.mark.parametrize(
    ("cpu", "mask"), [(0, "1"), (5, "20"), (31, "80000000"), (33, "2,00000000")]
)
def test_cpu_mask(cpu, mask):
    assert cpu_mask(cpu) == mask


def test_no_point_is_repeated_before_all_have_had_their_turn():
    points = plan(Settings(CPUS))
    order = [id(point) for point in interleave(points, 3)]
    rounds = [order[start : start + len(points)] for start in range(0, len(order), len(points))]
    assert [Counter(each) for each in rounds] == [Counter(map(id, points))] * 3
    assert rounds[0][0] != rounds[1][0]


def test_ratios_are_against_the_best_linux_and_a_bound_itself_is_met():
    assert {
        name: (verdict.ratio, verdict.against.contender.name, verdict.status)
        for name, verdict in verdicts(run_with()).items()
    } == {
        "keep-alive / Linux": (2, "uring", "met"),
        "keep-alive / floor": (0.8, "floor", "met"),
        "connection per request / Linux": (2.5, "nginx-rps", "met"),
        "lone request's time / Linux": (1, "uring-rps", "met"),
        "the same, no pause / Linux": (0.5, "uring", "met"),
        "pillion-load / canned, keep-alive": (0.9, "floor", "met"),
        "pillion-load / canned, close": (0.8, "floor", "met"),
    }


@pytest.mark.parametrize(
    ("point", "value", "missed"),
    [
        (("pillion", "keep-alive"), 399, {"keep-alive / floor"}),
        (("pillion", "keep-alive"), 299, {"keep-alive / floor", "keep-alive / Linux"}),
        (("uring-rps", "close"), 41, {"connection per request / Linux"}),
        (("pillion", "lone"), 51, {"lone request's time / Linux"}),
        (("floor", "load-keep-alive"), 399, {"pillion-load / canned, keep-alive"}),
        (("floor", "load-close"), 95, {"pillion-load / canned, close"}),
    ],
)
def test_a_target_is_missed_just_past_its_bound(point, value, missed):
    found = verdicts(run_with({point: value}))
    assert {name for name, verdict in found.items() if verdict.status == "missed"} == missed


@pytest.mark.parametrize("report", [full_report, short_report])
@pytest.mark.parametrize(
    "weak", [{("floor", "keep-alive"): 399}, {("uring", "keep-alive"): 125}], ids=["floor", "uring"]
)
def test_a_weak_baseline_voids_every_target_visibly(weak, report):
    points = run_with(weak)
    assert {verdict.status for verdict in verdicts(points).values()} == {"void"}
    assert "THIS RUN IS VOID" in render(report, points)
    assert "VOID" not in render(report, run_with())


def test_a_failed_baseline_voids_the_run():
    points = run_with({("nginx", "keep-alive"): "crashed"})
    assert verdicts(points)["connection per request / Linux"].status == "void"


def test_the_best_linux_is_unknown_if_one_failed():
    verdict = verdicts(run_with({("nginx", "close"): "crashed"}))["connection per request / Linux"]
    assert (verdict.status, verdict.ratio) == ("failed", None)


@pytest.mark.parametrize("report", [full_report, short_report])
def test_a_failed_point_shows_its_log_and_no_number(report):
    points = run_with({("pillion", "close"): "[bold]its last words"})
    assert "[bold]its last words" in render(report, points)
    assert "987" not in render(report, points)
    assert [point.record() for point in points if point.failure] == [
        {"contender": "pillion", "load": "close", "failure": "[bold]its last words"}
    ]


def test_a_selection_judges_only_what_it_measured():
    points = run_with(contenders=("pillion", "floor"), loads=("keep-alive",))
    judged = {name for name, verdict in verdicts(points).items() if verdict.status != "not run"}
    assert judged == {"keep-alive / floor"}
    assert "unchecked" in render(full_report, points)


def test_a_client_bound_figure_marks_its_ratio_too():
    points = run_with(contenders=("pillion", "floor"), loads=("keep-alive",))
    assert "*" not in render(full_report, points)
    points[1].samples[:] = [Sample(500, 1, server_cpu=1, client_cpu=1, client_backlog=0.9)]
    assert "500*" in render(full_report, points)
    assert "0.80*" in render(full_report, points)
