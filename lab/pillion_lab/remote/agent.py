"""The lab's agent on another machine. It is sent there as text, and needs only Python 3.8.

It answers JSON lines on its standard input and output. When the lab goes away or falls silent, it
kills what it started, and undoes the changes that it was told of.
"""

from __future__ import annotations

import base64
import ctypes
import itertools
import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_CLONE_NEWNET = 0x40000000
_UNDO_SECONDS = 60


def encode(message: object) -> bytes:
    def as_text(data: bytes) -> dict[str, str]:
        return {"bytes": base64.b64encode(data).decode()}

    return json.dumps(message, default=as_text).encode() + b"\n"


def decode(line: bytes) -> Any:
    def from_text(found: dict[str, Any]) -> object:
        return base64.b64decode(found["bytes"]) if list(found) == ["bytes"] else found

    return json.loads(line, object_hook=from_text)


def _as_tuples(value: object) -> object:
    """JSON has made lists of the addresses."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


class _Child:
    def __init__(self, command: list[str], env: dict[str, str], stem: Path) -> None:
        self.logs = [stem.with_suffix(".out"), stem.with_suffix(".err")]
        self.ended = threading.Event()
        with self.logs[0].open("wb") as stdout, self.logs[1].open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        self.process.wait()
        self.ended.set()

    def kill(self) -> None:
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class Agent:
    """Each public method is a request. Each request runs in a thread of its own."""

    def __init__(self) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="pillion-agent-"))
        self._numbers = itertools.count()
        self._children: dict[int, _Child] = {}
        self._sockets: dict[int, socket.socket] = {}
        self._undos: list[list[str]] = []
        self._changing = threading.RLock()

    def hello(self) -> str:
        """A directory that goes with the agent."""
        return str(self._directory)

    def start(self, command: list[str], env: dict[str, str], cpus: list[int]) -> list[int]:
        if cpus:
            os.sched_setaffinity(0, cpus)  # of this thread alone, from which the child inherits it
        number = next(self._numbers)
        child = self._children[number] = _Child(command, env, self._directory / str(number))
        return [number, child.process.pid]

    def wait(self, number: int, seconds: float, offsets: list[int]) -> list[object]:
        """The exit status or None, and both streams from those offsets."""
        child = self._children[number]
        status = child.process.returncode if child.ended.wait(seconds) else None
        output = [self.read(str(log), offsets[index]) for index, log in enumerate(child.logs)]
        if status is not None:
            del self._children[number]
            for log in child.logs:
                log.unlink()
        return [status, *output]

    def send_signal(self, number: int, signal_number: int) -> None:
        self._children[number].process.send_signal(signal_number)

    def kill(self, number: int) -> None:
        self._children[number].kill()

    def read(self, path: str, offset: int) -> bytes:
        with Path(path).open("rb") as file:
            if offset:
                file.seek(offset)
            return file.read()

    def append(self, path: str, data: bytes, mode: int) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with Path(path).open("ab") as file:
            file.write(data)
        Path(path).chmod(mode)

    def open_socket(self, namespace: str | None, arguments: list[int]) -> int:
        if namespace:
            with Path("/run/netns", namespace).open("rb") as file:
                if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET) != 0:
                    raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
        return self._keep(socket.socket(*arguments))

    def _keep(self, made: socket.socket) -> int:
        number = next(self._numbers)
        self._sockets[number] = made
        return number

    def use_socket(self, number: int, method: str, arguments: list[object]) -> object:
        used = self._sockets.pop(number) if method == "close" else self._sockets[number]
        result = getattr(used, method)(*map(_as_tuples, arguments))
        return [self._keep(result[0]), result[1]] if method == "accept" else result

    def promise(self, undo: list[str]) -> None:
        with self._changing:
            self._undos.append(undo)

    def restore(self) -> list[str]:
        """Kill the children, then undo, last change first. Returns what went wrong."""
        with self._changing:
            for child in list(self._children.values()):
                child.kill()
                child.ended.wait(_UNDO_SECONDS)
            failures = []
            while self._undos:
                undo = self._undos.pop()
                try:
                    subprocess.run(
                        undo,
                        stdin=subprocess.DEVNULL,
                        capture_output=True,
                        timeout=_UNDO_SECONDS,
                        check=True,
                    )
                except subprocess.CalledProcessError as error:
                    failures.append(f"{' '.join(undo)}: {error.stderr.decode(errors='replace')}")
                except (OSError, subprocess.TimeoutExpired) as error:
                    failures.append(f"{' '.join(undo)}: {error}")
            return failures

    def leave(self) -> None:
        self.restore()
        shutil.rmtree(self._directory, ignore_errors=True)


def _answer(agent: Agent, line: bytes, writing: threading.Lock) -> None:
    number, method, arguments = decode(line)
    try:
        answer = encode({"number": number, "value": getattr(agent, method)(*arguments)})
    except socket.timeout:  # noqa: UP041 - not yet a TimeoutError in Python 3.8
        answer = encode({"number": number, "timeout": True})
    except OSError as error:
        answer = encode({"number": number, "errno": [error.errno, error.strerror, error.filename]})
    except Exception as error:
        answer = encode({"number": number, "failure": repr(error)})
    with writing, suppress(OSError):
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


def serve(patience: float | None) -> None:
    """Until the input ends, a signal comes, or no line has come for `patience` seconds."""
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            for line in sys.stdin.buffer:
                lines.put(line)
        lines.put(b"")

    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: lines.put(b""))
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    agent, writing = Agent(), threading.Lock()
    threading.Thread(target=read, daemon=True).start()
    try:
        while (line := lines.get(timeout=patience)).endswith(b"\n"):
            if line.strip():
                threading.Thread(target=_answer, args=(agent, line, writing), daemon=True).start()
    finally:
        agent.leave()
        os._exit(0)  # an orderly exit would wait for the thread that reads
