"""The inventory's [run] and [rfc2544]: what is measured."""

from dataclasses import dataclass, replace
from typing import Any

from pillion_lab.hardware import tables as toml
from pillion_lab.hardware.tables import Table
from pillion_lab.host import Family, XdpMode
from pillion_lab.traffic.generator import HIGHEST_RATE
from pillion_lab.traffic.loads import LONGEST_FRAME, SHORTEST_FRAME
from pillion_lab.traffic.rfc2544 import Search

# Of those that a generator has, the first is used.
HTTP_TOOLS = ("pillion-load", "ab", "trex")
FLOOD_TOOLS = ("pillion-flood", "nping", "trex")
SEARCH_TOOLS = ("trex", "pillion-flood")

HTTP_LOADS = ("keep-alive", "close")
FLOODS = ("udp-flood", "syn-flood")


@dataclass(frozen=True)
class Rfc2544:
    vlans: tuple[int, ...]
    """The one on which frames go to the scrubber, and the one on which they return."""
    sizes: tuple[int, ...]
    highest_rate: int
    search: Search


@dataclass(frozen=True)
class Plan:
    loads: tuple[str, ...]
    seconds: float
    family: Family
    port: int
    connections: int
    flood_rate: int
    xdp: XdpMode
    zero_copy: bool
    rfc2544: Rfc2544 | None


def _two_vlans(value: Any) -> tuple[int, ...]:
    if len(vlans := toml.list_of(toml.whole(1, 4094))(value)) != 2:
        raise ValueError("two ids: there and back")
    return vlans


def _rfc2544(table: Table) -> Rfc2544:
    search = Search()
    for key in ("seconds", "confirm_seconds", "drain", "rest", "resolution", "lateness"):
        if (value := table.take(key, toml.number(0, 3600), None)) is not None:
            try:
                search = replace(search, **{key: value})
            except ValueError as error:
                table.complain(key, str(error).removeprefix(f"{key} "))
    wanted = Rfc2544(
        vlans=table.take("vlans", _two_vlans),
        sizes=table.take("sizes", toml.list_of(toml.whole(SHORTEST_FRAME, LONGEST_FRAME)), (64,)),
        highest_rate=table.take("highest_rate", toml.whole(10, HIGHEST_RATE), HIGHEST_RATE),
        search=search,
    )
    table.reject_unknown_keys()
    return wanted


def read_plan(top: Table) -> Plan:
    table, search = top.table("run"), top.table("rfc2544")
    plan = Plan(
        loads=table.take("loads", toml.list_of(toml.one_of(HTTP_LOADS + FLOODS)), HTTP_LOADS),
        seconds=table.take("seconds", toml.number(0.1, 600), 10.0),
        family=6 if table.take("ipv6", toml.flag, False) else 4,
        port=table.take("port", toml.whole(1, 65535), 80),
        connections=table.take("connections", toml.whole(1, 20_000), 128),
        flood_rate=table.take("flood_rate", toml.whole(1, HIGHEST_RATE), 10_000),
        xdp=table.take("xdp", toml.one_of(("native", "generic")), "native"),
        zero_copy=table.take("zero_copy", toml.flag, False),
        rfc2544=_rfc2544(search) if "rfc2544" in top.values else None,
    )
    table.reject_unknown_keys()
    return plan
