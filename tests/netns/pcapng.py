"""A strict reader of what `pillion capture` writes. tshark is too slow to start in each test."""

import struct
from dataclasses import dataclass, field

SECTION, INTERFACE, STATISTICS, PACKET = 0x0A0D0D0A, 1, 5, 6


@dataclass
class Frame:
    interface: int
    time: int
    length: int
    data: bytes
    outgoing: bool
    lost_before: int


@dataclass
class Capture:
    interfaces: list = field(default_factory=list)
    frames: list = field(default_factory=list)
    statistics: list = field(default_factory=list)


def _options(data):
    options = {}
    while data:
        code, size = struct.unpack_from("HH", data)
        options[code], data = data[4 : 4 + size], data[4 + size + -size % 4 :]
    return options


def _number(options, code):
    return struct.unpack("Q", options.get(code, bytes(8)))[0]


def read(path):
    data, at, capture = path.read_bytes(), 0, Capture()
    assert struct.unpack_from("I", data) == (SECTION,)
    while at < len(data):
        kind, size = struct.unpack_from("II", data, at)
        assert struct.unpack_from("I", data, at + size - 4) == (size,)
        body, at = data[at + 8 : at + size - 4], at + size
        if kind == INTERFACE:
            capture.interfaces.append(_options(body[8:])[3].decode())
        elif kind == PACKET:
            interface, high, low, kept, length = struct.unpack_from("5I", body)
            assert interface < len(capture.interfaces)
            options = _options(body[20 + kept + -kept % 4 :])
            outgoing = struct.unpack("I", options[2]) == (2,)
            time, frame = high << 32 | low, body[20 : 20 + kept]
            capture.frames.append(
                Frame(interface, time, length, frame, outgoing, _number(options, 4))
            )
        elif kind == STATISTICS:
            options = _options(body[12:])
            codes = {"seen": 4, "lost": 5, "captured": 8}
            capture.statistics.append({name: _number(options, c) for name, c in codes.items()})
    assert len(capture.statistics) == len(capture.interfaces), "the file was not finished"
    return capture
