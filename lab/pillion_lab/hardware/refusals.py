"""Where a machine is not what the inventory says, or must not be used so. Nothing is changed."""

import platform
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import Any

from pillion_lab.hardware.inventory import Inventory, Member
from pillion_lab.hardware.machine import Machine
from pillion_lab.hardware.ssh import CONNECTION_VARIABLE
from pillion_lab.hardware.survey import PCI_DEVICES, Identity, State, ip_json, pci_driver

Links = dict[str, dict[str, Any]]
"""What `ip -json address` says, by the interface's name."""

_PACKAGES = {"ip": "iproute2", "ethtool": "ethtool", "ab": "apache2-utils", "nping": "nmap"}
_DPDK_DRIVERS = ("vfio-pci", "igb_uio", "uio_pci_generic")
_LISTENING = "0A"
_ECHO_BYTES = 1 << 17
_ECHOES = 3  # other traffic may coincide with one


def missing_commands(machine: Machine, *commands: str) -> Iterator[str]:
    for command in commands:
        look = ["sh", "-c", '[ -x "$(command -v "$0")" ]', command]
        if command in _PACKAGES and machine.run(look, check=False).returncode:
            yield f"{command} is not installed: apt-get install {_PACKAGES[command]}"


def _addresses(link: dict[str, Any]) -> list[str]:
    return [each["local"] for each in link.get("addr_info", ()) if "local" in each]


def _and_beneath(machine: Machine, name: str) -> set[str]:
    """The interface, and those that it is a VLAN, a bond, a bridge or the like of."""
    lowers = machine.files(f"/sys/class/net/{name}/lower_*/ifindex")
    names = [PurePosixPath(path).parent.name.removeprefix("lower_") for path in lowers]
    return {name}.union(*(_and_beneath(machine, lower) for lower in names))


def _session_ends(machine: Machine) -> list[str]:
    """The client's address and the server's."""
    words = machine.run(["printenv", CONNECTION_VARIABLE], check=False).stdout.split()
    return words[::2] if len(words) == 4 and words[0] != "UNKNOWN" else []


def _counts_the_sessions_bytes(machine: Machine, names: set[str]) -> bool:
    """No link or route shows which way a tunnel or a relay goes, but the counters do."""
    patterns = [f"/sys/class/net/{name}/statistics/[rt]x_bytes" for name in names]

    def counts_an_echo() -> bool:
        before = machine.files(*patterns)
        machine.send_there_and_back(_ECHO_BYTES)
        after = machine.files(*patterns)
        return any(int(after[path]) - int(before[path]) >= _ECHO_BYTES for path in before)

    return all(counts_an_echo() for _ in range(_ECHOES))


def _about_the_session(machine: Machine, inventory: Inventory, links: Links) -> Iterator[str]:
    if not (ends := _session_ends(machine)):
        yield "its ssh server sets no SSH_CONNECTION, so the session's interface is unknown"
        return
    client, server = (end.partition("%")[0] for end in ends)
    scope = ends[0].partition("%")[2]
    carriers = {name for name, link in links.items() if server in _addresses(link)}
    way_back = ["route", "get", client, "from", server, *(["oif", scope] if scope else [])]
    carriers |= {route["dev"] for route in ip_json(machine, *way_back)}
    name = machine.interface.name
    stack = _and_beneath(machine, name)
    ways = [
        "" if carrier == name else f", through {carrier}"
        for carrier in sorted(carriers)
        if stack & _and_beneath(machine, carrier)
    ]
    if not ways and _counts_the_sessions_bytes(machine, stack):
        ways = [", through a tunnel or a relay (or else heavy traffic of others)"]
    for way in ways:
        yield (
            f"{name} carries the ssh session{way}, which a test could cut: "
            "name another interface, or log in through another"
        )
    for network in inventory.spoofed:
        if ip_address(client) in network:
            yield f"spoofed has {network}, which holds the ssh client's address {client}"


def _about_routes(machine: Machine, inventory: Inventory) -> Iterator[str]:
    member = machine.member
    for other in inventory.generators if member is inventory.dut else (inventory.dut,):
        for family in (4, 6):
            if (own := member.address(family)) and (address := other.address(family)):
                [route] = ip_json(machine, "route", "get", address) or [{}]
                if route.get("dev") != member.interface or {"gateway", "via"} & set(route):
                    way = route.get("gateway") or route.get("dev") or "nothing"
                    yield (
                        f"{other.name}'s address {address} is reached through {way}: "
                        f"it must be on the link of {member.interface}"
                    )
                elif route.get("prefsrc") != own and member is not inventory.dut:
                    yield f"it would send to {address} from {route.get('prefsrc')}, not from {own}"


def _about_spoofed_ranges(machine: Machine, inventory: Inventory) -> Iterator[str]:
    """A wider route through a gateway does no harm, since the lab's own is more specific."""
    for network in inventory.spoofed:
        show = [f"-{network.version}", "route", "show", "table", "all"]
        inside, around = (ip_json(machine, *show, how, str(network)) for how in ("root", "match"))
        on_link = [r for r in around if r["dst"] != "default" and "dev" in r and "gateway" not in r]
        if taken := inside + on_link:
            yield f"spoofed has {network}, but {taken[0]['dst']} is in use here: choose another"


def about_the_network(machine: Machine, inventory: Inventory, links: Links) -> Iterator[str]:
    member, link = machine.member, links[machine.interface.name]
    yield from _about_the_session(machine, inventory, links)
    yield from _about_spoofed_ranges(machine, inventory)
    if "LOWER_UP" not in link["flags"]:
        yield f"{member.interface} is down or has no carrier: bring it up, and check the cable"
    if "xdp" in ip_json(machine, "link", "show", "dev", member.interface)[0]:
        yield f"{member.interface} has an XDP program already: stop or detach it"
    has = _addresses(link)
    lacking = [address for address in (member.ipv4, member.ipv6) if address and address not in has]
    for address in lacking:
        yield f"{member.interface} lacks the address {address}; it has {', '.join(has) or 'none'}"
    if not lacking:
        yield from _about_routes(machine, inventory)


def about_a_dpdk_port(machine: Machine) -> Iterator[str]:
    """TRex would take the port and the pages by itself, and not give them back."""
    port = machine.interface.name
    if not machine.files(f"{PCI_DEVICES}/{port}/uevent"):
        yield f"there is no PCI device {port}: see `lspci -D`"
    elif (driver := pci_driver(machine)) not in _DPDK_DRIVERS:
        yield f"{port} has {driver or 'no driver'}: bind it to {' or '.join(_DPDK_DRIVERS)}"
    if not any(map(int, machine.files("/sys/kernel/mm/hugepages/*/nr_hugepages").values())):
        yield "TRex needs huge pages for a PCI port: boot with hugepages=2048"


def about_the_hardware(member: Member, identity: Identity, state: State) -> Iterator[str]:
    if identity.architecture != platform.machine():
        yield f"it is an {identity.architecture}, and the build is for {platform.machine()}"
    if member.driver not in (None, identity.driver):
        yield f"driver is {member.driver}, but {member.interface} has {identity.driver or 'none'}"
    if absent := [core for core in member.cores if core not in state.online]:
        yield f"cores has {absent}, but the CPUs online are {state.online}"
    if member.numa_node is not None:
        nodes = state.nodes or {"0": state.online}  # a kernel without NUMA
        if (own := nodes.get(str(member.numa_node))) is None:
            yield f"numa_node is {member.numa_node}, but the nodes are {', '.join(nodes)}"
        elif far := [core for core in member.cores if core not in (*own, *absent)]:
            yield f"cores has {far}, but NUMA node {member.numa_node} has the CPUs {own}"


def about_the_port(dut: Machine, port: int) -> Iterator[str]:
    sockets = "\n".join(dut.files("/proc/net/tcp", "/proc/net/tcp6").values()).splitlines()
    if any(
        row[1].endswith(f":{port:04X}") and row[3] == _LISTENING for row in map(str.split, sockets)
    ):
        yield f"something listens on port {port}: stop it, or choose another run.port"
