"""802.1Q between two real drivers: a server on the VLAN device, and the guard on its parent."""

import json
import socket

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from attached import SMALL_LISTS, SOURCE, blocked
from deployed import httpd_command, public_site
from pillion_lab.guard import Guard
from pillion_lab.httpd import Httpd
from pillion_lab.waiting import wait_until
from second_nic import bring_up, neighbour_in_guest, seen_from
from transfers import assert_curl_fetches

pytestmark = [pytest.mark.guest, pytest.mark.nics(2), pytest.mark.commands("curl")]


def add_vlan(host, number):
    parent = host.interface.name
    host.run(["ip", "link", "add", "vlan7", "link", parent, "type", "vlan", "id", 7])
    view = seen_from(host, name="vlan7", ipv4=f"198.18.7.{number}", ipv6=f"fd00:0:0:7::{number}")
    bring_up(view)
    return view


def drops(guard, address):
    return blocked(guard)[f"{address}/32"]


def passed_with_a_tag(guard):
    [interface] = json.loads(guard.run("stats", "--json", "--interval", 0).stdout)["interfaces"]
    return interface["verdicts"]["xdp_passed_vlan"]["total"]


def assert_no_tag_hides_a_blocked_source(testbed, guard):
    before = drops(guard, SOURCE)
    link = Ether(src=testbed.peer.interface.mac, dst=testbed.dut.interface.mac)
    packet = IP(src=SOURCE, dst="198.18.7.1") / UDP()
    with testbed.peer.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind((testbed.peer.interface.name, 0))
        for head in (link, link / Dot1Q(vlan=7), link / Dot1AD(vlan=7) / Dot1Q(vlan=8)):
            wire.send(bytes(head / packet))
    wait_until(lambda: drops(guard, SOURCE) == before + 3, "three drops")


def test_a_guarded_server_on_a_vlan(build, testbed, platform):
    dut, site = testbed.dut, public_site(testbed)
    (site / "part").write_bytes((site / "medium").read_bytes()[: 1 << 18])
    guard = Guard(dut, build).attach("native", *SMALL_LISTS)
    guard.run("block add", SOURCE)
    vlan = add_vlan(dut, 1)

    dut.run(["ip", "link", "set", "vlan7", "type", "vlan", "reorder_hdr", "off"])
    refusal = dut.run(httpd_command(build, testbed, device="vlan7"), check=False)
    assert refusal.returncode == 1
    assert "reorder_hdr on" in refusal.stderr
    dut.run(["ip", "link", "set", "vlan7", "type", "vlan", "reorder_hdr", "on"])

    server = Httpd(vlan, site, testbed.scratch, xdp_mode="generic", build=build)
    with neighbour_in_guest(testbed) as neighbour:
        client = add_vlan(neighbour, 3)
        # virtio-net cannot strip tags.
        for strips in (True, False) if platform.nic == "igb" else (False,):
            dut.run(["ethtool", "--offload", "dut0", "rxvlan", "on" if strips else "off"])
            before = passed_with_a_tag(guard)
            for family in (4, 6):
                assert_curl_fetches(client, server.url("/part", family), site / "part")
            assert (passed_with_a_tag(guard) == before) == strips
            assert_no_tag_hides_a_blocked_source(testbed, guard)

        guard.run("block add", client.address())
        assert client.run(["curl", "--max-time", 1, server.url("/small")], check=False).returncode
        assert drops(guard, client.address()) > 0
    assert "warning" not in server.process.stderr
