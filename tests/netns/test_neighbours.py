"""Linux resolves the stack's neighbours and keeps them fresh, with its privileges or without."""

import socket

import pytest
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_NS
from scapy.layers.l2 import ARP, Ether

from deployed import public_site
from pillion_lab.waiting import wait_until
from routing import (
    Gateways,
    address,
    hurry_neighbours,
    ip,
    neighbour_state,
    on_link,
    router_command,
    start_as_nobody,
    sysctl,
    waiting_frames,
    wire,
)
from transfers import assert_serves

NEW_MAC = "02:00:00:00:00:99"
NO_UDP = "add table inet t; add chain inet t c { type filter hook output priority 0; }; "
NO_UDP += "add rule inet t c meta l4proto udp drop"

native = pytest.mark.parametrize("xdp_mode", ["native"])


@pytest.fixture(params=["root", "nobody"])
def server(request, testbed, start_httpd):
    if request.param == "root":
        return start_httpd(public_site(testbed))
    return start_as_nobody(testbed, start_httpd)


@pytest.fixture
def connection(testbed, server, family):
    with testbed.peer.connect(testbed.dut.address(family), server.port, 30) as made:
        assert_serves(made)
        yield made


def silence(testbed):
    """The peer never asks for our address, which would tell Linux its own."""
    for family in (4, 6):
        entry = f"{testbed.dut.address(family)} lladdr {testbed.dut.interface.mac}"
        ip(testbed.peer, f"neighbour replace {entry} dev peer0")


def announce(host, interface):
    for name in ("ipv4/conf/{}/arp_notify", "ipv6/conf/{}/ndisc_notify"):
        sysctl(host, name.format(interface), 1)


@native
def test_a_neighbour_that_linux_forgets_is_resolved_again(testbed, server, connection, family):
    dut, peer = testbed.dut, testbed.peer.address(family)
    silence(testbed)
    # Garbage collection ends an entry as the second does.
    for command in ("neighbour flush all", f"neighbour delete {peer} dev dut0"):
        ip(dut, command)
        assert_serves(connection)
        assert neighbour_state(dut, peer) == "REACHABLE"
    assert server.counters()["frames_sent_through_linux"] == 0


@native
def test_a_neighbour_in_use_is_checked_again_and_again(testbed, connection, family):
    dut, peer = testbed.dut, testbed.peer.address(family)
    silence(testbed)
    hurry_neighbours(dut)
    ip(dut, f"neighbour change {peer} dev dut0 nud stale")
    for _ in range(2):
        wait_until(lambda: neighbour_state(dut, peer) == "STALE", "the idle entry to go stale")
        with wire(testbed.peer) as tap:
            assert_serves(connection)
            while not (ARP in (frame := Ether(tap.recv(2048))) or ICMPv6ND_NS in frame):
                pass


@native
@pytest.mark.parametrize(
    ("server", "change"),
    [("nobody", "announced"), ("nobody", "silent"), ("root", "silent")],
    indirect=["server"],
)
def test_a_download_survives_a_gateways_new_mac(testbed, server, family, change):
    gateways = Gateways(testbed, family)
    silence(testbed)
    if change == "announced":
        announce(testbed.peer, "gw11")
    else:
        hurry_neighbours(testbed.dut)
    with gateways.download(public_site(testbed) / "medium"):
        ip(testbed.peer, f"link set gw11 address {NEW_MAC}")
    assert NEW_MAC in ip(testbed.dut, f"neighbour show {gateways[11]}")


@native
def test_a_permanent_neighbour_stays_permanent(testbed, server):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"neighbour replace {peer.address()} dev dut0 lladdr {peer.interface.mac}")
    with peer.connect(dut.address(), server.port) as made:
        assert_serves(made)
    assert neighbour_state(dut, peer.address()) == "PERMANENT"


@native
@pytest.mark.commands("nft")
@pytest.mark.parametrize("server", ["nobody"], indirect=True)
def test_a_firewall_stops_the_datagram_that_reports_a_use(testbed, server, connection):
    silence(testbed)
    testbed.dut.run(["nft", NO_UDP])
    ip(testbed.dut, "neighbour flush all")
    assert_serves(connection)
    assert server.counters()["frames_sent_through_linux"] > 0

    testbed.dut.run(["nft", "add rule inet t c meta l4proto tcp drop"])
    ip(testbed.dut, "neighbour flush all")
    connection.sendall(b"G")
    server.process.wait_for_line("let the firewall pass UDP to its port 9")
    testbed.dut.run(["nft", "flush ruleset"])


def is_question(frame):
    return ICMPv6ND_NS in frame or (ARP in frame and frame[ARP].op == 1)


def is_answer(frame):
    return (ICMPv6ND_NA in frame and frame[ICMPv6ND_NA].S) or (ARP in frame and frame[ARP].op == 2)


@pytest.mark.kernel_tcp(connections=1)
def test_both_stacks_share_one_resolution(build, testbed, family):
    dut, peer = testbed.dut, testbed.peer
    announce(peer, "peer0")
    for host in (dut, peer):
        ip(host, "neighbour flush all")
    with peer.socket(socket.AF_INET6) as listener, wire(peer) as tap:
        listener.bind(("::", 7000))
        listener.listen()
        steps = f"connect {peer.address(family)} 7000", "ask", "ask"
        client = dut.start(router_command(build, dut, *steps))
        with (
            listener.accept()[0] as to_pillion,
            dut.connect(peer.address(family), 7000) as of_linux,
            listener.accept()[0] as to_linux,
        ):
            to_pillion.settimeout(10)
            assert to_pillion.recv(1)
            ip(peer, "neighbour flush all")
            of_linux.sendall(to_linux.send(b"!") * of_linux.recv(1))
            assert to_linux.recv(1)

            frames = [Ether(frame) for frame in waiting_frames(tap)]
            ours = [frame for frame in frames if frame.src == dut.interface.mac]
            theirs = [frame for frame in frames if frame.src != dut.interface.mac]
            assert sum(map(is_question, theirs)) == sum(map(is_answer, ours)) > 0
            assert sum(map(is_question, ours)) == sum(map(is_answer, theirs)) > 0

            ip(peer, f"link set peer0 address {NEW_MAC}")
            wait_until(lambda: NEW_MAC in ip(dut, "neighbour"), "Linux to hear the announcement")
            to_pillion.sendall(b"!")
            to_pillion.sendall(to_pillion.recv(1))
            of_linux.sendall(b"!")
            assert to_linux.recv(1)
    assert client.wait() == 0
    assert client.stdout.split() == ["ok"] * 3


@pytest.mark.kernel_tcp(connections=0)
def test_the_first_syn_waits_for_its_neighbour(build, testbed, family):
    dut, peer, late = testbed.dut, testbed.peer, address(family, 0, 50)
    hurry_neighbours(dut)
    sysctl(dut, f"ipv{family}/neigh/dut0/mcast_solicit", 200)
    with peer.socket(socket.AF_INET6) as listener:
        listener.bind(("::", 7000))
        listener.listen()
        client = dut.start(router_command(build, dut, f"connect {late} 7000"))
        wait_until(lambda: neighbour_state(dut, late) == "INCOMPLETE", "Linux to ask for it")
        ip(peer, f"address add {on_link(family, 0, 50)} dev peer0")
        assert client.wait() == 0
    assert client.stdout == "ok\n"
    assert "frames_held_for_neighbour" in client.stderr
    assert "drop_unreachable" not in client.stderr
