"""A port changes hands, and each connection stays with the stack that accepted it."""

import json
import signal
import socket
import time
from contextlib import ExitStack

import pytest

import veth_only
from deployed import assert_serves_anew, httpd_command
from pillion_lab.waiting import wait_until
from transfers import assert_receives_to_the_end, assert_serves, skip_head

native_only = pytest.mark.parametrize("xdp_mode", ["native"])
pytestmark = pytest.mark.commands("bpftool", "ss")

PORT = 80
PORTS_OFFSET, ANY_IP, IN_LINUX = 8, 2, 8  # from bpf/layout.h


def linux_listener(host):
    listener = host.socket(socket.AF_INET6)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.settimeout(10)
    listener.bind(("::", PORT))
    listener.listen()
    return listener


@pytest.fixture
def connect_to_linux():
    """Gives both ends."""
    with ExitStack() as stack:

        def connect(listener, host, address):
            client = stack.enter_context(host.connect(address, PORT))
            served = stack.enter_context(listener.accept()[0])
            served.settimeout(10)
            return client, served

        yield connect


def assert_carries(client, served):
    for sender, receiver in ((client, served), (served, client)):
        sender.sendall(b"ping")
        assert receiver.recv(4) == b"ping"


def port_flags(host, seat=0):
    """What the attached program is told about the port."""

    def bpftool(*words):
        return host.run(["bpftool", *words]).stdout

    maps = json.loads(bpftool("--json", "prog", "show", "id", host.xdp_program().id))["map_ids"]
    [steering] = [m for m in maps if " name steering " in bpftool("map", "show", "id", m)]
    table = json.loads(bpftool("--json", "map", "lookup", "id", steering, "key", seat, 0, 0, 0))
    return int(table["value"][PORTS_OFFSET + PORT], 16)


def looks_up(host):
    return bool(port_flags(host) & IN_LINUX)


def start_draining(testbed, httpd, download):
    download.sendall(b"GET /medium HTTP/1.1\r\nHost: dut\r\n\r\n")
    skip_head(download)
    httpd.process.send_signal(signal.SIGTERM)
    wait_until(lambda: not testbed.dut.run(["ss", "-Hltn"]).stdout, "the listener to close")


@pytest.mark.slow
@pytest.mark.kernel_tcp(connections=1)
@pytest.mark.parametrize(("xdp_mode", "family"), [("native", 4), ("generic", 6)])
@pytest.mark.matrix(xdp_mode="native")
def test_a_kernel_servers_connection_outlives_it(
    testbed, start_httpd, site, connect_to_linux, family
):
    dut, peer = testbed.dut, testbed.peer
    with linux_listener(dut) as listener:
        client, served = connect_to_linux(listener, peer, dut.address(family))
    httpd = start_httpd(site)
    with peer.connect(dut.address(family), PORT) as new:

        def lookups_have_ended():
            assert_serves(new)
            return not looks_up(dut)

        assert not lookups_have_ended()
        assert_carries(client, served)
        assert httpd.counters()["xdp_passed_linux_connection"] > 0

        served.close()
        assert client.recv(1) == b""
        client.close()
        wait_until(lookups_have_ended, "the lookups to end", timeout=40)
    assert httpd.counters()["resets_sent"] == 0


@pytest.mark.slow
@native_only
@pytest.mark.kernel_tcp(connections=1)
def test_the_lookups_last_as_long_as_the_connection(testbed, start_httpd, site, connect_to_linux):
    with linux_listener(testbed.dut) as listener:
        ends = connect_to_linux(listener, testbed.peer, testbed.dut.address())
    start_httpd(site)
    with testbed.peer.connect(testbed.dut.address(), PORT) as new:
        # An active program first looks again after one or two seconds.
        for _ in range(25):
            assert_serves(new)
            assert_carries(*ends)
            time.sleep(0.1)


@native_only
@pytest.mark.kernel_tcp(connections=7)
def test_no_lookup_for_what_cannot_arrive_or_is_over(testbed, start_httpd, site, connect_to_linux):
    dut, peer = testbed.dut, testbed.peer
    with linux_listener(dut) as listener:
        connect_to_linux(listener, dut, "::1")
        connect_to_linux(listener, dut, dut.address())
        client, served = connect_to_linux(listener, peer, dut.address())
    source = client.getsockname()
    served.close()
    assert client.recv(1) == b""
    client.close()
    wait_until(lambda: dut.run(["ss", "-Htn", "state", "time-wait"]).stdout, "TIME_WAIT")

    start_httpd(site)
    with dut.connect(dut.address(), PORT) as local, peer.socket() as again:
        assert_serves(local)
        assert not looks_up(dut)
        again.bind(source)
        again.connect((dut.address(), PORT))
        assert_serves(again)


@native_only
@pytest.mark.kernel_tcp(connections=1)
def test_a_client_of_an_address_not_yet_followed_stays_with_linux(testbed, httpd):
    address = "198.18.0.9"
    httpd.process.send_signal(signal.SIGSTOP)
    try:
        testbed.dut.run(["ip", "address", "add", f"{address}/24", "dev", "dut0"])
        early = testbed.peer.connect(address, PORT)
    finally:
        httpd.process.send_signal(signal.SIGCONT)
    with early:

        def is_passed():
            assert_serves(early)
            return httpd.counters()["xdp_passed_linux_connection"]

        wait_until(is_passed, "the address to be steered")
        with testbed.peer.connect(address, PORT) as later:
            assert_serves(later)
        assert_serves(early)


@native_only
@pytest.mark.kernel_tcp(connections=1)
@veth_only.enters_the_peer
def test_a_client_of_another_interface_can_move_to_ours(testbed, httpd):
    dut, peer = testbed.dut, testbed.peer
    dut.run(
        ["ip", "link", "add", "side", "up", "type", "veth", "peer", "side", "netns", peer.namespace]
    )
    dut.run(["ip", "address", "add", "198.18.7.1/24", "dev", "side"])
    dut.run(["sh", "-c", "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done"])
    peer.run(["ip", "link", "set", "side", "up"])
    peer.run(["ip", "address", "add", "198.18.7.2/24", "dev", "side"])
    peer.run(["sh", "-c", "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done"])
    peer.run(["ip", "route", "add", dut.address(), "via", "198.18.7.1"])
    with peer.connect(dut.address(), PORT) as connection:
        assert_serves(connection)
        peer.run(["ip", "route", "del", dut.address()])
        assert_serves(connection)
    assert httpd.counters()["xdp_passed_linux_connection"] > 0


@native_only
@pytest.mark.kernel_tcp(connections=1)
def test_a_kernel_server_takes_the_port_while_pillion_drains(
    testbed, httpd, site, connect_to_linux
):
    dut, peer = testbed.dut, testbed.peer
    with peer.connect(dut.address(), PORT) as download:
        start_draining(testbed, httpd, download)
        with linux_listener(dut) as listener:
            ends = connect_to_linux(listener, peer, dut.address())
        assert_carries(*ends)
        assert_receives_to_the_end(download, site / "medium")
    assert httpd.process.wait() == 0
    assert httpd.counters()["xdp_passed_linux_connection"] > 0
    assert_carries(*ends)


@pytest.mark.slow
@native_only
@pytest.mark.link(queues=2)
@pytest.mark.kernel_tcp(connections=1)
@pytest.mark.parametrize(("ending", "family"), [("finishes", 4), ("is killed", 6)])
def test_a_successor_serves_the_port_while_its_predecessor_drains(
    testbed, start_httpd, site, ending, family
):
    dut, peer = testbed.dut, testbed.peer
    old = start_httpd(site, "--queues", 0, "--stop-timeout", 60)
    with peer.connect(dut.address(family), PORT) as download:
        start_draining(testbed, old, download)
        start_httpd(site, "--queues", 1)
        with peer.connect(dut.address(family), PORT) as early:

            def is_steered():
                assert_serves(early)
                return port_flags(dut, seat=1) & ANY_IP

            # An active program first tries the port again after one or two seconds.
            for _ in range(25):
                assert_serves(early)
                time.sleep(0.1)
            assert not is_steered()
            if ending == "finishes":
                assert_receives_to_the_end(download, site / "medium")
                download.close()
                assert old.process.wait() == 0
            else:
                old.process.kill()
            wait_until(is_steered, "the successor to steer the port", timeout=30)
            assert_serves_anew(peer, dut.address(family))
            assert_serves(early)


@pytest.mark.slow
@native_only
@pytest.mark.kernel_tcp(connections=0)
def test_a_successor_on_the_same_queues_outwaits_the_default_stop_timeout(build, testbed, httpd):
    with testbed.peer.connect(testbed.dut.address(), PORT) as never_read:
        start_draining(testbed, httpd, never_read)
        successor = testbed.dut.start(httpd_command(build, testbed))
        # It also falls silent as it ends, when the 5 s that a silent program gets are long over.
        time.sleep(5.5)
        httpd.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        httpd.process.send_signal(signal.SIGCONT)
        successor.wait_for_line("listening on", timeout=20)
    assert httpd.process.wait() == 0
    assert_serves_anew(testbed.peer, testbed.dut.address())
