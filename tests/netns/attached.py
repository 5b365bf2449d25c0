"""What the tests of the pipeline that stays have in common."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from pillion_lab.guard import Guard
from pillion_lab.waiting import wait_until

SOURCE = "198.19.0.7"
SMALL_LISTS = ("--capacity", 1000)
# With CAP_SYS_ADMIN a program takes the pipeline from the kernel, and borrows nothing.
NO_ADMIN = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-all"]
# It stays the command's parent, as an operator's does.
SHELL = ["sh", "-c", 'umask 077; "$@"; exit $?', "sh"]


def blocked(guard):
    """The drops of each blocked prefix."""
    entries = json.loads(guard.run("block list", "--json").stdout)["entries"]
    return {entry["prefix"]: entry["drops"] for entry in entries}


def capacity(guard):
    return json.loads(guard.run("block lists", "--json").stdout)["capacity"]


def refusal(guard, verb, *arguments):
    return guard.run(verb, *arguments, status=1).stderr


@contextmanager
def udp_path(testbed):
    """A socket at SOURCE, and the one on the device under test that it is seen to reach."""
    testbed.peer.run(["ip", "address", "replace", SOURCE, "dev", testbed.peer.interface.name])
    testbed.dut.run(["ip", "route", "replace", SOURCE, "via", testbed.peer.address()])
    with (
        testbed.peer.socket(kind=socket.SOCK_DGRAM) as sender,
        testbed.dut.socket(kind=socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind((testbed.dut.address(), 0))
        sender.bind((SOURCE, 0))
        sender.connect(receiver.getsockname())
        sender.send(b"first")
        assert receiver.recv(10) == b"first"
        yield sender, receiver


@contextmanager
def nothing_passes(sender, receiver):
    """Keeps sending, and gives a list that ends up with an item for each datagram."""
    done = threading.Event()
    sent = []

    def send():
        while not done.is_set() and len(sent) < 1_000_000:
            sent.append(sender.send(b"more"))
            time.sleep(0.0001)

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        try:
            wait_until(lambda: sent, "the first datagram")
            yield sent
        finally:
            done.set()
        sending.result()
    receiver.setblocking(False)
    with pytest.raises(BlockingIOError):
        receiver.recv(10)


class Machine:
    """A mount namespace with a /run of its own, which has the network namespaces made so far."""

    def __init__(self, build, testbed):
        self._build, self._host = build, testbed.dut
        script = """
            new=$1/run && mkdir "$new" && mount -t tmpfs -o mode=755 none "$new"
            mkdir "$new/netns" "$new/${1#/run/}"
            mount --rbind /run/netns "$new/netns" && mount --bind "$1" "$new/${1#/run/}"
            mount --no-mtab --move "$new" /run && echo mounted && exec sleep 600
        """
        words = ["unshare", "--mount", "sh", "-ec", script, "sh", testbed.scratch]
        self._holder = testbed.dut.start(words)
        self._holder.wait_for_line("mounted")
        self.inside = ["nsenter", "--mount", "--target", self._holder.pid]

    def guard(self, *before, host=None):
        """Each command is an `ip netns exec` that a shell on this machine runs, with umask 077."""
        host = host or self._host
        return Guard(host, self._build, [*self.inside, *SHELL, *host.launcher(), *before])

    def run(self, *command, check=True):
        return self._host.run([*self.inside, *command], check=check)

    def pins(self):
        """The directories of pins, each of which must be one mount."""
        names = self.run("find", "/run", "-maxdepth", 3, "-path", "/run/pillion/pins/*").stdout
        mounts = self.run("findmnt", "--list", "--noheadings", "--output", "TARGET").stdout
        ours = [path for path in mounts.split() if path.startswith("/run/pillion/")]
        assert sorted(ours) == sorted(names.split())
        return ours

    def close(self):
        self._holder.kill()
