"""What the configuration does on a host: cores, routes, interfaces and processes."""

import re
import signal
from contextlib import ExitStack, suppress

import pytest

from pillion_lab.programs import find_program
from pillion_lab.queues import send_on_queue

PORT = 7000
CLIENTS = 40


@pytest.fixture
def start(build, testbed):
    """Starts mtcp-echo with those lines in its file, which is otherwise one for DPDK."""

    def start_with(lines, cores, *arguments, routes=None, neighbours=None):
        (testbed.scratch / "config").mkdir(exist_ok=True)
        for name, text in (("route.conf", routes), ("arp.conf", neighbours)):
            if text:
                (testbed.scratch / "config" / name).write_text(text)
        (testbed.scratch / "mtcp.conf").write_text(
            f"io = dpdk\nnum_mem_ch = 4\nport = {testbed.dut.interface.name}\n"
            f"rcvbuf = 8192\nsndbuf = 2048\n{lines}\n"
        )
        program = find_program("tests/mtcp/mtcp-echo", build)
        command = ["env", "-C", testbed.scratch, program, "mtcp.conf", cores, *arguments]
        return testbed.dut.start(command)

    return start_with


@pytest.fixture
def serve(start):
    def serve_with(lines="", cores=1, running=(0,), port=PORT):
        server = start(lines, cores, "serve", port, *running)
        for core in running:
            server.wait_for_line(f"core {core} listens")
        return server

    return serve_with


def assert_echoes(host, address, port=PORT):
    with host.connect(address, port) as connection:
        connection.sendall(b"hello")
        assert connection.recv(16) == b"hello"


def interrupt(server):
    """Returns how many clients each core accepted."""
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0, server.describe()
    return [int(count) for count in re.findall(r"accepted (\d+)", server.stdout)]


def callers_of(listener, client):
    """The source addresses of the client's connections, each of which must bring its greeting."""
    assert client.wait() == 0, client.describe()
    sources = set()
    for _ in range(4):
        connection, (source, _) = listener.accept()
        with connection:
            assert connection.recv(16) == b"hello"
        sources.add(source)
    return sources


@pytest.fixture
def peer_listener(testbed):
    with testbed.peer.socket() as listener:
        listener.bind(("", PORT))
        listener.listen()
        yield listener


@pytest.mark.link(queues=2)
@pytest.mark.kernel_tcp(connections=0)
def test_two_cores_share_the_clients_and_stop_on_sigint(testbed, serve, xdp_mode):
    server = serve(f"xdp = {xdp_mode}", cores=2, running=(0, 1))
    assert testbed.dut.xdp_program().mode == xdp_mode
    for _ in range(CLIENTS):
        assert_echoes(testbed.peer, testbed.dut.address())
    shares = interrupt(server)
    assert sum(shares) == CLIENTS
    assert min(shares) > 0
    assert testbed.dut.xdp_program() is None


@pytest.mark.slow
def test_a_core_without_a_context_resets_its_clients_and_is_named(testbed, serve):
    server = serve(cores=2, running=(0,))
    served = 0
    for _ in range(CLIENTS):
        with suppress(ConnectionError):
            assert_echoes(testbed.peer, testbed.dut.address())
            served += 1
    assert 0 < served < CLIENTS
    server.wait_for_line("no listener on 1 of 2 cores, such as core 1")


@pytest.mark.slow
def test_statistics_are_printed_whatever_stat_print_names(testbed, serve):
    server = serve("stat_print = dpdk0")
    with ExitStack() as connections:
        for _ in range(3):
            connections.enter_context(testbed.peer.connect(testbed.dut.address(), PORT))
        server.wait_for_line(f"{testbed.dut.interface.name}: flows: 3, ")
    assert re.search(r"RX: [1-9]\d* pps, [\d.]+ Gbps, TX: [1-9]\d* pps", server.stderr)


@pytest.mark.kernel_tcp(connections=1)
def test_io_kernel_attaches_nothing(testbed, serve):
    serve("xdp = native\nio = kernel")
    assert_echoes(testbed.peer, testbed.dut.address())
    assert testbed.dut.xdp_program() is None


@pytest.mark.kernel_tcp(connections=1)
@pytest.mark.parametrize("ports", ["{} second", "all"])
def test_a_second_interface_is_served_through_the_kernel(testbed, serve, ports):
    dut, peer = testbed.dut, testbed.peer
    dut.run(["ip", "link", "add", "second", "type", "veth", "peer", "far", "netns", peer.namespace])
    for host, name, address in ((dut, "second", "198.19.0.1/24"), (peer, "far", "198.19.0.2/24")):
        host.run(["ip", "address", "add", address, "dev", name])
        host.run(["ip", "link", "set", name, "up"])
    server = serve("port = " + ports.format(dut.interface.name))
    assert_echoes(peer, dut.address())
    assert_echoes(peer, "198.19.0.1")
    assert "Linux's own TCP carries the connections on second" in server.stderr


@pytest.mark.link(gateway=True)
@pytest.mark.kernel_tcp(connections=0)
def test_the_default_gateway_comes_from_route_conf(testbed, start, peer_listener):
    dut = testbed.dut
    for route in dut.run(["ip", "route"]).stdout.splitlines():
        if " via " in route:
            dut.run(["ip", "route", "del", route.split()[0]])
    call = ("", 1, "call", PORT, 0, testbed.peer.address())
    assert start(*call).wait() == 1
    client = start(*call, routes="ROUTES 1\n198.18.0.254/0 dpdk0")
    assert callers_of(peer_listener, client) == {dut.address()}


@pytest.mark.kernel_tcp(connections=0)
def test_the_own_subnet_goes_before_the_default_gateway(testbed, start, peer_listener):
    routes = f"ROUTES 1\n198.18.0.99/0 {testbed.dut.interface.name}"
    client = start("", 1, "call", PORT, 0, testbed.peer.address(), routes=routes)
    assert callers_of(peer_listener, client) == {testbed.dut.address()}


@pytest.mark.kernel_tcp(connections=0)
def test_a_peer_that_answers_no_arp_is_reached_by_both_files(testbed, start, peer_listener):
    dut, peer = testbed.dut, testbed.peer
    peer.run(["ip", "address", "add", "198.19.0.2/32", "dev", "lo"])
    peer.run(["sysctl", "-w", f"net.ipv4.conf.{peer.interface.name}.arp_ignore=8"])
    routes = f"ROUTES 1\n198.19.0.77/24 {dut.interface.name}"
    neighbours = f"ARP_ENTRY 2\n198.19.0.0/16 02:00:00:00:00:01\n198.19.0.9/24 {peer.interface.mac}"
    client = start("", 1, "call", PORT, 0, "198.19.0.2", routes=routes, neighbours=neighbours)
    assert callers_of(peer_listener, client) == {dut.address()}


@pytest.mark.kernel_tcp(connections=0)
def test_init_rss_spreads_over_the_addresses_that_the_host_has(testbed, start, peer_listener):
    sources = {"198.18.0.10", "198.18.0.11"}
    for source in sources:
        testbed.dut.run(["ip", "address", "add", f"{source}/24", "dev", testbed.dut.interface.name])
    client = start("", 1, "call", PORT, 0, testbed.peer.address(), "198.18.0.10", 3)
    assert callers_of(peer_listener, client) == sources
    assert "uses 2 of 3 addresses, since 198.18.0.12 is not this host's" in client.stderr


@pytest.mark.link(queues=3)
@pytest.mark.kernel_tcp(connections=0)
def test_processes_serve_one_port_each_on_its_queue(testbed, serve, start, peer_listener):
    def serve_on(core):
        return serve("multiprocess = 1", cores=3, running=(core,))

    def call_on(queue, times):
        send_on_queue(testbed, queue)
        for _ in range(times):
            assert_echoes(testbed.peer, testbed.dut.address())

    first, second = serve_on(0), serve_on(1)
    call_on(0, 1)
    call_on(1, 2)
    call_on(2, 4)  # nobody's, so the first's
    client = start("multiprocess = 1", 3, "call", PORT, 2, testbed.peer.address())
    assert callers_of(peer_listener, client) == {testbed.dut.address()}

    send_on_queue(testbed, 1)
    with testbed.peer.connect(testbed.dut.address(), PORT) as kept:
        assert interrupt(first) == [1 + 4]
        call_on(0, 8)
        successor = serve_on(0)
        call_on(0, 16)
        send_on_queue(testbed, 1)
        kept.sendall(b"still")
        assert kept.recv(16) == b"still"
    assert interrupt(second) + interrupt(successor) == [2 + 1 + 8, 16]


@pytest.mark.link(queues=2)
def test_a_shared_port_is_closed_to_a_program_that_did_not_ask(testbed, serve, build, tmp_path):
    serve("multiprocess = 1", cores=2, running=(0,))
    httpd = [find_program("pillion-httpd", build), "--dev", testbed.dut.interface.name]
    rival = testbed.dut.run(
        [*httpd, "--queues", 1, "--port", PORT, "--root", tmp_path], check=False
    )
    assert rival.returncode == 1
    assert f"port {PORT} is already in use" in rival.stderr


@pytest.mark.kernel_tcp(connections=CLIENTS)
def test_processes_share_a_port_on_kernel_sockets(testbed, serve):
    servers = [serve("multiprocess = 1\nio = kernel", cores=2, running=(n,)) for n in (0, 1)]
    for _ in range(CLIENTS):
        assert_echoes(testbed.peer, testbed.dut.address())
    [first], [second] = map(interrupt, servers)
    assert first + second == CLIENTS
    assert min(first, second) > 0


def test_a_process_of_several_runs_one_core(start):
    greedy = start("multiprocess = 1\nio = kernel", 2, "serve", PORT, 0, 1)
    greedy.wait_for_line("alone: start another for core")
    assert greedy.wait() == 1
