"""The three configuration formats. No test here needs a network or a privilege."""

import os
import subprocess

import pytest

from pillion_lab.programs import find_program

MAIN, ROUTES, ARP = "mtcp.conf", "config/route.conf", "config/arp.conf"
FILES = {
    MAIN: """\
io = dpdk
# Where it runs
num_cores = 1
num_mem_ch = 4

port = lo
max_concurrency = 16000
rcvbuf = 16384
sndbuf = 2048
tcp_timeout = 300
tcp_timewait = 0
stat_print = dpdk0
""",
    ROUTES: "ROUTES 2\n# The second is the gateway\n198.19.0.7/24 lo\n198.18.0.254/0 lo\n",
    ARP: "ARP_ENTRY 2\n198.18.0.7/32 02:00:00:00:0A:07\n\n198.19.0.0/24 2:0:0:0:0:1\n",
}
MEANING = """\
cores 1
ids 16000
buffers 10000
rcvbuf 16384
sndbuf 2048
timewait 0
timeout 300000
io 0
xdp 0
cc 0
multiprocess 0
statistics 1
port lo
route 198.19.0.7/24
route 198.18.0.254/0
neighbour 198.18.0.7/32 02:00:00:00:0a:07
neighbour 198.19.0.0/24 02:00:00:00:00:01
"""
SPELLINGS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: "\t" + text.replace(" ", "\t").replace("\n", "\t\n"),
    "trailing comments": lambda text: text.replace("\n", " # caf\u00e9 = 1\n"),
    "attached comments": lambda text: text.replace("\n", "#x\n"),
    "long comments": lambda text: text.replace("\n", f" #{'x ' * 2000}\n"),
    "no final newline": lambda text: text.rstrip("\n"),
    "no spaces": lambda text: text.replace(" = ", "="),
    "no equals signs": lambda text: text.replace(" = ", " "),
}


@pytest.fixture
def run(build, tmp_path):
    def run_with(files, program="mtcp-show-configuration", *arguments):
        (tmp_path / "config").mkdir(exist_ok=True)
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        command = [find_program(f"tests/mtcp/{program}", build), MAIN, *arguments]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False
        )

    return run_with


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_changes_nothing(run, spelling):
    result = run({name: SPELLINGS[spelling](text) for name, text in FILES.items()})
    assert (result.stdout, result.stderr) == (MEANING, "")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["UTF-16", "UTF-16-LE", "UTF-16-BE", "UTF-32"])
def test_other_encodings_are_refused_by_name(run, name, encoding):
    result = run(FILES | {name: FILES[name].encode(encoding)})
    assert result.returncode == 1
    assert result.stderr.startswith(f"mtcp: {name}:1: ")
    assert encoding[:6] in result.stderr


@pytest.mark.parametrize(
    ("lines", "meaning"),
    [
        ("", [f"cores {os.cpu_count()}", "ids 10000", "rcvbuf 8192", "sndbuf 8192"]),
        ("sndbuf = 146000", ["rcvbuf 146000"]),
        ("rcvbuf = 64\nrcvbuf = 6291456", ["rcvbuf 6291456", "sndbuf 6291456"]),
        ("tcp_timeout = -1\ntcp_timewait = 30", ["timeout -1", "timewait 30000"]),
        ("tcp_timeout = 45s", ["timeout 45000"]),
        ("multiprocess = 0 master", ["multiprocess 0"]),
        ("multiprocess = 1", ["multiprocess 1"]),
        ("core_mask = 0000000A0", ["cpu 5", "cpu 7", "cores 2"]),
        ("port = dpdk0\nport = lo:1 lo", ["port lo"]),
        ("port = dpdk0\nio = kernel", ["io 1"]),
        ("io = kernel\nio = afxdp\nxdp = generic\ncc = reno", ["io 0", "xdp 2", "cc 1"]),
        ("io = onvm\nonvm_serv = 1\nonvm_inst = 1\nonvm_dest = 2", ["io 0"]),
        ("io = netmap\nnum_tx_desc = 512\nnum_rx_desc = 128", ["io 0"]),
    ],
)
def test_what_keys_mean(run, lines, meaning):
    result = run({MAIN: f"port = lo\n{lines}\n"})
    assert set(meaning) <= set(result.stdout.splitlines()), result.stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (MAIN, "rcvbuff = 8192", 'unknown key "rcvbuff"'),
        (MAIN, "Port = lo", "write it as port"),
        (MAIN, "\x1b[2J = 1", r'unknown key "\x1b[2J"'),
        (MAIN, "sndbuf = # none", "sndbuf has no value"),
        (MAIN, "sndbuf = many", "give a whole number"),
        (MAIN, "sndbuf = 128k", "give a whole number"),
        (MAIN, "max_concurrency = 10,000", "give a whole number"),
        (MAIN, "max_concurrency = 10 000", "give a whole number"),
        (MAIN, "sndbuf = 128 KB", "give a whole number"),
        (MAIN, "rcvbuf = 63", "from 64 to"),
        (MAIN, "max_concurrency = 99999999999999999999", "from 1 to"),
        (MAIN, "num_cores = 0", "from 1 to 256"),
        (MAIN, "io = rdma", "choose one of kernel, afxdp, dpdk"),
        (MAIN, "xdp = fast", "choose one of auto, native, generic"),
        (MAIN, "cc = bbr", "choose one of cubic, reno"),
        (MAIN, "core_mask = 0xG", "hexadecimal"),
        (MAIN, "port = lo dpdk7", 'no interface is named "dpdk7"'),
        (ROUTES, "198.19.0.0/24 lo", 'expected "ROUTES N"'),
        (ROUTES, "ROUTES 65", "up to 64"),
        (ROUTES, "ROUTES 1\n198.19.0.0/24", "ADDRESS/PREFIX INTERFACE"),
        (ROUTES, "ROUTES 1\n198.19.0.0/33 lo", "/0 to /32"),
        (ROUTES, "ROUTES 1\n198.19.0/24 lo", "not an IPv4 address"),
        (ROUTES, "ROUTES 1\n0.0.0.0/0 lo", "put its address before"),
        (ROUTES, "ROUTES 2\n198.18.0.254/0 lo\n198.19.0.0/24 lo", "put the /0 entry last"),
        (ARP, "ARP_ENTRY 1025", "up to 1024"),
        (ARP, "ARP_ENTRY 1\n198.18.0.7 02:00:00:00:00:07", "needs a prefix length"),
        (ARP, "ARP_ENTRY 1\n198.18.0.7/32 02:00:00:00:07", "not a MAC address"),
        (ARP, "ARP_ENTRY 1\n198.18.0.7/32 02:00:00:00:00:07:08", "not a MAC address"),
        (ARP, "ARP_ENTRY 1" + "\n198.18.0.7/32 02:00:00:00:00:07" * 2, "more entries than the 1"),
    ],
)
def test_a_bad_line_is_refused_with_its_place_and_cause(run, name, text, cause):
    text = f"# The last line is bad\n\n{text}\n"
    result = run(FILES | {name: text.replace("\n", "\r\n")})
    assert result.returncode == 1
    assert result.stderr.startswith(f"mtcp: {name}:{len(text.splitlines())}: ")
    assert cause in result.stderr


def test_a_route_may_name_its_port_with_a_suffix(run):
    result = run({MAIN: "port = lo:1", ROUTES: "ROUTES 1\n198.19.0.0/24 lo:1\n"})
    assert (result.stdout.splitlines()[-1], result.stderr) == ("route 198.19.0.0/24", "")


def test_a_route_for_a_port_that_was_renamed_is_kept_with_a_notice(run):
    result = run(FILES | {ROUTES: "ROUTES 1\n198.19.0.0/24 dpdk0\n"})
    assert "route 198.19.0.0/24\n" in result.stdout
    assert f'{ROUTES}:2: no interface is named "dpdk0", so the route is for lo' in result.stderr


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "cannot read mtcp.conf: No such file"),
        ({MAIN: ""}, "mtcp.conf names no interface"),
        ({MAIN: "io = kernel\nnum_cores = 2"}, ":2: num_cores is 2, but the program asks for 1"),
        ({MAIN: "io = kernel", ARP: "nonsense"}, f"{ARP}:1: "),
    ],
)
def test_init_fails_and_says_why(run, files, cause):
    result = run(files, "mtcp-echo", "1", "serve", "0", "0")
    assert result.returncode == 1
    assert cause in result.stderr
