"""A start that cannot succeed names the cause and the cure, exits with 1 and changes nothing."""

import ctypes
import json
import mmap
import re
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

from pillion_lab.programs import find_program
from transfers import assert_serves

pytestmark = pytest.mark.commands("ethtool", "ss")

PORT = 8080

# From linux/if_xdp.h; Python's socket module knows none of them.
AF_XDP = 44
SOL_XDP = 283
XDP_RX_RING, XDP_UMEM_REG, XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING = 2, 4, 5, 6


def state_of(host):
    """Flags, MTU, XDP program, addresses, offloads and listeners."""
    script = f"""
        ip -details link show | sed -E 's/NO-CARRIER,|,LOWER_UP| state [A-Z]+//g'
        ip -oneline address show scope global
        ethtool --show-offload {host.interface.name}
        ss -Hltn
    """
    return host.run(["sh", "-ec", script]).stdout


@pytest.fixture
def assert_refused(build, testbed, site, xdp_mode):
    def check(*, cause, cure, device=testbed.dut.interface.name, through=(), port=PORT):
        before = state_of(testbed.dut)
        command = [*through, find_program("pillion-httpd", build), "--dev", device]
        command += ["--root", site, "--port", port, "--xdp", xdp_mode]
        result = testbed.dut.run(command, check=False, timeout=20)
        assert result.returncode == 1, result.stderr
        assert result.stdout == ""
        assert re.search(cause, result.stderr)
        assert re.search(cure, result.stderr)
        assert "listening on" not in result.stderr
        assert state_of(testbed.dut) == before

    return check


@contextmanager
def queue_taken(host):
    """Binds an AF_XDP socket to the interface's first queue."""
    index = int(host.run(["cat", f"/sys/class/net/{host.interface.name}/ifindex"]).stdout)
    with mmap.mmap(-1, 16 * 4096) as umem, host.socket(AF_XDP, socket.SOCK_RAW) as holder:
        start = ctypes.addressof(ctypes.c_char.from_buffer(umem))
        holder.setsockopt(SOL_XDP, XDP_UMEM_REG, struct.pack("QQII", start, len(umem), 4096, 0))
        for ring in (XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING, XDP_RX_RING):
            holder.setsockopt(SOL_XDP, ring, 16)
        address = struct.pack("HHIII", AF_XDP, 0, index, 0, 0)
        assert ctypes.CDLL(None).bind(holder.fileno(), address, len(address)) == 0
        yield


def test_unknown_interface(assert_refused):
    assert_refused(device="nosuch0", cause="nosuch0", cure="ip (-br )?link")


def test_interface_down(testbed, assert_refused):
    testbed.dut.run(["ip", "link", "set", "dut0", "down"])
    assert_refused(cause="dut0 is down", cure="ip link set (dev )?dut0 up")


@pytest.mark.parametrize("address", ["0.0.0.0", "198.18.0.1", "fd00::1"])
def test_port_in_use(testbed, assert_refused, address):
    with testbed.dut.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as holder:
        holder.bind((address, PORT))
        holder.listen()
        assert_refused(cause=f"{PORT}.* in use", cure="another port")


@pytest.mark.commands("setpriv")
@pytest.mark.parametrize(
    ("dropped", "named"),
    [
        ("-all,+dac_override", "CAP_"),  # the checkout may be in a private home
        ("-net_raw", "CAP_NET_RAW"),
        ("-net_admin,-sys_admin", "CAP_NET_ADMIN"),
        ("-bpf,-sys_admin", "CAP_BPF"),
        ("-net_bind_service", "CAP_NET_BIND_SERVICE"),
    ],
)
def test_missing_privileges(assert_refused, dropped, named):
    through = ["setpriv", f"--bounding-set={dropped}", "--inh-caps=-all"]
    assert_refused(through=through, port=80, cause=named, cure="root|setcap")


@pytest.mark.slow
def test_too_little_locked_memory(assert_refused):
    through = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock"]
    assert_refused(through=through, cause="at least 262144 bytes.* 65536", cure="CAP_IPC_LOCK")


def test_busy_queue(testbed, assert_refused):
    with queue_taken(testbed.dut):
        assert_refused(cause="queue 0 of dut0 is busy", cure="Stop the program")


def frames_counted(host):
    """By foreign.bpf.c, as the program that is attached."""

    def bpftool(*words):
        return json.loads(host.run(["bpftool", "--json", *words]).stdout)

    [counts] = bpftool("prog", "show", "id", host.xdp_program().id)["map_ids"]
    return bpftool("map", "dump", "id", counts)[0]["formatted"]["value"]


@pytest.mark.commands("bpftool", "ping")
@pytest.mark.parametrize("keyword", ["xdpdrv", "xdpgeneric"])
def test_someone_elses_xdp_program(build, testbed, assert_refused, keyword):
    dut, foreign = testbed.dut, build / "tests/netns/foreign.bpf.o"
    dut.run(["ip", "link", "set", "dut0", keyword, "object", foreign, "section", "xdp"])
    assert_refused(
        cause=rf"XDP program 'foreign' \(id {dut.xdp_program().id},",
        cure=f"ip link set dev dut0 {keyword} off",
    )
    before = frames_counted(dut)
    testbed.peer.run(["ping", "-c", 1, dut.address()])
    assert frames_counted(dut) > before


@pytest.mark.commands("xdp-loader")
@pytest.mark.parametrize("xdp_mode", ["native"])
def test_libxdps_dispatcher(testbed, assert_refused):
    # Attached by hand and empty, since not every kernel lets libxdp put programs behind it.
    [dispatcher] = Path("/usr/lib").glob("*/bpf/xdp-dispatcher.o")
    attach = ["ip", "link", "set", "dut0", "xdpdrv", "object", dispatcher]
    testbed.dut.run([*attach, "program", "xdp_dispatcher"])
    cause = rf"XDP program 'xdp_dispatcher' \(id {testbed.dut.xdp_program().id},"
    assert_refused(cause=cause, cure="xdp-loader unload dut0 --all")


@pytest.mark.commands("xdp-loader", "unshare")
@pytest.mark.parametrize("xdp_mode", ["native"])
def test_a_program_that_libxdp_loaded(build, testbed, assert_refused):
    """Behind the dispatcher where the kernel allows that, and otherwise alone."""
    dut, foreign = testbed.dut, build / "tests/netns/foreign.bpf.o"
    # The shell stays, since the mount, and so libxdp's pins, last no longer.
    script = (
        'mount -t bpf bpf /sys/fs/bpf && xdp-loader load dut0 "$0" && echo loaded && exec sleep 600'
    )
    dut.start(["unshare", "--mount", "sh", "-c", script, foreign]).wait_for_line("loaded")
    cause = rf"XDP program '(xdp_dispatcher|foreign)' \(id {dut.xdp_program().id},"
    assert_refused(cause=cause, cure="remove it with")


def test_a_second_server_leaves_the_first_serving(testbed, httpd, assert_refused):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        holder = rf"'pillion-httpd' \(pid {httpd.process.pid}\), holds all queues"
        assert_refused(cause=f"queue 0 of dut0 is busy.*{holder}", cure="stop it.*--queues")
        assert_serves(connection)
