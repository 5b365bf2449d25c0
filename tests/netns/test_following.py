"""The stack follows its interface: the addresses, the link, the MTU, the name and the MAC."""

import socket
import time

import pytest

import veth_only
from pillion_lab.waiting import wait_until
from routing import (
    SOCKET_FAMILIES,
    address,
    download,
    echoes,
    ip,
    on_link,
    paused,
    sysctl,
    waiting_frames,
    wire,
)
from test_idle import cpu_seconds
from transfers import REQUEST, assert_serves, assert_small_arrives

native = pytest.mark.parametrize("xdp_mode", ["native"])


def set_mtu(testbed, mtu):
    ip(testbed.dut, f"link set dut0 mtu {mtu}")
    ip(testbed.peer, f"link set peer0 mtu {mtu}")


def offered_mtu(testbed, family):
    """What a new connection's MSS stands for. The peer's figure leaves out the timestamps."""
    with testbed.peer.connect(testbed.dut.address(family), 7) as made:
        assert echoes(made, 100000)
        return made.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) + (52 if family == 4 else 72)


@pytest.fixture
def connection(testbed, echo_port, family):
    with testbed.peer.connect(testbed.dut.address(family), echo_port) as made:
        assert echoes(made)
        yield made


def test_our_mtu_shrinks(testbed, connection, family):
    # The peer refuses longer frames, and sends none.
    set_mtu(testbed, 1280)
    assert echoes(connection)
    assert offered_mtu(testbed, family) == 1280


@pytest.mark.link(mtu=9000)
def test_jumbo_frames(testbed, connection, family):
    assert offered_mtu(testbed, family) == 9000
    set_mtu(testbed, 1500)
    assert echoes(connection, 100000)
    assert offered_mtu(testbed, family) == 1500
    set_mtu(testbed, 9000)
    assert echoes(connection, 100000)
    assert offered_mtu(testbed, family) == 9000


def test_the_mtu_is_raised_beyond_the_frames_of_the_start(testbed, connection, family):
    set_mtu(testbed, 9000)
    assert echoes(connection, 100000)
    assert offered_mtu(testbed, family) == 9000


@native
def test_an_mtu_that_is_too_small_gets_a_warning(testbed, httpd):
    ip(testbed.dut, "link set dut0 mtu 500")
    httpd.process.wait_for_line("the MTU of dut0 is now 500")


@pytest.mark.slow
@pytest.mark.parametrize(("xdp_mode", "family"), [("native", 6), ("generic", 4)])
@pytest.mark.parametrize("end", ["dut", "peer"])
@veth_only.reads_processes
def test_a_download_survives_a_link_that_goes_down_and_up(testbed, httpd, site, end, family):
    host, target = getattr(testbed, end), testbed.dut.address(family)
    sysctl(host, "ipv6/conf/all/keep_addr_on_down", 1)
    with download(testbed.peer, target, site / "medium") as go_on:
        # The window opens just before the link goes, so that frames are due while it is down.
        with paused(httpd.process):
            go_on(wait=False)
            ip(host, f"link set {host.interface.name} down")
        before = cpu_seconds(httpd.process.pid)
        time.sleep(2)
        assert cpu_seconds(httpd.process.pid) - before < 0.2
        ip(host, f"link set {host.interface.name} up")
    with testbed.peer.connect(target, httpd.port) as made:
        assert_serves(made)
    wait_until(lambda: httpd.counters()["current_frames_out"] == 0, "all frames to come back")
    assert httpd.counters()["current_held_frames"] == 0


@native
def test_an_address_is_added(testbed, echo_port, connection, family):
    ip(testbed.dut, f"address add {on_link(family, 0, 50)} dev dut0")
    # The notice is older than this round trip and the next.
    assert echoes(connection)
    assert echoes(connection)
    with testbed.peer.connect(address(family, 0, 50), echo_port) as made:
        assert echoes(made)


def start_connecting(host, family, target):
    client = host.socket(SOCKET_FAMILIES[family])
    client.setblocking(False)
    client.connect_ex((target, 80))
    return client


@native
@pytest.mark.kernel_tcp(connections=0)
@veth_only.reads_processes
def test_an_address_is_removed_and_put_back(testbed, start_httpd, site, family):
    dut, peer, second = testbed.dut, testbed.peer, address(family, 0, 50)
    entry = f"{on_link(family, 0, 50)} dev dut0"
    ip(dut, f"address add {entry}")
    httpd = start_httpd(site)
    with peer.connect(second, httpd.port) as made:
        assert_serves(made)
        ip(dut, f"address delete {entry}")
        with start_connecting(peer, family, second):
            wait_until(lambda: httpd.counters()["xdp_passed_other_address"], "it to be unsteered")
        # Linux has the address before the server knows, and must not reset the connection.
        with paused(httpd.process):
            ip(dut, f"address add {entry}")
            made.sendall(REQUEST)
        assert_small_arrives(made)


@native
@pytest.mark.kernel_tcp(connections=0)
def test_nothing_is_sent_from_a_removed_address(testbed, start_httpd, site, family):
    entry = f"{on_link(family, 0, 50)} dev dut0"
    ip(testbed.dut, f"address add {entry}")
    httpd = start_httpd(site)
    with download(testbed.peer, address(family, 0, 50), site / "medium"):
        ip(testbed.dut, f"address delete {entry}")
        wait_until(lambda: httpd.counters()["drop_unreachable"], "a window probe to be dropped")
        ip(testbed.dut, f"address add {entry}")


@native
def test_our_mac_changes(testbed, connection):
    ip(testbed.dut, "link set dut0 address 02:00:00:00:00:99")
    ip(testbed.peer, "neighbour flush all")
    assert echoes(connection)
    with wire(testbed.peer) as tap:
        assert echoes(connection)
        sources = {frame[6:12].hex(":") for frame in waiting_frames(tap)}
    assert sources - {testbed.peer.interface.mac} == {"02:00:00:00:00:99"}


@native
def test_the_interface_is_renamed(testbed, httpd, site, family):
    dut, target = testbed.dut, testbed.dut.address(family)
    sysctl(dut, "ipv6/conf/all/keep_addr_on_down", 1)
    with download(testbed.peer, target, site / "medium"):
        ip(dut, "link set dut0 down", "link set dut0 name other", "link set other up")
    with testbed.peer.connect(target, httpd.port) as made:
        assert_serves(made)
    ip(dut, "link delete other")
    assert httpd.process.wait() == 1
    assert "other was deleted" in httpd.process.stderr


@pytest.mark.parametrize("cores", [1, 2])
def test_a_deleted_interface_ends_the_server(testbed, start_httpd, site, cores):
    httpd = start_httpd(site, "--cores", cores)
    name = testbed.dut.interface.name
    testbed.dut.run(["ip", "link", "delete", name])
    assert httpd.process.wait() == 1
    assert httpd.process.stderr.count(f"{name} was deleted") == 1


@pytest.mark.slow
def test_it_starts_while_thousands_of_addresses_change(testbed, start_httpd, site):
    dut = testbed.dut
    many = [f"address add 198.19.{n // 250}.{n % 250 + 1}/32 dev lo" for n in range(3000)]
    churn = [f"address {verb} 198.19.99.1/32 dev lo" for verb in ("add", "delete")] * 20000
    for name, lines in (("many", many), ("churn", churn)):
        (testbed.scratch / name).write_text("\n".join(lines))
    dut.run(["ip", "-batch", testbed.scratch / "many"])
    changes = dut.start(["ip", "-batch", testbed.scratch / "churn"])
    httpd = start_httpd(site)
    changes.kill()
    with testbed.peer.connect(dut.address(), httpd.port) as made:
        assert_serves(made)
