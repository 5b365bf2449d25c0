"""pillion-httpd's command line, its time-outs and how it stops."""

import json
import select
import signal
import time
from contextlib import ExitStack

import pytest

from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until
from raw_http import Client, request
from transfers import SMALL


@pytest.fixture
def command(build, testbed, xdp_mode):
    device = testbed.dut.interface.name
    return [find_program("pillion-httpd", build), "--dev", device, "--xdp", xdp_mode]


def start_download(testbed, httpd):
    client = Client(testbed.peer, httpd, receive_buffer=65536)
    client.send(request("/medium"))
    assert client.read_head().status == 200
    return client


def test_bad_command_lines_name_the_cause(testbed, command, site):
    for arguments, status, message in [
        ([], 2, "--root DIR is required"),
        (["--root"], 2, "--root needs a value"),
        (["--root", site, "--port", "80x"], 2, "--port takes a whole number from 1 to 65535"),
        (["--root", site, "--cores", "-1"], 2, "--cores takes a whole number"),
        (["--root", site, "--idle-timeout", "nan"], 2, "--idle-timeout takes a number"),
        (["--root", site, "--xdp", "fast"], 2, "--xdp takes native or generic"),
        (["--root", site, "--congestion", "bbr"], 2, "--congestion takes cubic or newreno"),
        (["--root", site, "--max-connections", "0"], 2, "--max-connections takes a whole number"),
        (["--root", site, "--drop-udp=no"], 2, "takes no value"),
        (["--root", site, "--what"], 2, "unknown flag '--what'"),
        (["--root", site, "extra"], 2, "unexpected argument 'extra'"),
        (["--root", site / "small"], 1, "Not a directory; give --root"),
        (["--root", "a\n\033b"], 1, r"cannot serve 'a\x0a\x1bb'"),
        (["--root", site, "--counters", site], 1, "not a regular file"),
        (["--root", site, "--counters", site / "no/file"], 1, "cannot write the counters"),
        (["--root", site, "--zero-copy"], 1, "copy mode"),
    ]:
        result = testbed.dut.run([*command, *arguments], check=False, timeout=10)
        assert (result.returncode, result.stdout) == (status, ""), arguments
        assert message in result.stderr
    assert "--stop-timeout SECONDS" in testbed.dut.run([*command, "--help"]).stdout
    assert testbed.dut.run([*command, "--version"]).stdout.startswith("pillion-httpd ")


def test_without_a_file_counters_go_to_standard_error(testbed, command, site):
    process = testbed.dut.start([*command, "--root", site])
    process.wait_for_line("listening on")
    process.send_signal(signal.SIGUSR1)
    report = json.loads(process.wait_for_line('"counters"'))
    assert (report["version"], report["counters"]["http_requests"]) == (1, 0)


def test_a_dripping_head_gets_408_and_silence_a_close(testbed, start_httpd, site):
    httpd = start_httpd(site, "--head-timeout", 0.3)
    with Client(testbed.peer, httpd) as silent, Client(testbed.peer, httpd) as dripping:
        dripping.send(b"GET /small HTTP/1.1\r\nName: ")
        for _ in range(100):
            if select.select([dripping.socket], [], [], 0.05)[0]:
                break
            dripping.send(b"x")
        else:
            pytest.fail("each byte put the time-out off")
        assert dripping.read().status == 408
        silent.assert_closed()


def test_an_idle_connection_is_closed(testbed, start_httpd, site):
    httpd = start_httpd(site, "--idle-timeout", 0.3)
    with Client(testbed.peer, httpd) as client:
        asked = time.monotonic()
        client.send(request("/small") + b"\r\n")
        assert client.read().body == SMALL
        client.assert_closed()
        assert time.monotonic() - asked >= 0.3
    assert httpd.counters()["http_idle_timeouts"] == 1


def test_a_stalled_reader_is_reset_and_a_slow_one_is_not(testbed, start_httpd, site):
    httpd = start_httpd(site, "--send-timeout", 1, "--idle-timeout", 0.1)
    with (
        start_download(testbed, httpd) as stalled,
        start_download(testbed, httpd) as slow,
        Client(testbed.peer, httpd, receive_buffer=4096) as stalled_at_the_end,
    ):
        stalled_at_the_end.send(request("/medium", "Range: bytes=0-29999"))
        received = 0
        while httpd.counters()["http_send_timeouts"] < 2:
            received += len(slow.stream.read(65536))
            assert received < 10_000_000
            time.sleep(0.05)
        for client in (stalled, stalled_at_the_end):
            with pytest.raises(ConnectionResetError):
                client.stream.read()
        assert received + len(slow.stream.read()) == (site / "medium").stat().st_size


@pytest.mark.kernel_tcp(connections=0)
def test_a_stop_finishes_what_is_in_flight(testbed, httpd, site):
    with start_download(testbed, httpd) as busy, Client(testbed.peer, httpd) as idle:
        assert idle.get("/small").body == SMALL
        httpd.process.send_signal(signal.SIGINT)
        idle.assert_closed()

        def is_refused():
            with testbed.peer.socket() as late:
                return late.connect_ex((testbed.dut.address(), httpd.port)) != 0

        wait_until(is_refused, "the listener to close")
        intact = busy.stream.read() == (site / "medium").read_bytes()
        assert intact
    assert httpd.process.wait(5) == 0
    assert httpd.counters()["http_requests"] == 2


@pytest.mark.kernel_tcp(connections=0)
def test_the_stop_time_out_cuts_a_download_off(testbed, start_httpd, site):
    httpd = start_httpd(site, "--stop-timeout", 0.2)
    with start_download(testbed, httpd) as stalled:
        httpd.stop()
        with pytest.raises(ConnectionResetError):
            stalled.stream.read()


@pytest.mark.kernel_tcp(connections=0)
@pytest.mark.parametrize("last_byte", [29_999, 19_999_999], ids=["queued", "streaming"])
def test_a_second_signal_stops_at_once(testbed, start_httpd, site, last_byte):
    httpd = start_httpd(site, "--stop-timeout", 600)
    with Client(testbed.peer, httpd, receive_buffer=4096) as stalled:
        stalled.send(request("/medium", f"Range: bytes=0-{last_byte}"))
        stalled.socket.recv(1)
        httpd.process.send_signal(signal.SIGTERM)
        time.sleep(0.2)
        assert httpd.process.running
        httpd.process.send_signal(signal.SIGTERM)
        assert httpd.process.wait(10) == 0
    assert testbed.dut.xdp_program() is None


@pytest.mark.slow
def test_stalled_readers_leave_memory_for_others(testbed, start_httpd, site):
    httpd = start_httpd(site, "--memory", 32)
    with ExitStack() as clients:
        stalled = [clients.enter_context(Client(testbed.peer, httpd, 4096)) for _ in range(400)]
        for client in stalled:
            client.send(request("/medium"))
        for client in stalled:
            assert client.read_head().status == 200
        with Client(testbed.peer, httpd) as client:
            assert client.get("/small").status == 200
        assert httpd.counters()["sends_without_memory"] == 0
