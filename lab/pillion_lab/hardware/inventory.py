"""The inventory: which machines make a testbed, and what the lab may do with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.hardware import tables as toml
from pillion_lab.hardware.plan import FLOOD_TOOLS, FLOODS, HTTP_TOOLS, SEARCH_TOOLS, Plan, read_plan
from pillion_lab.hardware.ssh import Login
from pillion_lab.hardware.tables import REQUIRED, Parser, Table
from pillion_lab.host import Family

FORMAT_VERSION = 1

Network = IPv4Network | IPv6Network
_SPOOFABLE = (
    *("198.18.0.0/15", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),
    *("2001:2::/48", "fc00::/7"),
)
_NAME = toml.text(r"\w[\w.-]{0,63}", "1 to 64 ASCII letters, digits and _.-, with no . or - first")
_DESTINATION = toml.text(
    r"(ssh://)?(\w[\w.+-]*@)?[\w\[:][\w.:%\[\]-]*", "[user@]host or ssh://[user@]host[:port]"
)
_INTERFACE = toml.text(r"\w[\w.-]{0,14}", "an interface's name")
_PCI_ADDRESS = toml.text(r"[0-9a-f]{4}(:[0-9a-f]{2}){2}\.[0-7]", "a PCI address, as 0000:3b:00.0")
_MAC = toml.text(r"[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}", "a MAC address, as 02:00:00:00:00:01")
_DIRECTORY = toml.text(r"/[\w./+-]*", "an absolute path of ASCII letters, digits and _./+-")


@dataclass(frozen=True)
class Tuning:
    governor: str | None = None
    stop_irqbalance: bool = False
    pin_interrupts: bool = False
    features: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Member:
    """The device under test, or a generator."""

    name: str
    login: Login
    interface: str
    ipv4: str
    ipv6: str | None
    cores: tuple[int, ...]
    """In rising order, as Pillion's workers take them."""
    driver: str | None
    numa_node: int | None
    queues: int | None
    tuning: Tuning
    tools: tuple[str, ...] = ()
    trex_directory: str | None = None
    mac: str | None = None
    """Of a port that Linux does not drive."""

    @property
    def is_dpdk(self) -> bool:
        return self.mac is not None

    def address(self, family: Family) -> str | None:
        return self.ipv4 if family == 4 else self.ipv6

    def core_of_queue(self, queue: int) -> int:
        return self.cores[queue % len(self.cores)]

    def first_of(self, tools: tuple[str, ...]) -> str | None:
        return next((tool for tool in tools if tool in self.tools), None)


@dataclass(frozen=True)
class Inventory:
    name: str
    lease: float
    spoofed: tuple[Network, ...]
    dut: Member
    generators: tuple[Member, ...]
    plan: Plan

    @property
    def members(self) -> tuple[Member, ...]:
        return (self.dut, *self.generators)

    def spoofed_by(self, generator: Member) -> Network | None:
        """Each has its own part of the ranges, so that the answers come back to it alone."""
        parts = [each for each in self.spoofed if each.version == self.plan.family]
        while parts and len(parts) < len(self.generators):
            parts.sort(key=lambda part: part.prefixlen)
            parts += parts.pop(0).subnets()
        return parts[self.generators.index(generator)] if parts else None


def _address(family: Family) -> Parser[str]:
    def parse(value: Any) -> str:
        try:
            address = ip_address(value) if isinstance(value, str) and "%" not in value else None
        except ValueError:
            address = None
        if not address or address.version != family:
            raise ValueError(f"an IPv{family} address, without a prefix length")
        if address.is_multicast or address.is_loopback or address.is_link_local or not int(address):
            raise ValueError("a unicast address that is not link-local")
        return str(address)

    return parse


def _spoofable(value: Any) -> Network:
    try:
        network = ip_network(value if isinstance(value, str) else "")
    except ValueError:
        raise ValueError("a prefix, such as 198.19.0.0/16") from None
    if not any(network[0] in each and network[-1] in each for each in map(ip_network, _SPOOFABLE)):
        raise ValueError(f"inside {', '.join(_SPOOFABLE)}")
    if network.num_addresses < 256:
        raise ValueError("a prefix with at least 256 addresses")
    return network


def _ssh_options(value: Any) -> tuple[str, ...]:
    options = toml.any_table(value).items()
    if any(
        type(v) not in (str, int) or not re.fullmatch(r"\w+=.+", f"{k}={v}") for k, v in options
    ):
        raise ValueError('a table of ssh\'s options, such as { Port = 2222, Compression = "yes" }')
    return tuple(f"{name}={setting}" for name, setting in options)


def _features(value: Any) -> Mapping[str, bool]:
    features = toml.any_table(value)
    if any(type(v) is not bool or not re.fullmatch(r"\w[\w-]*", k) for k, v in features.items()):
        raise ValueError("a table such as { large-receive-offload = false }")
    return features


def _tuning(table: Table) -> Tuning:
    tuning = Tuning(
        governor=table.take("governor", _NAME, None),
        stop_irqbalance=table.take("stop_irqbalance", toml.flag, False),
        pin_interrupts=table.take("pin_interrupts", toml.flag, False),
        features=table.take("features", _features, {}),
    )
    table.reject_unknown_keys()
    return tuning


def _file(value: Any) -> Path:
    try:
        return Path(toml.text(r"[^\0]+", "a file's path")(value)).expanduser()
    except RuntimeError:
        raise ValueError("a file's path whose ~ names a user") from None


def _login(table: Table, beside: Path) -> Login:
    config = table.take("ssh_config", _file, None)
    return Login(
        destination=table.take("ssh", _DESTINATION),
        options=table.take("ssh_options", _ssh_options, ()),
        config=config and beside / config,
        directory=table.take("directory", _DIRECTORY, Login.directory),
    )


def _member(table: Table, beside: Path, *, is_dut: bool) -> Member:
    known_tools = toml.list_of(toml.one_of(sorted({*HTTP_TOOLS, *FLOOD_TOOLS})))
    tools = () if is_dut else table.take("tools", known_tools) or ()
    is_dpdk = tools == ("trex",) and ":" in str(table.values.get("interface"))
    member = Member(
        name="dut" if is_dut else table.take("name", _NAME),
        login=_login(table, beside),
        interface=table.take("interface", _PCI_ADDRESS if is_dpdk else _INTERFACE),
        ipv4=table.take("ipv4", _address(4)),
        ipv6=table.take("ipv6", _address(6), None),
        cores=tuple(sorted(table.take("cores", toml.list_of(toml.whole(0, 8191))) or ())),
        driver=table.take("driver", _NAME, REQUIRED if is_dut else None),
        numa_node=table.take("numa_node", toml.whole(0, 1023), None),
        queues=table.take("queues", toml.whole(1, 1024), None),
        tuning=_tuning(table.table("tuning")),
        tools=tools,
        trex_directory=table.take("trex_directory", _DIRECTORY) if "trex" in tools else None,
        mac=table.take("mac", _MAC) if is_dpdk else None,
    )
    table.reject_unknown_keys()
    return member


def _contradictions(inventory: Inventory) -> list[str]:
    plan, members, found = inventory.plan, inventory.members, []
    for key in ("name", "ipv4", "ipv6"):
        values = [value for member in members if (value := getattr(member, key))]
        found += [f"two machines have the {key} {v}" for v in {*values} if values.count(v) > 1]
    for index, network in enumerate(inventory.spoofed):
        if any(map(network.overlaps, inventory.spoofed[:index])):
            found.append(f"spoofed has ranges that overlap: {network}")
    if lacking := [member.name for member in members if not member.address(plan.family)]:
        found.append(f"run.ipv6 needs the key ipv6 of {', '.join(lacking)}")
    if plan.zero_copy and plan.xdp == "generic":
        found.append('run.zero_copy needs run.xdp = "native"')
    return found + _unmet_needs(inventory) + _idle_generators(inventory)


def _idle_generators(inventory: Inventory) -> list[str]:
    """Each would fail the run, and only at its end."""
    plan, generators = inventory.plan, inventory.generators
    used = HTTP_TOOLS + (FLOOD_TOOLS if set(plan.loads) & set(FLOODS) else ())
    searchers = [each for each in generators if plan.rfc2544 and each.first_of(SEARCH_TOOLS)]
    return [
        f"{each.name} would send nothing: add a flood to run.loads, or ab to its tools"
        for each in generators
        if not each.first_of(used) and each not in searchers[:1]
    ]


def _unmet_needs(inventory: Inventory) -> list[str]:
    plan, generators, found = inventory.plan, inventory.generators, []
    floods = [f"run.loads has {load}" for load in plan.loads if load in FLOODS]
    searches = ["there is [rfc2544]"] if plan.rfc2544 else []
    # A TRex that floods cannot ask for pages meanwhile.
    busy = [each for each in generators if floods and each.first_of(FLOOD_TOOLS) == "trex"]
    clients = [
        each for each in generators if each not in busy or each.first_of(HTTP_TOOLS) != "trex"
    ]
    for reasons, tools, members in (
        (floods or [f"run.loads has {plan.loads[0]}"], HTTP_TOOLS, clients),
        (floods, FLOOD_TOOLS, list(generators)),
        (searches, SEARCH_TOOLS, list(generators)),
    ):
        if reasons and not any(member.first_of(tools) for member in members):
            found.append(f"{reasons[0]}, so one more generator needs {' or '.join(tools)}")
    trex = ["TRex is used"] if any("trex" in each.tools for each in generators) else []
    if (reasons := floods + searches + trex) and not inventory.spoofed_by(generators[0]):
        found.append(f"{reasons[0]}, so spoofed needs an IPv{plan.family} range")
    if searches and inventory.dut.tuning.features.get("rx-vlan-offload") is not False:
        found.append(
            "[rfc2544] needs dut.tuning.features.rx-vlan-offload = false, for XDP to see tags"
        )
    return found


def refusal(what: object, problems: list[str]) -> LabError:
    return LabError("\n  ".join([f"{what} is refused, and nothing was changed:", *problems]))


def read_inventory(path: Path) -> Inventory:
    """Connects to nothing. A LabError lists all that is wrong."""
    problems: list[str] = []
    top = Table(toml.read_toml(path), "", problems)
    if (version := top.take("version", toml.whole(1, 2**31))) and version > FORMAT_VERSION:
        raise refusal(path, [f"version is {version}, above {FORMAT_VERSION}: upgrade the lab"])
    beside = path.absolute().parent
    inventory = Inventory(
        name=top.take("name", _NAME),
        lease=top.take("lease", toml.number(2, 3600), 30.0),
        spoofed=top.take("spoofed", toml.list_of(_spoofable), ()),
        dut=_member(top.table("dut", required=True), beside, is_dut=True),
        generators=tuple(_member(each, beside, is_dut=False) for each in top.tables("generators")),
        plan=read_plan(top),
    )
    top.reject_unknown_keys()
    if problems := problems or _contradictions(inventory):
        raise refusal(path, problems)
    return inventory
