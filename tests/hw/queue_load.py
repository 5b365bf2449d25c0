"""Clients for a device with several queues, and checks on the server that they load."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from socket import SHUT_RDWR
from threading import Event

from operating import samples
from pillion_lab.waiting import wait_until
from transfers import REQUEST, SMALL, assert_small_arrives, skip_head

GUEST_CPUS = 2
PATIENCE = 60  # an emulated NIC's link takes seconds to return, and TCP backs off meanwhile
_DOWNLOADS = 8
_PIECE = random.Random(0).randbytes(200_000)


def connect_many(testbed, stack, count):
    return [
        stack.enter_context(testbed.peer.connect(testbed.dut.address(family), 80, PATIENCE))
        for family in (4, 6) * (count // 2)
    ]


def assert_all_serve(connections):
    for connection in connections:
        connection.sendall(REQUEST)
    for connection in connections:
        assert_small_arrives(connection)


def assert_new_clients_are_served(testbed, count=40):
    with ExitStack() as stack:
        assert_all_serve(connect_many(testbed, stack, count))


def counters_by_worker(operator):
    """A function from a counter's name to each worker's value, all of one moment."""
    metrics = operator.run("metrics").stdout
    return lambda name: samples(metrics, f"pillion_{name}_total")


def assert_mode(operator, platform, queues):
    """Of the queues that the device has without XDP."""
    program = operator.program()
    assert program["xdp_mode"] == "native"
    assert program["zero_copy_queues"] == (list(queues) if platform.zero_copy else [])


def assert_no_frame_is_missing(httpd):
    wait_until(lambda: httpd.counters()["current_frames_out"] == 0, "every frame to return", 30)


def make_site(testbed):
    (testbed.scratch / "small").write_bytes(SMALL)
    (testbed.scratch / "piece").write_bytes(_PIECE)
    return testbed.scratch


@contextmanager
def downloads(testbed):
    """Connections that fetch make_site's `piece` over and over, and compare every byte.

    Yields a function that returns once each has begun and finished a further download.
    """
    done, finished = Event(), [0] * _DOWNLOADS

    def download(index, connection):
        while not done.is_set():
            connection.sendall(REQUEST.replace(b"small", b"piece"))
            skip_head(connection)
            with connection.makefile("rb") as body:
                intact = body.read(len(_PIECE)) == _PIECE
            assert intact or done.is_set(), "the file arrived changed, or cut short"
            finished[index] += 1

    def assert_go_on(after):
        goals = [count + 2 for count in finished]

        def reached():
            for thread in threads:
                if thread.done():
                    thread.result()
            return all(count >= goal for count, goal in zip(finished, goals, strict=True))

        wait_until(reached, f"every download to go on after {after}", PATIENCE)

    with ThreadPoolExecutor(_DOWNLOADS) as pool, ExitStack() as stack:
        connections = connect_many(testbed, stack, _DOWNLOADS)
        threads = [pool.submit(download, *each) for each in enumerate(connections)]
        try:
            assert_go_on("the start")
            yield assert_go_on
        finally:
            done.set()
            for connection in connections:
                with suppress(OSError):
                    connection.shutdown(SHUT_RDWR)
