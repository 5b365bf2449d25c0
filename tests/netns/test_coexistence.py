"""Linux keeps everything on the interface but the ports that the stack was asked for."""

import errno
import socket

import pytest

from pillion_lab.waiting import wait_until
from transfers import assert_curl_fetches, assert_serves

SOCKET_FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
OTHER_ADDRESS = {4: "198.19.0.1", 6: "fd00:1::1"}


@pytest.fixture
def served(testbed, httpd, family):
    """A connection to the stack that works before the test, and must still work in it."""
    with testbed.peer.connect(testbed.dut.address(family), httpd.port) as connection:
        assert_serves(connection)
        yield connection


@pytest.mark.commands("ping")
@pytest.mark.matrix(xdp_mode="native", family=6)
def test_ping_is_answered(testbed, served, family):
    # Forgetting the neighbour makes ARP and ND cross the pipeline again, too.
    testbed.peer.run(["ip", "neighbour", "flush", "all"])
    testbed.peer.run(["ping", "-c3", "-i0.01", "-w10", testbed.dut.address(family)])
    assert_serves(served)


@pytest.mark.kernel_tcp(connections=1)
@pytest.mark.matrix(xdp_mode="native", family=4)
def test_a_kernel_server_works_on_another_port(testbed, served, family):
    with testbed.dut.socket(SOCKET_FAMILY[family]) as listener:
        listener.bind((testbed.dut.address(family), 22))
        listener.listen()
        with (
            testbed.peer.connect(testbed.dut.address(family), 22) as client,
            listener.accept()[0] as server,
        ):
            client.sendall(b"?")
            assert server.recv(1) == b"?"
            assert_serves(served)
            server.sendall(b"!")
            assert client.recv(1) == b"!"


@pytest.mark.kernel_tcp(connections=1)
def test_the_same_port_on_another_address_goes_to_linux(testbed, httpd, family):
    other = OTHER_ADDRESS[family]
    testbed.dut.run(["ip", "address", "add", other, "dev", "lo"])
    testbed.peer.run(["ip", "route", "add", other, "via", testbed.dut.address(family)])
    # Linux hands it to the socket that reserves the port, so the same server answers.
    with testbed.peer.connect(other, httpd.port) as connection:
        assert_serves(connection)
    counters = httpd.counters()
    assert counters["xdp_passed_other_address"] >= 3
    assert counters["xdp_steered"] == 0


@pytest.mark.commands("curl")
@pytest.mark.kernel_tcp(connections=2)
@pytest.mark.parametrize("localhost", ["127.0.0.1", "[::1]"])
def test_localhost_is_served_through_the_kernel(testbed, httpd, site, localhost):
    assert_curl_fetches(testbed.dut, f"http://{localhost}:{httpd.port}/medium", site / "medium")
    assert httpd.counters()["xdp_steered"] == 0


@pytest.mark.commands("ss")
def test_the_port_is_visibly_reserved(testbed, httpd, family):
    assert f"pid={httpd.process.pid}," in testbed.dut.run(["ss", "-Hltnp", "sport = 80"]).stdout
    with testbed.dut.socket(SOCKET_FAMILY[family]) as rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with pytest.raises(OSError, match=rf"Errno {errno.EADDRINUSE}\b"):
            rival.bind((testbed.dut.address(family), httpd.port))


@pytest.fixture
def udp(testbed, family):
    """A sender on the peer, and a receiver on the number of the stack's TCP port."""
    with (
        testbed.peer.socket(SOCKET_FAMILY[family], socket.SOCK_DGRAM) as sender,
        testbed.dut.socket(SOCKET_FAMILY[family], socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((testbed.dut.address(family), 80))
        sender.connect((testbed.dut.address(family), 80))
        yield sender, receiver


def test_udp_passes(httpd, udp):
    sender, receiver = udp
    sender.send(b"datagram")
    assert receiver.recv(100) == b"datagram"
    assert httpd.counters()["xdp_dropped_udp"] == 0


def test_udp_is_dropped_on_request(testbed, start_httpd, site, udp, family):
    httpd = start_httpd(site, "--drop-udp")
    sender, receiver = udp
    for _ in range(10):
        sender.send(b"datagram")
    wait_until(lambda: httpd.counters()["xdp_dropped_udp"] == 10, "ten drops")
    with testbed.peer.connect(testbed.dut.address(family), httpd.port) as connection:
        assert_serves(connection)
    receiver.setblocking(False)
    with pytest.raises(BlockingIOError):
        receiver.recv(100)
