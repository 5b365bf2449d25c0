"""libpillion's calls, through the shared library. The cases are in api/."""

from collections import Counter

import pytest

import veth_only
from pillion_lab.namespace import NAMESPACE_DIRECTORY
from pillion_lab.programs import find_program


def add_second_link(dut, peer):
    """As api/rig.h describes it."""
    dut.run(
        ["ip", "link", "add", "other", "type", "veth", "peer", "other", "netns", peer.namespace]
    )
    for number, host in enumerate((dut, peer), 1):
        host.run(["ip", "address", "add", f"198.19.1.{number}/24", "dev", "other"])
        host.run(["ip", "address", "add", f"fe80::{number}/64", "dev", "other", "nodad"])
        host.run(["ip", "link", "set", "other", "up"])


def run_group(group, build, testbed, xdp_mode, through=()):
    dut, peer = testbed.dut, testbed.peer
    if group in ("elsewhere", "port-space"):
        add_second_link(dut, peer)
    command = [find_program("tests/netns/api/api-test", build), group, dut.interface.name, xdp_mode]
    command += [NAMESPACE_DIRECTORY / peer.namespace, peer.interface.name]
    command += [host.address(family) for host in (dut, peer) for family in (4, 6)]
    assert "[  PASSED  ]" in dut.run([*through, *command], timeout=120).stderr


@pytest.mark.parametrize(
    "group",
    [
        "streams",
        "events",
        # Two attempts are refused over loopback.
        pytest.param("outgoing", marks=[pytest.mark.kernel_tcp(connections=2), pytest.mark.slow]),
        # Here and below, both ends of each connection over loopback count.
        pytest.param("kernel-streams", marks=pytest.mark.kernel_tcp(connections=40)),
        # Linux sees segments for ports that are not ours, and one refused attempt over loopback.
        pytest.param("listeners", marks=pytest.mark.kernel_tcp(connections=1)),
        # Peers outlive the stack, and their last segments reach Linux.
        pytest.param("lifetime", marks=[pytest.mark.kernel_tcp(connections=0), pytest.mark.slow]),
    ],
)
@veth_only.enters_the_peer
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
@veth_only.enters_the_peer
def test_api_where_the_xdp_mode_plays_no_part(group, build, testbed):
    run_group(group, build, testbed, "native")


@pytest.mark.slow
def test_every_way_in_and_out(build, testbed_for_linux, xdp_mode):
    run_group("elsewhere", build, testbed_for_linux, xdp_mode)


@pytest.mark.parametrize(
    "group",
    [
        "shared-listeners",
        "port-space",
        pytest.param("ports", marks=pytest.mark.slow),
        pytest.param("multitude", marks=pytest.mark.slow),
        pytest.param("churn", marks=pytest.mark.slow),
    ],
)
def test_api_beside_linux(group, build, testbed_for_linux):
    run_group(group, build, testbed_for_linux, "native")


@pytest.mark.parametrize(
    "group",
    [
        "streams",
        "events",
        "sets",
        "options",
        "listeners",
        "shared-listeners",
        "lifetime",
        "kernel-sleep",
        pytest.param("outgoing", marks=pytest.mark.slow),
        pytest.param("timeouts", marks=pytest.mark.slow),
    ],
)
def test_api_on_kernel_sockets(group, build, testbed_for_linux):
    run_group(group, build, testbed_for_linux, "kernel")


@pytest.mark.commands("strace")
@pytest.mark.unsanitized("LeakSanitizer does not work under strace")
def test_kernel_sockets_make_the_system_calls_of_an_epoll_server(
    build, testbed_for_linux, tmp_path
):
    trace = tmp_path / "trace"
    strace = ["strace", "-o", trace, "-e", "/poll|recv|send"]
    run_group("round-trips", build, testbed_for_linux, "kernel", strace)
    calls = Counter(line.partition("(")[0] for line in trace.read_text().splitlines())
    rounds = 200
    assert calls["recvfrom"] == rounds
    # The standby, which is not traced, sends the last reply and any after which we are held up.
    assert rounds / 2 < calls["sendto"] <= rounds
    assert rounds <= sum(count for name, count in calls.items() if "poll" in name) < rounds + 20
