"""A guest's second NIC as a host of its own, for what only the guest's kernel can do."""

import copy
from contextlib import contextmanager
from dataclasses import replace

from deployed import ip_batch
from pillion_lab.host import Interface
from pillion_lab.remote.host import RemoteHost
from pillion_lab.veth import is_ready, namespace_settings
from pillion_lab.waiting import wait_until

NEIGHBOUR = Interface("dut1", "02:00:00:01:00:01", "198.18.0.3", "fd00::3")


def seen_from(host, **interface):
    """The same host, for a device that is stacked on its own."""
    view = copy.copy(host)
    view.interface = replace(host.interface, **interface)
    return view


def bring_up(host):
    name = host.interface.name
    ip_batch(
        host,
        f"address add {host.address(4)}/24 dev {name}",
        f"address add {host.address(6)}/64 dev {name} nodad",
        f"link set {name} up",
    )
    show = ["ip", "-json", "address", "show", name]
    wait_until(lambda: is_ready(host.run(show).stdout), f"{name} to come up", 30)


@contextmanager
def neighbour_in_guest(testbed, *, forwarding=False):
    dut, namespace = testbed.dut, f"{testbed.scratch.name}-neighbour"
    dut.guest.machine.run(["ip", "netns", "add", namespace])
    try:
        dut.run(["ip", "link", "set", NEIGHBOUR.name, "netns", namespace])
        host = RemoteHost("neighbour", NEIGHBOUR, testbed.scratch, dut.channel, namespace)
        host.run(["sh", "-ec", namespace_settings(forwarding=forwarding)])
        bring_up(host)
        yield host
    finally:
        dut.guest.machine.run(["ip", "netns", "delete", namespace])
