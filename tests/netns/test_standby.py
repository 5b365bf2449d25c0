"""The standby keeps TCP going for an application that stays away, and shares its worker safely."""

import random
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import veth_only
from pillion_lab.programs import checkout, find_program
from pillion_lab.queues import send_on_queue, set_queues

pytestmark = [pytest.mark.slow, pytest.mark.kernel_tcp(connections=0)]  # peers outlive the stack

PROGRAM = "tests/netns/workers/worker-test"
PORT = 7000


@pytest.fixture
def peers_listener(testbed):
    with testbed.peer.socket() as listener:
        listener.bind((testbed.peer.address(), PORT))
        listener.listen(4096)
        yield listener


def read_to_the_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.unsanitized("they slow the standby, which has milliseconds")
@pytest.mark.commands("chrt")
def test_a_sleeping_application_causes_no_retransmission(build, testbed, peers_listener):
    dut, peer = testbed.dut, testbed.peer
    data = random.Random(0).randbytes(40_000)
    # Linux probes for a loss within milliseconds, so the standby must not queue for a CPU.
    command = ["chrt", "--fifo", 1, find_program(PROGRAM, build), dut.interface.name]
    sleeper = dut.start([*command, "sleep", peer.address()])
    sleeper.wait_for_line("listening")

    with peers_listener.accept()[0] as outgoing, peer.connect(dut.address(), PORT) as incoming:
        outgoing.settimeout(10)
        outgoing.sendall(data)
        outgoing.shutdown(socket.SHUT_WR)
        sleeper.wait_for_line("waiting")
        incoming.sendall(data)
        sleeper.wait_for_line("woken")
        assert read_to_the_end(outgoing) == data
        assert read_to_the_end(incoming) == data
        incoming.shutdown(socket.SHUT_WR)
        assert sleeper.wait() == 0

    counters = peer.tcp_counters()
    repeats = ("RetransSegs", "TCPSynRetrans", "TCPLossProbes", "TCPTimeouts", "EstabResets")
    assert {name: counters[name] for name in repeats} == dict.fromkeys(repeats, 0)


@pytest.fixture(scope="session")
def thread_build(build):
    directory = build.parent / "thread"
    command = [checkout() / "dev", "build", "thread", directory]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    return directory


def assert_all_echo(connections, data):
    for connection in connections:
        connection.sendall(data)
    for connection in connections:
        with connection.makefile("rb") as stream:
            assert stream.read(len(data)) == data


@pytest.mark.unsanitized("it has a build of its own")
@pytest.mark.commands("ethtool", "setarch")
@pytest.mark.link(queues=8)
@veth_only.picks_queues
def test_threads_share_workers_without_a_race(build, thread_build, testbed, peers_listener):
    dut, peer = testbed.dut, testbed.peer
    set_queues(testbed, 3)
    # ThreadSanitizer needs fixed addresses. It must not take our kicks for synchronisation.
    command = ["setarch", "--addr-no-randomize", thread_build / PROGRAM, dut.interface.name]
    options = {"TSAN_OPTIONS": "io_sync=0 verbosity=1"}
    server = dut.start([*command, "threads", peer.address()], env=options)
    server.wait_for_line("listening", timeout=60)
    assert "Running under ThreadSanitizer" in server.stderr

    def operate():
        pillion = find_program("pillion/pillion", build)
        for verb in ("status", "stats", "conns", "metrics") * 2:
            dut.run([pillion, verb, "--dev", dut.interface.name])
        capture = ["--count", 200, "--write", testbed.scratch / "frames.pcapng"]
        dut.run([pillion, "capture", "--dev", dut.interface.name, *capture])
        for verb in ("add", "del"):
            dut.run(["ip", "address", verb, "198.18.0.7/24", "dev", dut.interface.name])

    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        lasting = [stack.enter_context(peer.connect(dut.address(), PORT)) for _ in range(24)]
        operator = thread.submit(operate)
        turn = 0
        while turn < 24 or not operator.done():
            if turn == 6:
                set_queues(testbed, 8)
            send_on_queue(testbed, turn % (3 if turn < 6 else 8))
            with ExitStack() as brief:
                address = dut.address(6)
                fresh = [brief.enter_context(peer.connect(address, PORT)) for _ in range(8)]
                # In all more than the hand-over rings hold, so that they wrap.
                assert_all_echo(lasting + fresh, random.Random(turn).randbytes(20_000))
            turn += 1
        operator.result()
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0

    counters = dict(line.split("=") for line in server.stdout.splitlines() if "=" in line)
    assert int(counters["segments_handed_over"]) > 1000
    assert int(counters["standby_takeovers"]) > 4
    assert "takes the new queue 7" in server.stderr
