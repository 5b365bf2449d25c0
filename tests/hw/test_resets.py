"""Downloads go on through whatever makes a driver rebuild its rings."""

import pytest

from operating import Operator
from pillion_lab.vm.qemu import pci_address
from pillion_lab.waiting import wait_until
from queue_load import (
    assert_mode,
    assert_new_clients_are_served,
    assert_no_frame_is_missing,
    downloads,
    make_site,
)

# igb rebuilds everything for each. virtio-net resets a queue to resize it, and keeps the rest.
RESETS = {
    "smaller rings": "ethtool --set-ring dut0 rx 128 tx 128",
    "larger rings": "ethtool --set-ring dut0 rx 512 tx 256",
    "a smaller MTU": "ip link set dut0 mtu 1400",
    "a larger MTU": "ip link set dut0 mtu 1500",
    "down and up": "ip link set dut0 down && ip link set dut0 up",
}


def first_nic(platform, guest):
    return [nic.model for nic in guest.options.nics].index(platform.nic)


def await_carrier(dut, wanted):
    wait_until(lambda: int(dut.read("/sys/class/net/dut0/carrier")) == wanted, "the carrier", 30)


@pytest.mark.guest
@pytest.mark.ci(kernels=("newest",), nics=("virtio",))
@pytest.mark.parametrize("xdp_mode", ["native"])
@pytest.mark.kernel_tcp(connections=0)
@pytest.mark.link(queues=2)
def test_downloads_outlast_resets_and_the_server_ends_with_its_device(
    build, platform, testbed, start_httpd
):
    dut, guest = testbed.dut, testbed.dut.guest
    nic = first_nic(platform, guest)
    dut.run(["sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/dut0/keep_addr_on_down"])
    httpd = start_httpd(make_site(testbed), "--cores", 2)
    with downloads(testbed) as assert_go_on:
        for name, command in RESETS.items():
            dut.run(["sh", "-c", command])
            assert_go_on(name)
        for up in (False, True):
            guest.monitor("set_link", name=f"nic{nic}", up=up)
            await_carrier(dut, up)
        assert_go_on("the cable was pulled")
    assert_new_clients_are_served(testbed)
    assert_mode(Operator(build, dut), platform, range(2))
    assert_no_frame_is_missing(httpd)

    if platform.nic == "virtio":
        # Linux never finishes removing one that has added queues for a native XDP program.
        httpd.stop()
        httpd = start_httpd(testbed.scratch, "--xdp", "generic")
    with downloads(testbed):
        unbind = 'echo "$0" >"/sys/bus/pci/devices/$0/driver/unbind"'
        guest.machine.run(["sh", "-c", unbind, pci_address(nic)])
        assert httpd.process.wait() == 1
    assert httpd.process.stderr.count("dut0 was deleted") == 1
