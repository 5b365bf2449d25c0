"""Watches what the device under test sends, and sums every checksum itself.

Linux on the peer is no judge: over veth or a tap it accepts a checksum that was left unfinished.
"""

import socket
import struct
from contextlib import contextmanager
from dataclasses import dataclass

from pillion_lab.waiting import wait_until
from routing import ip, sysctl, waiting_frames, wire
from transfers import skip_head

SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 33, 263, 6, 23
ETHERNET_HEADER = 14


@dataclass(frozen=True)
class Segment:
    frame: bytes
    start: int
    """Of the TCP header."""
    tcp: bytes
    pseudo_header: bytes

    @property
    def payload_length(self):
        return len(self.tcp) - (self.tcp[12] >> 4) * 4

    @property
    def is_right(self):
        return _sum(self.pseudo_header + self.tcp) == 0

    def unfinished(self):
        """The frame as it is handed to whoever is to finish it."""
        field = (_sum(self.pseudo_header) or 0xFFFF).to_bytes(2)
        return self.frame[: self.start + 16] + field + self.frame[self.start + 18 :]


def _sum(data):
    return int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF


def parse_segment(frame):
    """None unless it is TCP."""
    kind, packet = frame[12:14].hex(), frame[ETHERNET_HEADER:]
    if kind == "0800" and packet[9] == socket.IPPROTO_TCP:
        size, addresses, tcp = 20, packet[12:20], packet[20 : int.from_bytes(packet[2:4])]
    elif kind == "86dd" and packet[6] == socket.IPPROTO_TCP:
        size, addresses, tcp = 40, packet[8:40], packet[40 : 40 + int.from_bytes(packet[4:6])]
    else:
        return None
    pseudo_header = addresses + struct.pack("!HH", socket.IPPROTO_TCP, len(tcp))
    return Segment(frame, ETHERNET_HEADER + size, tcp, pseudo_header)


@contextmanager
def checked_wire(host, interface=None):
    """Yields a list that holds, after the block, each segment that arrived. All must be right."""
    segments = []
    with wire(host, interface) as tap:
        tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 27)
        tap.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        try:
            yield segments
        finally:
            # Also after a time-out, of which a wrong checksum is the likely cause.
            segments += filter(None, map(parse_segment, waiting_frames(tap)))
            wrong = [len(segment.frame) for segment in segments if not segment.is_right]
            assert not wrong, f"{len(wrong)} of {len(segments)} checksums are wrong"
        _, missed = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
    assert segments
    assert missed == 0


def longest_packet(segments):
    return max(len(segment.frame) for segment in segments) - ETHERNET_HEADER


def assert_fetches_starts(connection, file, sizes):
    """Asks for the file's first bytes, so many each time."""
    content = file.read_bytes()
    for size in sizes:
        request = f"GET /{file.name} HTTP/1.1\r\nHost: dut\r\nRange: bytes=0-{size - 1}\r\n\r\n"
        connection.sendall(request.encode())
        skip_head(connection)
        body = b""
        while len(body) < size and (piece := connection.recv(size - len(body))):
            body += piece
        intact = body == content[:size]
        assert intact, f"wrong bytes in a response of {size}"


def hold_frames_once(testbed, server, go_on):
    """In an IPv4 download: has data wait for the peer's address, and then gives that."""
    dut, peer = testbed.dut, testbed.peer

    def some_are_held():
        go_on(wait=False)
        return server.counters()["current_held_frames"] > 1

    sysctl(peer, "ipv4/conf/peer0/arp_ignore", 8)
    ip(dut, "neighbour flush dev dut0")
    wait_until(some_are_held, "frames to be held")
    sysctl(peer, "ipv4/conf/peer0/arp_ignore", 0)
    ip(dut, f"neighbour replace {peer.address()} lladdr {peer.interface.mac} dev dut0")
    go_on()
