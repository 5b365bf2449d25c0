"""Flows that a NIC spreads over its queues, and the workers that they reach."""

import json
from contextlib import ExitStack

import pytest

from operating import Operator
from pillion_lab.nginx import Nginx
from queue_load import (
    GUEST_CPUS,
    assert_all_serve,
    assert_mode,
    connect_many,
    counters_by_worker,
    make_site,
)

WORKERS = 4
CLIENTS = 100

pytestmark = [
    pytest.mark.commands("nginx"),
    pytest.mark.parametrize("xdp_mode", ["native"]),
    pytest.mark.kernel_tcp(connections=0),  # the last segments may come after a program's end
]


def assert_each_worker_receives_and_serves(each):
    assert min(each("frames_received")) > 0
    assert min(each("connections_accepted")) > 0
    assert sum(each("connections_accepted")) == CLIENTS


def fetch_from_the_peer(build, testbed, site):
    """The counters of pillion-load, after 200 connections in each family."""
    nginx, counters = Nginx(testbed.peer, site, testbed.scratch), testbed.scratch / "load.json"
    command = [testbed.dut.program("pillion-load", build), "--dev", "dut0", "--xdp", "native"]
    command += ["--cores", WORKERS, "-c", 20, "-n", 200, "--close", "--timeout", 60, "--strict"]
    for family in (4, 6):
        testbed.dut.run([*command, "--counters", counters, nginx.url("/small", family)])
        yield json.loads(counters.read_text())["counters"]


@pytest.mark.guest(kernels=("newest",), nics=("igb",))  # in 6.1 and 6.12, igb hides its key
@pytest.mark.ci(kernels=("newest",), nics=("igb",))
@pytest.mark.link(queues=WORKERS)
def test_a_known_table_spares_every_hand_over(build, platform, testbed, start_httpd):
    dut, operator = testbed.dut, Operator(build, testbed.dut)
    httpd = start_httpd(make_site(testbed), "--cores", WORKERS)
    assert_mode(operator, platform, range(WORKERS))
    with ExitStack() as stack:
        connections = connect_many(testbed, stack, CLIENTS)
        assert_all_serve(connections)
        each = counters_by_worker(operator)
        assert_each_worker_receives_and_serves(each)
        assert each("segments_handed_over") == [0] * WORKERS

        dut.run(["ethtool", "--set-rxfh-indir", "dut0", "weight", 1, 0, 0, 0])
        before = counters_by_worker(operator)
        assert_all_serve(connections)
        each = counters_by_worker(operator)
    received, handed_over = (
        [now - then for now, then in zip(each(name), before(name), strict=True)]
        for name in ("frames_received", "segments_handed_over")
    )
    assert received[1:] == handed_over[1:] == [0] * (WORKERS - 1)
    own, *of_others = each("connections_accepted")
    assert sum(of_others) <= handed_over[0] <= received[0] - own
    httpd.stop()

    dut.run(["ethtool", "--set-rxfh-indir", "dut0", "default"])
    for counters in fetch_from_the_peer(build, testbed, testbed.scratch):
        assert counters["connections_opened"] >= 200
        assert counters["segments_handed_over"] == 0


@pytest.mark.guest(nics=("virtio",))
@pytest.mark.link(queues=WORKERS - GUEST_CPUS)
def test_an_unknown_spread_is_handed_over(build, platform, testbed, start_httpd):
    """The tap picks the queue, by a hash that the guest cannot know."""
    operator = Operator(build, testbed.dut)
    httpd = start_httpd(make_site(testbed), "--cores", WORKERS)
    assert_mode(operator, platform, range(WORKERS - GUEST_CPUS))
    with ExitStack() as stack:
        assert_all_serve(connect_many(testbed, stack, CLIENTS))
        each = counters_by_worker(operator)
    assert_each_worker_receives_and_serves(each)
    assert min(each("segments_handed_over")) > 0
    assert httpd.counters()["drop_hand_over_full"] == 0
