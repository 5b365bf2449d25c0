"""libpillion's calls, through the shared library. The cases are in api/."""

import pytest

from pillion_lab.namespace import NAMESPACE_DIRECTORY
from pillion_lab.programs import find_program


def run_group(group, build, testbed, xdp_mode):
    dut, peer = testbed.dut, testbed.peer
    command = [find_program("tests/netns/api/api-test", build), group, dut.interface.name, xdp_mode]
    command += [NAMESPACE_DIRECTORY / peer.namespace]
    command += [host.address(family) for host in (dut, peer) for family in (4, 6)]
    assert "[  PASSED  ]" in dut.run(command, timeout=120).stderr


@pytest.mark.parametrize(
    "group",
    [
        "streams",
        "events",
        # Two attempts are refused over loopback.
        pytest.param("outgoing", marks=[pytest.mark.kernel_tcp(connections=2), pytest.mark.slow]),
        # Here and below, both ends of each connection over loopback count.
        pytest.param("kernel-streams", marks=pytest.mark.kernel_tcp(connections=34)),
        # Linux sees segments for ports that are not ours, and one refused attempt over loopback.
        pytest.param("listeners", marks=pytest.mark.kernel_tcp(connections=1)),
        # Peers outlive the stack, and their last segments reach Linux.
        pytest.param("lifetime", marks=[pytest.mark.kernel_tcp(connections=0), pytest.mark.slow]),
    ],
)
def test_api(group, build, testbed, xdp_mode):
    run_group(group, build, testbed, xdp_mode)


@pytest.mark.parametrize(
    "group",
    [
        "sets",
        pytest.param("options", marks=pytest.mark.kernel_tcp(connections=6)),
        pytest.param("timeouts", marks=[pytest.mark.kernel_tcp(connections=8), pytest.mark.slow]),
    ],
)
def test_api_where_the_xdp_mode_plays_no_part(group, build, testbed):
    run_group(group, build, testbed, "native")
