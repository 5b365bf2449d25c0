"""However queues and workers are matched, no connection is lost to the kernel."""

from contextlib import ExitStack

import pytest

from pillion_lab.programs import find_program
from queues import send_on_queue
from transfers import REQUEST, assert_curl_fetches, assert_serves, assert_small_arrives

CONNECTIONS = 100

# Generic XDP on veth may see every frame on queue 0.
native_only = pytest.mark.parametrize("xdp_mode", ["native"])


def shape(queues, workers):
    return pytest.param(
        workers, marks=pytest.mark.link(queues=queues), id=f"{queues}-queues-{workers}-workers"
    )


@pytest.mark.commands("curl")
@pytest.mark.parametrize("workers", [shape(4, 1), shape(1, 2), shape(4, 2), shape(2, 4)])
def test_every_connection_is_served(testbed, start_httpd, site, workers):
    httpd = start_httpd(site, "--cores", workers)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(testbed.peer.connect(testbed.dut.address(family), httpd.port))
            for family in (4, 6) * (CONNECTIONS // 2)
        ]
        for _ in range(3):
            for connection in connections:
                connection.sendall(REQUEST)
            for connection in connections:
                assert_small_arrives(connection)
    assert_curl_fetches(testbed.peer, httpd.url("/medium"), site / "medium")

    counters = httpd.counters()
    assert counters["xdp_passed_no_socket"] == 0
    if workers == 1:
        assert counters["segments_handed_over"] == 0
    elif workers > testbed.link.options.queues:
        assert counters["segments_handed_over"] > 0


@native_only
@pytest.mark.link(queues=4)
def test_a_range_of_queues_is_served(testbed, start_httpd, site):
    httpd = start_httpd(site, "--queues", "1-2", "--cores", 2)
    for queue in (1, 2):
        send_on_queue(testbed, queue)
        for _ in range(20):
            with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
                assert_serves(connection)
    counters = httpd.counters()
    assert counters["frames_received"] >= 2 * 20 * 3
    assert counters["segments_handed_over"] > 0


@pytest.mark.link(queues=4)
def test_wrong_ranges_are_refused(build, testbed, site):
    def refusal(queues):
        command = [find_program("pillion-httpd", build), "--dev", testbed.dut.interface.name]
        result = testbed.dut.run([*command, "--root", site, "--queues", queues], check=False)
        assert testbed.dut.xdp_program() is None
        return result.returncode, result.stderr

    for queues in ("4", "2-4"):
        status, message = refusal(queues)
        assert status == 1
        assert "dut0 has no queue 4, since its last is 3" in message
        assert "ethtool -L" in message
    for queues in ("", "-1", "1-", "2-1", "1,2", " 1", "1-+2", "0-4294967295", "all"):
        status, message = refusal(queues)
        assert status == 2, queues
        assert "a range such as 2-3" in message
