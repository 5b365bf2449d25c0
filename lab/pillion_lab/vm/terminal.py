"""A command in a guest, joined to the user's terminal or to this process's output."""

import os
import select
import socket
import sys
import termios
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pillion_lab.errors import LabError
from pillion_lab.host import Host
from pillion_lab.process import Process
from pillion_lab.vm.guest import Guest

_DEVICE = "/dev/hvc0"
_GLANCE_SECONDS = 0.2
_CHUNK = 1 << 16
_ON_THE_DEVICE = f'exec setsid --ctty --wait "$@" <>{_DEVICE} >&0 2>&0'


def _exit_status(guest: Guest, process: Process) -> int:
    """As a shell gives it."""
    if not guest.channel.connected:
        raise LabError(f"the guest has stopped\n{guest.last_words()}")
    status = process.wait()
    return status if status >= 0 else 128 - status


def run_piped(guest: Guest, host: Host, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Its two streams become ours, as they grow. It has no input."""
    process = host.start(command, env=env)
    with process.stdout_path.open("rb") as stdout, process.stderr_path.open("rb") as stderr:
        running = True
        while running:
            time.sleep(_GLANCE_SECONDS)
            running = process.running
            for log, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
                stream.buffer.write(log.read())
                stream.buffer.flush()
    return _exit_status(guest, process)


@contextmanager
def _raw(descriptor: int) -> Iterator[None]:
    before = termios.tcgetattr(descriptor)
    try:
        tty.setraw(descriptor, termios.TCSADRAIN)
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, before)


def _relay(line: socket.socket, keyboard: int) -> bool:
    """Carries what is waiting in each direction. False if nothing was."""
    ready = select.select([line.fileno(), keyboard], [], [], _GLANCE_SECONDS)[0]
    if keyboard in ready:
        if not (keys := os.read(keyboard, _CHUNK)):
            raise LabError("the terminal has closed")
        line.sendall(keys)
    if line.fileno() in ready:
        if not (output := line.recv(_CHUNK)):
            return False
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    return bool(ready)


def run_on_terminal(
    guest: Guest, host: Host, command: Sequence[str], env: Mapping[str, str]
) -> int:
    """Every key goes to the guest, Ctrl-C too, and so does the window's size."""
    keyboard = sys.stdin.fileno()
    with socket.socket(socket.AF_UNIX) as line, _raw(keyboard):
        line.connect(str(guest.terminal))
        size = os.get_terminal_size(keyboard)
        # The device forgets its size when nobody has it open.
        sized = f"exec 3<>{_DEVICE}; stty cols {size.columns} rows {size.lines} <&3; "
        process = host.start(["sh", "-c", f"{sized}{_ON_THE_DEVICE} 3<&-", "sh", *command], env=env)
        while _relay(line, keyboard) or process.running:
            if size != (size := os.get_terminal_size(keyboard)):
                host.run(["stty", "--file", _DEVICE, "cols", size.columns, "rows", size.lines])
    return _exit_status(guest, process)
