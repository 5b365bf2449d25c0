"""Each flow goes where Linux's rules and routes would send it, also when they change."""

import pwd

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

import veth_only
from forged import GATEWAY_MACS, forged_network
from pillion_lab.waiting import wait_until
from routing import (
    SOCKET_FAMILIES,
    Gateways,
    address,
    download,
    hurry_neighbours,
    ip,
    on_link,
    paused,
    router_command,
    start_as_nobody,
    sysctl,
    waiting_frames,
    wire,
)

pytestmark = pytest.mark.parametrize("xdp_mode", ["native"])

USUAL, OTHER = GATEWAY_MACS[11], GATEWAY_MACS[12]


@pytest.fixture
def network(testbed, family):
    """Table 7 has the other gateway."""
    with forged_network(testbed, family) as made:
        made.ip(f"route add default via {made.gateway(12)} table 7")
        yield made


@pytest.fixture
def gateways(testbed, family):
    return Gateways(testbed, family)


def test_a_download_survives_a_change_of_route(gateways, httpd, site):
    with gateways.download(site / "medium"):
        gateways.remove(11)
        gateways.route(f"via {gateways[12]}")


def test_a_download_survives_a_time_without_a_route(gateways, httpd, site):
    with gateways.download(site / "medium") as go_on:
        for kind in ("blackhole", "unreachable", "prohibit"):
            ip(gateways.dut, f"route replace {kind} {gateways.far}")
            dropped = httpd.counters()["drop_unreachable"]
            with gateways.peer.socket(SOCKET_FAMILIES[gateways.family]) as client:
                client.bind((gateways.far, 0))
                client.setblocking(False)
                client.connect_ex((gateways.dut.address(gateways.family), 80))
                wait_until(lambda d=dropped: httpd.counters()["drop_unreachable"] > d, "a drop")
            gateways.route(f"via {gateways[11]}")
            go_on()


def test_rules_see_the_whole_flow(network, httpd):
    second = network.gateway(50)
    network.ip(f"address add {on_link(network.family, 0, 50)} dev dut0")
    network.reply(0)
    rules = {
        f"from {second}": (OTHER, USUAL, USUAL),
        "ipproto tcp": (OTHER, OTHER, OTHER),
        "ipproto udp": (USUAL, USUAL, USUAL),
        "sport 80": (OTHER, OTHER, OTHER),
        "sport 81-999": (USUAL, USUAL, USUAL),
        "dport 1000-2000": (USUAL, OTHER, USUAL),
        "not dport 1000-2000": (OTHER, USUAL, OTHER),
        "uidrange 0-0": (OTHER, OTHER, OTHER),
        "fwmark 1": (USUAL, USUAL, USUAL),
    }
    for offset, (rule, expected) in enumerate(rules.items(), 1):
        network.ip(f"rule add {rule} table 7")
        flows = ((999, second), (2000, None), (2001, None))
        assert tuple(network.reply_mac(offset, *flow) for flow in flows) == expected, rule
        network.ip(f"rule delete {rule} table 7")


def test_more_port_rules_than_are_kept_apart(testbed, network, httpd):
    rules = testbed.scratch / "rules"
    rules.write_text("\n".join(f"rule add dport {1000 + 2 * n} table 7" for n in range(100)))
    network.ip(f"-batch {rules}")
    for first in (1000, 1196):
        assert [network.reply_mac(1, first + n) for n in range(4)] == [OTHER, USUAL] * 2


def test_a_rule_for_the_user_that_the_server_becomes(testbed, network, start_httpd):
    uid = pwd.getpwnam("nobody").pw_uid
    network.ip(f"rule add uidrange {uid}-{uid} table 7")
    start_as_nobody(testbed, start_httpd)
    assert network.reply_mac(1) == OTHER


@pytest.mark.kernel_tcp(connections=0)
def test_a_rule_for_a_dscp_that_is_set_in_mid_connection(build, testbed, gateways, xdp_mode):
    dut, peer, family = testbed.dut, testbed.peer, gateways.family
    ip(dut, f"route add default via {gateways[12]} table 7", family=family)
    ip(dut, "rule add tos 0x10 table 7", family=family)
    with peer.socket(SOCKET_FAMILIES[gateways.family]) as server, wire(peer) as tap:
        server.bind((gateways.far, 7000))
        server.listen()
        steps = f"connect {gateways.far} 7000", "ask", "dscp 4", "ask"
        client = dut.start(router_command(build, dut, *steps))
        with server.accept()[0] as connection:
            for _ in range(2):
                connection.sendall(connection.recv(1))
        assert client.wait() == 0
        frames = [Ether(frame) for frame in waiting_frames(tap)]
    ours = [frame for frame in frames if TCP in frame and frame.dport == 7000]
    questions = [frame for frame in ours if "P" in frame[TCP].flags]
    assert (questions[0].dst, questions[-1].dst) == (USUAL, OTHER)


@pytest.mark.parametrize("as_group", [False, True], ids=["nexthops", "group"])
def test_flows_are_spread_as_the_hash_policy_says(network, httpd, as_group):
    paths = [f"via {network.gateway(n)} dev dut0" for n in (12, 13)]
    if as_group:
        network.ip(*(f"nexthop add id {n} {path}" for n, path in enumerate(paths, 1)))
        ip(network.dut, "nexthop add id 3 group 1/2")
    words = "nhid 3" if as_group else " ".join(f"nexthop {path}" for path in paths)
    network.ip(f"route replace {network.prefix(0, 16)} {words}")

    for policy, ports, used in ((0, range(100, 108), 1), (1, range(200, 232), 2)):
        sysctl(network.dut, f"ipv{network.family}/fib_multipath_hash_policy", policy)
        macs = [network.reply_mac(1, port) for port in ports]
        assert macs == [network.linux_mac(1, port) for port in ports]
        assert len(set(macs)) == used


def test_a_nexthop_object_changes_without_a_word_about_its_routes(gateways, httpd, site):
    dut, family = gateways.dut, gateways.family
    sysctl(dut, "ipv4/nexthop_compat_mode", 0)
    ip(dut, f"nexthop add id 1 via {gateways[11]} dev dut0", family=family)
    gateways.route("nhid 1")
    with gateways.download(site / "medium"):
        gateways.remove(11)
        ip(dut, f"nexthop replace id 1 via {gateways[12]} dev dut0", family=family)


def gateway_in_use(gateways, go_on):
    with wire(gateways.peer) as tap:
        go_on()
        macs = [Ether(frame).dst for frame in waiting_frames(tap) if len(frame) > 1000]
    return int(macs[-1][-2:])


def test_a_download_survives_the_removal_of_its_path_from_a_group(gateways, httpd, site):
    dut, family = gateways.dut, gateways.family
    for n in (11, 12):
        ip(dut, f"nexthop add id {n} via {gateways[n]} dev dut0", family=family)
    ip(dut, "nexthop add id 1 group 11/12")
    gateways.route("nhid 1")
    with gateways.download(site / "medium") as go_on:
        used = gateway_in_use(gateways, go_on)
        gateways.remove(used)
        ip(dut, f"nexthop delete id {used}")


def test_a_download_leaves_a_gateway_that_no_longer_answers(gateways, httpd, site):
    dut, family = gateways.dut, gateways.family
    hurry_neighbours(dut)
    sysctl(dut, "ipv4/fib_multipath_use_neigh", 1)
    for n in (11, 12):
        ip(dut, f"nexthop add id {n} via {gateways[n]} dev dut0", family=family)
    ip(dut, "nexthop add id 1 group 11/12")
    gateways.route("nhid 1")
    with gateways.download(site / "medium") as go_on:
        gateways.remove(gateway_in_use(gateways, go_on))


@pytest.mark.parametrize("family", [4])
def test_an_ipv4_route_has_an_ipv6_gateway(gateways, httpd, site):
    ip(gateways.peer, f"address add {on_link(6, 0, 12)} dev gw12 nodad metric 2000")
    gateways.remove(11)
    gateways.route(f"via inet6 {address(6, 0, 12)}")
    with gateways.download(site / "medium"):
        pass


def test_a_route_sets_the_mss_that_is_offered(network, httpd):
    headers = 40 if network.family == 4 else 60
    cases = {"": 1500 - headers, "mtu 1300": 1300 - headers, "mtu 1300 advmss 1222": 1222}
    for offset, (words, mss) in enumerate(cases.items()):
        network.ip(f"route replace {network.prefix(0, 16)} via {network.gateway(11)} {words}")
        reply = network.reply(offset)
        assert dict(reply[TCP].options)["MSS"] == mss
        checksum, reply[TCP].chksum = reply[TCP].chksum, None
        assert Ether(bytes(reply))[TCP].chksum == checksum


def longest_frame(host, go_on):
    go_on()
    with wire(host) as tap:
        go_on()
        return max(len(frame) for frame in waiting_frames(tap)) - len(Ether())


def test_segments_shrink_to_the_mtu_of_their_route(gateways, httpd, site):
    with gateways.download(site / "medium") as go_on:
        assert longest_frame(gateways.peer, go_on) == 1500
        gateways.route(f"via {gateways[11]} mtu lock 1300")
        assert longest_frame(gateways.peer, go_on) == 1300
    assert httpd.counters()["drop_over_route_mtu"] > 0


def test_ipv6_keeps_to_an_mtu_of_its_own(testbed, start_httpd, site):
    sysctl(testbed.dut, "ipv6/conf/dut0/mtu", 1400)
    start_httpd(site)
    for family, mtu in ((4, 1500), (6, 1400)):
        with download(testbed.peer, testbed.dut.address(family), site / "medium") as go_on:
            assert longest_frame(testbed.peer, go_on) == mtu


@veth_only.reads_processes
def test_nothing_is_missed_when_notices_are_lost(testbed, gateways, httpd, site):
    dut, family = gateways.dut, gateways.family
    entry = f"neighbour replace {gateways[12]} dev dut0 nud permanent lladdr"
    # More of these get through than are read at a time, so the last come after the loss is known.
    wrong = [f"{entry} 02:00:00:00:00:{77 + n % 2}" for n in range(4000)]
    right = [f"{entry} 02:00:00:00:aa:12", f"route replace {gateways.far} via {gateways[12]}"]
    right += [f"address add {on_link(family, 0, 50)} dev dut0"]
    (testbed.scratch / "batch").write_text("\n".join(wrong + right))

    with gateways.download(site / "medium") as go_on:
        assert httpd.counters()["netlink_overruns"] == 0
        with paused(httpd.process):
            go_on(wait=False)
            ip(dut, f"-batch {testbed.scratch / 'batch'}")
            gateways.remove(11)
    assert httpd.counters()["netlink_overruns"] == 1
    with download(testbed.peer, address(family, 0, 50), site / "medium"):
        pass
