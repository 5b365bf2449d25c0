"""`pillion conns` lists what exists, once, as its peers see it."""

import re
import signal
import socket
import struct
from collections import Counter
from contextlib import ExitStack

import pytest

import veth_only
from deployed import threads_of
from operating import Operator
from pillion_lab.waiting import wait_until
from transfers import assert_serves

pytestmark = pytest.mark.parametrize("xdp_mode", ["native"])

PATIENT = ("--idle-timeout", 600, "--stop-timeout", 0)


@pytest.fixture
def operator(build, testbed):
    return Operator(build, testbed.dut)


def one(operator, *flags):
    [flow] = wait_until(lambda: operator.connections(*flags), f"a connection with {flags}")
    return flow


@pytest.mark.matrix(xdp_mode="native", family=4)
def test_a_connection_has_the_figures_that_its_peer_agreed_to(testbed, httpd, operator, family):
    with testbed.peer.socket(socket.AF_INET if family == 4 else socket.AF_INET6) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1200)
        client.connect((testbed.dut.address(family), 80))
        assert_serves(client)
        address, port = client.getsockname()[:2]
        [scales] = struct.unpack("6xB", client.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 7))
        flow = one(operator, "--port", port)
        heading, line, figures = operator.run("conns", "--port", port).stdout.splitlines()
        assert len(operator.run("conns", "--port", port, "--brief").stdout.splitlines()) == 2

    expected = {
        "pid": httpd.process.pid,
        "worker": 0,
        "state": "established",
        "local_address": testbed.dut.address(family),
        "local_port": 80,
        "remote_address": address,
        "remote_port": port,
        "kernel": False,
        "timestamps": True,
        "sack": True,
        "congestion": "cubic",
        "send_scale": scales >> 4,
        "receive_scale": scales & 15,
        "mss": 1200 - 12,
        "path_mtu": 1500,
        "cwnd": 10,
    }
    assert {key: flow[key] for key in expected} == expected
    assert 0 < flow["min_rtt_us"] <= flow["rtt_us"] < flow["rto_us"]
    assert heading.split() == ["State", "Recv-Q", "Send-Q", "Local", "Peer", "Process"]
    peer = f"{address}:{port}" if family == 4 else f"[{address}]:{port}"
    assert (line.split()[0], line.split()[4]) == ("ESTAB", peer)
    assert re.search(r"ts sack cubic wscale:\d+,8 rto:\d+ rtt:[\d.]+/[\d.]+ .*mss:1188", figures)


@pytest.mark.kernel_tcp(connections=2)
def test_each_kind_is_listed_and_can_be_picked(testbed, start_httpd, site, crowd, operator):
    httpd = start_httpd(site, *PATIENT)
    dut, peer = testbed.dut, testbed.peer
    with ExitStack() as stack:
        stalled = stack.enter_context(peer.connect(dut.address(), 80))
        stalled.sendall(b"GET /medium HTTP/1.1\r\nHost: dut\r\n\r\n")
        local = stack.enter_context(dut.connect("127.0.0.1", 80))
        assert_serves(local)
        with peer.connect(dut.address(), 80) as ended:
            ended.sendall(b"GET /small HTTP/1.0\r\n\r\n")
            while ended.recv(4096):
                pass
        crowd.run("flood", httpd.url(), 1)

        listener = one(operator, "--state", "listening")
        assert (listener["local_address"], listener["send_queue"]) == ("::", 4096)
        assert one(operator, "--state", "syn-recv")["timer"]["kind"] == "on"
        timer = one(operator, "--state", "TIME-WAIT")["timer"]
        assert (timer["kind"], 0 < timer["ms"] <= 65_000) == ("timewait", True)
        kernels = one(operator, "--port", local.getsockname()[1])
        assert (kernels["kernel"], kernels["local_address"]) == (True, "127.0.0.1")
        assert kernels["rtt_us"] > 0

        def when_shut():
            flow = one(operator, "--port", stalled.getsockname()[1])
            return flow["send_window"] == 0 and "timer" in flow and flow

        shut = wait_until(when_shut, "the window to shut", 30)
        assert shut["send_queue"] >= shut["unsent"] > 0
        # Linux may also take back some of the window that it had offered.
        assert shut["timer"]["kind"] == "persist" or shut["unacked"] > 0

        def states(*flags):
            return Counter(flow["state"] for flow in operator.connections(*flags))

        connected = Counter({"established": 2, "syn-recv": 1, "time-wait": 1})
        assert states() == states("--port", 80) == connected + Counter(["listening"])
        assert states("--state", "connected") == connected
        assert states("--state", "listen,estab") == {"listening": 1, "established": 2}
        assert not states("--port", 81)


@pytest.mark.slow
def test_none_is_missed_or_doubled_while_the_table_grows(
    testbed, start_httpd, site, crowd, operator, tmp_path
):
    httpd = start_httpd(site, *PATIENT)
    url = httpd.url("/small")
    assert crowd.run("open", url, 5000) == (5000, 0)
    lasting = {
        (flow["remote_address"], flow["remote_port"])
        for flow in operator.connections("--state", "estab")
    }
    assert len(lasting) == 5000

    # The listing waits on a full pipe, part of the way through, until the file appears.
    script = '"$@" | { read -r; echo begun >&2; until [ -e "$0" ]; do sleep 0.01; done; cat; }'
    listing = operator.command("conns", "--state", "established", "--brief", "--timeout", 2)
    reader = testbed.dut.start(["bash", "-o", "pipefail", "-c", script, tmp_path / "go", *listing])
    reader.wait_for_line("begun")
    assert crowd.run("open", url, 25_000, first=5000) == (25_000, 0)
    (tmp_path / "go").touch()
    assert reader.wait() == 0, reader.stderr

    peers = [line.split()[4] for line in reader.stdout.splitlines()]
    assert 5000 < len(peers) == len(set(peers)) < 30_000
    assert {f"{address}:{port}" for address, port in lasting} <= set(peers)


@veth_only.reads_processes
def test_looking_wakes_neither_a_worker_nor_its_standby(testbed, httpd, operator):
    def wake_ups():
        return operator.totals()["sleeps"], standby_sleeps()

    def standby_sleeps():
        threads = threads_of(httpd.process.pid)
        [standby] = [thread for thread in threads if thread["Name"] == ["pillion-standby"]]
        return int(standby["voluntary_ctxt_switches"][0])

    before = wake_ups()
    for _ in range(10):
        operator.run("conns")
        operator.run("metrics")
    # The server has a timer or two of its own.
    assert all(now - then < 10 for now, then in zip(wake_ups(), before, strict=True))


@pytest.mark.commands("wrk")
@pytest.mark.link(queues=2)
def test_busy_workers_are_read_and_lose_no_request(testbed, start_httpd, site, operator):
    httpd = start_httpd(site, "--cores", 2)
    load = testbed.peer.start(["wrk", "-t1", "-c32", "-d60", "--timeout", 60, httpd.url("/small")])
    wait_until(lambda: operator.totals()["bytes_received"] > 10_000, "the load")
    wait_until(lambda: len(operator.connections("--state", "established")) == 32, "its clients")
    received = []
    for _ in range(5):
        flows = operator.connections("--state", "established")
        assert len({flow["remote_port"] for flow in flows}) == len(flows) == 32
        received.append(operator.totals()["bytes_received"])
    load.send_signal(signal.SIGINT)
    assert load.wait() == 0
    assert received == sorted(received)
    assert received[0] < received[-1]
    assert "errors" not in load.stdout
