"""The agent's promise to restore, in the cases that need no network."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from pillion_lab.errors import LabError
from pillion_lab.remote.channel import BOOTSTRAP, Channel
from pillion_lab.remote.host import RemoteHost


@contextmanager
def agent(tmp_path):
    near, far = socket.socketpair()
    command = [sys.executable, "-I", "-c", BOOTSTRAP]
    with subprocess.Popen(command, stdin=far, stdout=far), near:
        far.close()
        channel = Channel("the agent", near, str, patience=20)
        try:
            yield RemoteHost("host", None, tmp_path, channel), near
        finally:
            channel.close()


def test_a_failed_undo_is_reported_and_does_not_stop_the_others(tmp_path):
    log = tmp_path / "log"
    with agent(tmp_path) as (host, _):
        for script in ('echo first >>"$0"', "echo stuck >&2; false", 'echo last >>"$0"'):
            host.change(["true"], undo=["sh", "-c", script, log])
        with pytest.raises(LabError, match=r"could not restore host:\n.*: stuck"):
            host.restore()
    assert log.read_text() == "last\nfirst\n"


def test_an_undo_that_fails_unheard_is_left_to_the_next_lab(tmp_path):
    claim, changed = str(tmp_path / "claim"), tmp_path / "changed"
    with agent(tmp_path) as (host, _):
        assert host.channel.call("claim", claim, "first") == []
        host.change(["mkdir", "-p", changed / "busy"], undo=["rmdir", changed])
    (changed / "busy").rmdir()
    with agent(tmp_path) as (host, _):
        assert host.channel.call("claim", claim, "second") == [f"rmdir {changed}"]
    assert not changed.exists()
    assert not (tmp_path / "claim").exists()


def test_a_request_that_was_cut_short_does_not_spoil_the_next(tmp_path):
    with agent(tmp_path) as (host, stream):
        stream.sendall(b'[7, "append", ["/')
        assert host.run(["echo", "heard"]).stdout == "heard\n"
