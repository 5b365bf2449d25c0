"""Who gets an answer on the control socket, and that neither end can harm the other."""

import errno
import fcntl
import os
import signal
import socket
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import veth_only
from deployed import as_user, httpd_command, start_listening, threads_of, unused_uid
from operating import (
    LAST_PAGE,
    PAGE,
    Operator,
    Pretender,
    dial,
    message,
    samples,
    socket_name,
    status_of,
)
from pillion_lab.waiting import wait_until
from transfers import assert_serves
from usage import descriptors_of

pytestmark = pytest.mark.commands("setpriv", "prlimit")

COMMANDS = [["status"], ["stats", "--interval", 0], ["conns"], ["metrics"]]
SO_PASSRIGHTS = 83
REFUSAL = "answers only root and its own user"


@pytest.fixture
def xdp_mode():
    return "native"


@pytest.fixture
def operator(build, testbed):
    return Operator(build, testbed.dut)


def test_the_owner_is_admitted_and_another_user_refused(build, testbed, operator):
    uid = unused_uid()
    server = start_listening(testbed.dut, httpd_command(build, testbed, "--user", uid))
    owner = Operator(build, testbed.dut, as_user(uid, ()))
    other = Operator(build, testbed.dut, as_user(unused_uid(), ()))

    assert owner.program()["uid"] == operator.program()["uid"] == uid
    assert owner.json("status")["interfaces"][0]["xdp"]["pillion"] is True
    for words in COMMANDS:
        owner.run(*words)
        refused = other.run(*words, status=1)
        assert f"pillion-httpd (pid {server.pid}): it {REFUSAL}" in refused.stderr
        assert ":80" not in refused.stdout
        assert "segments" not in refused.stdout


@pytest.mark.commands("unshare")
def test_being_root_in_a_user_namespace_opens_no_door(build, testbed, httpd):
    inside = [*as_user(unused_uid(), ()), "unshare", "--map-root-user"]
    assert testbed.dut.run([*inside, "id", "-u"]).stdout == "0\n"
    assert REFUSAL in Operator(build, testbed.dut, inside).run("status", status=1).stderr


@pytest.mark.commands("unshare")
def test_users_that_a_namespace_does_not_map_are_not_taken_for_its_nobody(build, testbed):
    nobody = Path("/proc/sys/kernel/overflowuid").read_text().strip()
    inside = [*as_user(unused_uid(), ()), "unshare", f"--map-user={nobody}"]
    server = httpd_command(build, testbed, "--io", "kernel", "--port", 8080)
    start_listening(testbed.dut, inside + server)
    other = Operator(build, testbed.dut, as_user(unused_uid(), ()))
    assert REFUSAL in other.run("status", status=1).stderr


@veth_only.reads_processes
def test_the_thread_takes_no_signal_and_no_child_inherits_its_sockets(testbed, httpd):
    pid = httpd.process.pid
    [thread] = [thread for thread in threads_of(pid) if thread["Name"] == ["pillion-control"]]
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        assert int(thread["SigBlk"][0], 16) >> (number - 1) & 1
    with dial(testbed.dut, pid):
        for info in Path(f"/proc/{pid}/fdinfo").iterdir():
            flags = int(info.read_text().split("flags:")[1].split()[0], 8)
            assert flags & os.O_CLOEXEC or int(info.name) <= 2


@veth_only.reads_processes
def test_wrong_requests_get_an_error_and_leave_no_descriptor(testbed, httpd, operator):
    pid = httpd.process.pid
    before = descriptors_of(pid)
    with dial(testbed.dut, pid) as client:
        for request, error in [
            (message(b"program", version=2), errno.EPROTONOSUPPORT),
            (message(b"dance"), errno.EOPNOTSUPP),
            (message(b"flows", b"short"), errno.EINVAL),
            (message(b"worker", struct.pack("=QQ", 1, 0)), errno.EINVAL),
            (message(b"program", bytes(100_000)), 0),
            *(
                (message(verb, struct.pack("=QQ", 0, cursor)), 0)
                for verb in (b"queues", b"listeners", b"flows", b"kernel-flows")
                for cursor in (2**32 - 1, 2**32, LAST_PAGE)
            ),
        ]:
            socket.send_fds(client, [request], [0, 1, 2])
            assert status_of(client) == -error
        socket.send_fds(client, [message(b"program")], [0] * 100)
        assert status_of(client) == -errno.EMFILE
    for nonsense in (b"x", message(b"sixteen-letters!")):
        with dial(testbed.dut, pid) as client:
            socket.send_fds(client, [nonsense], [0])
            assert client.recv(100) == b""
    wait_until(lambda: descriptors_of(pid) == before, "the clients' descriptors to close")
    assert operator.program()["pid"] == pid


@veth_only.reads_processes
def test_silent_and_deaf_clients_hold_up_nobody(testbed, httpd, operator):
    pid = httpd.process.pid
    before = descriptors_of(pid)
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(dial(testbed.dut, pid))
        assert len(descriptors_of(pid) - before) <= 64
        deaf = stack.enter_context(dial(testbed.dut, pid))
        with pytest.raises(ConnectionError):
            any(deaf.sendall(message(b"worker", bytes(16))) for _ in range(100_000))

        assert operator.program()["pid"] == pid
        with testbed.peer.connect(testbed.dut.address(), httpd.port) as connection:
            assert_serves(connection)
        httpd.stop()


@veth_only.reads_processes
def test_a_program_without_a_free_descriptor_still_answers(testbed, httpd, operator):
    pid = httpd.process.pid
    taken = descriptors_of(pid)
    limit = max(taken) + 1
    with ExitStack() as stack:
        for _ in range(limit - len(taken)):
            stack.enter_context(dial(testbed.dut, pid))
        testbed.dut.run(["prlimit", "--pid", pid, f"--nofile={limit}:"])
        for _ in range(3):
            stack.enter_context(dial(testbed.dut, pid))
            assert operator.program()["pid"] == pid
        testbed.dut.run(["prlimit", "--pid", pid, f"--nofile={2 * limit}:"])


def assert_takes_no_descriptor_before_admission(host, pid):
    with host.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        try:
            client.getsockopt(socket.SOL_SOCKET, SO_PASSRIGHTS)
        except OSError:
            return  # before Linux 6.16, a socket cannot refuse them
        client.connect(socket_name(pid))
        with pytest.raises(PermissionError):
            socket.send_fds(client, [message(b"program")], [0])


@veth_only.reads_processes
def test_a_stopped_program_does_not_hang_the_commands(testbed, httpd, operator):
    httpd.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(
            lambda: {thread["State"][0] for thread in threads_of(httpd.process.pid)} == {"T"},
            "the stop",
        )
        for words in COMMANDS:
            result = operator.run(*words, "--timeout", 0.1, status=1)
            assert f"(pid {httpd.process.pid}): it does not answer" in result.stderr
        assert samples(result.stdout, "pillion_up") == [0]
        assert_takes_no_descriptor_before_admission(testbed.dut, httpd.process.pid)
    finally:
        httpd.process.send_signal(signal.SIGCONT)
    operator.run("status")


@veth_only.reads_processes
def test_a_worker_that_is_stuck_in_its_log_is_named(build, testbed, operator):
    log = testbed.scratch / "log"
    os.mkfifo(log)
    server = httpd_command(build, testbed, "--max-connections", 1)
    with os.fdopen(os.open(log, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        testbed.dut.start(["sh", "-c", 'exec "$@" 2>"$0"', log, *server])
        wait_until(lambda: b"listening on" in (pipe.read(4096) or b""), "the start")
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))

        def status():
            return testbed.dut.run(operator.command("status", "--timeout", 2), check=False)

        def is_captured():
            return "pillion-capture" in Path(f"/proc/{pid}/maps").read_text()

        pid = operator.program()["pid"]
        capture = testbed.dut.start(operator.command("capture", "--text", "-B", 1))
        capture.wait_for_line("capturing")
        with testbed.peer.connect(testbed.dut.address(), 80) as first:
            assert_serves(first)
            # The warning of the connection limit now blocks.
            with suppress(OSError):
                testbed.peer.connect(testbed.dut.address(), 80, timeout=0.1).close()
            stuck = wait_until(lambda: (r := status()).returncode and r, "the warning", 30)
            assert "worker 0 is stuck" in stuck.stderr
            assert "native XDP" in stuck.stdout

            # A capture that ends meanwhile cannot be taken from that worker yet.
            capture.kill()
            assert "a worker is stuck" in operator.run("capture", "-B", 1, status=1).stderr
            assert is_captured()
            while pipe.read(1 << 16):
                pass
            wait_until(lambda: not is_captured(), "the server to let go")
            assert_serves(first)
            assert operator.program()["workers"][0]["stuck"] is False


def flows(record, count=1, size=144, following=LAST_PAGE):
    return message(b"listeners", PAGE.pack(following, count, size) + record)


def test_nonsense_from_a_pretender_is_refused_and_hides_no_program(testbed, httpd, operator):
    plausible = Pretender.PLAUSIBLE[b"program"]
    for replies, complaint in [
        ({b"": message(version=2)}, "another release"),
        ({b"": b"hi"}, "makes no sense"),
        ({b"program": message(b"program", b"{")}, "makes no sense"),
        ({b"program": message(b"other", b"{}")}, "makes no sense"),
        ({b"program": message(b"program", status=7)}, "makes no sense"),
        ({b"program": plausible | {"version": "\x1b[2J"}}, "makes no sense"),
        ({b"program": plausible | {"worker_count": 10**9}}, "makes no sense"),
        ({b"worker": {"counters": {'drop_"}\n': 1}}}, "makes no sense"),
        ({b"worker": {"counters": {"segments_sent": -1}}}, "makes no sense"),
        ({b"queues": {"queues": [{}] * 100, "next": 1}}, "makes no sense"),
        ({b"listeners": flows(bytes(144), count=2)}, "makes no sense"),
        ({b"listeners": flows(bytes(144), size=0)}, "makes no sense"),
        ({b"listeners": flows(bytes(144), following=0)}, "makes no sense"),
    ]:
        with Pretender(testbed.dut, replies):
            result = operator.run("status", status=1)
        assert complaint in result.stderr, replies
        assert "\x1b" not in result.stdout + result.stderr
        assert f"(pid {httpd.process.pid}) on dut0, user root, up" in result.stdout


def test_a_pretender_that_never_finishes_runs_out_of_time(testbed, operator):
    for replies in ({b"worker": None}, {b"queues": {"queues": [], "next": 1}}):
        with Pretender(testbed.dut, replies):
            assert "does not answer" in operator.run("status", "--timeout", 0.2, status=1).stderr


def test_what_a_later_release_adds_is_tolerated(testbed, operator):
    with Pretender(testbed.dut, {b"listeners": flows(b"\x9b" * 400, count=2, size=200)}):
        for words in COMMANDS:
            assert operator.run(*words).stdout.isascii()
        assert operator.program()["version"] == "9.9"
        assert operator.totals()["drop_novel"] == 3
        assert [flow["state"] for flow in operator.connections()] == ["unknown"] * 2
