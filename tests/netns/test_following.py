"""The stack takes its addresses, next hops and MTU from the kernel, also when they change."""

import json
import os

import pytest

from pillion_lab.waiting import wait_until
from transfers import assert_serves


def echoes(connection, size=30000):
    sent, received = os.urandom(size), b""
    connection.sendall(sent)
    while len(received) < size and (part := connection.recv(size)):
        received += part
    return received == sent


def set_link(host, *settings):
    host.run(["ip", "link", "set", host.interface.name, *settings])


def neighbour_state(host, address):
    entries = json.loads(host.run(["ip", "-json", "neighbour", "show", address]).stdout)
    return entries[0]["state"][0] if entries else None


@pytest.fixture
def connection(testbed, echo_port, family):
    with testbed.peer.connect(testbed.dut.address(family), echo_port) as made:
        assert echoes(made)
        yield made


def test_flushed_neighbours_are_resolved_again(testbed, connection, family):
    testbed.dut.run(["ip", "neighbour", "flush", "all"])
    assert echoes(connection)
    assert neighbour_state(testbed.dut, testbed.peer.address(family)) is not None


def test_a_stale_neighbour_is_checked_when_it_is_used(testbed, connection, family):
    dut, address = testbed.dut, testbed.peer.address(family)
    dut.run(["ip", "neighbour", "change", address, "dev", dut.interface.name, "nud", "stale"])
    wait_until(
        lambda: echoes(connection) and neighbour_state(dut, address) != "STALE",
        "the kernel to hear that the neighbour is in use",
    )


def test_a_permanent_neighbour_stays_permanent(testbed, echo_port):
    dut, peer = testbed.dut, testbed.peer
    entry = [peer.address(), "dev", dut.interface.name, "lladdr", peer.interface.mac]
    dut.run(["ip", "neighbour", "replace", *entry, "nud", "permanent"])
    with peer.connect(dut.address(), echo_port) as made:
        assert echoes(made)
    assert neighbour_state(dut, peer.address()) == "PERMANENT"


def test_a_peer_changes_its_mac(testbed, connection):
    set_link(testbed.peer, "address", "02:00:00:00:00:99")
    assert echoes(connection)


def test_our_mtu_shrinks(testbed, connection):
    # The peer refuses longer frames, and sends none.
    set_link(testbed.dut, "mtu", 1280)
    set_link(testbed.peer, "mtu", 1280)
    assert echoes(connection)


@pytest.mark.link(mtu=9000)
def test_jumbo_frames(connection):
    assert echoes(connection, 100000)


@pytest.mark.parametrize("end", ["dut", "peer"])
def test_the_link_goes_down_and_up(testbed, echo_port, end):
    with testbed.peer.connect(testbed.dut.address(), echo_port) as made:
        assert echoes(made)
        set_link(getattr(testbed, end), "down")
        set_link(getattr(testbed, end), "up")
        assert echoes(made)


@pytest.mark.parametrize("added", ["198.18.0.50/24", "fd00::50/64"])
def test_an_address_is_added(testbed, echo_port, connection, added):
    dut = testbed.dut
    dut.run(["ip", "address", "add", added, "dev", dut.interface.name])
    # The notice is older than this round trip and the next.
    assert echoes(connection)
    assert echoes(connection)
    with testbed.peer.connect(added.partition("/")[0], echo_port) as made:
        assert echoes(made)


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
