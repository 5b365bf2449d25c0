"""A host behind an agent behaves like a local one. Here the agent runs on this machine."""

import errno
import os
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pillion_lab.errors import LabError, UnsupportedError
from pillion_lab.host import Interface
from pillion_lab.remote.channel import BOOTSTRAP, Channel
from pillion_lab.remote.host import RemoteHost
from pillion_lab.veth import veth_testbed

LOOPBACK = Interface("lo", "", "127.0.0.1", "::1")


@pytest.fixture
def agent():
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-I", "-S", "-c", BOOTSTRAP]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs) as process:
        theirs.close()
        with closing(Channel("the far side", ours, lambda: "its last words")) as process.channel:
            yield process
        process.send_signal(signal.SIGCONT)


@pytest.fixture
def host(agent, tmp_path):
    return RemoteHost("far", LOOPBACK, tmp_path, agent.channel)


def has_ended(pidfd):
    with os.fdopen(pidfd, "rb", buffering=0) as end:
        return bool(select.select([end], [], [], 10)[0])


def test_a_command_gets_its_words_and_gives_its_streams_and_status(host):
    word = "two  words; $HOME 'é'\n"
    script = 'printf %s "$0"; printf %s "$GIVEN" >&2; exit 3'
    result = host.run(["sh", "-c", script, word], env={"GIVEN": word}, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, word, word)
    assert host.run(["seq", 300_000]).stdout.split() == [str(n + 1) for n in range(300_000)]
    cpu = max(os.sched_getaffinity(0))
    assert (
        f"Cpus_allowed_list:\t{cpu}\n" in host.run(["cat", "/proc/self/status"], cpus=[cpu]).stdout
    )
    with pytest.raises(LabError, match="cannot run pillion-absent on the far side: No such file"):
        host.run(["pillion-absent"])


def test_a_process_is_read_as_it_runs_and_takes_signals(host):
    script = "trap 'echo again' USR1; echo $$; while :; do sleep 0.01; done"
    process = host.start(["sh", "-c", script])
    assert process.wait_for_line("") == str(process.pid)
    process.send_signal(signal.SIGUSR1)
    process.wait_for_line("again")
    assert process.stop() == -signal.SIGTERM
    assert process.stdout == f"{process.pid}\nagain\n"


def test_a_time_out_kills_the_whole_group(host):
    process = host.start(["sh", "-c", "sleep 120 & echo $!; wait"])
    grandchild = os.pidfd_open(int(process.wait_for_line("")))
    with pytest.raises(LabError, match=r"killed after 0\.1 s"):
        process.wait(0.1)
    assert has_ended(grandchild)


def test_changes_are_undone_in_reverse_and_a_failure_stops_none(host, tmp_path):
    log = tmp_path / "log"
    for name, status in (("first", 0), ("second", 1)):
        host.change(["true"], undo=["sh", "-c", f'echo {name} >>"$0"; exit {status}', log])
    with pytest.raises(LabError, match=r"(?s)could not restore far.*second"):
        host.restore()
    assert log.read_text() == "second\nfirst\n"


def test_an_agent_that_loses_its_lab_cleans_up(agent, host, tmp_path):
    host.change(["touch", tmp_path / "change"], undo=["rm", tmp_path / "change"])
    child = os.pidfd_open(host.start(["sleep", 120]).pid)
    agent.channel.close()
    agent.wait(10)
    assert has_ended(child)
    assert not (tmp_path / "change").exists()
    assert not agent.channel.directory.exists()


def test_a_silent_agent_times_out_with_what_is_known(agent, host):
    process = host.start(["sleep", 120])
    agent.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, agent.pid, os.WSTOPPED)
    agent.channel.patience = 0.2
    for _ in range(2):
        with pytest.raises(LabError, match=r"has not answered for 0\.2 s\nits last words"):
            host.run(["true"])
    assert not process.running


def test_sockets_carry_bytes_and_addresses(host):
    data = bytes(range(256)) * 4096
    with host.socket() as listener, ThreadPoolExecutor(1) as thread:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        accepting = thread.submit(listener.accept)
        with host.connect(*listener.getsockname()) as client, accepting.result()[0] as server:
            assert accepting.result()[1] == client.getsockname() == server.getpeername()
            thread.submit(lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR)))
            intact = b"".join(iter(lambda: server.recv(1 << 16), b"")) == data
            assert intact


def test_a_sockets_errors_are_pythons_own(host):
    with host.socket(kind=socket.SOCK_DGRAM) as one, host.socket(kind=socket.SOCK_DGRAM) as other:
        one.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match=rf"Errno {errno.EADDRINUSE}\b"):
            other.bind(one.getsockname())
        one.settimeout(0.01)
        with pytest.raises(TimeoutError):
            one.recv(1)
        one.setblocking(False)
        with pytest.raises(BlockingIOError):
            one.recv(1)
        with pytest.raises(UnsupportedError):
            select.select([one], [], [], 0)
        with pytest.raises(UnsupportedError):
            one.makefile()
    with pytest.raises(OSError, match=rf"Errno {errno.EBADF}\b"):
        one.recv(1)


def test_commands_and_sockets_are_in_the_named_namespace(privileged, agent, tmp_path):
    with veth_testbed() as testbed:
        dut = testbed.dut
        host = RemoteHost("far", dut.interface, tmp_path, agent.channel, dut.namespace)
        assert host.read("/sys/class/net/dut0/address").strip() == dut.interface.mac
        with host.socket() as listener:
            listener.bind((dut.address(), 7))
            listener.listen()
            with testbed.peer.connect(dut.address(), 7):
                assert listener.accept()[1][0] == testbed.peer.address()


def test_an_end_whose_answer_ctrl_c_cut_off_is_told_again(host, monkeypatch):
    process = host.start(["sh", "-c", "echo last words; exit 3"])
    call = host.channel.call

    def interrupted(method, *arguments, **options):
        while call(method, *arguments, **options)[0] is None:
            pass
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(host.channel, "call", interrupted)
        with pytest.raises(KeyboardInterrupt):
            process.wait()
    host.run(["true"])
    assert (process.wait(), process.stdout) == (3, "last words\n")
    host.run(["true"])
    assert len(list(host.channel.directory.glob("*.out"))) == 1
