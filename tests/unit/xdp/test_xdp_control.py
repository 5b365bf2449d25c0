"""What the loader's calls do to the attached program."""

import errno
import ipaddress
import os

import pytest
from xdp_frames import HOST, PORT, SECOND, STRANGER, frame, ip, padded, segment, udp
from xdp_rig import STEERED

OURS = {*HOST.values(), *SECOND.values()}


@pytest.fixture
def shell(open_shell):
    opened = open_shell()
    assert opened.call("socket", 0) == 0
    for address in OURS:
        assert opened.call("add", address) == 0
    return opened


def steered(shell, port=PORT):
    addresses = {*OURS, *STRANGER.values()}
    return {address for address in addresses if shell.judge(segment(address, port)) == STEERED}


def test_bindings_of_a_port_come_and_go_independently(shell):
    steps = [
        ("steer", HOST[6], {HOST[6]}),
        ("steer", SECOND[4], {HOST[6], SECOND[4]}),
        ("steer", "0.0.0.0", {HOST[6], HOST[4], SECOND[4]}),
        ("steer", "::", OURS),
        ("unsteer", "0.0.0.0", OURS),
        ("unsteer", "::", {HOST[6], SECOND[4]}),
        ("unsteer", HOST[6], {SECOND[4]}),
        ("unsteer", SECOND[4], set()),
    ]
    for command, address, expected in steps:
        assert shell.call(command, address, PORT) == 0
        assert steered(shell) == expected, (command, address)
    assert shell.judge(segment(HOST[4])) == "xdp_passed_other_port"


def test_wildcard_follows_the_addresses(shell, family):
    assert shell.call("steer", "::", PORT) == 0
    assert shell.call("remove", HOST[family]) == 0
    assert shell.call("add", STRANGER[family]) == 0
    assert steered(shell) == OURS - {HOST[family]} | {STRANGER[family]}


def test_addresses_that_share_a_cache_slot(shell):
    assert HOST[4].endswith(".1")
    assert STRANGER[4].endswith(".1")
    assert (shell.call("steer", "::", PORT), shell.call("add", STRANGER[4])) == (0, 0)
    assert steered(shell) == OURS | {STRANGER[4]}
    assert shell.call("remove", STRANGER[4]) == 0
    assert steered(shell) == OURS


@pytest.mark.parametrize("address", ["::", "0.0.0.0", HOST[4]])
def test_steering_twice_is_steering_once(shell, address):
    results = [shell.call(command, address, PORT) for command in ["steer"] * 2 + ["unsteer"] * 2]
    assert results == [0, 0, 0, -errno.ENOENT]
    assert shell.judge(segment(HOST[4])) == "xdp_passed_other_port"


def test_bad_calls_change_nothing(shell):
    assert shell.call("steer", HOST[4], PORT) == 0
    assert shell.call("steer", "::", 81) == 0
    assert shell.call("unsteer", SECOND[4], PORT) == -errno.ENOENT
    assert shell.call("remove", STRANGER[4]) == -errno.ENOENT
    # In the map, port 0 stands for an address of the interface.
    assert shell.call("steer", STRANGER[4], 0) == -errno.EINVAL
    assert shell.call("unsteer", HOST[4], 0) == -errno.ENOENT
    assert (steered(shell), steered(shell, 81)) == ({HOST[4]}, OURS)


def test_limits_are_reached_together_and_are_exact(shell):
    first = ipaddress.ip_address("198.19.16.0")
    assert {shell.call("add", first + n) for n in range(4096 - len(OURS))} == {0}
    assert shell.call("add", STRANGER[4]) == -errno.ENOSPC
    assert {shell.call("steer", HOST[4], port) for port in range(1, 65536)} == {0}
    assert shell.call("steer", HOST[6], PORT) == -errno.ENOSPC
    assert (shell.call("add", first), shell.call("steer", HOST[4], PORT)) == (0, 0)
    assert steered(shell, 65535) == {HOST[4]}

    assert (shell.call("remove", first), shell.call("add", STRANGER[4])) == (0, 0)
    assert (shell.call("unsteer", HOST[4], 1), shell.call("steer", HOST[6], PORT)) == (0, 0)
    assert (shell.call("socket", 1023), shell.call("socket", 1024)) == (0, -errno.E2BIG)


def test_frame_limit_is_set_counted_and_lifted(shell):
    long_frame = padded(segment(HOST[4]), 9000)
    assert (shell.call("steer", "::", PORT), shell.call("limit", 1792)) == (0, 0)
    assert shell.judge(long_frame) == "xdp_dropped_oversized"
    assert shell.call("limit", 0) == 0
    assert [shell.judge(long_frame), shell.judge(long_frame)] == [STEERED] * 2
    assert shell.call("oversized") == 1


def test_counters_are_summed_over_cpus(shell):
    allowed = os.sched_getaffinity(0)
    try:
        for cpu in allowed:
            os.sched_setaffinity(0, {cpu})
            shell.judge(segment(HOST[4]))
    finally:
        os.sched_setaffinity(0, allowed)
    assert shell.counters()["xdp_passed_other_port"] == len(allowed)


@pytest.mark.parametrize(
    ("flags", "verdict"), [([], "xdp_passed_not_tcp"), (["drop-udp"], "xdp_dropped_udp")]
)
def test_drop_udp_reaches_the_program(open_shell, flags, verdict):
    assert open_shell("auto", *flags).judge(frame(ip(4), udp())) == verdict
