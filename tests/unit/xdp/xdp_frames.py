"""Frames from the peer to the host, and their parts."""

from functools import reduce
from operator import truediv

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, PadN
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

PORT = 8080
HOST = {4: "198.18.0.1", 6: "fd00::1"}
PEER = {4: "198.18.0.2", 6: "fd00::2"}
SECOND = {4: "198.18.0.3", 6: "fd00::3"}  # the host's other address
STRANGER = {4: "198.19.0.1", 6: "fd00:1::1"}

TAGS = {"802.1q": [Dot1Q(vlan=7)], "qinq": [Dot1AD(vlan=5), Dot1Q(vlan=7)]}


def frame(*layers):
    return bytes(reduce(truediv, layers, Ether(src="02:00:00:00:00:02", dst="02:00:00:00:00:01")))


def ip(family, to=None, **fields):
    return (IP if family == 4 else IPv6)(src=PEER[family], dst=to or HOST[family], **fields)


def tcp(port=PORT, **fields):
    return TCP(**{"sport": 40000, "dport": port} | fields)


def udp(port=PORT):
    return UDP(sport=40000, dport=port)


def segment(address, port=PORT):
    return frame(ip(6 if ":" in address else 4, address), tcp(port))


def padded(head, length):
    """`head` with a payload that makes it `length` bytes. No stage reads IP's length field."""
    return head + bytes(i % 251 for i in range(length - len(head)))


def destination_options(size=8):
    """A destination options header of `size` bytes."""
    whole, rest = divmod(size - 2, 128)
    options = [PadN(optdata=bytes(length - 2)) for length in [128] * whole + [rest]]
    return IPv6ExtHdrDestOpt(options=options, autopad=0)
