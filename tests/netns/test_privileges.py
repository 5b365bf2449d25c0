"""Programs start with few privileges, give all of them up in every thread, and go on working."""

import json
import os
import pwd
import re
import signal

import pytest

import veth_only
from deployed import (
    DEFAULT_MEMLOCK,
    FEWEST,
    as_user,
    assert_serves_anew,
    assert_unprivileged,
    httpd_command,
    ip_batch,
    public_site,
    start_listening,
    threads_of,
    unused_uid,
)
from pillion_lab.programs import find_program
from pillion_lab.waiting import wait_until
from transfers import assert_curl_fetches

pytestmark = pytest.mark.commands("setpriv", "prlimit")

FOR_PORT_80 = (*FEWEST, "net_bind_service")


@pytest.fixture
def command(build, testbed):
    return lambda *arguments: httpd_command(build, testbed, *arguments)


@pytest.fixture
def refusal_of(testbed):
    """What a start prints that must fail and leave nothing attached."""

    def run(words):
        result = testbed.dut.run(words, check=False, timeout=30)
        assert result.returncode == 1, result.stderr
        assert "listening on" not in result.stderr
        assert testbed.dut.xdp_program() is None
        return result.stderr

    return run


@pytest.mark.link(queues=2)
@veth_only.reads_processes
def test_root_becomes_the_user_in_every_thread(testbed, command):
    nobody = pwd.getpwnam("nobody")
    # A change of user alone would leave each of these behind.
    baggage = ["setpriv", "--groups=0,4", "--securebits=+no_setuid_fixup"]
    baggage += ["--inh-caps=+net_raw", "--ambient-caps=+net_raw"]
    server = start_listening(testbed.dut, baggage + command("--user", "nobody", "--cores", 2))
    groups = os.getgrouplist("nobody", nobody.pw_gid)
    assert_unprivileged(server.pid, nobody.pw_uid, nobody.pw_gid, groups)
    assert_serves_anew(testbed.peer, testbed.dut.address())


@pytest.mark.commands("unshare")
@veth_only.reads_processes
def test_the_user_gets_its_supplementary_groups(testbed, command):
    users, groups = testbed.scratch / "passwd", testbed.scratch / "group"
    users.write_text("web:x:70001:70002::/:/bin/false\n")
    groups.write_text("web:x:70002:\npages:x:70003:other,web\nsecrets:x:70004:other\n")
    script = 'mount --bind "$1" /etc/passwd; mount --bind "$2" /etc/group; shift 2; exec "$@"'
    private = ["unshare", "--mount", "sh", "-ec", script, "sh", users, groups]
    server = start_listening(testbed.dut, private + command("--user", "web"))
    assert_unprivileged(server.pid, 70001, 70002, [70002, 70003])


@veth_only.reads_processes
def test_root_without_a_user_stays_root(testbed, command):
    server = start_listening(testbed.dut, command())
    for thread in threads_of(server.pid):
        assert thread["Uid"] == ["0"] * 4
        assert int(thread["CapEff"][0], 16) != 0


@veth_only.reads_processes
def test_a_user_starts_with_the_fewest_capabilities_and_drops_them(testbed, command, xdp_mode):
    uid = unused_uid()
    server = start_listening(
        testbed.dut, as_user(uid) + command("--port", 8080, "--xdp", xdp_mode, "--user", uid)
    )
    assert_unprivileged(server.pid, uid)
    assert_serves_anew(testbed.peer, testbed.dut.address(6), 8080)


@veth_only.reads_processes
def test_a_user_drops_them_unasked_and_still_detaches(testbed, command):
    uid = unused_uid()
    server = start_listening(testbed.dut, as_user(uid, FOR_PORT_80) + command())
    assert_unprivileged(server.pid, uid)
    assert server.stop() == 0
    assert testbed.dut.xdp_program() is None


@pytest.mark.parametrize("missing", FOR_PORT_80)
def test_a_missing_capability_is_named(command, refusal_of, missing):
    rest = [name for name in FOR_PORT_80 if name != missing]
    message = refusal_of(as_user(unused_uid(), rest) + command())
    assert [name for name in FOR_PORT_80 if f"CAP_{name.upper()}" in message] == [missing]


@pytest.mark.commands("curl")
@pytest.mark.link(queues=4)
def test_frames_that_would_exceed_the_locked_memory_are_fewer(testbed, command, xdp_mode):
    server = start_listening(
        testbed.dut, as_user(unused_uid(), FOR_PORT_80) + command("--cores", 4, "--xdp", xdp_mode)
    )
    taken, wanted = re.search(r"frames take (\d+) instead of (\d+)", server.stderr).groups()
    assert int(taken) <= DEFAULT_MEMLOCK < 16 << 20 <= int(wanted)
    assert_curl_fetches(testbed.peer, testbed.dut.url("/medium"), public_site(testbed) / "medium")


def test_too_little_locked_memory_is_told_in_bytes_unless_it_may_be_exceeded(
    testbed, command, refusal_of
):
    uid = unused_uid()
    message = refusal_of(as_user(uid, FOR_PORT_80, memlock=65536) + command())
    assert re.search(r"need at least \d+ bytes.* 65536 .*ulimit -l.*CAP_IPC_LOCK", message)
    start_listening(testbed.dut, as_user(uid, [*FOR_PORT_80, "ipc_lock"], 65536) + command())
    assert_serves_anew(testbed.peer, testbed.dut.address())


def test_new_peers_and_addresses_are_served_after_the_drop(testbed, command, family):
    start_listening(testbed.dut, as_user(unused_uid(), FOR_PORT_80) + command())
    form, suffix = ("198.18.0.{}", "/24") if family == 4 else ("fd00::{}", "/64 nodad")
    own, stranger = form.format(7), form.format(8)
    ip_batch(testbed.dut, f"address add {own}{suffix} dev dut0")
    # With its own entry the peer asks nothing, so only the server can make Linux resolve it.
    ip_batch(
        testbed.peer,
        f"address add {stranger}{suffix} dev peer0",
        f"route add {own} dev peer0 src {stranger}",
        f"neighbour add {own} dev peer0 lladdr {testbed.dut.interface.mac}",
    )
    assert_serves_anew(testbed.peer, own)
    entry = testbed.dut.run(["ip", "neighbour", "show", stranger]).stdout
    assert testbed.peer.interface.mac in entry


@veth_only.reads_processes
def test_the_load_generator_connects_after_its_drop(build, testbed, family):
    root, uid = public_site(testbed), unused_uid()
    server = [find_program("pillion-httpd", build), "--io", "kernel", "--root", root]
    start_listening(testbed.peer, [*as_user(uid, ()), *server, "--port", 8080])
    load = [find_program("pillion-load", build), "--dev", "dut0", "--user", uid, "-c", 4]
    load += ["--close", "--rate", 200, "-d", 60, "--json"]
    client = testbed.dut.start([*load, testbed.peer.url("/small", port=8080, family=family)])
    wait_until(lambda: testbed.peer.tcp_counters()["PassiveOpens"] >= 20, "connections")
    assert_unprivileged(client.pid, uid)
    assert client.stop() == 0
    assert json.loads(client.stdout)["errors"] == 0


@pytest.mark.parametrize("missing", ["setuid", "setgid"])
def test_a_failure_to_change_user_is_fatal(command, refusal_of, missing):
    words = ["setpriv", f"--bounding-set=-{missing}", *command("--user", "nobody")]
    assert re.findall(r"CAP_\w+", refusal_of(words)) == [f"CAP_{missing.upper()}"]


def test_a_user_who_may_have_no_more_threads_is_told(command, refusal_of):
    assert "ulimit -u" in refusal_of(["prlimit", "--nproc=1", *command("--user", unused_uid())])


# The last two would wrap to root, and to setresuid's "leave it as it is".
@pytest.mark.parametrize("name", ["no such user", "-1", "4294967296", "4294967295"])
def test_an_unknown_user_is_refused(command, refusal_of, name):
    assert re.search(f"no user is named .{name}.*getent", refusal_of(command(f"--user={name}")))


def test_a_root_that_the_user_cannot_read_is_refused(testbed, command, refusal_of):
    public_site(testbed).chmod(0o700)
    assert re.search("cannot serve .*Permission denied", refusal_of(command("--user", "nobody")))


@pytest.mark.parametrize(
    ("mode", "complaint"), [(0o755, "Permission denied"), (0o1777, "another user's; remove it")]
)
def test_counters_that_the_user_cannot_write_are_refused(
    testbed, command, refusal_of, mode, complaint
):
    counters = testbed.scratch / "state" / "counters.json"
    counters.parent.mkdir()
    counters.parent.chmod(mode)
    counters.touch()
    assert complaint in refusal_of(command("--user", "nobody", "--counters", counters))


def test_counters_are_written_as_the_user(testbed, command):
    uid = unused_uid()
    counters = testbed.scratch / "state" / "counters.json"
    counters.parent.mkdir()
    os.chown(counters.parent, uid, uid)
    server = start_listening(testbed.dut, command("--user", uid, "--counters", counters))
    assert_serves_anew(testbed.peer, testbed.dut.address())
    server.send_signal(signal.SIGUSR1)
    wait_until(counters.exists, "the counters")
    assert json.loads(counters.read_text())["counters"]["xdp_steered"] > 0
    assert counters.stat().st_uid == uid


@pytest.fixture
def dropper(build):
    return find_program("tests/netns/dropper", build)


@pytest.mark.kernel_tcp(connections=0)
@veth_only.reads_processes
def test_every_stack_of_a_process_drops_and_can_listen_afterwards(testbed, dropper):
    script = f"""
        ip link add dut1 up type veth peer name peer1 netns {testbed.peer.namespace}
        ip address add 198.19.0.1/24 dev dut1
        ip -netns {testbed.peer.namespace} address add 198.19.0.2/24 dev peer1
        ip -netns {testbed.peer.namespace} link set peer1 up
    """
    testbed.dut.run(["sh", "-ec", script])
    uid = unused_uid()
    program = testbed.dut.start([dropper, "alone", uid, "dut0", "dut1"])
    assert program.wait_for_line("outcome") == "outcome: dropped"
    assert_unprivileged(program.pid, uid)
    # The caller has pinned itself, which the library's new threads must not inherit.
    allowed = set().union(
        *(os.sched_getaffinity(int(t["Pid"][0])) for t in threads_of(program.pid))
    )
    assert len(allowed) > 1 or len(os.sched_getaffinity(0)) == 1
    testbed.peer.connect("198.18.0.1", 7000).close()
    testbed.peer.connect("198.19.0.1", 7001).close()


@pytest.mark.slow
@veth_only.reads_processes
def test_with_a_thread_of_the_programs_own_nothing_changes(testbed, dropper):
    program = testbed.dut.start([dropper, "threaded", "nobody", "dut0"])
    assert program.wait_for_line("outcome", timeout=60) == "outcome: EBUSY"
    assert "before starting any" in program.stderr
    assert {thread["Uid"][1] for thread in threads_of(program.pid)} == {"0"}
    testbed.peer.connect(testbed.dut.address(), 7000).close()
