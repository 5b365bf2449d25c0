"""A real driver's queues come and go: by `ethtool -L`, and with the XDP program."""

import pytest

from operating import Operator
from pillion_lab.waiting import wait_until
from queue_load import GUEST_CPUS, assert_new_clients_are_served

pytestmark = pytest.mark.parametrize("xdp_mode", ["native"])


def set_channels(dut, count):
    return dut.run(["ethtool", "--set-channels", "dut0", "combined", count], check=False)


def assert_queues_are_given_back(dut):
    """The kernel releases a socket's queue later, and then warns if it cannot."""
    wait_until(lambda: set_channels(dut, 2).returncode == 0, "the driver to be free of XDP")
    wait_until(lambda: set_channels(dut, 1).returncode == 0, "the sockets to be released")
    dut.check_health()


@pytest.mark.guest(kernels=("newest",), nics=("virtio",))
@pytest.mark.ci(kernels=("newest",), nics=("virtio",))
@pytest.mark.kernel_tcp(connections=0)
def test_queues_that_go_with_the_program_are_never_zero_copy(build, testbed, start_httpd, site):
    dut, operator = testbed.dut, Operator(build, testbed.dut)
    httpd = start_httpd(site)
    assert_new_clients_are_served(testbed)
    program = operator.program()
    mode = operator.run("status").stdout
    httpd.process.kill()
    assert_queues_are_given_back(dut)
    assert program["queues"] == list(range(1 + GUEST_CPUS))
    assert (program["zero_copy"], program["zero_copy_queues"]) == (False, [0])
    assert "native XDP, zero-copy on queue 0 and copy mode on the rest" in mode
    assert "native XDP, zero-copy below queue 1 (the driver added" in httpd.process.stderr

    # Here the queues were added before the program came, and go while it runs.
    operator.run("attach", "--xdp", "native")
    command = [dut.program("pillion-httpd", build), "--dev", "dut0", "--root", site]
    refusal = dut.run([*command, "--zero-copy"], check=False)
    assert refusal.returncode == 1
    assert "adds queues from 1 on for XDP, where zero-copy can crash" in refusal.stderr
    httpd = start_httpd(site, "--cores", 2)
    assert_new_clients_are_served(testbed)
    assert operator.program()["zero_copy_queues"] == [0]
    operator.run("detach", "--force")
    httpd.process.wait_for_line("the pipeline was detached")
    httpd.stop()
    assert_queues_are_given_back(dut)
