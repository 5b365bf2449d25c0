"""libmtcp's calls against Linux's TCP, through the shared library. The cases are in cases/."""

import pytest

from pillion_lab.namespace import NAMESPACE_DIRECTORY
from pillion_lab.programs import find_program


def run_group(group, io, build, testbed):
    dut, peer = testbed.dut, testbed.peer
    configuration = testbed.scratch / "mtcp.conf"
    configuration.write_text(f"io = {io}\nport = {dut.interface.name}\nnum_cores = 1\n")
    command = [find_program("tests/mtcp/mtcp-cases", build), group, configuration]
    command += [NAMESPACE_DIRECTORY / peer.namespace, dut.address(), peer.address()]
    assert "[  PASSED  ]" in dut.run(command, timeout=120).stderr


# Peers outlive listeners and stacks, and their last segments reach Linux.
@pytest.mark.kernel_tcp(connections=0)
@pytest.mark.parametrize(
    "group",
    [
        "programs",
        "sockets",
        "epoll",
        "blocking",
        "pipes",
        pytest.param("signals", marks=pytest.mark.slow),
        pytest.param("timeouts", marks=pytest.mark.slow),
    ],
)
def test_calls(group, build, testbed):
    run_group(group, "dpdk", build, testbed)


@pytest.mark.parametrize(
    "group",
    [
        pytest.param("programs", marks=pytest.mark.kernel_tcp(connections=78)),
        pytest.param("sockets", marks=pytest.mark.kernel_tcp(connections=14)),
        pytest.param("epoll", marks=pytest.mark.kernel_tcp(connections=24)),
        pytest.param("blocking", marks=pytest.mark.kernel_tcp(connections=10)),
    ],
)
def test_calls_on_kernel_sockets(group, build, testbed):
    run_group(group, "kernel", build, testbed)
