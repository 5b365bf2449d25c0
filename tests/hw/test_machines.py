"""The checks for real machines: pytest tests/hw --inventory FILE."""

import hashlib
import random
import socket
from contextlib import suppress

import pytest

from pillion_lab.hardware.servers import pillion_status, start_pillion
from pillion_lab.waiting import wait_until

SIZES = (0, 64, 1461, 4 << 20)
FETCH = """
import hashlib, sys, urllib.request
for url in sys.argv[1:]:
    print(hashlib.sha256(urllib.request.urlopen(url, timeout=30).read()).hexdigest())
"""


def content(size):
    return random.Random(size).randbytes(size)


@pytest.fixture(scope="module")
def root(inventory_machines, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for size in SIZES:
        (site / str(size)).write_bytes(content(size))
    return inventory_machines.dut.put(site)


@pytest.fixture
def dut(inventory_machines):
    return inventory_machines.dut


@pytest.fixture
def paths(inventory_machines, dut):
    """Each generator that has Linux's TCP on the link, with each family that both ends have."""
    generators = inventory_machines.linux_generators
    assert generators, "these tests need a generator whose interface is Linux's"
    return [
        (g, family)
        for g in generators
        for family in (4, 6)
        if g.address(family) and dut.address(family)
    ]


@pytest.fixture
def server(inventory_machines, root):
    started = start_pillion(inventory_machines, root)
    yield started
    started.process.finish()


def greeting(client, address, port):
    with client.connect(address, port) as connection:
        return connection.recv(100)


def test_files_arrive_intact_and_not_from_linux(server, dut, paths):
    for client, family in paths:
        before = server.counters()["segments_received"]
        urls = [server.url(f"/{size}", family) for size in SIZES]
        digests = client.run(["python3", "-c", FETCH, *urls]).stdout.split()
        assert digests == [hashlib.sha256(content(size)).hexdigest() for size in SIZES]
        assert server.counters()["segments_received"] > before, f"IPv{family} went to Linux"


def test_the_deployed_build_runs_in_the_inventorys_mode(inventory_machines, server, dut):
    plan, status = inventory_machines.inventory.plan, pillion_status(dut)
    assert dut.xdp_program().mode == status["xdp_mode"] == plan.xdp
    assert status["zero_copy"] or not plan.zero_copy
    assert sorted(worker["cpu"] for worker in status["workers"]) == list(dut.member.cores)
    maps = [line.split() for line in dut.read(f"/proc/{server.process.pid}/maps").splitlines()]
    code = {row[5] for row in maps if "x" in row[1] and row[5:] and row[5].startswith("/")}
    assert any(path.endswith("/libc.so.6") for path in code)
    assert {path for path in code if not path.startswith(f"{dut.scratch}/")} == set()


def test_linux_keeps_ssh_ping_and_its_own_ports(inventory_machines, root, dut, paths):
    with_ssh = []
    for client, family in paths:
        with suppress(OSError):  # sshd need not listen on this link
            with_ssh.append((client, family, greeting(client, dut.address(family), 22)))
    server = start_pillion(inventory_machines, root)
    try:
        for client, family, before in with_ssh:
            assert greeting(client, dut.address(family), 22) == before
        for client, family in paths:
            client.run(["ping", "-c1", "-w10", "-I", client.interface.name, dut.address(family)])
            with dut.socket(socket.AF_INET if family == 4 else socket.AF_INET6) as listener:
                listener.bind((dut.address(family), 0))
                listener.listen()
                with client.connect(*listener.getsockname()[:2]) as connection:
                    connection.sendall(b"?")
                    with listener.accept()[0] as accepted:
                        assert accepted.recv(1) == b"?"
    finally:
        server.stop()


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_ended_server_leaves_the_interface_to_linux(
    inventory_machines, server, dut, paths, ending
):
    assert dut.xdp_program()
    server.stop() if ending == "stop" else server.process.kill()
    wait_until(lambda: dut.xdp_program() is None, "the XDP program to go")
    inventory_machines.wait_for_links()
    client, family = paths[0]
    client.run(["ping", "-c1", "-w60", "-I", client.interface.name, dut.address(family)])
