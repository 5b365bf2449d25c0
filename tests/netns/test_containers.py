"""A server in namespaces like a container's: its own network, mounts and processes."""

import os
import re
import signal
from pathlib import Path

import pytest

import veth_only
from deployed import (
    add_macvlan,
    as_user,
    assert_unprivileged,
    httpd_command,
    public_site,
    start_listening,
    unused_uid,
)
from pillion_lab.kernel_tcp import KernelTcpWatch
from pillion_lab.programs import find_program
from transfers import assert_curl_fetches

pytestmark = [
    pytest.mark.commands("bwrap", "curl", "prlimit", "setpriv", "unshare"),
    pytest.mark.kernel_tcp(connections=0),
]


def container(program, root):
    """It has no /etc, /run or /tmp. Its /sys is the fresh one of `ip netns exec`, read-only."""
    words = ["bwrap", "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"]
    for directory in ("/usr", "/bin", "/lib", "/lib64", "/sys"):
        words += ["--ro-bind-try", directory, directory]
    words += ["--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    return [*words, "--ro-bind", program, "/httpd", "--ro-bind", root, "/www"]


@pytest.mark.parametrize("device", ["veth", "macvlan"])
@veth_only.reads_processes
def test_a_server_is_a_containers_first_process(build, testbed, device):
    host = testbed.dut if device == "veth" else add_macvlan(testbed, 11)
    kernel = KernelTcpWatch(host)
    uid, root = unused_uid(), public_site(testbed)
    command = [*container(find_program("pillion-httpd", build), root), *as_user(uid), "/httpd"]
    command += ["--dev", host.interface.name, "--root", "/www", "--port", 8080]
    outside = start_listening(host, command)
    server = int(Path(f"/proc/{outside.pid}/task/{outside.pid}/children").read_text())

    assert " - bpf " not in Path(f"/proc/{server}/mountinfo").read_text()
    assert_unprivileged(server, uid)
    assert host.xdp_program().mode == ("native" if device == "veth" else "generic")
    for family in (4, 6):
        url = host.url("/medium", port=8080, family=family)
        assert_curl_fetches(testbed.peer, url, root / "medium")
    kernel.verify()
    assert "warning" not in outside.stderr

    os.kill(server, signal.SIGTERM)
    assert outside.wait() == 0
    assert host.xdp_program() is None


def test_a_user_namespace_is_named_as_the_obstacle(build, testbed):
    script = 'ip link add own0 up type veth; exec "$@"'
    command = ["unshare", "--map-root-user", "--net", "sh", "-ec", script, "sh"]
    result = testbed.dut.run(command + httpd_command(build, testbed, device="own0"), check=False)
    assert result.returncode == 1
    assert re.search("only in the initial user namespace, so run it there", result.stderr)
