"""What is sent, whoever sends it: the checkout's traffic/loads.toml, or its installed copy."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pillion_lab.errors import LabError
from pillion_lab.host import Family
from pillion_lab.programs import checkout

FCS = 4
SHORTEST_FRAME = 64
LONGEST_FRAME = 9018
_FORMAT = 1
_MOST_SIZES = 16
_MOST_WEIGHT = 1024
_UDP_HEADERS: Mapping[Family, int] = {4: 14 + 20 + 8, 6: 14 + 40 + 8}


def udp_payload(size: int, family: Family) -> int:
    """The bytes that fill a frame of this size. Over IPv6, the headers alone make 66."""
    return max(size - FCS - _UDP_HEADERS[family], 0)


@dataclass(frozen=True)
class PacketLoad:
    """Frames from spoofed sources, without state."""

    name: str
    description: str
    protocol: Literal["udp", "syn"]
    mix: tuple[tuple[int, int], ...] = ()
    """For UDP: each frame size, with the FCS and without a VLAN tag, and its weight."""
    tcp_options: bool = False

    def __post_init__(self) -> None:
        if (self.protocol == "udp") != bool(self.mix):
            raise ValueError(f"{self.name}: a UDP load has frame sizes, and no other has")
        for size, weight in self.mix:
            if not SHORTEST_FRAME <= size <= LONGEST_FRAME or weight < 1:
                raise ValueError(
                    f"a frame has {SHORTEST_FRAME} to {LONGEST_FRAME} bytes and a weight of at "
                    f"least 1, not {size} and {weight}"
                )
        if len(self.mix) > _MOST_SIZES or sum(weight for _, weight in self.mix) > _MOST_WEIGHT:
            raise ValueError(
                f"a mix has up to {_MOST_SIZES} sizes, of weight {_MOST_WEIGHT} in all"
            )

    def sized(self, size: int) -> "PacketLoad":
        """The same with frames of one size."""
        return replace(self, description=f"UDP frames of {size} bytes", mix=((size, 1),))

    def mean_size(self, family: Family) -> float:
        """Of a frame on an Ethernet, with its padding and FCS."""
        if self.protocol == "syn":
            tcp = 40 if self.tcp_options else 20
            return max(_UDP_HEADERS[family] - 8 + tcp + FCS, SHORTEST_FRAME)
        payload = sum(udp_payload(size, family) * weight for size, weight in self.mix)
        return _UDP_HEADERS[family] + FCS + payload / sum(weight for _, weight in self.mix)

    def shares(self, count: int) -> list[int]:
        """`count` frames, divided among the sizes by their weights."""
        weights = [weight for _, weight in self.mix] or [1]
        ends = [count * sum(weights[: i + 1]) // sum(weights) for i in range(len(weights))]
        return [end - start for start, end in zip([0, *ends], ends, strict=False)]


@dataclass(frozen=True)
class HttpLoad:
    """GET requests, one at a time on each connection."""

    name: str
    description: str
    keep_alive: bool
    connections: int


Load = PacketLoad | HttpLoad


def _read_loads() -> dict[str, Load]:
    root = checkout()
    path = (root / "traffic" if root else Path(__file__).parent / "data") / "loads.toml"
    document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if document.get("format") != _FORMAT:
        raise LabError(f"{path} is not of format {_FORMAT}: install the lab again")
    loads: dict[str, Load] = {}
    for name, fields in document["packets"].items():
        mix = tuple((size, weight) for size, weight in fields.pop("mix", ()))
        loads[name] = PacketLoad(name, mix=mix, **fields)
    for name, fields in document["http"].items():
        loads[name] = HttpLoad(name, **fields)
    return loads


LOADS: Mapping[str, Load] = _read_loads()
