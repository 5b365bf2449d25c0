"""What `pillion stats`, `status` and `metrics` tell of a pipeline that no program is in."""

import json
import re
import socket

import pytest

from operating import Operator, Pretender, assert_promtool_accepts, samples
from pillion_lab.guard import Guard
from pillion_lab.waiting import wait_until

HEADERS = 14 + 20 + 8


@pytest.fixture
def guard(build, testbed):
    return Guard(testbed.dut, build).attach("native", "--capacity", 1024)


@pytest.fixture
def operator(build, testbed):
    return Operator(build, testbed.dut)


def send_udp(testbed, count, size):
    with testbed.peer.socket(kind=socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(bytes(size), (testbed.dut.address(), 9))


def test_packets_and_bits_a_second_add_up_by_verdict_and_reason(testbed, guard, operator):
    guard.run("rule add", "drop", "--proto", "udp", "--length", "500-1500")
    guard.run("block add", testbed.peer.address(6))
    watch = testbed.dut.start(operator.command("stats", "--watch", "--interval", 0.05, "--json"))
    watch.wait_for_line("version")
    send_udp(testbed, 30, 1000)
    with testbed.peer.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender:
        sender.sendto(bytes(100), (testbed.dut.address(6), 9))
    # The rates go on across a swap.
    guard.attach()

    def reports():
        return [json.loads(line)["interfaces"][0] for line in watch.stdout.split("\n")[:-1]]

    def summed(table, row, rate):
        return sum(each[table][row][rate] * each["interval_seconds"] for each in reports())

    wait_until(lambda: reports()[-1]["by_verdict"]["dropped"]["total"] == 31, "the reports")
    watch.stop()
    by_rule = 30 * (HEADERS + 1000)
    assert summed("verdicts", "xdp_dropped_rule", "per_second") == pytest.approx(30)
    assert summed("verdicts", "xdp_dropped_rule", "bits_per_second") == pytest.approx(8 * by_rule)
    assert summed("by_verdict", "dropped", "bits_per_second") == pytest.approx(
        8 * (by_rule + HEADERS + 20 + 100)
    )
    text = operator.run("stats", "--interval", 0.01, "--nonzero").stdout
    assert re.search(r"packets +per second +bits per second\n", text)
    assert re.search(r"\n +dropped +31 +0\.0 +0\.0\n", text)
    assert re.search(r"\n +xdp_dropped_blocked +1 +0\.0 +0\.0  Dropped", text)
    metrics = operator.run("metrics").stdout
    assert samples(metrics, "pillion_xdp_bytes_total", reason="rule") == [by_rule]


@pytest.mark.usefixtures("guard")
def test_a_pretender_cannot_speak_for_a_pipeline(build, testbed):
    with Pretender(testbed.dut, {b"pipeline": {"xdp_steered": [7, 7]}}):
        report = Operator(build, testbed.dut, where=["--all"]).json("stats", "--interval", 0)
    assert [each["verdicts"]["xdp_steered"]["total"] for each in report["interfaces"]] == [0]


@pytest.mark.commands("promtool")
def test_status_and_metrics_tell_what_the_guard_holds(testbed, guard, operator, tmp_path):
    guard.run("block add", "198.19.0.7", "fd00:7::/32")
    guard.run("allow add", "198.19.0.8")
    guard.run("rule add", "drop", "--proto", "udp", "--confirm", 600)
    text = operator.run("status").stdout
    assert "until 'pillion detach'" in text
    assert "2 blocked and 1 allowed, of 1024" in text
    assert re.search(r"stages +lists, rules\n.*\n +rules +1\n.*rolled back in (5..|600) s", text)
    path = tmp_path / "pillion.prom"
    operator.run("metrics", "--output", path)
    assert_promtool_accepts(testbed.dut, path)
    assert samples(path.read_text(), "pillion_list_entries") == [2, 1, 0]
    assert samples(path.read_text(), "pillion_list_capacity") == [1024]
    assert samples(path.read_text(), "pillion_rules") == [1]
