"""A channel to an agent, through OpenSSH's client."""

import math
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pillion_lab.errors import LabError
from pillion_lab.remote.channel import BOOTSTRAP, Channel

CONNECTION_VARIABLE = "PILLION_SSH_CONNECTION"
"""In the agent's environment: sshd's SSH_CONNECTION, which sudo would drop."""

# ssh keeps the first value of an option, so the inventory cannot change these.
_FIXED = ("BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes", "ControlPath=none")
_AS_ROOT = (
    f'set -- env {CONNECTION_VARIABLE}="$SSH_CONNECTION" "$@"; '
    '[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"'
)
_LEAVING_SECONDS = 30
_QUOTED_CHARACTERS = 2000


@dataclass(frozen=True)
class Login:
    destination: str
    options: tuple[str, ...] = ()
    """Each as ssh's -o takes it."""
    config: Path | None = None
    directory: str = "/tmp"
    """The agent makes its own in this one."""


def ssh_command(login: Login, lease: float) -> list[str]:
    defaults = ("ConnectTimeout=15", f"ServerAliveInterval={math.ceil(lease / 4)}")
    agent = [f"TMPDIR={login.directory}", "LC_ALL=C", "python3", "-I", "-c", BOOTSTRAP]
    command = ["ssh", "-T", "-a", "-x", *(["-F", str(login.config)] if login.config else [])]
    for option in (*_FIXED, *login.options, *defaults):
        command += ["-o", option]
    return [*command, "--", login.destination, shlex.join(["sh", "-c", _AS_ROOT, "sh", *agent])]


@contextmanager
def ssh_channel(name: str, login: Login, log: Path, lease: float) -> Iterator[Channel]:
    """When the block has ended, the agent has left, unless the connection was cut."""
    near, far = socket.socketpair()
    with far, log.open("wb") as errors:
        # In a session of its own, it outlives Ctrl-C and carries the restoration.
        ssh = subprocess.Popen(
            ssh_command(login, lease),
            stdin=far.fileno(),
            stdout=far.fileno(),
            stderr=errors,
            start_new_session=True,
        )

    def explain() -> str:
        with suppress(subprocess.TimeoutExpired):
            ssh.wait(1)
        return log.read_text(errors="replace")[-_QUOTED_CHARACTERS:].strip()

    try:
        try:
            channel = Channel(name, near, explain, patience=max(lease, 60), lease=lease)
        except LabError:
            raise LabError(
                f"cannot reach {login.destination}: {explain() or 'no answer'}; "
                f"`ssh {login.destination}` must log in without a question, as root or as a user "
                "with `sudo -n`, and find python3"
            ) from None
        try:
            yield channel
        finally:
            if channel.connected:
                with suppress(OSError, subprocess.TimeoutExpired):
                    near.shutdown(socket.SHUT_WR)
                    ssh.wait(_LEAVING_SECONDS)
            channel.close()
    finally:
        near.close()
        ssh.kill()
        ssh.wait()
