"""The life of ntuple rules. veth has none, so a model of a driver is preloaded."""

import struct

import pytest

from deployed import httpd_command, start_listening, unused_uid

pytestmark = [
    pytest.mark.link(queues=3),
    pytest.mark.commands("unshare", "nsenter"),
    pytest.mark.unsanitized("the model must be the first library to be loaded"),
]


@pytest.fixture
def start(build, testbed, tmp_path):
    """Servers share a /run/pillion that is not the machine's."""
    script = "mount -t tmpfs none /run && echo mounted && exec sleep 600"
    mounts = testbed.dut.start(["unshare", "--mount", "sh", "-c", script])
    mounts.wait_for_line("mounted")
    through = ["nsenter", "--mount", "--target", mounts.pid, "env", f"MODEL_NIC={tmp_path}/nic"]
    through += [f"LD_PRELOAD={build}/tests/unit/xdp/libmodel-nic.so"]
    return lambda *words: start_listening(
        testbed.dut, [*through, *httpd_command(build, testbed, "--root", "/usr/share/doc", *words)]
    )


@pytest.fixture
def rules(tmp_path):
    """IP version, queue and port of each."""
    return lambda: {
        rule for rule in struct.iter_unpack("!BBH", (tmp_path / "nic").read_bytes()[:64]) if rule[0]
    }


def test_rules_last_as_long_as_their_program(start, rules):
    first, second = start("--queues", 0, "--port", 80), start("--queues", "1-2", "--port", 81)
    assert rules() == {(4, 0, 80), (6, 0, 80), (4, 2, 81), (6, 2, 81)}
    assert "ntuple" not in first.stderr + second.stderr
    first.kill()
    third = start("--queues", 0, "--port", 82)
    assert rules() == {(4, 0, 82), (6, 0, 82), (4, 2, 81), (6, 2, 81)}
    second.stop()
    third.stop()
    assert rules() == set()


def test_rules_that_outlast_the_privileges_are_named_and_then_cleared(start, rules):
    server = start("--queues", 1, "--user", unused_uid())
    server.stop()
    assert rules() == {(4, 1, 80), (6, 1, 80)}
    assert "the next start does, or run `ethtool -N dut0 delete 15`" in server.stderr
    start()
    assert rules() == set()
