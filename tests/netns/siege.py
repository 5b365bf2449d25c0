"""A server in a SYN flood, and clients that are played segment by segment."""

import socket

from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from pillion_lab.flood import Flood
from pillion_lab.waiting import wait_until

IN_XDP, IN_WORKER = "xdp_sent_syn_cookie", "syn_cookies_sent"
SMALLEST = ("--memory", 16, "--stop-timeout", 0)  # with room for 1024 half-open connections
CLIENT = {4: "198.19.255.1", 6: "fd00:f100::1"}

_ETH_P_ALL, _SO_RCVBUFFORCE = 3, 33


def rise(server, until, count):
    """How far each counter rises while that one does by `count`."""
    before = server.counters()

    def risen():
        change = {name: value - before[name] for name, value in server.counters().items()}
        return change if change[until] >= count else None

    return wait_until(risen, f"{until} to rise by {count}", timeout=30)


def await_sole_sender(server, sender):
    other = IN_WORKER if sender == IN_XDP else IN_XDP
    # XDP goes on trying ten a second.
    wait_until(lambda: rise(server, sender, 100)[other] < 10, f"only {sender} to rise", timeout=30)


def besiege(testbed, server, sender, **flood):
    """Piles half-open connections up, and returns the trickle that keeps the flood on."""
    pile = Flood(testbed, "syn", rate=20_000, seconds=60, port=server.port, **flood)
    wait_until(lambda: server.counters()[IN_WORKER], "the first cookie", timeout=30)
    trickle = Flood(testbed, "syn", rate=2000, seconds=120, port=server.port, **flood)
    pile.stop()
    await_sole_sender(server, sender)
    return trickle


class Actor:
    """Sends as CLIENT, whose answers the peer's Linux ignores."""

    def __init__(self, testbed, family=4):
        self._testbed, self._family = testbed, family
        self._tap = testbed.peer.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._tap.bind((testbed.peer.interface.name, _ETH_P_ALL))
        self._tap.settimeout(20)

    def send(self, port, payload=b"", network=None, **fields):
        dut, peer = self._testbed.dut, self._testbed.peer
        layer = IP if self._family == 4 else IPv6
        packet = layer(src=CLIENT[self._family], dst=dut.address(self._family), **network or {})
        frame = Ether(src=peer.interface.mac, dst=dut.interface.mac) / packet
        self._tap.send(bytes(frame / TCP(sport=port, dport=80, **fields) / payload))

    def receive(self, port):
        family = socket.AF_INET if self._family == 4 else socket.AF_INET6
        to_us = socket.inet_pton(family, CLIENT[self._family]) + b"\0\x50" + port.to_bytes(2)
        while to_us not in (frame := self._tap.recv(65536)):
            pass
        return Ether(frame)

    def ask(self, port, payload=b"", **fields):
        self.send(port, payload, **fields)
        return self.receive(port)[TCP]

    def close(self):
        self._tap.close()
