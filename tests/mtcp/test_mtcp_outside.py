"""mTCP's own programs, if they have been built against libmtcp. Variables give their paths."""

import os
import random
import re
import signal
import socket
import threading
import time

import pytest

from pillion_lab.waiting import wait_until

BODY = random.Random(1).randbytes(3_000_001)

pytestmark = [pytest.mark.link(queues=2), pytest.mark.kernel_tcp(connections=0)]


@pytest.fixture
def start(testbed):
    def start_with(variable, *arguments):
        (testbed.scratch / "mtcp.conf").write_text(
            f"io = dpdk\nnum_mem_ch = 4\nport = {testbed.dut.interface.name}\n"
            "rcvbuf = 8192\nsndbuf = 2048\ntcp_timeout = 30\nstat_print = dpdk0\n"
        )
        program = ["env", "-C", testbed.scratch, os.environ[variable]]
        return testbed.dut.start([*program, *arguments, "-f", "mtcp.conf"])

    return start_with


def fetch(host, address):
    """The body, or None while the client's core is not listening."""
    try:
        with host.connect(address, 80) as connection, connection.makefile("rb") as stream:
            connection.sendall(b"GET /file HTTP/1.0\r\n\r\n")
            return stream.read().partition(b"\r\n\r\n")[2]
    except ConnectionRefusedError:
        return None


@pytest.mark.outside("mTCP's epserver", variable="MTCP_EPSERVER")
@pytest.mark.parametrize("cores", [1, 2])
def test_epserver_serves_files_intact(testbed, start, tmp_path, cores):
    (tmp_path / "file").write_bytes(BODY)
    server = start("MTCP_EPSERVER", "-p", tmp_path, "-N", cores)
    server.wait_for_line("flows:")
    for _ in range(20):
        assert wait_until(lambda: fetch(testbed.peer, testbed.dut.address()), "a reply") == BODY
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0


def answer(listener, count):
    for _ in range(count):
        connection, _ = listener.accept()
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.recv(4096)
            connection.sendall(
                b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(BODY) + BODY[:9]
            )
            # With -o, epwget itself loses bytes if its first read is longer than 1024.
            time.sleep(0.3)
            connection.sendall(BODY[9:])


@pytest.mark.outside("mTCP's epwget", variable="MTCP_EPWGET")
@pytest.mark.parametrize("cores", [1, 2])
def test_epwget_fetches_files_intact(testbed, start, tmp_path, cores):
    count = 6
    with testbed.peer.socket() as listener:
        listener.bind(("", 80))
        listener.listen()
        server = threading.Thread(target=answer, args=(listener, count))
        server.start()
        target = f"{testbed.peer.address()}/file"
        client = start("MTCP_EPWGET", target, count, "-N", cores, "-c", cores, "-o", tmp_path / "f")
        assert client.wait() == 0
        server.join()
    totals = re.findall(r"Completed (\d+) connections, errors: 0 incompletes: 0", client.stdout)
    assert totals == [str(count // cores)] * cores
    assert [path.read_bytes() == BODY for path in tmp_path.iterdir()] == [True] * count
