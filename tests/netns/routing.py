"""What the tests of routes and neighbours share."""

import fcntl
import json
import os
import signal
import socket
import struct
import termios
from contextlib import contextmanager
from pathlib import Path

from deployed import public_site
from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until
from transfers import skip_head

ETH_P_ALL = 3
SOCKET_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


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


def _receives_more(connection, expected, size):
    while size > 0 and (piece := connection.recv(min(size, 1 << 18))):
        intact = piece == expected.read(len(piece))
        assert intact, f"wrong bytes in the {len(piece)} before offset {expected.tell()}"
        size -= len(piece)
    return size == 0


@contextmanager
def download(host, target, file, source=None):
    """Runs the block after the file's first MiB. The rest must then arrive intact.

    It yields a function that takes another MiB, which is more than can be on its way already.
    Without `wait` it takes only what has arrived.
    """
    family = socket.AF_INET6 if ":" in target else socket.AF_INET
    with host.socket(family) as connection, file.open("rb") as expected:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        connection.settimeout(60)
        if source:
            connection.bind((source, 0))
        connection.connect((target, 80))
        request = f"GET /{file.name} HTTP/1.1\r\nHost: dut\r\nConnection: close\r\n\r\n"
        connection.sendall(request.encode())
        skip_head(connection)

        def go_on(*, wait=True):
            arrived = struct.unpack("i", fcntl.ioctl(connection, termios.FIONREAD, bytes(4)))[0]
            assert _receives_more(connection, expected, 1 << 20 if wait else arrived)

        go_on()
        yield go_on
        assert _receives_more(connection, expected, file.stat().st_size - expected.tell())
        assert connection.recv(1) == b""


@contextmanager
def paused(process):
    """The process takes no notice of anything that happens in the block until it is over."""
    process.send_signal(signal.SIGSTOP)
    try:
        threads = list(Path(f"/proc/{process.pid}/task").glob("*/status"))
        wait_until(lambda: all("(stopped)" in one.read_text() for one in threads), "it to stop")
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class Gateways:
    """Two gateways on the link, 11 and 12, with the address `far` behind both. All are the peer."""

    def __init__(self, testbed, family):
        self.dut, self.peer, self.family = testbed.dut, testbed.peer, family
        self.far = address(family, 7, 2)
        loosen(self.peer)
        sysctl(self.peer, "ipv4/conf/all/arp_ignore", 1)
        ip(self.peer, f"address add {self.far} dev lo")
        for n in (11, 12):
            ip(
                self.peer,
                f"link add gw{n} link peer0 address 02:00:00:00:aa:{n} type macvlan mode bridge",
                f"address add {on_link(family, 0, n)} dev gw{n} metric 2000",
                f"link set gw{n} up",
            )
        self.route(f"via {self[11]}")

    def __getitem__(self, number):
        return address(self.family, 0, number)

    def route(self, words):
        ip(self.dut, f"route replace {self.far} {words}", family=self.family)

    def remove(self, number):
        ip(self.peer, f"link delete gw{number}")

    def download(self, file):
        return download(self.peer, self.dut.address(self.family), file, self.far)


def loosen(host):
    """Lets packets come in by an interface that their answers would not leave by."""
    host.run(["sh", "-ec", "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done"])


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


def start_as_nobody(testbed, start_httpd, *arguments):
    """A server of the public site that has given up its privileges."""
    site = public_site(testbed)
    testbed.scratch.chmod(0o1777)  # for its counters
    return start_httpd(site, "--user", "nobody", *arguments)


def router_command(build, dut, *steps):
    """For router.c, which makes the library's calls that the steps name."""
    return [find_program("tests/netns/router", build), dut.interface.name, *" ".join(steps).split()]
