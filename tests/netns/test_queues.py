"""However queues and workers are matched, no connection is lost to the kernel."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pytest

import veth_only
from deployed import as_user, httpd_command, start_listening, unused_uid
from pillion_lab.nginx import Nginx
from pillion_lab.programs import find_program
from pillion_lab.queues import send_on_queue, set_queues
from pillion_lab.waiting import wait_until
from transfers import REQUEST, assert_curl_fetches, assert_serves, assert_small_arrives

CONNECTIONS = 100

# Generic XDP on veth may see every frame on queue 0.
native_only = pytest.mark.parametrize("xdp_mode", ["native"])


def shape(queues, workers):
    return pytest.param(
        workers, marks=pytest.mark.link(queues=queues), id=f"{queues}-queues-{workers}-workers"
    )


@pytest.mark.commands("curl")
@pytest.mark.parametrize("workers", [shape(4, 1), shape(1, 2), shape(4, 2), shape(2, 4)])
@pytest.mark.matrix(nics=("igb",), xdp_mode="native", workers=2)
@pytest.mark.matrix(nics=("virtio",), xdp_mode="native", workers=4)
def test_every_connection_is_served(testbed, start_httpd, site, workers):
    httpd = start_httpd(site, "--cores", workers)
    with ExitStack() as stack:
        connections = [
            stack.enter_context(testbed.peer.connect(testbed.dut.address(family), httpd.port))
            for family in (4, 6) * (CONNECTIONS // 2)
        ]
        for _ in range(3):
            for connection in connections:
                connection.sendall(REQUEST)
            for connection in connections:
                assert_small_arrives(connection)
    assert_curl_fetches(testbed.peer, httpd.url("/medium"), site / "medium")

    counters = httpd.counters()
    assert counters["xdp_passed_no_socket"] == 0
    if workers == 1:
        assert counters["segments_handed_over"] == 0
    elif workers > testbed.link.options.queues:
        assert counters["segments_handed_over"] > 0


@native_only
@pytest.mark.link(queues=4)
@veth_only.picks_queues
def test_a_range_of_queues_is_served(testbed, start_httpd, site):
    httpd = start_httpd(site, "--queues", "1-2", "--cores", 2)
    for queue in (1, 2):
        send_on_queue(testbed, queue)
        for _ in range(20):
            with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
                assert_serves(connection)
    counters = httpd.counters()
    assert counters["frames_received"] >= 2 * 20 * 3
    assert counters["segments_handed_over"] > 0


@pytest.mark.link(queues=4)
def test_wrong_ranges_are_refused(build, testbed, site):
    def refusal(queues):
        command = [find_program("pillion-httpd", build), "--dev", testbed.dut.interface.name]
        result = testbed.dut.run([*command, "--root", site, "--queues", queues], check=False)
        assert testbed.dut.xdp_program() is None
        return result.returncode, result.stderr

    for queues in ("4", "2-4"):
        status, message = refusal(queues)
        assert status == 1
        assert "dut0 has no queue 4, since its last is 3" in message
        assert "ethtool -L" in message
    for queues in ("", "-1", "1-", "2-1", "1,2", " 1", "1-+2", "0-4294967295", "all"):
        status, message = refusal(queues)
        assert status == 2, queues
        assert "a range such as 2-3" in message


def connect_many(testbed, stack, count, port=80):
    address = testbed.dut.address()
    return [stack.enter_context(testbed.peer.connect(address, port)) for _ in range(count)]


def assert_all_serve(connections):
    for connection in connections:
        connection.sendall(REQUEST)
    for connection in connections:
        assert_small_arrives(connection)


def frames_by_queue(host):
    lines = host.run(["ethtool", "--statistics", host.interface.name]).stdout.splitlines()
    return [int(line.split()[1]) for line in lines if line.split(":")[0].endswith("_xdp_redirect")]


@native_only
@pytest.mark.commands("ethtool")
@pytest.mark.link(queues=8)
@veth_only.picks_queues
def test_a_thousand_clients_arrive_on_twice_as_many_queues_as_workers(testbed, start_httpd, site):
    httpd = start_httpd(site, "--cores", 4)
    for _ in range(4):
        with ExitStack() as stack:
            assert_all_serve(connect_many(testbed, stack, 250))
    assert min(frames_by_queue(testbed.dut)) > 0
    assert httpd.counters()["xdp_passed_no_socket"] == 0


@pytest.mark.commands("ethtool", "nginx")
@pytest.mark.kernel_tcp(connections=0)  # the last segments may come after the program's end
@pytest.mark.link(queues=8)
@veth_only.picks_queues
def test_replies_to_a_thousand_connections_arrive_on_any_queue(build, testbed, site):
    nginx = Nginx(testbed.peer, site, testbed.scratch)
    command = [find_program("pillion-load", build), "--dev", testbed.dut.interface.name, "--json"]
    command += ["--xdp", "native", "--cores", 4, "-c", 100, "-n", 1000, "--close"]
    report = json.loads(testbed.dut.run([*command, nginx.url("/small")]).stdout)
    assert (report["requests"], report["errors"]) == (1000, 0)
    assert testbed.peer.tcp_counters()["PassiveOpens"] >= 1000
    assert min(frames_by_queue(testbed.dut)) > 0


@native_only
@pytest.mark.commands("ethtool")
@pytest.mark.link(queues=2)
@veth_only.picks_queues
def test_a_worker_whose_queue_cannot_transmit_still_answers(testbed, start_httpd, site):
    testbed.dut.run(["ethtool", "--set-channels", testbed.dut.interface.name, "tx", 1])
    start_httpd(site, "--cores", 2)
    with ExitStack() as stack:
        assert_all_serve(connect_many(testbed, stack, 40))


def assert_takes_queues(testbed, server, connections, queues):
    for queue in queues:
        server.wait_for_line(f"takes the new queue {queue}")
        before = frames_by_queue(testbed.dut)[queue]
        send_on_queue(testbed, queue)
        with ExitStack() as stack:
            assert_all_serve(connections + connect_many(testbed, stack, 10))
        assert frames_by_queue(testbed.dut)[queue] > before


@pytest.mark.commands("ethtool")
@pytest.mark.link(queues=6)
@pytest.mark.parametrize("privileges", ["kept", "dropped"])
@veth_only.picks_queues
def test_added_queues_get_sockets_under_load(build, testbed, privileges):
    set_queues(testbed, 2)
    user = ["--user", unused_uid()] if privileges == "dropped" else []
    command = httpd_command(build, testbed, "--xdp", "native", "--cores", 3, *user)
    server = start_listening(testbed.dut, command)
    done = Event()

    def keep_busy(connections):
        while not done.is_set():
            assert_all_serve(connections)

    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        connections = connect_many(testbed, stack, 20)
        load = thread.submit(keep_busy, connect_many(testbed, stack, 20))
        try:
            for count in (3, 6):
                set_queues(testbed, count)
            assert_takes_queues(testbed, server, connections, range(2, 6))
        finally:
            done.set()
        load.result()
    assert "warning" not in server.stderr

    refusal = ["ethtool", "--set-channels", testbed.dut.interface.name, "tx", 5]
    assert "AF_XDP" in testbed.dut.run(refusal, check=False).stderr


@pytest.mark.commands("ethtool")
@pytest.mark.link(queues=3)
@veth_only.picks_queues
def test_queues_outside_a_range_may_come_and_go(build, testbed):
    set_queues(testbed, 2)
    command = httpd_command(build, testbed, "--xdp", "native", "--queues", "0-1")
    server = start_listening(testbed.dut, command)
    with ExitStack() as stack:
        connections = connect_many(testbed, stack, 20)
        for count in (3, 2, 3):
            change = ["ethtool", "--set-channels", testbed.dut.interface.name]
            testbed.dut.run([*change, "rx", count, "tx", count])
            assert_all_serve(connections)
    assert "new queue" not in server.stderr


@pytest.mark.commands("ethtool", "prlimit", "setpriv")
@pytest.mark.link(queues=2)
@veth_only.picks_queues
def test_a_new_queue_without_memory_is_reported_and_loses_nothing(build, testbed):
    set_queues(testbed, 1)
    user = as_user(unused_uid(), ("bpf", "net_admin", "net_raw", "net_bind_service"), 256 << 10)
    server = start_listening(testbed.dut, [*user, *httpd_command(build, testbed)])
    with ExitStack() as stack:
        connections = connect_many(testbed, stack, 10)
        set_queues(testbed, 2)
        assert "ulimit -l" in server.wait_for_line("cannot take the new queue 1 of dut0")
        send_on_queue(testbed, 1)
        assert_all_serve(connections + connect_many(testbed, stack, 10))


@pytest.mark.commands("ethtool")
@pytest.mark.unsanitized("the model must be the first library to be loaded")
@pytest.mark.link(queues=4)
@veth_only.picks_queues
def test_a_changed_rss_table_gets_one_warning(build, testbed):
    table = testbed.scratch / "rss"
    table.write_text("0101")
    set_queues(testbed, 2)
    model = ["env", f"MODEL_RSS={table}", f"LD_PRELOAD={build}/tests/netns/libmodel-rss.so"]
    command = httpd_command(build, testbed, "--xdp", "native", "--cores", 2)
    server = start_listening(testbed.dut, [*model, *command])
    with ExitStack() as stack:
        connections = connect_many(testbed, stack, 20)
        set_queues(testbed, 3)
        assert_takes_queues(testbed, server, connections, [2])
        assert "RSS" not in server.stderr
        table.write_text("0123")
        set_queues(testbed, 4)
        server.wait_for_line("the RSS table or key of dut0 has changed")
        testbed.dut.run(["ethtool", "--features", "dut0", "tso", "off"])  # another notice
        assert_takes_queues(testbed, server, connections, [3])
    assert server.stderr.count("RSS") == 1


@native_only
@veth_only.reads_processes
def test_workers_are_spread_over_the_allowed_cpus(start_httpd, site):
    allowed = sorted(os.sched_getaffinity(0))[-2:]
    pid = start_httpd(site, "--cores", 4, cpus=allowed).process.pid

    def pinned():
        threads = [int(thread.name) for thread in Path(f"/proc/{pid}/task").iterdir()]
        return [min(cpus) for cpus in map(os.sched_getaffinity, threads) if len(cpus) == 1]

    wait_until(lambda: len(pinned()) >= 4, "the workers to pin themselves")
    assert pinned().count(allowed[0]) == pinned().count(allowed[-1])
