"""A TRex server of the lab's own, which nothing but the lab can reach.

TRex listens on every address without authentication, so it gets a network namespace with no
address but loopback. Its launcher, t-rex-64, is never run: that stops firewalld, loads modules,
rebinds NICs and reserves huge pages.
"""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.host import Argument, Host

BINARY = "_t-rex-64"
_OWN_INTERFACE = "trex0"
_IDLE_SECONDS = 600
_SERVICE_THREADS = 2  # control, and receiving

# A macvlan in source mode gets copies of the frames from the given MAC addresses, so the host keeps
# its interface and still answers ARP. It goes with the namespace, as does all that is in /run.
_ISOLATED = f"""
directory=$1 config=$2 interface=$3 macs=$4
shift 4
cd "$directory"
ip link set lo up
if [ "$interface" ]; then
    nsenter --net=/proc/$$/fd/9 ip link add link "$interface" name {_OWN_INTERFACE} netns $$ \\
        type macvlan mode source
    for mac in $macs; do ip link set {_OWN_INTERFACE} type macvlan macaddr add "$mac"; done
    ip link set {_OWN_INTERFACE} addrgenmode none arp off
    ip link set {_OWN_INTERFACE} up
fi
mount -t tmpfs trex /run
printf '%s\\n' "$config" >/run/trex.yaml
"$@" --cfg /run/trex.yaml 9<&- &
# TRex's status is 255 also after an orderly end.
trap 'kill $!; wait; exit 0' TERM
echo isolated
wait $!
"""
_ISOLATE = 'exec unshare --net --mount sh -e -c "$0" trex "$@" 9</proc/self/ns/net'


@dataclass(frozen=True)
class TrexOptions:
    directory: str
    """On the generator's host: the one that holds _t-rex-64."""
    port: str | None = None
    """A PCI address, or a Linux interface. None is the host's own interface."""
    running: bool = False
    """Start no server, and use the first port of the one on the host's loopback."""
    cores: int = 1
    """Those that send, on a PCI port. TRex takes two more."""
    rpc_port: int = 4501
    publisher_port: int = 4500
    python: str = "python3"
    """For TRex's client, which needs 3.8 to 3.12."""

    @property
    def pci_address(self) -> str | None:
        if not self.port or not re.fullmatch(r"(\w{4}:)?\w\w:\w\w\.\d", self.port):
            return None
        return self.port if self.port.count(":") == 2 else f"0000:{self.port}"

    def path(self, name: str) -> str:
        return str(PurePosixPath(self.directory, name))


def _allowed_cpus(host: Host) -> list[int]:
    [listed] = re.findall(r"Cpus_allowed_list:\s*(\S+)", host.read("/proc/self/status"))
    ranges = [part.split("-") for part in listed.split(",")]
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


def configuration(
    options: TrexOptions, own_mac: str, next_mac: str, cpus: Sequence[int], numa_node: int
) -> dict[str, Any]:
    config: dict[str, Any] = {
        "version": 2,
        "port_limit": 2,
        "interfaces": [options.pci_address or _OWN_INTERFACE, "dummy"],
        "port_info": [{"src_mac": own_mac, "dest_mac": next_mac}] * 2,
        "zmq_rpc_port": options.rpc_port,
        "zmq_pub_port": options.publisher_port,
    }
    if len(cpus) <= _SERVICE_THREADS:
        return config | {"low_end": True, "low_end_core": cpus[-1]}
    threads = list(cpus[_SERVICE_THREADS:][: options.cores if options.pci_address else 1])
    platform = {
        "master_thread_id": cpus[0],
        "latency_thread_id": cpus[1],
        "dual_if": [{"socket": numa_node, "threads": threads}],
    }
    return config | {"c": len(threads), "platform": platform}


class TrexServer:
    """Serves one mode and one next hop, and ends by itself some minutes after `seconds`."""

    def __init__(
        self,
        host: Host,
        options: TrexOptions,
        cpus: Sequence[int],
        *,
        stateful: bool,
        next_mac: str,
        seconds: float,
    ) -> None:
        self._purpose = stateful, next_mac
        self._useful_until = time.monotonic() + seconds + _IDLE_SECONDS / 2
        own_mac, pci = host.interface.mac, options.pci_address
        node = max(int(host.read(f"/sys/bus/pci/devices/{pci}/numa_node")), 0) if pci else 0
        config = configuration(options, own_mac, next_mac, cpus or _allowed_cpus(host), node)
        interface = "" if pci else options.port or host.interface.name
        command: list[Argument] = ["sh", "-c", _ISOLATE, _ISOLATED, options.directory]
        command += [json.dumps([config]), interface, f"{own_mac} {next_mac}"]
        command += ["timeout", "--foreground", "--kill-after", 10, seconds + _IDLE_SECONDS]
        command += [f"./{BINARY}", "-i", "--astf" if stateful else "--stl", "--no-key", "--iom", 0]
        command += ["--no-scapy-server", "--no-watchdog", *([] if pci else ["--software"])]
        self.process = host.start(command, env={"LD_LIBRARY_PATH": "."})
        self.process.wait_for_line("isolated")

    @property
    def entrance(self) -> list[Argument]:
        """The words before a command that is to reach the server."""
        return ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]

    def serves(self, *, stateful: bool, next_mac: str, seconds: float) -> bool:
        lasts = time.monotonic() + seconds < self._useful_until
        return self._purpose == (stateful, next_mac) and lasts and self.process.running

    def require_running(self) -> None:
        if not self.process.running:
            self.process.wait()
            raise LabError(f"TRex ended: {(self.process.stdout + self.process.stderr)[-4000:]}")

    def stop(self) -> None:
        if self.process.running:
            self.process.stop()
        elif time.monotonic() > self._useful_until:
            self.process.wait()  # it was left idle and ended by itself, which is no failure
