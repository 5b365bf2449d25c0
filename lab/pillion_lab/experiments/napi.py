"""Move a veth's receive work, XDP included, from the sender's CPU to one that is chosen."""

import os
import socket
import struct
from collections.abc import Iterator

from pillion_lab.errors import UnavailableError
from pillion_lab.experiments.cpus import let_preempt
from pillion_lab.host import Host
from pillion_lab.testbed import Testbed

# From linux/netlink.h, linux/genetlink.h and linux/netdev.h.
_NETLINK_GENERIC = 16
_REQUEST, _DUMP = 0x1, 0x300
_CONTROLLER, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 0x10, 3, 1, 2
_NAPI_GET, _NAPI_PID = 11, 4
_HEADER = struct.Struct("IHH8xB3x")  # length, family, flags, command
_ATTRIBUTE = struct.Struct("HH")  # length, type


def _ask(
    link: socket.socket, family: int, command: int, flags: int, body: bytes
) -> Iterator[tuple[int, bytes]]:
    """The attributes of the answer's first message. An error has none."""
    link.send(_HEADER.pack(_HEADER.size + len(body), family, flags, command) + body)
    answer = link.recv(1 << 16)
    end, sender, *_ = _HEADER.unpack_from(answer)
    at = _HEADER.size
    while sender == family and at < end:
        length, kind = _ATTRIBUTE.unpack_from(answer, at)
        yield kind, answer[at + _ATTRIBUTE.size : at + length]
        at += length + -length % 4


def _napi_thread(host: Host) -> int:
    """Asked of the host's own kernel, since every testbed's thread has the same name."""
    name = _ATTRIBUTE.pack(_ATTRIBUTE.size + 8, _FAMILY_NAME) + b"netdev\0\0"
    pid = 0
    with host.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_GENERIC) as link:
        if family := dict(_ask(link, _CONTROLLER, _GET_FAMILY, _REQUEST, name)).get(_FAMILY_ID):
            [number] = struct.unpack("H", family)
            napi = dict(_ask(link, number, _NAPI_GET, _REQUEST | _DUMP, b""))
            [pid] = struct.unpack("I", napi.get(_NAPI_PID, bytes(4)))
    if not pid:
        raise UnavailableError(
            "cannot find the interface's NAPI thread: "
            "use Linux 6.8 or later, and in a container the host's process namespace"
        )
    return pid


def receive_on_cpu(testbed: Testbed, cpu: int) -> None:
    """For the device under test, with or without XDP. Like an interrupt, it preempts programs."""
    dut, peer = testbed.dut, testbed.peer
    # Without XDP, veth uses NAPI only with GRO on, and for a sender that has no TSO.
    peer.run(["ethtool", "--offload", peer.interface.name, "tso", "off"])
    script = 'ethtool --offload "$0" gro on; echo 1 >"/sys/class/net/$0/threaded"'
    dut.run(["sh", "-ec", script, dut.interface.name])
    thread = _napi_thread(dut)
    os.sched_setaffinity(thread, {cpu})
    let_preempt(thread)
