"""An ordinary user's programs share 8 MiB of locked memory, and size their frames to fit."""

import re
import signal

import pytest

from deployed import (
    DEFAULT_MEMLOCK,
    as_user,
    assert_serves_anew,
    httpd_command,
    public_site,
    start_listening,
    unused_uid,
)
from transfers import assert_curl_fetches

pytestmark = pytest.mark.commands("curl", "prlimit", "setpriv")

PORT = 8080
# 64 frames of 2 KiB for sending, and as many for the queue.
LEAST = 2 * 64 * 2048


def command(build, testbed, uid, *arguments, memlock=DEFAULT_MEMLOCK):
    server = httpd_command(build, testbed, "--port", PORT, *arguments)
    return [*as_user(uid, memlock=memlock), *server]


def left_and_taken(server):
    found = re.search(r"(\d+) bytes of locked memory are left.* take (\d+) instead", server.stderr)
    return int(found[1]), int(found[2])


def assert_works(testbed):
    for _ in range(20):
        assert_serves_anew(testbed.peer, testbed.dut.address(), PORT)
    url = testbed.dut.url("/medium", port=PORT)
    assert_curl_fetches(testbed.peer, url, public_site(testbed) / "medium")


@pytest.mark.parametrize(
    ("queues", "workers", "mtu"), [(1, 1, 1500), (8, 4, 1500), (16, 16, 1500), (4, 6, 9000)]
)
def test_the_default_limit_is_enough(build, make_testbed, queues, workers, mtu):
    testbed = make_testbed(queues=queues, mtu=mtu)
    server = start_listening(testbed.dut, command(build, testbed, unused_uid(), "--cores", workers))
    left, taken = left_and_taken(server)
    assert left == DEFAULT_MEMLOCK
    assert left / 3 < taken <= left / 2
    assert "ulimit -l" in server.stderr
    assert_works(testbed)


def test_the_limit_is_shared_among_a_users_programs(build, make_testbed):
    uid = unused_uid()
    expected = DEFAULT_MEMLOCK
    for testbed in [make_testbed(queues=2) for _ in range(3)]:
        server = start_listening(testbed.dut, command(build, testbed, uid, "--cores", 2))
        left, taken = left_and_taken(server)
        assert left == expected
        expected -= taken
        assert_works(testbed)


def test_the_stated_minimum_works_and_less_is_refused(build, testbed, xdp_mode):
    too_little = command(build, testbed, unused_uid(), "--xdp", xdp_mode, memlock=LEAST - 4096)
    refusal = testbed.dut.run(too_little, check=False)
    assert refusal.returncode == 1
    assert re.search(f"at least {LEAST} bytes.* {LEAST - 4096} .*ulimit -l", refusal.stderr)
    assert testbed.dut.xdp_program() is None

    enough = command(build, testbed, unused_uid(), "--xdp", xdp_mode, memlock=LEAST)
    assert left_and_taken(start_listening(testbed.dut, enough)) == (LEAST, LEAST)
    assert_works(testbed)


def test_a_restart_waits_for_memory_that_it_cannot_do_without(build, testbed):
    same = command(build, testbed, unused_uid(), memlock=LEAST)
    server = start_listening(testbed.dut, same)
    for _ in range(4):
        server.send_signal(signal.SIGKILL)
        previous, server = server, start_listening(testbed.dut, same)
        assert previous.wait() == -signal.SIGKILL
    assert_works(testbed)


def test_the_capability_lifts_the_limit(build, testbed):
    user = as_user(unused_uid(), ("bpf", "net_admin", "net_raw", "ipc_lock"), memlock=0)
    server = start_listening(testbed.dut, [*user, *httpd_command(build, testbed, "--port", PORT)])
    assert "locked memory" not in server.stderr
