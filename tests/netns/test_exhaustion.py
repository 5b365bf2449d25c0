"""A worker whose memory is full of unread data goes on answering, and recovers by itself."""

import fcntl
import signal
import socket
import struct
import termios
from contextlib import ExitStack

import pytest

from operating import Operator
from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until

PORT = 9
SENDERS = 64
LATECOMERS = 2500
BLOCK = bytes(200_000)


def unacknowledged(connection):
    return struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0]


def bytes_counted(connection):
    connection.settimeout(60)
    return int(b"".join(iter(lambda: connection.recv(64), b"")))


@pytest.mark.slow
def test_unread_data_fills_the_memory_and_nothing_freezes(build, testbed):
    dut, peer = testbed.dut, testbed.peer
    operator = Operator(build, dut)
    server = dut.start([find_program("tests/netns/hoarder", build), dut.interface.name])
    server.wait_for_line("listening")

    with ExitStack() as stack:
        early, *senders = [
            stack.enter_context(peer.connect(dut.address(), PORT)) for _ in range(1 + SENDERS)
        ]
        for sender in senders:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * len(BLOCK))
            sender.sendall(BLOCK)
            sender.shutdown(socket.SHUT_WR)
        wait_until(lambda: operator.totals()["drop_no_memory"] > 0, "memory to run out")
        server.wait_for_line("out of memory")
        flows = operator.connections("--state", "connected")
        assert len(flows) == 1 + SENDERS
        assert all(flow["unaccepted"] for flow in flows)
        assert 1 << 20 < sum(flow["receive_queue"] for flow in flows) < SENDERS * len(BLOCK)

        # The server keeps these, closed or not, until it has no room for more.
        for _ in range(LATECOMERS):
            peer.connect(dut.address(), PORT).close()
        dropped = operator.totals()["drop_no_memory"]
        deferred = stack.enter_context(peer.connect(dut.address(), PORT))
        deferred.sendall(b"patient")
        deferred.shutdown(socket.SHUT_WR)
        port = deferred.getsockname()[1]
        assert operator.connections("--port", port, "--state", "established,close-wait") == []
        totals = operator.totals()
        assert totals["drop_no_memory"] > dropped
        assert totals["current_connections"] < LATECOMERS

        # A FIN takes no memory, so its ACK shows that the connection is still served.
        early.shutdown(socket.SHUT_WR)
        wait_until(lambda: unacknowledged(early) == 0, "the ACK of a FIN")

        server.send_signal(signal.SIGUSR1)
        assert bytes_counted(early) == 0
        assert [bytes_counted(sender) for sender in senders] == [len(BLOCK)] * SENDERS
        assert bytes_counted(deferred) == len(b"patient")

    with peer.connect(dut.address(), PORT) as late:
        late.sendall(BLOCK)
        late.shutdown(socket.SHUT_WR)
        assert bytes_counted(late) == len(BLOCK)
