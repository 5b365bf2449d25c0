"""What the tests of routes and neighbours share."""

import json
import os
import socket
from contextlib import contextmanager

from pillion_lab.programs import find_program
from transfers import assert_receives_to_the_end, skip_head

ETH_P_ALL = 3


def ip(host, *commands, family=None):
    """Runs `ip` with each string's words, and returns the last one's output."""
    options = [f"-{family}"] if family else []
    return [host.run(["ip", *options, *words.split()]).stdout for words in commands][-1]


def sysctl(host, name, value):
    host.run(["sh", "-c", f"echo {value} >/proc/sys/net/{name}"])


def address(family, subnet, host):
    if family == 4:
        return f"198.18.{subnet}.{host}"
    return f"fd00:0:0:{subnet}::{host}" if subnet else f"fd00::{host}"


def on_link(family, subnet, host):
    """The same with its prefix length, for `ip address`."""
    return address(family, subnet, host) + ("/24" if family == 4 else "/64")


def neighbour_state(host, target):
    entries = json.loads(ip(host, f"-json neighbour show {target}"))
    return entries[0]["state"][0] if entries else None


def hurry_neighbours(host, interface=None):
    """The kernel checks neighbours after tenths of seconds, not tens."""
    settings = {"base_reachable_time_ms": 300, "delay_first_probe_time": 0, "retrans_time_ms": 100}
    script = "".join(
        f"echo {value} >/proc/sys/net/{family}/neigh/{interface or host.interface.name}/{name};"
        for family in ("ipv4", "ipv6")
        for name, value in settings.items()
    )
    host.run(["sh", "-ec", script])


def echoes(connection, size=30000):
    sent, received = os.urandom(size), b""
    connection.sendall(sent)
    while len(received) < size and (part := connection.recv(size)):
        received += part
    return received == sent


@contextmanager
def download(host, target, file, source=None):
    """Runs the block after the file's first MiB, with much unsent. The rest must be intact."""
    with host.socket(socket.AF_INET6 if ":" in target else socket.AF_INET) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        connection.settimeout(60)
        if source:
            connection.bind((source, 0))
        connection.connect((target, 80))
        request = f"GET /{file.name} HTTP/1.1\r\nHost: dut\r\nConnection: close\r\n\r\n"
        connection.sendall(request.encode())
        skip_head(connection)
        with file.open("rb") as expected:
            while expected.tell() < 1 << 20:
                piece = connection.recv(1 << 16)
                intact = piece and piece == expected.read(len(piece))
                assert intact
            yield connection
            assert_receives_to_the_end(connection, _Rest(file, expected))


class _Rest:
    """A path whose file is open already, and partly read."""

    def __init__(self, path, opened):
        self.stat, self.open = path.stat, lambda _: opened


@contextmanager
def wire(host, interface=None):
    """Every frame that passes the interface."""
    with host.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.bind((interface or host.interface.name, ETH_P_ALL))
        yield tap


def waiting_frames(tap):
    tap.setblocking(False)
    try:
        while True:
            yield tap.recv(65536)
    except BlockingIOError:
        tap.settimeout(10)


def router_command(build, dut, *steps):
    """For router.c, which makes the library's calls that the steps name."""
    return [find_program("tests/netns/router", build), dut.interface.name, *" ".join(steps).split()]
