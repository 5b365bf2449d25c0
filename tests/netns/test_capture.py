"""`pillion capture` shows what a program receives and sends, and neither can harm the other."""

import os
import pty
import random
import re
import select
import signal
import socket
import stat
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

import pcapng
import veth_only
from pillion_lab.programs import find_program
from pillion_lab.queues import send_on_queue
from pillion_lab.waiting import wait_until
from routing import address, ip, loosen, on_link
from test_idle import sleeps
from transfers import REQUEST, SMALL, assert_curl_fetches, assert_serves

native_only = pytest.mark.parametrize("xdp_mode", ["native"])


@pytest.fixture
def command(build, testbed):
    return [find_program("pillion", build), "capture", "--dev", testbed.dut.interface.name]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "frames.pcapng"


@pytest.fixture
def start(testbed, command, file):
    def start(*arguments, to=file):
        capture = testbed.dut.start([*command, "-w", to, *arguments])
        capture.wait_for_line("capturing")
        return capture

    return start


def finish(capture, file):
    capture.send_signal(signal.SIGINT)
    assert capture.wait() == 0, capture.describe()
    return pcapng.read(file)


def exchange(testbed, port=80, family=4):
    with testbed.peer.connect(testbed.dut.address(family), port) as connection:
        assert_serves(connection)


def shared_memory(pid):
    return [line for line in Path(f"/proc/{pid}/maps").open() if "pillion-capture" in line]


def tshark(testbed, file, *fields):
    checks = ["-o", "tcp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE"]
    columns = [word for name in fields for word in ("-e", name)]
    lines = testbed.peer.run(["tshark", "-n", "-r", file, *checks, "-T", "fields", *columns]).stdout
    return [dict(zip(fields, line.split("\t"), strict=True)) for line in lines.splitlines()]


@native_only
@pytest.mark.commands("tshark", "ethtool")
def test_tshark_reads_whole_exchanges(testbed, httpd, start, file):
    testbed.peer.run(["ethtool", "-K", testbed.peer.interface.name, "tx", "off"])
    file.write_bytes(bytes(100_000))
    file.chmod(0o666)
    began = time.time_ns()
    capture = start()
    for family in (4, 6):
        exchange(testbed, family=family)
    wait_until(lambda: httpd.counters()["current_connections"] == 0, "both to close")
    ours = finish(capture, file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    fields = ["frame.time_epoch", "frame.packet_flags_direction", "frame.interface_name"]
    fields += ["tcp.stream", "tcp.srcport", "tcp.flags", "tcp.checksum.status", "ipv6.src"]
    fields += ["ip.checksum.status", "http.request.uri", "http.response.code", "tcp.payload"]
    rows = tshark(testbed, file, *fields, "tcp.analysis.lost_segment")
    assert len(rows) == len(ours.frames) == ours.statistics[0]["seen"]
    for row in rows:
        assert began < int(row["frame.time_epoch"].replace(".", "")) < time.time_ns()
        direction = int(row["frame.packet_flags_direction"], 0)
        assert direction == (2 if row["tcp.srcport"] == "80" else 1)
        assert row["frame.interface_name"] == testbed.dut.interface.name
        assert row["tcp.checksum.status"] == "1"
        assert row["ipv6.src"] or row["ip.checksum.status"] == "1"
        assert not row["tcp.analysis.lost_segment"]
    assert any(frame.time % 1000 for frame in ours.frames)
    for stream, is_ipv6 in (("0", False), ("1", True)):
        own = [row for row in rows if row["tcp.stream"] == stream]
        flags = [int(row["tcp.flags"], 0) for row in own]
        assert bool(own[0]["ipv6.src"]) == is_ipv6
        assert flags[0] & 0x12 == 0x02
        assert 0x12 in [value & 0x12 for value in flags]
        assert len({row["tcp.srcport"] for row in own if int(row["tcp.flags"], 0) & 1}) == 2
        assert "/small" in [row["http.request.uri"] for row in own]
        response = next(row for row in own if row["http.response.code"] == "200")
        assert bytes.fromhex(response["tcp.payload"]).endswith(SMALL)


@pytest.mark.link(mtu=9000)
@pytest.mark.commands("tshark")
def test_a_multi_buffer_frame_is_whole_and_filtered_across_its_pieces(testbed, httpd, start, file):
    wanted, other = (random.Random(seed).randbytes(8000) for seed in (1, 2))
    capture = start(f"tcp[20 + 7000:4] = {int.from_bytes(wanted[7000:7004])}")
    head = Ether(src=testbed.peer.interface.mac, dst=testbed.dut.interface.mac)
    head /= IP(src=testbed.peer.address(), dst=testbed.dut.address()) / TCP(dport=80, flags="R")
    with testbed.peer.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        for payload in (other, wanted):
            wire.sendto(bytes(head / payload), (testbed.peer.interface.name, 0))
    wait_until(lambda: httpd.counters()["multi_buffer_frames"] == 2, "both frames")
    [frame] = finish(capture, file).frames
    assert frame.data == bytes(head / wanted)
    fields = {"tcp.len": "8000", "tcp.checksum.status": "1"}
    assert tshark(testbed, file, *fields) == [fields]


@native_only
@pytest.mark.commands("tshark")
def test_a_pipe_is_live_and_ends_with_its_reader(testbed, httpd, command):
    script = '"$@" | tshark -n -l -r - -c 12 -T fields -e http.request.uri'
    pipeline = testbed.dut.start(["bash", "-o", "pipefail", "-c", script, "bash", *command])
    pipeline.wait_for_line("capturing")
    with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
        assert_serves(connection)
        pipeline.wait_for_line("/small", timeout=60)
        assert pipeline.running
        for _ in range(10):
            assert_serves(connection)
        assert pipeline.wait() == 0, pipeline.describe()


@native_only
def test_a_terminal_gets_lines(testbed, httpd, command):
    ours, theirs = pty.openpty()
    arguments = [*testbed.dut.launcher(), *command, "-w", "-", "-s", "40", "-c", "6", "-d", "30"]
    with subprocess.Popen(arguments, stdout=theirs, stderr=subprocess.PIPE) as capture:
        assert b"capturing" in capture.stderr.readline()
        exchange(testbed, family=6)
    assert capture.returncode == 0
    text = b""
    while text.count(b"\n") < 6 and select.select([ours], [], [], 10)[0]:
        text += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    lines = text.decode("ascii").splitlines()
    assert len(lines) == 6
    assert all(line.isprintable() for line in lines)
    client, server = r"\[fd00::2\]:\d+", r"\[fd00::1\]:80"
    assert re.fullmatch(
        rf"[\d:]{{8}}\.\d{{6}} in  {client} > {server} \[S\] seq \d+ win \d+ length 0 mss 1440 .*",
        lines[0],
    )
    assert any(re.search(rf" out {server} > {client} \[S\.\] seq \d+ ack ", x) for x in lines)
    assert any(line.endswith(f" length {len(REQUEST)}") for line in lines)


@native_only
@pytest.mark.link(queues=2)
@veth_only.picks_queues
def test_all_workers_in_time_order_and_each_frame_once(testbed, start_httpd, site, start, file):
    httpd = start_httpd(site, "--cores", 4)
    capture = start()
    with ExitStack() as stack:
        connections = [
            stack.enter_context(testbed.peer.connect(testbed.dut.address(), httpd.port))
            for _ in range(40)
        ]
        for queue in (0, 1):
            send_on_queue(testbed, queue)
            for connection in connections * 5:
                assert_serves(connection)
        before = httpd.counters()
        frames = finish(capture, file).frames
        after = httpd.counters()
    assert before["segments_handed_over"] > 100
    times = [frame.time for frame in frames]
    assert times == sorted(times)
    received = sum(not frame.outgoing for frame in frames)
    assert before["frames_received"] <= received <= after["frames_received"]
    for payload in (REQUEST, SMALL):
        carriers = [frame.data for frame in frames if frame.data.endswith(payload)]
        assert len({data[34:42] for data in carriers}) == 400  # the ports and sequence number


@native_only
@pytest.mark.commands("curl")
def test_a_stopped_reader_loses_counted_frames_and_a_narrow_filter_none(
    testbed, httpd, site, start, file, tmp_path
):
    narrow_file = tmp_path / "narrow"
    wide, narrow = start("-B", 1), start("-B", 1, "-s", 60, "ip6", to=narrow_file)
    for capture in (wide, narrow):
        capture.send_signal(signal.SIGSTOP)
    assert_curl_fetches(testbed.peer, httpd.url("/medium"), site / "medium")
    exchange(testbed, family=6)
    for capture in (wide, narrow):
        capture.send_signal(signal.SIGCONT)
    wait_until(lambda: file.stat().st_size > 1_000_000, "the reader to catch up")
    exchange(testbed)
    httpd.stop()
    assert (wide.wait(), narrow.wait()) == (0, 0)

    everything = pcapng.read(file)
    [totals] = everything.statistics
    assert totals["lost"] > 10_000
    assert totals["seen"] == totals["lost"] + len(everything.frames)
    assert totals["lost"] == sum(frame.lost_before for frame in everything.frames)
    assert f"{totals['lost']} lost" in wide.stderr
    few = pcapng.read(narrow_file)
    assert few.statistics[0]["lost"] == 0
    assert 4 <= len(few.frames) < 30
    assert all(len(frame.data) == 60 < frame.length for frame in few.frames)


@native_only
@veth_only.reads_processes
def test_four_at_once_and_a_killed_one_leaves_nothing(testbed, httpd, command, start, tmp_path):
    pid = httpd.process.pid
    captures = [start("-B", 1, to=tmp_path / str(number)) for number in range(4)]
    fifth = testbed.dut.run([*command, "-w", tmp_path / "4"], check=False)
    assert (fifth.returncode, (tmp_path / "4").exists()) == (1, False)
    assert "allows 4 captures at once" in fifth.stderr

    captures.pop(1).kill()
    wait_until(lambda: len(shared_memory(pid)) == 3, "the server to let go")
    captures.insert(1, start("-B", 1, to=tmp_path / "1"))
    exchange(testbed)
    for number, capture in enumerate(captures):
        frames = finish(capture, tmp_path / str(number)).frames
        assert any(frame.data.endswith(SMALL) for frame in frames)
    wait_until(lambda: not shared_memory(pid), "the server to let go")


@native_only
@veth_only.reads_processes
def test_damaged_memory_ends_only_the_capture(testbed, httpd, start, file):
    capture = start("-B", 1)
    [mapping] = shared_memory(capture.pid)
    memfd = Path(f"/proc/{capture.pid}/map_files/{mapping.split()[0]}")
    with memfd.open("r+b", buffering=0) as memory:
        with pytest.raises(PermissionError):
            memory.truncate(0)
        capture.send_signal(signal.SIGSTOP)
        memory.write(random.Random(2).randbytes(1 << 20))
        exchange(testbed)
        memory.seek(256)
        memory.write(random.Random(3).randbytes(4096))
        capture.send_signal(signal.SIGCONT)
    assert capture.wait() == 1
    assert "damaged" in capture.stderr
    assert pcapng.read(file).frames == []
    exchange(testbed)


@native_only
@pytest.mark.kernel_tcp(connections=0)
def test_a_killed_server_leaves_a_whole_file(testbed, httpd, start, file):
    capture = start()
    exchange(testbed)
    httpd.process.kill()
    assert capture.wait() == 0
    assert "no program is left" in capture.stderr
    assert any(frame.data.endswith(SMALL) for frame in pcapng.read(file).frames)


@native_only
@pytest.mark.slow
@veth_only.reads_processes
def test_a_capture_does_not_wake_an_idle_server(httpd, start, file):
    capture = start()

    def sleeps_through_two_searches():
        before = sleeps(httpd.process.pid)
        time.sleep(1.2)
        return sleeps(httpd.process.pid) == before

    wait_until(sleeps_through_two_searches, "the server to stay asleep")
    assert finish(capture, file).frames == []


@native_only
@pytest.mark.commands("setpriv")
def test_refusals_name_their_cause(testbed, start_httpd, site, command, file):
    def run(*arguments, status):
        result = testbed.dut.run([*command, *arguments], check=False)
        assert result.returncode == status, result.stderr
        return result.stderr

    file.write_text("precious")
    assert "no Pillion program runs on dut0" in run("-w", file, status=1)
    start_httpd(site, "--cores", 9)
    assert "syntax error" in run("-w", file, "tcp", "and", "and", status=2)
    assert "unknown port 'nonesuch'" in run("-w", file, "port nonesuch", status=2)
    for word in ("inbound", "outbound"):
        assert "bad filter" in run("-w", file, "-d", 1, f"tcp and {word}", status=2)
    assert "needs a loop" in run("-w", file, "ip6 protochain 6", status=1)
    assert "raise --buffer" in run("-w", file, "-B", 1, status=1)
    assert "no interface is named" in run("-w", file, "--dev", "nonesuch", status=1)
    assert file.read_text() == "precious"
    assert "takes a whole number" in run("-c", 0, status=2)
    assert "No such file or directory" in run("-w", file.with_name("a") / "b", status=1)
    full = 'truncate -s 4M "$0"; ulimit -f 2048; "$@" >>"$0"; test $? = 1'
    assert "File too large" in testbed.dut.run(["bash", "-c", full, file, *command, "-B", 2]).stderr
    assert "0 frames captured, 0 lost" in run("-w", file, "-d", 0.05, status=0)

    stranger = ["setpriv", "--reuid", 12345, "--regid", 12345, "--clear-groups"]
    script = 'exec 3<"$0"; exec "$@"'  # it may not be able to reach the build directory
    result = testbed.dut.run(
        ["bash", "-c", script, command[0], *stranger, "/proc/self/fd/3", *command[1:]], check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "only root and its own user" in result.stderr


@native_only
@pytest.mark.link(queues=2)
@veth_only.picks_queues
def test_all_programs_also_a_later_one_and_frames_from_its_queue(
    testbed, start_httpd, site, start, file
):
    first = start_httpd(site, "--queues", 0, port=80)
    capture = start()
    second = start_httpd(site, "--queues", 1, port=81)
    capture.wait_for_line(f"(pid {second.process.pid})")
    send_on_queue(testbed, 1)
    for port in (80, 81) * 10:
        exchange(testbed, port)
    assert first.counters()["xdp_relayed"] > 0

    whole = finish(capture, file)
    for server, description in zip((first, second), whole.interfaces, strict=True):
        assert f"(pid {server.process.pid})" in description
    times = [frame.time for frame in whole.frames]
    assert times == sorted(times)
    requests = {f.data[34:42]: f.interface for f in whole.frames if f.data.endswith(REQUEST)}
    assert list(requests.values()) == [0, 1] * 10


@native_only
@veth_only.enters_the_peer
def test_frames_that_leave_through_linux(testbed, httpd, start, file, family):
    dut, peer = testbed.dut, testbed.peer
    ip(dut, f"link add dut1 type veth peer peer1 netns {peer.namespace}")
    for host, name, number in ((dut, "dut1", 1), (peer, "peer1", 2)):
        ip(host, f"address add {on_link(family, 5, number)} dev {name}", f"link set {name} up")
        loosen(host)
    ip(dut, f"route add {peer.address(family)} via {address(family, 5, 2)}")
    capture = start("src port 80")
    exchange(testbed, family=family)
    frames = finish(capture, file).frames
    assert all(frame.outgoing and frame.data.startswith(bytes(12)) for frame in frames)
    assert any(frame.data.endswith(SMALL) for frame in frames)
