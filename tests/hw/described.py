"""What every generator's traffic must look like on the wire, whoever sent it."""

import socket
from collections import Counter
from contextlib import contextmanager
from ipaddress import ip_address, ip_network

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from onward import Cable
from pillion_lab.traffic.generator import Pace
from pillion_lab.traffic.loads import LOADS
from routing import wire

FRAMES = 48
# As the RFCs and the Simple IMIX have them, not as the lab's own file does.
IP_LENGTHS = {
    ("udp-flood", 4): {46: 48},
    ("udp-flood", 6): {48: 48},
    ("imix", 4): {46: 28, 576: 16, 1500: 4},
    ("imix", 6): {48: 28, 576: 16, 1500: 4},
    ("syn-flood", 4): {40: 48},
    ("syn-flood", 6): {60: 48},
    ("syn-flood-options", 4): {60: 48},
    ("syn-flood-options", 6): {80: 48},
}
PACKET_LOADS = sorted({name for name, _ in IP_LENGTHS})
_SO_RCVBUFFORCE = 33
_END = b"the end of the capture"


@contextmanager
def captured(testbed):
    """A list that gets the TCP and UDP frames which reached the device under test."""
    frames = []
    with wire(testbed.dut) as tap, wire(testbed.peer) as sender:
        tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
        cable = Cable(tap)
        yield frames
        sender.send(bytes(14) + _END)
        parsed = map(Ether, cable.receive_until(_END)[:-1])
        frames += [frame for frame in parsed if TCP in frame or UDP in frame]


def has_right_checksums(packet):
    again = packet.copy()
    del again.payload.chksum
    if IP in again:
        del again.chksum
    return bytes(again) == bytes(packet)


def check_packet_load(testbed, generator, name, target):
    """Returns the report, and the IP packets."""
    load = LOADS[name]
    with captured(testbed) as frames:
        report = generator.send(load, target, Pace(60, rate=2000, count=FRAMES, drain=0))
    assert (report.sent, report.errors, len(frames)) == (FRAMES, 0, FRAMES)
    packets = [frame[IP if target.family == 4 else IPv6] for frame in frames]
    lengths = Counter(each.len if target.family == 4 else each.plen + 40 for each in packets)
    assert lengths == IP_LENGTHS[name, target.family]
    for frame, packet in zip(frames, packets, strict=True):
        assert (frame.src, frame.dst) == (testbed.peer.interface.mac, target.mac)
        assert (frame.vlan if Dot1Q in frame else None) == target.vlan
        assert (packet.dst, packet.dport) == (target.address, target.port)
        assert ip_address(packet.src) in ip_network(target.sources)
        assert has_right_checksums(packet), packet.show(dump=True)
        if name.startswith("syn"):
            options = [kind for kind, _ in packet[TCP].options]
            linux = ["MSS", "SAckOK", "Timestamp", "NOP", "WScale"]
            assert (packet[TCP].flags, options) == ("S", linux if "options" in name else [])
        else:
            assert UDP in packet
    return report, packets
