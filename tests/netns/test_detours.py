"""A second link, dut1 to peer1, on which the stack is not attached."""

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

import veth_only
from deployed import FEWEST, as_user, httpd_command, public_site, start_listening, unused_uid
from routing import (
    SOCKET_FAMILIES,
    address,
    download,
    echoes,
    ip,
    loosen,
    on_link,
    router_command,
    start_as_nobody,
    sysctl,
    waiting_frames,
    wire,
)
from transfers import assert_echoes, assert_serves

pytestmark = [pytest.mark.parametrize("xdp_mode", ["native"]), veth_only.enters_the_peer]

DUT1_MAC = "02:00:00:00:05:01"


@pytest.fixture
def second_link(testbed, family):
    dut, peer = testbed.dut, testbed.peer
    far_end = f"peer1 mtu 1400 netns {peer.namespace}"
    ip(dut, f"link add dut1 address {DUT1_MAC} mtu 1400 type veth peer {far_end}")
    for host, name, number in ((dut, "dut1", 1), (peer, "peer1", 2)):
        ip(host, f"address add {on_link(family, 5, number)} dev {name}", f"link set {name} up")
        loosen(host)


@pytest.fixture
def file(testbed):
    return public_site(testbed) / "medium"


@pytest.fixture
def server(testbed, second_link, start_httpd):
    return start_as_nobody(testbed, start_httpd, "--cores", 2)


def test_a_route_moves_to_another_interface_and_back(testbed, server, file, family):
    dut, peer = testbed.dut, testbed.peer
    route = f"{peer.address(family)} via {address(family, 5, 2)}"
    with download(peer, dut.address(family), file) as go_on, wire(peer, "peer1") as tap:
        ip(dut, f"route add {route}")
        go_on()
        assert max(map(len, waiting_frames(tap))) == len(Ether()) + 1400
        ip(dut, f"route delete {route}")
        go_on()
        sent = server.counters()["frames_sent_through_linux"]
    assert server.counters()["frames_sent_through_linux"] == sent > 0
    assert server.process.stderr.count("another interface") == 1


def test_the_way_back_leaves_by_another_interface(testbed, server, family):
    dut, peer = testbed.dut, testbed.peer
    # A raw socket's packets would not match this rule.
    ip(dut, f"route add default via {address(family, 5, 2)} table 7", family=family)
    ip(dut, "rule add sport 80 table 7", family=family)
    with wire(peer, "peer1") as tap, peer.connect(dut.address(family), server.port) as made:
        assert_serves(made)
        syn_ack = next(frame for frame in map(Ether, waiting_frames(tap)) if TCP in frame)
    assert dict(syn_ack[TCP].options)["MSS"] == (1360 if family == 4 else 1340)


def test_the_other_interface_fails(testbed, server, file, family):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"route add {peer.address(family)} via {address(family, 5, 2)}")
    with download(peer, dut.address(family), file):
        ip(dut, "link set dut1 down")  # IPv4 has no notice for the routes that go with it


def move_peers_route(testbed, family, verb="add"):
    ip(testbed.peer, f"route {verb} {testbed.dut.address(family)} via {address(family, 5, 1)}")


@pytest.mark.kernel_tcp(connections=0)
def test_a_download_moves_to_another_link_and_back(testbed, server, file, family):
    dut, peer = testbed.dut, testbed.peer
    route = f"{peer.address(family)} via {address(family, 5, 2)}"
    with download(peer, dut.address(family), file) as go_on:
        move_peers_route(testbed, family)
        go_on()
        ip(dut, f"route add {route}")
        go_on()
        move_peers_route(testbed, family, "delete")
        ip(dut, f"route delete {route}")
    assert server.counters()["segments_received_through_linux"] > 0
    assert dut.tcp_counters()["OutRsts"] == 0


@pytest.mark.kernel_tcp(connections=0)
def test_merged_segments_arrive_by_another_interface(testbed, second_link, echo_port, file, family):
    with testbed.peer.connect(testbed.dut.address(family), echo_port, 60) as made:
        assert echoes(made)
        move_peers_route(testbed, family)
        assert_echoes(made, file)


@pytest.mark.kernel_tcp(connections=0)
def test_the_address_moves_to_another_interface(testbed, second_link, start_httpd, family):
    dut, peer, second = testbed.dut, testbed.peer, address(family, 0, 50)
    ip(dut, f"address add {second} dev dut0")
    ip(peer, f"route add {second} via {dut.address(family)}")
    with peer.connect(second, start_as_nobody(testbed, start_httpd).port) as made:
        assert_serves(made)
        ip(dut, f"address add {second} dev dut1", f"address delete {second} dev dut0")
        assert_serves(made)


@pytest.mark.kernel_tcp(connections=20)
@pytest.mark.parametrize("cookies", [1, 2], ids=["plain", "cookies"])
def test_linux_keeps_its_own_clients(testbed, server, family, cookies):
    sysctl(testbed.dut, "ipv4/tcp_syncookies", cookies)
    for _ in range(20):
        with testbed.peer.connect(address(family, 5, 1), server.port) as made:
            assert_serves(made)
    assert server.counters()["segments_received_through_linux"] == 0


@pytest.mark.kernel_tcp(connections=0)
def test_a_segment_of_no_connection_is_reset_unless_it_is_corrupt(testbed, server, family):
    layer = IP if family == 4 else IPv6
    packet = layer(src=address(family, 5, 2), dst=address(family, 5, 1))
    with wire(testbed.peer, "peer1") as tap:
        frame = Ether(src=DUT1_MAC, dst=DUT1_MAC) / packet
        # Linux runs the filter before it looks at the checksum.
        tap.send(bytes(frame / TCP(flags="A", ack=6) / b"intact")[:-6] + b"broken")
        tap.send(bytes(frame / TCP(flags="A", ack=7)))
        while TCP not in (reply := Ether(tap.recv(2048))):
            pass
    assert (reply[TCP].flags, reply[TCP].seq) == ("R", 7)
    assert server.counters()["segments_received_through_linux"] == 1
    assert "another interface" not in server.process.stderr


def assert_port_refuses(testbed, family, port):
    """Whoever connects to the port of an outgoing connection is refused, and does not hang."""
    dut, peer = testbed.dut, testbed.peer
    clients = [(dut, (dut.address(family), port)), (peer, (address(family, 5, 1), port))]
    if family == 6:
        ip(dut, "address add fe80::1/64 dev dut1 nodad")
        ip(peer, "address add fe80::2/64 dev peer1 nodad")
        index = int(ip(peer, "link show peer1").partition(":")[0])
        clients.append((peer, ("fe80::1", port, 0, index)))
    for host, target in clients:
        with host.socket(SOCKET_FAMILIES[family]) as client, pytest.raises(ConnectionRefusedError):
            client.connect(target)


@pytest.mark.kernel_tcp(connections=1)  # the one that is refused
def test_the_replies_to_a_connect_arrive_by_another_interface(
    build, testbed, second_link, family, xdp_mode
):
    dut, peer = testbed.dut, testbed.peer
    move_peers_route(testbed, family)
    with peer.socket(SOCKET_FAMILIES[family]) as listener:
        listener.bind(("", 7000))
        listener.listen()
        steps = "user nobody", f"connect {peer.address(family)} 7000", "ask"
        client = dut.start(router_command(build, dut, *steps))
        connection, (_, port, *_) = listener.accept()
        with connection:
            connection.settimeout(10)
            assert_port_refuses(testbed, family, port)
            connection.sendall(connection.recv(1))
            assert client.wait() == 0
    assert client.stdout.split() == ["ok"] * 3
    assert "segments_received_through_linux" in client.stderr


@pytest.mark.commands("setpriv", "prlimit")
@pytest.mark.kernel_tcp(connections=0)
@pytest.mark.parametrize("family", [6])
def test_the_fewest_capabilities_will_do(build, testbed, second_link, file, family, xdp_mode):
    dut, peer = testbed.dut, testbed.peer
    user = as_user(unused_uid(), (*FEWEST, "net_bind_service"))
    start_listening(dut, user + httpd_command(build, testbed))
    with download(peer, dut.address(family), file):
        move_peers_route(testbed, family)
        ip(dut, f"route add {peer.address(family)} via {address(family, 5, 2)}")
