"""Where a connection goes, and from which address: by Linux's routes, or the program's."""

import pwd
import socket

import pytest

from routing import address, ip, neighbour_state, on_link, router_command

PORT = 7000


@pytest.fixture
def server(testbed):
    with testbed.peer.socket(socket.AF_INET6) as made:
        made.bind(("::", PORT))
        made.listen()
        yield made


@pytest.fixture
def run(build, testbed):
    return lambda *steps: testbed.dut.run(router_command(build, testbed.dut, *steps)).stdout.split()


@pytest.fixture
def far(testbed, family):
    """An address of the peer's, to which Linux has no route."""
    made = address(family, 7, 2)
    ip(testbed.peer, f"address add {made} dev peer0")
    return made


def client_of(server):
    connection, (client, *_) = server.accept()
    connection.close()
    return client.removeprefix("::ffff:")


def bits(family, host_bits):
    return (32 if family == 4 else 128) - host_bits


@pytest.mark.kernel_tcp(connections=0)
def test_a_private_route_serves_where_linux_has_none(testbed, server, run, far, family):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"address add {on_link(family, 9, 1)} dev dut0")
    routes = ip(dut, "route show table main", family=family)
    assert run(
        f"connect {far} {PORT}",
        f"route {far} {bits(family, 8)} {address(family, 0, 77)}",
        f"route {far} {bits(family, 4)} {address(family, 0, 77)}",
        f"route {far} {bits(family, 4)} {peer.address(family)}",
        f"route {far} 0 {address(family, 0, 77)}",
        f"connect {far} {PORT}",
    ) == ["ENETUNREACH", *["ok"] * 5]
    assert client_of(server) == dut.address(family)
    assert ip(dut, "route show table main", family=family) == routes


@pytest.mark.kernel_tcp(connections=0)
def test_private_neighbours_need_no_resolution(testbed, server, run, far, family):
    ip(testbed.dut, f"route add blackhole {far}")
    # The peer's own question would tell Linux its address.
    entry = f"{testbed.dut.address(family)} lladdr {testbed.dut.interface.mac}"
    ip(testbed.peer, f"neighbour add {entry} dev peer0")
    steps = [f"route {far} 0 -", f"neighbour {far} 0 02:00:00:00:00:77"]
    steps += [f"neighbour {far} {bits(family, 8)} {testbed.peer.interface.mac}"]
    assert run(*steps, f"connect {far} {PORT}") == ["ok"] * 4
    assert client_of(server) == testbed.dut.address(family)
    assert neighbour_state(testbed.dut, far) is None


@pytest.mark.kernel_tcp(connections=0)
def test_a_private_route_keeps_to_its_family(testbed, server, run):
    steps = ["route :: 0 fd00::77", "neighbour :: 0 02:00:00:00:00:77"]
    assert run(*steps, f"connect {testbed.peer.address()} {PORT}") == ["ok"] * 3


def test_private_entries_are_checked_and_limited(run):
    bad = ["route 198.18.7.0 33 -", "route fd00:: 129 -", "route - 0 -", "neighbour fd00:: 8 -"]
    assert run(*bad) == ["EINVAL"] * 4
    for entry in ("route fd00:7::{} 128 -", "neighbour fd00:7::{} 128 02:00:00:00:00:77"):
        steps = [entry.format(n) for n in (*range(1025), 0)]
        assert run(*steps) == [*["ok"] * 1024, "ENOSPC", "ok"]


@pytest.mark.kernel_tcp(connections=0)
def test_the_source_is_the_one_that_the_route_prefers(testbed, server, run, far, family):
    second = address(family, 0, 50)
    ip(testbed.dut, f"address add {on_link(family, 0, 50)} dev dut0 nodad")
    ip(testbed.dut, f"route add {far} via {testbed.peer.address(family)} src {second}")
    assert run(f"connect {far} {PORT}") == ["ok"]
    assert client_of(server) == second


@pytest.mark.kernel_tcp(connections=0)
def test_the_source_follows_the_addresses(build, testbed, server, family):
    dut, target = testbed.dut, testbed.peer.address(family)
    steps = f"connect {target} {PORT}", "ask", f"connect {target} {PORT}"
    client = dut.start(router_command(build, dut, *steps))
    with server.accept()[0] as first:
        # The first address stays, but the route now prefers the second.
        ip(dut, f"address add {on_link(family, 0, 50)} dev dut0 nodad noprefixroute")
        ip(dut, f"route add {target} dev dut0 src {address(family, 0, 50)}")
        first.sendall(b"!")
        assert client_of(server) == address(family, 0, 50)
    assert client.wait() == 0


@pytest.mark.kernel_tcp(connections=0)
def test_rules_see_the_port_and_a_change_of_user(testbed, server, run, family):
    uid = pwd.getpwnam("nobody").pw_uid
    rules = "rule add dport 7001 prohibit", f"rule add uidrange {uid}-{uid} prohibit"
    ip(testbed.dut, *rules, family=family)
    connect = f"connect {testbed.peer.address(family)}"
    steps = f"{connect} {PORT}", f"{connect} 7001", "user nobody", f"{connect} {PORT}"
    assert run(*steps) == ["ok", "EACCES", "ok", "EACCES"]
