"""Where a load goes, and the addresses that it must stay within."""

import re
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.flood import SPOOFED
from pillion_lab.host import Family
from pillion_lab.testbed import Testbed

LAB_NETWORKS = ("198.18.0.0/15", "fd00::/8")


def _contains(outer: str, inner: str) -> bool:
    around, within = ip_network(outer), ip_network(inner)
    return within.network_address in around and within.broadcast_address in around


@dataclass(frozen=True)
class Target:
    """It cannot be made with an address outside `allowed`, so no generator is ever given one."""

    address: str
    mac: str
    """The next hop's."""
    sources: str
    """The prefix, or one address, that packet loads and TRex's clients claim to come from."""
    port: int = 80
    path: str = "/"
    vlan: int | None = None
    """A tag for packet loads."""
    allowed: tuple[str, ...] = LAB_NETWORKS
    """Prefixes and addresses. On real machines they come from the inventory."""

    def __post_init__(self) -> None:
        try:
            if ip_address(self.address).version != ip_network(self.sources).version:
                raise ValueError(f"{self.address} and {self.sources} are of different families")
            self.require_allowed(self.address)
            self.require_allowed(self.sources)
        except ValueError as error:
            raise LabError(f"not a target: {error}") from None
        if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", self.mac, re.IGNORECASE):
            raise LabError(f"a MAC address looks like 02:00:00:00:00:01, not {self.mac!r}")
        if not 1 <= self.port <= 65535:
            raise LabError(f"a port is from 1 to 65535, not {self.port}")
        if self.vlan is not None and not 1 <= self.vlan <= 4094:
            raise LabError(f"a VLAN id is from 1 to 4094, not {self.vlan}")
        if not re.fullmatch(r"/[!-~]*", self.path):
            raise LabError(f"a path starts with / and is ASCII without spaces, not {self.path!r}")

    def require_allowed(self, prefix: str) -> None:
        if not any(_contains(allowed, prefix) for allowed in self.allowed):
            raise LabError(f"{prefix} is refused: traffic stays inside {', '.join(self.allowed)}")

    @property
    def family(self) -> Family:
        return 6 if ":" in self.address else 4

    @property
    def authority(self) -> str:
        return (
            f"[{self.address}]:{self.port}" if self.family == 6 else f"{self.address}:{self.port}"
        )

    @property
    def url(self) -> str:
        return f"http://{self.authority}{self.path}"


def target_in(testbed: Testbed, family: Family = 4, **fields: Any) -> Target:
    """The device under test, as its peer sees it. `fields` are those of Target."""
    if testbed.link.options.gateway or testbed.link.options.path_mtu:
        raise LabError("a generator needs the peer on the link of the device under test")
    dut = testbed.dut
    return Target(dut.address(family), dut.interface.mac, **{"sources": SPOOFED[family], **fields})
