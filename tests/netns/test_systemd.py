"""The unit's restrictions, held against what a real run of its command does."""

import os
import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import veth_only
from deployed import as_user, assert_serves_anew, httpd_command, public_site, unused_uid
from pillion_lab.programs import find_program
from transfers import assert_curl_fetches

# What ProtectKernelLogs, ProtectKernelModules, ProtectKernelTunables, ProtectProc, PrivateDevices
# and PrivateTmp hide, by systemd.exec(5).
HIDDEN = re.compile(
    r"/proc/(\d|kmsg|kallsyms|kcore)|(/usr)?/lib/modules|(/var)?/tmp/"
    r"|/dev/(?!null|zero|full|u?random|tty$)"
)
CHANGES_FILES = re.compile(
    r"^\d+ +(?:open.*O_(?:WRONLY|RDWR|CREAT)|mkdir|rename|unlink|link|symlink|mknod).*", re.M
)


@pytest.fixture
def unit(build):
    text = (build / "systemd/pillion-httpd@.service").read_text()
    return dict(re.findall(r"^(\w+)=(.*)", text, re.M))


@pytest.fixture(params=["path", "abstract"])
def manager(request, testbed):
    """A socket like systemd's, and its name for NOTIFY_SOCKET."""
    path = testbed.scratch / "notify"
    with testbed.dut.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.settimeout(30)
        if request.param == "abstract":
            listener.bind("\0notify")
            yield listener, "@notify"
        else:
            listener.bind(str(path))
            path.chmod(0o777)
            yield listener, str(path)


def system_calls(names):
    """Expands groups such as @system-service."""
    listing = subprocess.check_output(
        ["systemd-analyze", "syscall-filter"], text=True, stderr=subprocess.DEVNULL
    )
    groups = {
        name: re.findall(r"^ +([@\w-]+)$", members, re.M)
        for name, members in re.findall(r"^(@\S+)\n((?: +.*\n)*)", listing, re.M)
    }

    def expand(name):
        return set().union(*map(expand, groups[name])) if name.startswith("@") else {name}

    return set().union(*map(expand, names))


def test_the_server_says_when_it_is_ready_and_when_it_stops(build, testbed, manager):
    listener, name = manager
    command = httpd_command(build, testbed, "--user", unused_uid())
    server = testbed.dut.start(command, env={"NOTIFY_SOCKET": name})
    assert listener.recv(100) == b"READY=1"
    assert_serves_anew(testbed.peer, testbed.dut.address())
    assert server.stop() == 0
    assert listener.recv(100) == b"STOPPING=1"


@pytest.mark.parametrize("name", ["@nobody-listens", "/" + "long" * 30])
def test_a_manager_out_of_reach_is_only_a_warning(build, testbed, name):
    server = testbed.dut.start(httpd_command(build, testbed), env={"NOTIFY_SOCKET": name})
    assert "NOTIFY_SOCKET" in server.wait_for_line("cannot send READY=1")
    assert_serves_anew(testbed.peer, testbed.dut.address())


@pytest.mark.commands("curl", "prlimit", "setpriv", "strace", "systemd-analyze")
@pytest.mark.unsanitized("the sanitizers make system calls of their own, and cannot be traced")
@pytest.mark.kernel_tcp(connections=2)
@pytest.mark.parametrize("manager", ["abstract"], indirect=True)
@veth_only.reads_processes
def test_a_run_keeps_within_the_units_restrictions(build, testbed, unit, manager):
    listener, name = manager
    root, log = public_site(testbed), testbed.scratch / "trace"
    program = find_program("pillion-httpd", build)
    # The second worker has no queue, and so opens a packet socket.
    values = {"%I": ["dut0"], "${ROOT}": [root], "$OPTIONS": ["--cores", 2]}
    arguments = [
        part for word in shlex.split(unit["ExecStart"])[1:] for part in values.get(word, [word])
    ]
    assert unit["AmbientCapabilities"] == unit["CapabilityBoundingSet"]
    granted = unit["AmbientCapabilities"].lower().replace("cap_", "").split()
    command = ["strace", "--follow-forks", "--output", log, *as_user(unused_uid(), granted)]
    tracer = testbed.dut.start([*command, program, *arguments], env={"NOTIFY_SOCKET": name})
    assert listener.recv(100) == b"READY=1"

    for _ in range(20):  # enough for the file to be watched
        assert_serves_anew(testbed.peer, testbed.dut.address(6))
    assert_curl_fetches(testbed.peer, testbed.dut.url("/medium"), root / "medium")
    assert_curl_fetches(testbed.dut, "http://127.0.0.1/medium", root / "medium")
    testbed.dut.run(["ip", "address", "add", "198.18.0.9/24", "dev", "dut0"])
    testbed.dut.run([find_program("pillion", build), "status", "--dev", "dut0"])
    server = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
    os.kill(server, signal.SIGUSR1)
    tracer.wait_for_line('"counters"')
    os.kill(server, signal.SIGTERM)
    assert tracer.wait() == 0
    assert "warning" not in tracer.stderr

    trace = log.read_text().partition(f'execve("{program}"')[2]
    called = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
    assert "bpf" in called
    assert called <= system_calls(unit["SystemCallFilter"].split())
    families = set(re.findall(r" socket(?:pair)?\((\w+)", trace))
    assert families == set(unit["RestrictAddressFamilies"].split())
    assert not re.findall(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC|CLONE_NEW\w+", trace)
    # The file system is read-only, but for /proc, where threads get their names.
    assert not [call for call in CHANGES_FILES.findall(trace) if "/proc/self/task/" not in call]
    paths = re.findall(r'^\d+ +\w+\((?:AT_FDCWD, )?"(/[^"]*)"', trace, re.M)
    assert str(root) in paths
    assert not [path for path in paths if HIDDEN.match(path)]
