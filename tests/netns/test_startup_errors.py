"""A start that cannot succeed names the cause and the cure, exits with 1 and changes nothing."""

import ctypes
import mmap
import re
import socket
import struct
from contextlib import contextmanager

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


@pytest.mark.parametrize("keyword", ["xdpdrv", "xdpgeneric"])
def test_someone_elses_xdp_program(build, testbed, assert_refused, keyword):
    foreign = build / "tests/netns/foreign.bpf.o"
    testbed.dut.run(["ip", "link", "set", "dut0", keyword, "object", foreign, "section", "xdp"])
    assert_refused(cause="XDP program 'foreign'", cure=f"ip link set dev dut0 {keyword} off")


def test_a_second_server_leaves_the_first_serving(testbed, httpd, assert_refused):
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_refused(cause="another Pillion program", cure="stop it")
        assert_serves(connection)
