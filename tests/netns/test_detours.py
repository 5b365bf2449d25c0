"""A second link, dut1 to peer1, on which the stack is not attached."""

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from deployed import public_site
from routing import address, download, ip, loosen, on_link, start_as_nobody, waiting_frames, wire
from transfers import assert_serves

pytestmark = pytest.mark.parametrize("xdp_mode", ["native"])


@pytest.fixture
def second_link(testbed, family):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"link add dut1 mtu 1400 type veth peer peer1 mtu 1400 netns {peer.namespace}")
    for host, name, number in ((dut, "dut1", 1), (peer, "peer1", 2)):
        ip(host, f"address add {on_link(family, 5, number)} dev {name}", f"link set {name} up")
        loosen(host)


@pytest.fixture
def file(testbed):
    return public_site(testbed) / "medium"


@pytest.fixture
def server(testbed, second_link, start_httpd):
    return start_as_nobody(testbed, start_httpd, "--cores", 2)


def test_a_route_moves_to_another_interface_and_back(testbed, server, file, family):
    dut, peer = testbed.dut, testbed.peer
    route = f"{peer.address(family)} via {address(family, 5, 2)}"
    with download(peer, dut.address(family), file) as go_on, wire(peer, "peer1") as tap:
        ip(dut, f"route add {route}")
        go_on()
        assert max(map(len, waiting_frames(tap))) == len(Ether()) + 1400
        ip(dut, f"route delete {route}")
        go_on()
        sent = server.counters()["frames_sent_through_linux"]
    assert server.counters()["frames_sent_through_linux"] == sent > 0
    assert server.process.stderr.count("another interface") == 1


def test_the_way_back_leaves_by_another_interface(testbed, server, family):
    dut, peer = testbed.dut, testbed.peer
    # A raw socket's packets would not match this rule.
    ip(dut, f"route add default via {address(family, 5, 2)} table 7", family=family)
    ip(dut, "rule add sport 80 table 7", family=family)
    with wire(peer, "peer1") as tap, peer.connect(dut.address(family), server.port) as made:
        assert_serves(made)
        syn_ack = next(frame for frame in map(Ether, waiting_frames(tap)) if TCP in frame)
    assert dict(syn_ack[TCP].options)["MSS"] == (1360 if family == 4 else 1340)


def test_the_other_interface_fails(testbed, server, file, family):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"route add {peer.address(family)} via {address(family, 5, 2)}")
    with download(peer, dut.address(family), file):
        ip(dut, "link set dut1 down")  # IPv4 has no notice for the routes that go with it
