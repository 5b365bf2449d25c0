"""A testbed of network namespaces joined by veth, with addresses reserved for benchmarks.

    direct:  dut 198.18.0.1 ------------------------------------------------ 198.18.0.2 peer
    routed:  dut 198.18.0.1 --- 198.18.0.254 router 198.18.1.254 --- 198.18.1.2 peer

198.18.N.H has the IPv6 twin fd00:0:0:N::H.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from pillion_lab.host import Interface
from pillion_lab.namespace import NamespaceHost, ip
from pillion_lab.requirements import require_commands, require_root
from pillion_lab.testbed import Drops, Link, LinkOptions, Testbed
from pillion_lab.waiting import wait_until
from pillion_lab.workspace import Workspace, open_workspace

_End = tuple[str, Interface]  # a namespace, and an interface in it
_MILLION = 1_000_000


def _interface(name: str, subnet: int, host: int) -> Interface:
    return Interface(
        name=name,
        mac=f"02:00:00:00:{subnet:02x}:{host:02x}",
        ipv4=f"198.18.{subnet}.{host}",
        ipv6=f"fd00:0:0:{subnet}::{host}" if subnet else f"fd00::{host}",
    )


def _add_namespace(workspace: Workspace, role: str, *, forwarding: bool = False) -> str:
    namespace = workspace.add_namespace(role)
    settings = {
        # Duplicate address detection would keep IPv6 unusable for the first second.
        "ipv6/conf/all/accept_dad": 0,
        "ipv6/conf/default/accept_dad": 0,
        "ipv6/conf/default/router_solicitations": 0,
        "ipv6/conf/all/forwarding": int(forwarding),
        "ipv4/ip_forward": int(forwarding),
    }
    script = "".join(f"echo {value} >/proc/sys/net/{key}\n" for key, value in settings.items())
    ip("netns", "exec", namespace, "sh", "-e", script=script)
    return namespace


def _join(near: _End, far: _End, options: LinkOptions) -> None:
    def describe(namespace: str, interface: Interface) -> list[str]:
        return (
            f"name {interface.name} netns {namespace} address {interface.mac} mtu {options.mtu} "
            f"numrxqueues {options.queues} numtxqueues {options.queues}"
        ).split()

    ip("-netns", near[0], "link", "add", *describe(*near), "type", "veth", "peer", *describe(*far))
    for namespace, interface in (near, far):
        script = (
            f"address add {interface.ipv4}/24 dev {interface.name}\n"
            f"address add {interface.ipv6}/64 dev {interface.name} nodad\n"
            f"link set {interface.name} up\n"
            "link set lo up\n"
        )
        ip("-netns", namespace, "-batch", "-", script=script)
    _wait_until_ready(*near)
    _wait_until_ready(*far)


def _wait_until_ready(namespace: str, interface: Interface) -> None:
    # The kernel notices the carrier in the background. A link-local address shows that it has.
    def ready() -> bool:
        [link] = json.loads(ip("-netns", namespace, "-json", "address", "show", interface.name))
        addresses = link["addr_info"]
        return any(address["scope"] == "link" for address in addresses) and not any(
            "tentative" in address for address in addresses
        )

    wait_until(ready, f"{interface.name} to come up")


def _route(namespace: str, gateway: Interface) -> None:
    script = f"route add 198.18.0.0/15 via {gateway.ipv4}\nroute add fd00::/8 via {gateway.ipv6}\n"
    ip("-netns", namespace, "-batch", "-", script=script)


def _disable_offloads(namespace: str, interface: Interface) -> None:
    features = [word for feature in ("tx", "tso", "gso", "gro") for word in (feature, "off")]
    ip("netns", "exec", namespace, "ethtool", "--offload", interface.name, *features)


def _drop_at_random(router: str, loss: float) -> None:
    kept = _MILLION - round(loss * _MILLION)
    chance = f"numgen random mod {_MILLION} offset 1 > {kept}"
    rules = f"""
        table inet lab {{
            counter to_dut {{}}
            counter to_peer {{}}
            chain loss {{
                type filter hook forward priority 0
                oifname "to_dut" {chance} counter name to_dut drop
                oifname "to_peer" {chance} counter name to_peer drop
            }}
        }}
    """
    ip("netns", "exec", router, "nft", "--file", "-", script=rules)


class _VethLink(Link):
    def __init__(self, options: LinkOptions, router: str | None = None) -> None:
        super().__init__(options)
        self._router = router

    def drops(self) -> Drops:
        if self._router is None or not self.options.loss:
            return Drops()
        listing = json.loads(ip("netns", "exec", self._router, "nft", "--json", "list", "counters"))
        counters = [entry["counter"] for entry in listing["nftables"] if "counter" in entry]
        return Drops(**{counter["name"]: counter["packets"] for counter in counters})


def _join_through_router(workspace: Workspace, dut: _End, peer: _End, options: LinkOptions) -> Link:
    router = _add_namespace(workspace, "router", forwarding=True)
    to_dut, to_peer = _interface("to_dut", 0, 254), _interface("to_peer", 1, 254)
    for end, gateway in ((dut, to_dut), (peer, to_peer)):
        _join(end, (router, gateway), options)
        _route(end[0], gateway)
    if options.loss:
        # With offloads, one drop would take a whole 64 KB burst.
        for end in (dut, peer, (router, to_dut), (router, to_peer)):
            _disable_offloads(*end)
        _drop_at_random(router, options.loss)
    return _VethLink(options, router)


@contextmanager
def veth_testbed(options: LinkOptions | None = None) -> Iterator[Testbed]:
    """A testbed that lasts as long as the block. Offloads keep their defaults, except with loss."""
    options = options or LinkOptions()
    require_root("making network namespaces")
    require_commands("ip", "taskset", *(("nft", "ethtool") if options.loss else ()))
    routed = options.gateway or options.loss > 0
    with open_workspace() as workspace:
        dut = _add_namespace(workspace, "dut"), _interface("dut0", 0, 1)
        peer = _add_namespace(workspace, "peer"), _interface("peer0", int(routed), 2)
        if routed:
            link = _join_through_router(workspace, dut, peer, options)
        else:
            _join(dut, peer, options)
            link = _VethLink(options)
        testbed = Testbed(
            dut=NamespaceHost(*dut, workspace.directory),
            peer=NamespaceHost(*peer, workspace.directory),
            link=link,
            scratch=workspace.directory,
        )
        try:
            yield testbed
        finally:
            for process in testbed.processes:
                process.kill()
