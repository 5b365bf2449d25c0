"""A server with nothing to do costs next to nothing, also after it has been busy."""

import ctypes
import re
import time
from pathlib import Path

import pytest

import veth_only
from transfers import assert_curl_fetches, assert_serves

pytestmark = pytest.mark.commands("curl")

SETTLING_SECONDS = 1
WATCHED_SECONDS = 3


def status_field(status, name):
    return int(re.search(rf"^{name}:\s*(\d+)", status.read_text(), re.M)[1])


def cpu_seconds(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def sleeps(pid):
    """Each wake-up ends in one. Involuntary switches tell of other processes, not of this one."""
    threads = Path(f"/proc/{pid}/task").glob("*/status")
    return sum(status_field(thread, "voluntary_ctxt_switches") for thread in threads)


@pytest.mark.slow
@veth_only.reads_processes
def test_an_idle_server_sleeps(testbed, httpd, site):
    pid = httpd.process.pid
    assert_curl_fetches(testbed.peer, httpd.url("/medium"), site / "medium")
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as kept_alive:
        assert_serves(kept_alive)
        time.sleep(SETTLING_SECONDS)
        start, cpu_before, sleeps_before = time.monotonic(), cpu_seconds(pid), sleeps(pid)
        time.sleep(WATCHED_SECONDS)
        cpu, wake_ups = cpu_seconds(pid) - cpu_before, sleeps(pid) - sleeps_before
        elapsed = time.monotonic() - start
        assert_serves(kept_alive)
    assert cpu / elapsed < 0.005
    assert wake_ups / elapsed <= 2


@pytest.mark.unsanitized("their shadow memory counts as resident")
@veth_only.reads_processes
def test_an_idle_server_is_small(testbed, httpd, site):
    assert_curl_fetches(testbed.peer, httpd.url("/medium"), site / "medium")
    resident_kib = status_field(Path(f"/proc/{httpd.process.pid}/status"), "VmRSS")
    assert resident_kib * 1024 <= 32_000_000
