"""Named network namespaces, and hosts that live in them."""

import ctypes
import os
import signal
import socket as sockets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.host import Host, Interface
from pillion_lab.interrupts import children_shielded
from pillion_lab.waiting import wait_until

NAMESPACE_DIRECTORY = Path("/run/netns")
_CLONE_NEWNET = 0x40000000


def ip(*arguments: str, script: str = "") -> str:
    """Run ip(8) out of reach of the terminal's Ctrl-C, and return its output."""
    with children_shielded():
        result = subprocess.run(
            ["ip", *arguments], input=script, capture_output=True, text=True, check=False
        )
    if result.returncode != 0:
        raise LabError(f"`ip {' '.join(arguments)}` failed: {result.stderr.strip()}")
    return result.stdout


def delete_namespace(name: str) -> None:
    """Delete a namespace and kill what runs in it, which would keep it alive."""

    def emptied() -> bool:
        pids = ip("netns", "pids", name).split()
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        return not pids

    wait_until(emptied, f"the processes in {name} to die")
    ip("netns", "delete", name)


class NamespaceHost(Host):
    def __init__(self, namespace: str, interface: Interface, log_directory: Path) -> None:
        super().__init__(namespace.rpartition("-")[2], interface, log_directory)
        self.namespace = namespace

    def launcher(self) -> list[str]:
        return ["ip", "netns", "exec", self.namespace]

    def socket(
        self, family: int = sockets.AF_INET, kind: int = sockets.SOCK_STREAM, protocol: int = 0
    ) -> sockets.socket:
        # A socket stays in the namespace that it was made in. Only a short-lived thread enters,
        # so that no failure can strand the caller there.
        with ThreadPoolExecutor(1) as thread:
            made = thread.submit(self._enter_and_open, family, kind, protocol).result()
        made.settimeout(10)
        return made

    def _enter_and_open(self, family: int, kind: int, protocol: int) -> sockets.socket:
        libc = ctypes.CDLL(None, use_errno=True)
        with (NAMESPACE_DIRECTORY / self.namespace).open("rb") as namespace:
            if libc.setns(namespace.fileno(), _CLONE_NEWNET) != 0:
                raise LabError(f"cannot enter {self.namespace}: {os.strerror(ctypes.get_errno())}")
        return sockets.socket(family, kind, protocol)
