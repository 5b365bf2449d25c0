"""However queues and workers are matched, no connection is lost to the kernel."""

from contextlib import ExitStack

import pytest

from transfers import REQUEST, assert_curl_fetches, assert_small_arrives

CONNECTIONS = 100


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
