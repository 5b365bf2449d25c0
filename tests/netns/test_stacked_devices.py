"""macvlan devices and a bridge, on top of the device under test's veth."""

import re
import sys

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from deployed import add_macvlan, assert_serves_anew, httpd_command, ip_batch, start_listening
from pillion_lab.httpd import Httpd
from pillion_lab.kernel_tcp import KernelTcpWatch
from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until
from transfers import (
    REQUEST,
    assert_curl_fetches,
    assert_echoes,
    assert_serves,
    assert_small_arrives,
)

pytestmark = pytest.mark.commands("curl", "ethtool")

WRITE_TO_FOUR_QUEUES = """
import fcntl, os, struct, sys
TUNSETIFF, TAP, MULTI_QUEUE, NO_PI = 0x400454CA, 0x2, 0x100, 0x1000
queues = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(4)]
for queue in queues:
    fcntl.ioctl(queue, TUNSETIFF, struct.pack("16sH22x", b"tap0", TAP | MULTI_QUEUE | NO_PI))
for queue in queues:
    os.write(queue, bytes.fromhex(sys.argv[1]))
"""


@pytest.fixture
def serve(build, testbed, site):
    def start(host, *arguments, port=80):
        options = {"port": port, "arguments": arguments, "build": build}
        return Httpd(host, site, testbed.scratch, xdp_mode="generic", **options)

    return start


@pytest.fixture
def bridge(testbed):
    """Makes dut0 a port of br0, which takes over its addresses."""
    dut = testbed.dut
    ip_batch(
        dut,
        "address flush dev dut0",
        "link add br0 address 02:00:00:00:02:01 up type bridge mcast_snooping 0",
        "link set dut0 master br0",
        f"address add {dut.address(4)}/24 dev br0",
        f"address add {dut.address(6)}/64 dev br0 nodad",
    )


def test_a_macvlan_device_serves_without_a_warning(build, testbed, site, family):
    host = add_macvlan(testbed, 11)
    kernel = KernelTcpWatch(host)
    command = [find_program("pillion-httpd", build), "--dev", "mv11", "--root", site]
    server = start_listening(host, command)
    assert_curl_fetches(testbed.peer, host.url("/medium", family=family), site / "medium")
    kernel.verify()
    assert "generic XDP" in server.stderr
    assert "warning" not in server.stderr


@pytest.mark.parametrize("merged_by", ["sender", "parent"])
def test_a_macvlan_device_takes_merged_segments(testbed, serve, family, merged_by):
    """Both leave the checksum unfinished. GRO on the parent is what a physical NIC does."""
    if merged_by == "parent":
        testbed.peer.run(["ethtool", "--offload", "peer0", "tx", "off", "tso", "off"])
        testbed.dut.run(["ethtool", "--offload", "dut0", "gro", "on"])
        testbed.dut.run(["sh", "-c", "echo 1000000 >/sys/class/net/dut0/gro_flush_timeout"])
    host = add_macvlan(testbed, 11)
    httpd = serve(host)
    with testbed.peer.connect(host.address(family), 80) as connection:
        for _ in range(20):
            connection.sendall(REQUEST[:-2] + b"Padding: " + b"x" * 12000 + b"\r\n\r\n")
            assert_small_arrives(connection)
    counters = httpd.counters()
    assert counters["multi_buffer_frames"] > 0
    assert counters["unfinished_checksums"] > 0


@pytest.mark.parametrize("queues", [1, 4])
def test_frames_from_every_queue_of_the_parent_are_steered(testbed, serve, queues):
    """The parent is a tap device, since unlike veth it records the queue, as a NIC does."""
    ip_batch(testbed.dut, "tuntap add tap0 mode tap multi_queue", "link set tap0 up")
    options = ["numrxqueues", queues, "numtxqueues", queues]
    host = add_macvlan(testbed, 11, *options, parent="tap0")
    httpd = serve(host)
    segment = Ether(src=testbed.peer.interface.mac, dst=host.interface.mac)
    segment /= IP(src=testbed.peer.address(), dst=host.address()) / TCP(dport=80, flags="R")
    testbed.dut.run([sys.executable, "-c", WRITE_TO_FOUR_QUEUES, bytes(segment).hex()])
    wait_until(lambda: httpd.counters()["frames_received"] == 4, "a frame from each queue")


@pytest.mark.parametrize("sending_queues", [1, 2])
def test_every_worker_on_a_macvlan_device_can_send(testbed, serve, sending_queues):
    host = add_macvlan(testbed, 11, "numrxqueues", 2, "numtxqueues", sending_queues)
    kernel = KernelTcpWatch(host)
    serve(host, "--cores", 3)
    for _ in range(40):
        assert_serves_anew(testbed.peer, host.address())
    kernel.verify()


def test_two_programs_in_two_namespaces_outlive_each_other(testbed, serve):
    hosts = [add_macvlan(testbed, number) for number in (11, 12)]
    servers = [serve(host) for host in hosts]
    for victim, survivor in ((0, 1), (1, 0)):
        kernel = KernelTcpWatch(hosts[survivor])
        with testbed.peer.connect(hosts[survivor].address(), 80) as connection:
            assert_serves(connection)
            servers[victim].process.kill()
            assert_serves(connection)
        assert_serves_anew(testbed.peer, hosts[survivor].address(6))
        kernel.verify()
        assert hosts[victim].xdp_program() is None
        servers[victim] = serve(hosts[victim])


def test_two_programs_in_one_namespace_outlive_each_other(testbed, serve, family):
    """On one subnet, where Linux must be told to keep each address to its own device."""
    testbed.dut.run(["ip", "address", "flush", "dev", "dut0"])
    testbed.dut.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore"])
    first, second = (add_macvlan(testbed, number, own_namespace=False) for number in (11, 12))
    for version, subnet in ((4, "198.18.0.0/24"), (6, "fd00::/64")):
        ip = ["ip", f"-{version}"]
        testbed.dut.run([*ip, "route", "add", subnet, "dev", "mv12", "table", 12])
        testbed.dut.run([*ip, "rule", "add", "from", second.address(version), "table", 12])
    victim, survivor = serve(first, port=81), serve(second, port=82)
    with testbed.peer.connect(second.address(family), 82) as connection:
        assert_serves(connection)
        assert_serves_anew(testbed.peer, first.address(family), 81)
        victim.process.kill()
        assert_serves(connection)
    assert_serves_anew(testbed.peer, second.address(family), 82)
    assert survivor.counters()["frames_sent_through_linux"] == 0


@pytest.mark.kernel_tcp(connections=0)
def test_a_connection_survives_a_move_to_the_sibling_device(testbed, serve):
    testbed.dut.run(["ip", "address", "flush", "dev", "dut0"])
    first, second = (add_macvlan(testbed, number, own_namespace=False) for number in (11, 12))
    testbed.dut.run(
        ["sh", "-c", "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done"]
    )
    serve(first, port=81)
    httpd = serve(second, port=82)
    neighbour = ["ip", "neighbour", "replace", second.address(), "dev", "peer0", "lladdr"]
    testbed.peer.run([*neighbour, second.interface.mac])
    with testbed.peer.connect(second.address(), 82) as connection:
        assert_serves(connection)
        testbed.peer.run([*neighbour, first.interface.mac])
        assert_serves(connection)
    assert httpd.counters()["segments_received_through_linux"] > 0


def test_siblings_talk_to_each_other(build, testbed, serve, site):
    server, client = (add_macvlan(testbed, number) for number in (11, 12))
    kernel = KernelTcpWatch(server)
    serve(server)
    assert_curl_fetches(client, server.url("/medium"), site / "medium")
    load = [find_program("pillion-load", build), "--dev", "mv12", "-c", 4, "-n", 200, "--strict"]
    client.run([*load, server.url("/small", family=6)])
    kernel.verify()


@pytest.mark.kernel_tcp(connections=0)
def test_the_parent_serves_beside_its_macvlan_device(testbed, httpd, serve):
    host = add_macvlan(testbed, 11)
    kernel = KernelTcpWatch(host)
    serve(host)
    assert_serves_anew(testbed.peer, host.address())
    assert_serves_anew(testbed.peer, testbed.dut.address())
    kernel.verify()


def test_the_parent_must_start_first(build, testbed, serve):
    serve(add_macvlan(testbed, 11))
    result = testbed.dut.run(httpd_command(build, testbed), check=False)
    assert result.returncode == 1
    assert re.search("upper device already has a program.*macvlan", result.stderr)


def test_a_frame_for_another_mac_address_is_not_answered(testbed, serve):
    host = add_macvlan(testbed, 11)
    testbed.dut.run(["ip", "address", "flush", "dev", "dut0"])
    httpd = serve(host)
    neighbour = ["ip", "neighbour", "replace", host.address(), "dev", "peer0", "lladdr"]
    # The parent hands a macvlan device its own frames, and everyone's broadcasts.
    for mac in ("02:00:00:00:09:09", "ff:ff:ff:ff:ff:ff"):
        testbed.peer.run([*neighbour, mac])
        with pytest.raises(TimeoutError):
            testbed.peer.connect(host.address(), 80, timeout=0.2)
    assert httpd.counters()["drop_other_host"] >= 1
    host.run(["ip", "link", "set", "mv11", "address", "02:00:00:00:09:09"])
    testbed.peer.run([*neighbour, "02:00:00:00:09:09"])
    assert_serves_anew(testbed.peer, host.address())


def test_native_mode_is_refused_with_the_reason(build, testbed):
    host = add_macvlan(testbed, 11)
    for flags in (["--xdp", "native"], ["--zero-copy"]):
        result = host.run(httpd_command(build, testbed, *flags, device="mv11"), check=False)
        assert result.returncode == 1
        assert re.search("mv11 is a macvlan device.*generic", result.stderr)


def test_a_bridge_serves_without_a_warning(build, testbed, bridge, site, family):
    server = testbed.dut.start([find_program("examples/echo", build), "br0", 7])
    server.wait_for_line("listening")
    with testbed.peer.connect(testbed.dut.address(family), 7) as connection:
        assert_echoes(connection, site / "medium")
    assert "refused" not in server.stderr


def test_a_bridges_port_is_refused(build, testbed, bridge):
    result = testbed.dut.run(httpd_command(build, testbed), check=False, timeout=10)
    assert result.returncode == 1
    assert re.search("dut0 is a port of the bridge br0.*use br0", result.stderr)
    assert testbed.dut.xdp_program() is None


@pytest.mark.parametrize("kind", ["macvlan", "bridge"])
def test_several_queues_but_fewer_than_the_device_below_are_refused(build, testbed, kind):
    """Generic XDP would make the kernel warn. The lower device has no carrier, so no frame can."""
    dut, command = testbed.dut, httpd_command(build, testbed, device="upper")
    three = "numrxqueues 3 numtxqueues 3"
    ip_batch(dut, f"link add lower up {three} type veth peer name unplugged {three}")
    for queues in (1, 2, 3):
        creation = f"link add upper up numrxqueues {queues}"
        if kind == "macvlan":
            ip_batch(dut, f"{creation} link lower type macvlan")
        else:
            ip_batch(dut, f"{creation} type bridge", "link set lower master upper")
        if queues == 2:
            result = dut.run(command, check=False, timeout=10)
            assert result.returncode == 1
            assert re.search("upper has 2 .* lower below it has 3.*numrxqueues 3", result.stderr)
        else:
            assert start_listening(dut, command).stop() == 0
        ip_batch(dut, "link delete upper")
