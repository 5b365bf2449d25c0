"""A testbed of network namespaces joined by veth, with addresses reserved for benchmarks.

    direct:  dut 198.18.0.1 ------------------------------------------------ 198.18.0.2 peer
    routed:  dut 198.18.0.1 --- 198.18.0.254 router 198.18.1.254 --- 198.18.1.2 peer

A path MTU makes that two routers, joined by 198.18.2.0/24. Impairments put a delay line, which has
no address, into the link of the device under test. 198.18.N.H has the IPv6 twin fd00:0:0:N::H.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pillion_lab.host import Interface
from pillion_lab.line import TO_DUT, TO_PEER, ImpairedLink
from pillion_lab.namespace import NamespaceHost, ip
from pillion_lab.requirements import require_commands, require_root
from pillion_lab.testbed import Link, LinkOptions, Testbed
from pillion_lab.waiting import wait_until
from pillion_lab.workspace import Workspace, open_workspace

_End = tuple[str, Interface]  # a namespace, and an interface in it
_SILENCE_TOO_BIG = """
    table inet lab {
        chain black_hole {
            type filter hook output priority 0
            icmp type destination-unreachable drop
            icmpv6 type packet-too-big drop
        }
    }
"""


def _interface(name: str, subnet: int, host: int) -> Interface:
    return Interface(
        name=name,
        mac=f"02:00:00:00:{subnet:02x}:{host:02x}",
        ipv4=f"198.18.{subnet}.{host}",
        ipv6=f"fd00:0:0:{subnet}::{host}" if subnet else f"fd00::{host}",
    )


DUT = _interface("dut0", 0, 1)


@dataclass(frozen=True)
class Surroundings:
    """All of a testbed but its device under test."""

    peer: NamespaceHost
    link: Link
    gateway: Interface | None


def namespace_settings(*, forwarding: bool = False) -> str:
    """For sh, in a new namespace."""
    settings = {
        # Duplicate address detection would keep IPv6 unusable for the first second.
        "ipv6/conf/all/accept_dad": 0,
        "ipv6/conf/default/accept_dad": 0,
        "ipv6/conf/default/router_solicitations": 0,
        "ipv6/conf/all/forwarding": int(forwarding),
        "ipv4/ip_forward": int(forwarding),
    }
    return "".join(f"echo {value} >/proc/sys/net/{key}\n" for key, value in settings.items())


def addresses_script(interface: Interface) -> str:
    """For `ip -batch`."""
    return (
        f"address add {interface.ipv4}/24 dev {interface.name}\n"
        f"address add {interface.ipv6}/64 dev {interface.name} nodad\n"
        f"link set {interface.name} up\n"
        "link set lo up\n"
    )


def routes_script(gateway: Interface) -> str:
    """For `ip -batch`."""
    return f"route add 198.18.0.0/15 via {gateway.ipv4}\nroute add fd00::/8 via {gateway.ipv6}\n"


def is_ready(addresses_json: str) -> bool:
    """The kernel notices the carrier in the background. A link-local address shows that it has."""
    [link] = json.loads(addresses_json)
    addresses = link["addr_info"]
    return any(address["scope"] == "link" for address in addresses) and not any(
        "tentative" in address for address in addresses
    )


def _add_namespace(workspace: Workspace, role: str, *, forwarding: bool = False) -> str:
    namespace = workspace.add_namespace(role)
    ip("netns", "exec", namespace, "sh", "-e", script=namespace_settings(forwarding=forwarding))
    return namespace


def _add_pair(near: _End, far: _End, options: LinkOptions) -> None:
    def describe(namespace: str, interface: Interface) -> list[str]:
        return (
            f"name {interface.name} netns {namespace} address {interface.mac} mtu {options.mtu} "
            f"numrxqueues {options.queues} numtxqueues {options.queues}"
        ).split()

    ip("-netns", near[0], "link", "add", *describe(*near), "type", "veth", "peer", *describe(*far))


def _bring_up(namespace: str, interface: Interface) -> None:
    ip("-netns", namespace, "-batch", "-", script=addresses_script(interface))


def _wait_until_ready(namespace: str, interface: Interface) -> None:
    show = ("-netns", namespace, "-json", "address", "show", interface.name)
    wait_until(lambda: is_ready(ip(*show)), f"{interface.name} to come up")


def _join(near: _End, far: _End, options: LinkOptions) -> None:
    _add_pair(near, far, options)
    for step in (_bring_up, _wait_until_ready):
        step(*near)
        step(*far)


def _route(namespace: str, gateway: Interface) -> None:
    ip("-netns", namespace, "-batch", "-", script=routes_script(gateway))


def _disable_offloads(namespace: str, interface: Interface) -> None:
    features = [word for feature in ("tx", "tso", "gso", "gro") for word in (feature, "off")]
    ip("netns", "exec", namespace, "ethtool", "--offload", interface.name, *features)


def _join_through_line(workspace: Workspace, dut: _End, far: _End, options: LinkOptions) -> Link:
    line = workspace.add_namespace("line")
    to_dut, to_peer = _interface(TO_DUT, 3, 1), _interface(TO_PEER, 3, 2)
    for end, port in ((dut, to_dut), (far, to_peer)):
        _add_pair(end, (line, port), options)
        # With offloads, one drop would take a whole 64 KB burst.
        _disable_offloads(*end)
        script = f"link set {port.name} addrgenmode none\nlink set {port.name} up\n"
        ip("-netns", line, "-batch", "-", script=script)
    return ImpairedLink(options, NamespaceHost(line, to_dut, workspace.directory))


def _add_routers(workspace: Workspace, peer: _End, options: LinkOptions) -> _End:
    """Returns the interface that is left for the device under test to be joined to."""
    first = last = _add_namespace(workspace, "router", forwarding=True)
    if options.path_mtu:
        last = _add_namespace(workspace, "router2", forwarding=True)
        onward, back = _interface(TO_PEER, 2, 1), _interface(TO_DUT, 2, 2)
        _join((first, onward), (last, back), replace(options, mtu=options.path_mtu))
        _route(first, back)
        _route(last, onward)
    if options.black_hole:
        for router in (first, last):
            ip("netns", "exec", router, "nft", "--file", "-", script=_SILENCE_TOO_BIG)
    gateway = _interface(TO_PEER, 1, 254)
    _join(peer, (last, gateway), options)
    _route(peer[0], gateway)
    return first, _interface(TO_DUT, 0, 254)


def _is_routed(options: LinkOptions) -> bool:
    return options.gateway or options.path_mtu is not None


def require_for(options: LinkOptions) -> None:
    require_root("making network namespaces")
    require_commands("ip", "taskset")
    if options.impaired:
        require_commands("ethtool")
    if options.black_hole:
        require_commands("nft")


def surround(
    workspace: Workspace, near: _End, options: LinkOptions, bring_up_near: Callable[[], object]
) -> Surroundings:
    """Make the peer and the path to it, which starts at `near`, a new veth."""
    peer = _add_namespace(workspace, "peer"), _interface("peer0", int(_is_routed(options)), 2)
    far = _add_routers(workspace, peer, options) if _is_routed(options) else peer
    if options.impaired:
        link = _join_through_line(workspace, near, far, options)
    else:
        _add_pair(near, far, options)
        link = Link(options)
    bring_up_near()
    _bring_up(*far)
    _wait_until_ready(*far)
    gateway = None if far == peer else far[1]
    return Surroundings(NamespaceHost(*peer, workspace.directory), link, gateway)


@contextmanager
def veth_testbed(options: LinkOptions | None = None) -> Iterator[Testbed]:
    """A testbed that lasts as long as the block. Offloads keep their defaults, unless impaired."""
    options = options or LinkOptions()
    require_for(options)
    with open_workspace() as workspace:
        dut = _add_namespace(workspace, "dut"), DUT
        around = surround(workspace, dut, options, lambda: _bring_up(*dut))
        _wait_until_ready(*dut)
        if around.gateway:
            _route(dut[0], around.gateway)
        host = NamespaceHost(*dut, workspace.directory)
        testbed = Testbed(host, around.peer, around.link, workspace.directory)
        try:
            yield testbed
        finally:
            for process in testbed.processes:
                process.kill()
