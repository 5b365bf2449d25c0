"""Devices that make an attach go otherwise than planned. They need a guest of their own."""

import json
import re
from contextlib import contextmanager

import pytest

from deployed import httpd_command, public_site, start_listening
from operating import Operator
from pillion_lab.errors import LabError
from pillion_lab.kernel_tcp import KernelTcpWatch
from pillion_lab.nginx import Nginx
from pillion_lab.testbed import LinkOptions
from pillion_lab.vm.qemu import Nic
from pillion_lab.vm.testbed import guest_testbed
from queue_load import GUEST_CPUS, assert_new_clients_are_served, counters_by_worker

NICS = {
    "eight pairs": Nic("virtio", queues=8),
    "fixed offloads": Nic("virtio", properties=("ctrl_guest_offloads=off",)),
    "e1000": Nic("e1000"),
}

pytestmark = pytest.mark.guest(nics=("virtio",))


@pytest.fixture
def plugged(privileged, build, guests, platform):
    @contextmanager
    def plug(name, queues=1):
        guest = guests.get(platform.kernel, tuple(NICS.values()))
        with guest_testbed(guest, LinkOptions(queues=queues), [list(NICS).index(name)]) as testbed:
            watch = KernelTcpWatch(testbed.dut)
            yield testbed
            watch.verify(connections=0)
            testbed.finish_processes()

    return plug


@pytest.mark.commands("nginx")
def test_queues_that_the_attach_adds_lose_no_connection(build, plugged):
    with plugged("eight pairs", queues=4) as testbed:
        dut, operator, queues = testbed.dut, Operator(build, testbed.dut), 4 + GUEST_CPUS
        server = start_listening(dut, httpd_command(build, testbed, "--cores", 4))
        assert operator.program()["queues"] == list(range(queues))
        for _ in range(4):
            assert_new_clients_are_served(testbed, 250)
        assert sum(counters_by_worker(operator)("connections_accepted")) == 1000
        statistics = dut.run(["ethtool", "--statistics", "dut0"]).stdout
        assert len(re.findall(r"\d_xdp_redirects: [1-9]", statistics)) == queues
        assert server.stop() == 0

        nginx = Nginx(testbed.peer, public_site(testbed), testbed.scratch)
        command = [dut.program("pillion-load", build), "--dev", "dut0", "--json", "--cores", 4]
        command += ["-c", 100, "-n", 1000, "--close", "--timeout", 60, nginx.url("/small")]
        result = dut.run(command, timeout=120)
        assert f"{queues} queues" in result.stderr
        report = json.loads(result.stdout)
        assert (report["requests"], report["errors"]) == (1000, 0)


def test_a_refusal_of_native_mode_is_quoted(build, plugged):
    for nic, words in (
        ("e1000", "driver does not support XDP in native mode"),
        ("fixed offloads", "Can't set XDP while host is implementing GRO_HW/CSUM"),
    ):
        with plugged(nic) as testbed:
            dut = testbed.dut
            refusal = dut.run(httpd_command(build, testbed, "--xdp", "native"), check=False)
            assert refusal.returncode == 1
            assert words in refusal.stderr
            assert dut.xdp_program() is None

            server = start_listening(dut, httpd_command(build, testbed))
            assert words in server.wait_for_line("using generic XDP on dut0")
            assert "generic XDP, copy mode" in Operator(build, dut).run("status").stdout
            assert_new_clients_are_served(testbed)
            if nic == "fixed offloads":
                # Linux's own complaint about any generic program on such a device.
                with pytest.raises(LabError, match="failed to disable GRO_HW") as warning:
                    dut.check_health()
                assert str(warning.value).count("WARNING:") == 1
