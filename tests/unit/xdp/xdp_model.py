"""What docs/pipeline.md says that the program does, in plain Python."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from xdp_rig import ANY_IP, ANY_IPV4, BOUND, IN_LINUX

IPV4, IPV6, VLAN_TAGS = 0x0800, 0x86DD, (0x8100, 0x88A8, 0x9100)
TCP, UDP = 6, 17
ICMP = {4: 1, 6: 58}
ICMP_ERRORS = {4: (3, 11, 12), 6: (1, 2, 3, 4)}
HOP_BY_HOP, ROUTING, FRAGMENT, AH, DESTINATION_OPTIONS = EXTENSIONS = (0, 43, 44, 51, 60)
HIDDEN = "xdp_dropped_hidden_headers"


@dataclass(frozen=True)
class Seat:
    number: int
    is_alive: bool
    has_ring: bool
    addresses: frozenset  # of the interface
    cached: frozenset  # those of them that are also in the IPv4 cache
    ports: dict  # flags by port
    bound: frozenset  # pairs of an address and a port
    longest_frame: int
    queues_with_sockets: frozenset


@dataclass(frozen=True)
class Configuration:
    drop_udp: bool  # for the last seat
    seats: tuple


@dataclass
class Packet:
    for_linux: list  # the reasons, outermost first
    protocol: int | None = None
    address: IPv4Address | IPv6Address | None = None
    port: int | None = None
    peer: tuple | None = None  # address and port
    source: IPv4Address | IPv6Address | None = None
    is_hidden: bool = False  # its addresses or its protocol are
    is_authenticated: bool = False
    is_discovery: bool = False
    position: int | None = None  # of a fragment in its datagram
    datagram: bytes = b""  # a fragment's identification
    length: int = 0  # by IP's account
    transport: bytes = b""  # as far as that length reaches
    headers: int = 0  # the bytes in front of that


def number(data, at):
    return int.from_bytes(data[at : at + 2])


def is_ipv4(data):
    return len(data) >= 20 and data[0] >> 4 == 4 and data[0] & 15 >= 5


def is_ipv6(data):
    return len(data) >= 40 and data[0] >> 4 == 6


def quoted_flow(message, address):
    """The source port and the peer of the segment from this address that an ICMP error quotes."""
    quote = message[8:]
    if address.version == 4 and is_ipv4(quote) and number(quote, 6) & 0x1FFF == 0:
        protocol, source, segment = quote[9], quote[12:16], quote[(quote[0] & 15) * 4 :]
        peer = quote[16:20]
    elif address.version == 6 and is_ipv6(quote):
        protocol, source, segment = quote[6], quote[8:24], quote[40:]
        peer = quote[24:40]
    else:
        return None, None
    is_error = message[0] in ICMP_ERRORS[address.version]
    if is_error and protocol == TCP and source == address.packed and len(segment) >= 8:
        return number(segment, 0), (ip_address(peer), number(segment, 2))
    return None, None


def read_transport(packet, data):
    if packet.protocol in (TCP, UDP) and len(data) < 4:
        packet.for_linux.append("malformed")
    elif packet.protocol == TCP:
        packet.port, packet.peer = number(data, 2), (packet.source, number(data, 0))
    elif packet.protocol == ICMP[packet.address.version]:
        packet.port, packet.peer = quoted_flow(data, packet.address)
    if packet.port is None:
        packet.for_linux.append("not_tcp")


def read_chain(packet, data, at, kind):
    """From the end of the IP header, with which `data` starts."""
    extensions = EXTENSIONS if packet.address.version == 6 else (AH,)
    walked = 0
    while kind in extensions and not packet.position:
        header = data[: packet.length][at : at + 4]
        if kind == AH and walked < 8:
            packet.is_authenticated = True
            packet.for_linux.append("not_tcp")
        if walked == 8 or len(header) < 4 or (kind == FRAGMENT and packet.position == 0):
            packet.for_linux.append("too_many_headers" if walked == 8 else "malformed")
            packet.is_hidden = True
            return
        if kind == ROUTING and header[3] > 0:
            packet.for_linux.append("segments_left")
        if kind == FRAGMENT:
            packet.for_linux.append("fragment")
            packet.datagram = data[at + 4 : at + 8] if len(data) >= at + 8 else bytes(4)
            if number(header, 2) & 0xFFF9:
                packet.position = number(header, 2) & 0xFFF8
        at += 8 + header[1] * {FRAGMENT: 0, AH: 4}.get(kind, 8)
        kind, walked = header[0], walked + 1
    packet.protocol = None if kind in extensions else kind
    if packet.position:
        packet.is_authenticated |= kind == AH
    else:
        packet.transport, packet.headers = data[: packet.length][at:], at
        read_transport(packet, data[at:])
        packet.is_discovery = is_discovery(packet, data, data[at:])


def is_discovery(packet, header, message):
    if (packet.address.version, packet.protocol, packet.position) != (6, ICMP[6], None):
        return False
    kind = message[0] if len(message) >= 8 else 0
    if kind == 130:
        return packet.source.is_link_local and packet.address.is_multicast
    return 133 <= kind <= 137 and header[7] == 255


def read_ipv4(packet, data):
    packet.source, packet.address = ip_address(data[12:16]), ip_address(data[16:20])
    packet.length = number(data, 2) or len(data)
    if number(data, 6) & 0x3FFF:
        packet.for_linux.append("fragment")
        packet.position, packet.datagram = (number(data, 6) & 0x1FFF) * 8, data[4:6]
    header = (data[0] & 15) * 4
    if packet.position == 0 and number(data, 2) > header:
        packet.length -= (packet.length - header) % 8
    read_chain(packet, data, header, data[9])


def read_ipv6(packet, data):
    packet.source, packet.address = ip_address(data[8:24]), ip_address(data[24:40])
    packet.length = 40 + number(data, 4) if number(data, 4) else len(data)
    read_chain(packet, data, 40, data[6])


def read(frame):
    packet = Packet([])
    ethertype, data = number(frame, 12), frame[14:]
    for _ in range(8):
        if ethertype in VLAN_TAGS:
            packet.for_linux.append("vlan")
            ethertype, data = number(data, 2), data[4:]
    packet.is_hidden = ethertype in VLAN_TAGS
    if ethertype == IPV4 and is_ipv4(data):
        read_ipv4(packet, data)
    elif ethertype == IPV6 and is_ipv6(data):
        read_ipv6(packet, data)
    else:
        packet.for_linux.append("malformed" if ethertype in (IPV4, IPV6) else "not_ip")
    return packet


def is_covered(seat, address, port):
    flags = seat.ports[port]
    is_wildcard = flags & ANY_IP or (flags & ANY_IPV4 and address.version == 4)
    return (is_wildcard and address in seat.addresses) or (
        flags & BOUND and (address, port) in seat.bound
    )


def delivery(seat, length, queue):
    if queue in seat.queues_with_sockets:
        return "xdp_dropped_oversized" if 0 < seat.longest_frame < length else "xdp_steered"
    return None


def expected_outcome(configuration, connections, frame, queue):
    """The counter, and the seat that decides it. `connections` are Linux's. No port drains."""
    packet = read(frame)
    if configuration.drop_udp and configuration.seats[-1].is_alive:
        if packet.protocol == UDP:
            return "xdp_dropped_udp", None
        if packet.is_hidden:
            return HIDDEN, None
    if packet.for_linux:
        return f"xdp_passed_{packet.for_linux[0]}", None
    on_port = [seat for seat in configuration.seats if seat.ports.get(packet.port)]
    owners = [seat for seat in on_port if is_covered(seat, packet.address, packet.port)]
    for seat in owners:
        flow = ((packet.address, packet.port), packet.peer)
        if seat.ports[packet.port] & IN_LINUX and flow in connections:
            return "xdp_passed_linux_connection", seat.number
        if counter := delivery(seat, len(frame), queue):
            return counter, seat.number
    for seat in owners:
        if seat.is_alive:
            return "xdp_relayed" if seat.has_ring else "xdp_dropped_relay_full", seat.number
    miss = "no_socket" if owners else "other_address" if on_port else "other_port"
    return f"xdp_passed_{miss}", None
