"""Two programs on one interface, each on queues of its own."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import veth_only
from attached import NO_ADMIN
from deployed import FEWEST, as_user, assert_serves_anew, httpd_command, start_listening, unused_uid
from pillion_lab.httpd import Httpd
from pillion_lab.queues import send_on_queue
from pillion_lab.waiting import wait_until
from transfers import REQUEST, assert_curl_fetches, assert_serves

pytestmark = [pytest.mark.link(queues=3), pytest.mark.commands("setpriv")]

native_only = pytest.mark.parametrize("xdp_mode", ["native"])
# Linux resets the clients of a program that has gone.
with_resets = pytest.mark.kernel_tcp(connections=0)


@pytest.fixture
def start_on(build, testbed, xdp_mode, site):
    """Queue N serves port 80 + N."""
    return lambda queue, *more: Httpd(
        testbed.dut,
        site,
        testbed.scratch,
        xdp_mode=xdp_mode,
        port=80 + queue,
        arguments=["--queues", queue, *more],
        build=build,
        before=NO_ADMIN,
    )


@pytest.fixture
def bare_command_on(build, testbed):
    return lambda queue, *more: httpd_command(
        build, testbed, "--queues", queue, "--port", 80 + queue, *more
    )


@pytest.fixture
def command_on(bare_command_on):
    return lambda *arguments: [*NO_ADMIN, *bare_command_on(*arguments)]


def connect(testbed, server, family=4):
    return testbed.peer.connect(testbed.dut.address(family), server.port)


@contextmanager
def under_load(testbed, server):
    """Requests on old and new connections, which must all be served. Gives a wait for more."""
    done = threading.Event()
    rounds = []

    def load():
        with ExitStack() as stack:
            old = [stack.enter_context(connect(testbed, server, family)) for family in (4, 6) * 4]
            while not done.is_set() and len(rounds) < 20000:
                with connect(testbed, server) as new:
                    for connection in (*old, new):
                        assert_serves(connection)
                rounds.append(None)

    def await_progress():
        goal = len(rounds) + 5
        wait_until(lambda: len(rounds) >= goal or loading.done(), "more requests to be served")

    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(load)
        try:
            await_progress()
            yield await_progress
            await_progress()
        finally:
            done.set()
        loading.result()


@pytest.mark.slow
@with_resets
def test_each_is_killed_in_turn_and_the_other_serves_on(testbed, start_on):
    servers = [start_on(0), start_on(1)]
    program = testbed.dut.xdp_program()
    for victim in (0, 1, 0):
        with under_load(testbed, servers[1 - victim]) as await_progress:
            with connect(testbed, servers[victim]) as orphan:
                assert_serves(orphan)
                servers[victim].process.kill()
                orphan.sendall(REQUEST)
                with pytest.raises(ConnectionResetError):
                    orphan.recv(1)
            with pytest.raises(ConnectionRefusedError):
                connect(testbed, servers[victim])
            await_progress()
            servers[victim] = start_on(victim)
        assert testbed.dut.xdp_program() == program

    servers[1].stop()
    assert_serves_anew(testbed.peer, testbed.dut.address(), servers[0].port)
    servers[0].process.kill()
    assert testbed.dut.xdp_program() is None


@native_only
@pytest.mark.commands("curl")
@veth_only.picks_queues
def test_connections_survive_on_any_queue(testbed, start_on, site):
    first, second = start_on(0), start_on(1, "--cores", 2)
    assert "no ntuple rules" in first.process.stderr
    send_on_queue(testbed, 0)
    with connect(testbed, first) as one, connect(testbed, second, 6) as other:
        # Its own, the other's, and nobody's.
        for queue in (0, 1, 2):
            send_on_queue(testbed, queue)
            for connection, home in ((one, 0), (other, 1)):
                before = first.counters()
                assert_serves(connection)
                way = "xdp_steered" if queue == home else "xdp_relayed"
                assert first.counters()[way] > before[way]
    assert_curl_fetches(testbed.peer, second.url("/medium"), site / "medium")
    assert first.counters()["resets_sent"] == second.counters()["resets_sent"] == 0


@native_only
@with_resets
@veth_only.picks_queues
def test_a_dead_programs_port_does_not_reach_the_next_on_its_queue(
    testbed, start_on, start_httpd, site
):
    survivor, dead = start_on(0), start_on(1)
    dead.process.kill()
    heir = start_httpd(site, "--queues", 1, port=90)
    send_on_queue(testbed, 1)
    with pytest.raises(ConnectionRefusedError):
        connect(testbed, dead)
    assert heir.counters()["frames_received"] == survivor.counters()["frames_received"] == 0


@pytest.mark.slow
def test_programs_that_start_at_once_all_serve(testbed, command_on, bare_command_on):
    for command in (command_on, bare_command_on, command_on):
        servers = [testbed.dut.start(command(queue)) for queue in range(3)]
        for server in servers:
            server.wait_for_line("listening on", timeout=30)
        for server in servers:
            server.send_signal(signal.SIGTERM)
        assert [server.wait() for server in servers] == [0, 0, 0]
        assert testbed.dut.xdp_program() is None


@native_only
@with_resets
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_a_restart_need_not_wait_for_its_predecessor(testbed, start_on, command_on, ending):
    start_on(0)
    old = start_listening(testbed.dut, command_on(1))
    old.send_signal(ending)
    start_listening(testbed.dut, command_on(1))
    assert old.wait() == (0 if ending == signal.SIGTERM else -ending)
    assert_serves_anew(testbed.peer, testbed.dut.address(), 81)


@native_only
def test_what_stands_in_the_way_is_named(build, testbed, start_httpd, site, command_on):
    first = start_httpd(site, "--queues", "0-1")
    holder = f"'pillion-httpd' (pid {first.process.pid}), holds queues 0-1; stop it"
    refusals = {
        f"queue 1 of dut0 is busy: another Pillion program, {holder}": command_on(1),
        holder: httpd_command(build, testbed, "--port", 90),
        "run with --xdp native": command_on(2, "--xdp", "generic"),
    }
    with connect(testbed, first) as connection:
        for cause, command in refusals.items():
            result = testbed.dut.run(command, check=False)
            assert result.returncode == 1
            assert cause in result.stderr
        assert_serves(connection)


def test_only_root_and_the_starting_user_can_join(testbed, command_on, bare_command_on):
    def as_(uid, queue):
        command = bare_command_on(queue, "--port", 8000 + queue)
        return [*as_user(uid, [*FEWEST, "ipc_lock"]), *command]

    starter, other = unused_uid(), unused_uid()
    for process in [start_listening(testbed.dut, as_(starter, queue)) for queue in (0, 1)]:
        process.stop()

    first = start_listening(testbed.dut, command_on(0, "--user", other))
    refused = testbed.dut.run(as_(other, 1), check=False)
    assert refused.returncode == 1
    assert f"pid {first.pid};" in refused.stderr
    assert "only with root and the user who started it" in refused.stderr
    start_listening(testbed.dut, command_on(1))


@pytest.mark.commands("unshare", "nsenter")
@pytest.mark.parametrize("bpffs", ["none", "shared"])
def test_namespaces_with_equal_interface_indexes_stay_apart(build, make_testbed, bpffs):
    testbeds = [make_testbed(queues=2) for _ in range(2)]
    assert len({t.dut.run(["cat", "/sys/class/net/dut0/ifindex"]).stdout for t in testbeds}) == 1
    mounting = (
        "mount -t bpf bpf /sys/fs/bpf" if bpffs == "shared" else "mount -t tmpfs none /sys/fs"
    )
    script = f"{mounting} && echo mounted && exec sleep 600"
    mounts = testbeds[0].dut.start(["unshare", "--mount", "sh", "-c", script])
    mounts.wait_for_line("mounted")

    for testbed in testbeds:
        for queue in (0, 1):
            command = httpd_command(build, testbed, "--queues", queue, "--port", 80 + queue)
            start_listening(
                testbed.dut, ["nsenter", "--mount", "--target", mounts.pid, *NO_ADMIN, *command]
            )
    assert testbeds[0].dut.xdp_program().id != testbeds[1].dut.xdp_program().id
    for testbed in testbeds:
        for port in (80, 81):
            assert_serves_anew(testbed.peer, testbed.dut.address(), port)
