"""Linux's own netem on the path. It acts on a router, since AF_XDP passes no qdisc of its NIC."""

import json

import pytest

from deployed import ip_batch, public_site
from pillion_lab.httpd import Httpd
from second_nic import neighbour_in_guest
from transfers import assert_curl_fetches, assert_echoes

pytestmark = [pytest.mark.guest, pytest.mark.nics(2), pytest.mark.commands("curl", "ping", "tc")]

NO_REDIRECTS = "for f in /proc/sys/net/ipv4/conf/*/send_redirects; do echo 0 >$f; done"


def netem_of(host):
    show = ["tc", "-json", "-statistics", "qdisc", "show", "dev", host.interface.name, "root"]
    return json.loads(host.run(show).stdout)[0]


def add_netem(host, words):
    host.run(["tc", "qdisc", "add", "dev", host.interface.name, "root", "netem", *words.split()])


def route_through(host, router, destination):
    """With the router's address fixed, since netem would drop ARP too."""
    name = host.interface.name
    ip_batch(
        host,
        f"neighbour replace {router.address()} lladdr {router.interface.mac} dev {name}",
        f"route add {destination.address()} via {router.address()}",
    )
    mac = host.interface.mac
    ip_batch(router, f"neighbour replace {host.address()} lladdr {mac} dev dut1")


# The peer's last segments may be delayed until the echo server has gone.
@pytest.mark.kernel_tcp(connections=0)
def test_netem_acts_on_a_router_and_not_on_the_servers_nic(build, testbed):
    dut, peer, site = testbed.dut, testbed.peer, public_site(testbed)
    (site / "part").write_bytes((site / "medium").read_bytes()[: 1 << 20])
    with neighbour_in_guest(testbed, forwarding=True) as router:
        router.run(["sh", "-ec", f"{NO_REDIRECTS}; ethtool --offload dut1 gro off"])
        peer.run(["ethtool", "--offload", peer.interface.name, "tso", "off", "gso", "off"])
        route_through(dut, router, peer)
        route_through(peer, router, dut)

        add_netem(dut, "loss 100%")
        server = Httpd(dut, site, testbed.scratch, xdp_mode="native", build=build)
        assert_curl_fetches(peer, server.url("/part"), site / "part")
        before = netem_of(dut)["drops"]
        assert peer.run(["ping", "-c", 1, "-W", 1, dut.address()], check=False).returncode == 1
        assert netem_of(dut)["drops"] > before
        assert netem_of(dut)["packets"] == 0
        assert "netem" in server.process.stderr

        # Both directions leave the router by its one NIC.
        add_netem(router, "delay 5ms 1ms loss 3% reorder 5%")
        resent = server.counters()["retransmissions"]
        assert_curl_fetches(peer, server.url("/part"), site / "part")
        assert server.counters()["retransmissions"] > resent
        dropped = netem_of(router)["drops"]
        assert dropped > 0
        server.stop()

        dut.start([dut.program("examples/echo", build), "dut0", 7, "native"]).wait_for_line(
            "listening", timeout=60
        )
        resent = peer.tcp_counters()["RetransSegs"]
        with peer.connect(dut.address(), 7, timeout=60) as connection:
            assert_echoes(connection, site / "part")
        assert peer.tcp_counters()["RetransSegs"] > resent
        assert netem_of(router)["drops"] > dropped
