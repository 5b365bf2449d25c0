"""Nothing leaves in clear that Linux would encrypt or block."""

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from pillion_lab.waiting import wait_until
from routing import SOCKET_FAMILIES, ip, router_command, start_as_nobody, waiting_frames, wire
from transfers import REQUEST, assert_serves, assert_small_arrives

pytestmark = pytest.mark.parametrize("xdp_mode", ["native"])

ESP = "tmpl proto esp mode transport"


@pytest.fixture
def server(testbed, start_httpd):
    return start_as_nobody(testbed, start_httpd)


def is_served(testbed, server, family):
    """Whether the server answers a new client, or counts its answer as dropped."""
    dropped = server.counters()["drop_ipsec_policy"]
    with testbed.peer.socket(SOCKET_FAMILIES[family]) as client:
        client.setblocking(False)
        target = (testbed.dut.address(family), 80)
        client.connect_ex(target)
        wait_until(
            lambda: (
                client.connect_ex(target) == 0 or server.counters()["drop_ipsec_policy"] > dropped
            ),
            "an answer, or its drop",
        )
    return server.counters()["drop_ipsec_policy"] == dropped


def test_a_policy_stops_a_live_connection_until_it_goes(testbed, server, family):
    dut, peer = testbed.dut, testbed.peer
    selector = f"src {dut.address(family)} dst {peer.address(family)} dir out"
    with peer.connect(dut.address(family), server.port) as made, wire(peer) as tap:
        assert_serves(made)
        ip(dut, f"xfrm policy add {selector} {ESP}")
        list(waiting_frames(tap))
        made.sendall(REQUEST)
        server.process.wait_for_line(f"{peer.address(family)} falls under an IPsec policy")
        frames = [Ether(frame) for frame in waiting_frames(tap)]
        assert not [frame for frame in frames if TCP in frame and frame.sport == 80]
        ip(dut, f"xfrm policy delete {selector}")
        assert_small_arrives(made)


def test_policies_are_matched_as_linux_does(testbed, start_httpd, family):
    dut, peer = testbed.dut, testbed.peer
    everyone = "198.18.0.0/15" if family == 4 else "fd00::/8"
    out = f"src {everyone} dst {everyone}"
    cases = {
        (f"{out} proto tcp sport 80 dir out {ESP}",): False,
        (f"{out} proto tcp dport 80 dir out {ESP}",): True,
        (f"{out} proto tcp dport 80 dir in {ESP}",): False,
        (f"{out} proto udp dir out {ESP}",): True,
        (f"{out} proto tcp dir out action block",): False,
        (f"{out} dir fwd {ESP}",): True,
        (f"{out} dir out mark 7 {ESP}",): True,
        (f"src {peer.address(family)} dst {everyone} proto tcp dir out {ESP}",): True,
        (f"{out} proto tcp dir out priority 2 {ESP}", f"{out} dir out priority 1"): True,
        (f"{out} proto tcp dir out priority 1 {ESP}", f"{out} dir out priority 2"): False,
    }
    server = None
    for policies, served in cases.items():
        ip(dut, "xfrm policy flush", *(f"xfrm policy add {policy}" for policy in policies))
        # So the first is read at the start, and the others come as notices.
        server = server or start_as_nobody(testbed, start_httpd)
        assert is_served(testbed, server, family) == served, policies


def test_a_default_that_blocks_and_a_policy_that_expires(testbed, server):
    dut = testbed.dut
    assert is_served(testbed, server, 4)
    ip(dut, "xfrm policy setdefault out block")
    assert not is_served(testbed, server, 4)
    ip(dut, "xfrm policy setdefault out accept")
    with testbed.peer.connect(dut.address(), server.port) as made:
        ip(dut, f"xfrm policy add dst 198.18.0.0/15 dir out limit time-hard 1 {ESP}")
        assert_serves(made)


def test_too_many_policies_get_a_loud_warning(testbed, server):
    lines = (f"xfrm policy add dst 198.19.{n >> 8}.{n & 255} dir out {ESP}" for n in range(1025))
    (testbed.scratch / "policies").write_text("\n".join(lines))
    ip(testbed.dut, f"-batch {testbed.scratch / 'policies'}")
    server.process.wait_for_line("IN CLEAR")


@pytest.mark.kernel_tcp(connections=0)
def test_connecting_is_left_to_linux(build, testbed, family, xdp_mode):
    dut, peer = testbed.dut, testbed.peer
    target = peer.address(family)
    ip(dut, f"xfrm policy add dst {target} proto tcp dport 7000 dir out action block")
    steps = f"connect {target} 7000", f"connect {target} 7001"
    assert dut.run(router_command(build, dut, *steps)).stdout.split() == ["EPERM", "ECONNREFUSED"]
