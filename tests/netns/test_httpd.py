"""pillion-httpd's answers: to real clients, and to requests written byte by byte."""

import email.utils
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pillion_lab.waiting import wait_until
from raw_http import Client, request
from transfers import SMALL


@pytest.fixture
def client(testbed, httpd):
    with Client(testbed.peer, httpd) as connected:
        yield connected


@pytest.mark.commands("curl")
def test_curl_reuses_its_connection_and_resumes_a_download(testbed, httpd, site, tmp_path):
    urls = [httpd.url("/small", family=6)] * 3
    fetched = testbed.peer.run(["curl", "-sSfg", "-w", "[%{num_connects}]", *urls]).stdout
    assert fetched == "".join(f"{SMALL.decode()}[{opened}]" for opened in (1, 0, 0))

    whole, copy = (site / "medium").read_bytes(), tmp_path / "copy"
    copy.write_bytes(whole[:19_000_001])
    testbed.peer.run(["curl", "-sSf", "-C", "-", "-o", copy, httpd.url("/medium")])
    testbed.peer.run(["cmp", copy, site / "medium"])


@pytest.mark.commands("ab")
def test_ab_with_and_without_keep_alive(testbed, httpd):
    for flags in (["-k"], []):
        report = testbed.peer.run(["ab", "-n", 2000, "-c", 20, *flags, httpd.url("/small")]).stdout
        assert re.search(r"Complete requests: +2000\nFailed requests: +0\n", report), report
        assert "Non-2xx" not in report
        assert bool(re.search(r"Keep-Alive requests: +2000\n", report)) == bool(flags)


@pytest.mark.commands("wrk")
def test_wrk_against_two_workers(testbed, start_httpd, site):
    httpd = start_httpd(site, "--cores", 2)
    report = testbed.peer.run(["wrk", "-t1", "-c50", "-d1", httpd.url("/small")]).stdout
    assert "Socket errors" not in report
    assert "Non-2xx" not in report
    completed = int(re.search(r"(\d+) requests in", report)[1])
    assert 0 < completed <= httpd.counters()["http_responses_2xx"] <= completed + 50


def test_head_has_the_fields_of_get_and_no_body(client):
    for target in ("/small", "/medium", "/missing"):
        client.send(request(target, method="HEAD"))
        head, full = client.read_head(), client.get(target)
        date = email.utils.parsedate_to_datetime(head.fields.pop("date"))
        del full.fields["date"]
        assert (head.status, head.fields) == (full.status, full.fields)
        assert abs(date.timestamp() - time.time()) < 60


def test_ranges(client, site):
    for name in ("small", "medium"):
        content = (site / name).read_bytes()
        size = len(content)
        for asked, first, last in [("3-9", 3, 9), ("-5", size - 5, size - 1), ("7-", 7, size - 1)]:
            part = client.get(f"/{name}", f"Range: bytes={asked}")
            assert part.status == 206
            assert part.fields["content-range"] == f"bytes {first}-{last}/{size}"
            intact = part.body == content[first : last + 1]
            assert intact
        beyond = client.get(f"/{name}", f"Range: bytes={size}-")
        assert (beyond.status, beyond.fields["content-range"]) == (416, f"bytes */{size}")
    several = client.get("/small", "Range: bytes=0-1,5-6")
    assert (several.status, several.body) == (200, SMALL)


def test_conditions(client):
    fields = client.get("/small").fields
    tag, date = fields["etag"], fields["last-modified"]
    moment = email.utils.parsedate(date)
    weekday = email.utils.parsedate_to_datetime(date).strftime("%A")
    for conditions, status in [
        ([f"If-None-Match: {tag}"], 304),
        (['If-None-Match: "other"'], 200),
        ([f"If-Match: {tag}"], 200),
        (['If-Match: "other"'], 412),
        ([f"If-Modified-Since: {date}"], 304),
        ([time.strftime(f"If-Modified-Since: {weekday}, %d-%b-%y %T GMT", moment)], 304),
        ([f"If-Modified-Since: {time.asctime(moment)}"], 304),
        (["If-Modified-Since: Sun, 06 Nov 1994 08:49:37 GMT"], 200),
        (["Range: bytes=0-0", f"If-Range: {tag}"], 206),
        (["Range: bytes=0-0", 'If-Range: "other"'], 200),
    ]:
        response = client.get("/small", *conditions)
        assert (response.status, response.fields["etag"]) == (status, tag), conditions


def test_connections_end_when_they_should(testbed, httpd):
    for text in (b"GET /small HTTP/1.0\r\n\r\n", request("/small", "Connection: close") * 2):
        with Client(testbed.peer, httpd) as client:
            client.send(text)
            response = client.read()
            assert (response.body, response.fields["connection"]) == (SMALL, "close")
            client.assert_closed()
    with Client(testbed.peer, httpd) as client:
        client.send(request("/small") * 2 + b"GET /sm")
        client.socket.shutdown(socket.SHUT_WR)
        assert [client.read().status for _ in range(3)] == [200, 200, 400]
        client.assert_closed()


def test_a_request_in_single_bytes(client):
    for byte in b"\r\n" + request("/small") * 2:
        client.send(bytes([byte]))
        time.sleep(0.001)
    assert [client.read().body for _ in range(2)] == [SMALL, SMALL]


def test_pipelined_requests_wait_for_a_slow_reader(testbed, httpd, site):
    content = (site / "medium").read_bytes()
    parts = [(first * 1000, 40_000 if first % 2 else 10) for first in range(2000)]
    requests = [request("/medium", f"Range: bytes={at}-{at + size - 1}") for at, size in parts]
    with Client(testbed.peer, httpd, 65536) as client, ThreadPoolExecutor(1) as thread:
        sending = thread.submit(client.send, b"".join(requests))
        wait_until(lambda: httpd.counters()["http_requests"], "the first answer")
        time.sleep(0.2)
        assert httpd.counters()["http_requests"] < len(requests) / 2
        for at, size in parts:
            intact = client.read().body == content[at : at + size]
            assert intact, at
        sending.result()


def test_cached_responses_survive_a_full_send_buffer(testbed, start_httpd, tmp_path):
    content = bytes(range(251)) * 60
    (tmp_path / "file").write_bytes(content)
    httpd = start_httpd(tmp_path)
    with Client(testbed.peer, httpd, 65536) as client:
        client.send(request("/file") * 1000)
        time.sleep(0.2)
        assert all(client.read().body == content for _ in range(1000))
    assert httpd.counters()["http_cache_hits"] > 0


def test_methods(client):
    for method, target, status in [
        ("DELETE", "/small", 405),
        ("OPTIONS", "*", 405),
        ("BREW", "/", 501),
    ]:
        client.send(request(target, method=method))
        response = client.read()
        assert response.status == status
        assert response.fields.get("allow") == ("GET, HEAD" if status == 405 else None)


def test_malformed_requests(testbed, httpd):
    for text, status in [
        (b"\x16\x03\x01\x02\x00", 400),
        (b"nonsense\r\n", 400),
        (b"GET /small HTTP/1.1\nHost: dut\n\n", 400),
        (b"GET /small HTTP/1.1\r\n\r\n", 400),
        (request("/small", "Name : value"), 400),
        (request("/small", "Name: \0"), 400),
        (request("/small", "Content-Length: 1", "Content-Length: 2"), 400),
        (request("/small", "Content-Length: 5", "Transfer-Encoding: chunked"), 400),
        (request("/small", "Transfer-Encoding: gzip, chunked"), 501),
        (b"GET /small HTTP/2.0\r\n\r\n", 505),
    ]:
        with Client(testbed.peer, httpd) as client:
            client.send(text + request("/small"))
            assert client.read().status == status, text
            client.assert_closed()


def test_the_head_limit_is_16_kib(testbed, httpd):
    padding = "x" * (16384 - len(request("/small", "Padding: ")))
    with Client(testbed.peer, httpd) as client:
        assert client.get("/small", f"Padding: {padding}").status == 200
        assert client.get("/small", f"Padding: {padding}x").status == 431
        client.assert_closed()


def test_a_refusal_outlives_the_unread_input(testbed, httpd):
    flood = b"x" * 4_000_000
    for text, status in [
        (b"GET /small HTTP/1.1\r\nName: " + flood, 431),
        (request("/small", f"Content-Length: {len(flood)}", method="POST") + flood, 405),
    ]:
        with Client(testbed.peer, httpd) as client:
            client.send(text)
            assert client.read().status == status
            client.assert_closed()


def test_a_body_never_passes_for_a_request(testbed, httpd):
    hidden = request("/missing")
    for framing in (f"Content-Length: {len(hidden)}", "Transfer-Encoding: chunked"):
        with Client(testbed.peer, httpd) as client:
            client.send(request("/small", framing) + hidden)
            assert client.read().body == SMALL
            client.assert_closed()
    assert httpd.counters()["http_requests"] == 2


def test_primes_are_counted_for_every_request(testbed, start_httpd, site):
    with Client(testbed.peer, start_httpd(site, "--primes", 797)) as client:
        for target in ("/small", "/small", "/small", "/missing"):
            assert client.get(target).fields["x-primes"] == "138"
