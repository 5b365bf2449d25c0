"""pillion_block and pillion_unblock, from a program that has dropped its privileges."""

import errno
import json
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from pillion_lab.programs import find_program

LIMIT = 16384
PATIENCE = 20


class Blocker:
    def __init__(self, build, host):
        program = find_program("tests/unit/lists/blocker", build)
        self.process = subprocess.Popen(
            [*host.launcher(), program, host.interface.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def block(self, address, seconds=600, count=1):
        return self._ask("block", address, seconds, count)

    def unblock(self, address):
        return self._ask("unblock", address)

    def stop(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=PATIENCE)
            assert self.process.returncode == 0

    def _ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


@pytest.fixture
def start_blocker(build, testbed):
    with ExitStack() as stack:

        def start():
            blocker = Blocker(build, testbed.dut)
            stack.callback(blocker.stop)
            return blocker

        yield start


@pytest.fixture
def pillion(build, testbed):
    dut, program = testbed.dut, find_program("pillion", build)
    return lambda *words: dut.run([program, *words, "--dev", dut.interface.name]).stdout


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def drops_of(pillion, address):
    [entry] = json.loads(pillion("block", "list", "--json"))["entries"]
    assert (entry["list"], entry["prefix"].split("/")[0]) == ("programs", address)
    return entry["drops"]


@pytest.mark.parametrize("family", [4, 6])
def test_a_source_is_dropped_until_it_is_unblocked(testbed, start_blocker, pillion, family):
    blocker, source = start_blocker(), testbed.peer.address(family)
    kind = socket.AF_INET if family == 4 else socket.AF_INET6
    with (
        testbed.dut.socket(kind, socket.SOCK_DGRAM) as receiver,
        testbed.peer.socket(kind, socket.SOCK_DGRAM) as sender,
    ):
        receiver.bind((testbed.dut.address(family), 0))
        receiver.settimeout(PATIENCE)
        assert blocker.block(source) == 0
        # It gets to XDP only if ARP or neighbour discovery is answered meanwhile.
        sender.sendto(b"blocked", receiver.getsockname())
        wait_until(lambda: drops_of(pillion, source) == 1)
        assert blocker.unblock(source) == 0
        sender.sendto(b"unblocked", receiver.getsockname())
        assert receiver.recv(16) == b"unblocked"
    assert blocker.unblock(source) == errno.ENOENT


def test_limits_hold_and_expired_blocks_make_room(start_blocker):
    blocker = start_blocker()
    assert [blocker.block("198.19.0.1", seconds) for seconds in (0, 3601)] == [errno.EINVAL] * 2
    assert blocker.block("nothing") == errno.EINVAL
    assert blocker.block("198.19.0.0", 3600, LIMIT) == 0
    assert blocker.block("fd00:1::1") == errno.ENOSPC
    assert blocker.block("198.19.0.0") == 0
    for number in range(3):
        assert blocker.unblock(f"198.19.0.{number}") == 0
    assert blocker.block("198.19.200.0", 1, 3) == 0
    wait_until(lambda: blocker.block("198.19.201.0", 600, 3) == 0)
    assert blocker.block("fd00:1::1") == errno.ENOSPC


def test_blocks_outlast_swaps_and_their_program_in_a_pipeline_that_stays(start_blocker, pillion):
    pillion("attach", "--capacity", "1024")
    blocker = start_blocker()
    assert blocker.block("198.19.0.1") == 0
    pillion("attach", "--capacity", "2048")
    assert blocker.block("198.19.0.2") == 0
    blocker.stop()
    assert "programs" in pillion("block", "check", "198.19.0.2")
    pillion("block", "del", "198.19.0.2")
    assert drops_of(pillion, "198.19.0.1") == 0


def test_no_edit_is_lost_to_a_change_of_capacity(build, testbed, pillion):
    dut, program = testbed.dut, find_program("pillion", build)
    pillion("attach", "--capacity", "1024")
    added = []
    for capacity in (2048, 512, 4096):
        commands = [["attach", "--capacity", str(capacity)]]
        for _ in range(6):
            added.append(f"198.19.0.{len(added)}")
            commands.append(["block", "add", added[-1]])
        started = [dut.start([program, *words, "--dev", dut.interface.name]) for words in commands]
        assert [process.wait() for process in started] == [0] * len(commands)
    lines = pillion("block", "list").splitlines()
    assert [line.split()[0].split("/")[0] for line in lines] == added
