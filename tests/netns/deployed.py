"""Running programs as ordinary users, and reading what their threads may do."""

import functools
import random
import secrets
import subprocess
import sys
from pathlib import Path

from pillion_lab.host import Interface
from pillion_lab.namespace import NamespaceHost
from pillion_lab.programs import build_directory, find_program
from pillion_lab.workspace import Workspace
from transfers import SMALL, assert_serves

FEWEST = ("bpf", "net_admin", "net_raw")  # as_user adds CAP_PERFMON where the kernel needs it
DEFAULT_MEMLOCK = 8 << 20
CAPABILITY_SETS = ("CapEff", "CapPrm", "CapInh", "CapAmb")


def unused_uid():
    """Locked memory is summed for each user, so tests that run at once must not share one."""
    return (1 << 30) + secrets.randbelow(1 << 29)


@functools.cache
def verifier_needs_perfmon():
    script = "import pathlib, sys, pillion_lab.bpf as b; b.BpfObject(pathlib.Path(sys.argv[1]))"
    load = [sys.executable, "-c", script, build_directory() / "bpf/pipeline.bpf.o"]
    without = ["setpriv", "--bounding-set=-perfmon,-sys_admin"]
    result = subprocess.run([*without, *load], capture_output=True, text=True, check=False)
    assert result.returncode == 0 or "BpfError" in result.stderr, result.stderr
    return result.returncode != 0


def as_user(uid, capabilities=FEWEST, memlock=DEFAULT_MEMLOCK):
    """The words to put before a command."""
    if capabilities and verifier_needs_perfmon():
        capabilities = [*capabilities, "perfmon"]
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return [
        *("prlimit", f"--memlock={memlock}"),
        *("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"),
        *(f"--{kind}={granted}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
    ]


def public_site(testbed):
    """A document root with `small` and `medium` (4 MiB), which unlike pytest's anyone may read."""
    root = testbed.scratch / "public"
    if not root.exists():
        root.mkdir()
        (root / "small").write_bytes(SMALL)
        (root / "medium").write_bytes(random.Random(0).randbytes(4 << 20))
        for path in (testbed.scratch, root, *root.iterdir()):
            path.chmod(0o755)
    return root


def httpd_command(build, testbed, *arguments, device="dut0"):
    program = find_program("pillion-httpd", build)
    return [program, "--dev", device, "--root", public_site(testbed), *arguments]


def start_listening(host, command):
    process = host.start(command)
    process.wait_for_line("listening on", timeout=30)
    return process


def assert_serves_anew(host, address, port=80):
    with host.connect(address, port) as connection:
        assert_serves(connection)


def threads_of(pid):
    """Each thread's status in /proc, with every value split into words."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    fields = [[line.partition(":") for line in text.splitlines()] for text in texts]
    return [{name: value.split() for name, _, value in thread} for thread in fields]


def assert_unprivileged(pid, uid, gid=None, groups=()):
    threads = threads_of(pid)
    assert ["pillion-standby"] in [thread["Name"] for thread in threads]
    for thread in threads:
        assert [int(thread[kind][0], 16) for kind in CAPABILITY_SETS] == [0, 0, 0, 0], thread
        assert thread["NoNewPrivs"] == ["1"]
        assert thread["Uid"] == [str(uid)] * 4
        assert thread["Gid"] == [str(uid if gid is None else gid)] * 4
        assert sorted(map(int, thread["Groups"])) == sorted(groups)


def ip_batch(host, *lines):
    host.run(["sh", "-ec", 'printf "%s\\n" "$@" | ip -batch -', "sh", *lines])


def add_macvlan(testbed, number, *options, parent="dut0", own_namespace=True):
    """A host at 198.18.0.NUMBER, whose interface is a macvlan device on the device under test's."""
    name, mac = f"mv{number}", f"02:00:00:00:01:{number:02x}"
    interface = Interface(name, mac, f"198.18.0.{number}", f"fd00::{number}")
    namespace = testbed.dut.namespace
    if own_namespace:
        namespace = Workspace(testbed.scratch).add_namespace(name)
    host = NamespaceHost(namespace, interface, testbed.scratch)
    host.processes = testbed.dut.processes
    creation = ["ip", "link", "add", name, "link", parent, "address", mac, "netns", namespace]
    testbed.dut.run([*creation, *options, "type", "macvlan", "mode", "bridge"])
    host.run(["sh", "-c", f"echo 0 >/proc/sys/net/ipv6/conf/{name}/accept_dad"])
    ip_batch(
        host,
        f"address add {interface.ipv4}/24 dev {name}",
        f"address add {interface.ipv6}/64 dev {name} nodad",
        f"link set {name} up",
        "link set lo up",
    )
    return host
