"""Connections come and go, and the server does not grow."""

import json
import os

import pytest

import veth_only
from pillion_lab.programs import find_program
from usage import descriptors_of, resident_bytes

CONNECTIONS = int(os.environ.get("PILLION_CHURN_CONNECTIONS", "1000000"))
# Less than a byte for each further connection.
SLACK_BYTES = 512 * 1024


@pytest.mark.slow
@pytest.mark.parametrize("xdp_mode", ["native"])
@pytest.mark.unsanitized("their shadow memory counts as resident")
@veth_only.reads_processes
def test_memory_and_descriptors_stay_where_the_first_tenth_left_them(build, testbed, httpd):
    def churn(count):
        load = [find_program("pillion-load", build), "--dev", testbed.peer.interface.name]
        load += ["--close", "-c", 64, "-n", count, "--json", httpd.url("/small")]
        report = json.loads(testbed.peer.run(load, timeout=60 + count / 5000).stdout)
        assert (report["requests"], report["errors"]) == (count, 0)
        usage = resident_bytes(httpd.process), len(descriptors_of(httpd.process.pid))
        print(f"after {count:,} more: {usage[0]:,} bytes, {usage[1]} descriptors")
        return usage

    early_bytes, early_descriptors = churn(CONNECTIONS // 10)
    late_bytes, late_descriptors = churn(CONNECTIONS - CONNECTIONS // 10)
    assert httpd.counters()["http_connections"] >= CONNECTIONS
    assert late_descriptors == early_descriptors
    assert late_bytes <= early_bytes + SLACK_BYTES
