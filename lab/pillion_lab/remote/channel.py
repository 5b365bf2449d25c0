"""The lab's end of the conversation with an agent, over any stream."""

import itertools
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from pillion_lab.errors import LabError
from pillion_lab.remote import agent

BOOTSTRAP = "import sys; exec(eval(sys.stdin.buffer.readline()))"
"""The far end runs `python3 -c` with this, and is then sent the agent."""

_HEARTBEATS_A_LEASE = 8


class Channel:
    """Ready for calls once it is constructed. Threads may share it.

    `explain` returns what is known of the far end's trouble, such as its console's last lines.
    The lab gives up when an answer is `patience` seconds overdue. With a `lease`, the agent
    restores its machine and leaves after that many seconds without a sign of the lab.
    """

    def __init__(
        self,
        name: str,
        stream: socket.socket,
        explain: Callable[[], str],
        *,
        patience: float = 60,
        lease: float | None = None,
    ) -> None:
        self.name = name
        self.patience = patience
        self._stream = stream
        self._explain = explain
        self.ended: list[int] = []
        """The agent's children that it may forget."""
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        self._writing = threading.Lock()
        self._broken = threading.Event()
        self._cause = "was disconnected"
        threading.Thread(target=self._read_answers, daemon=True).start()
        source = f"{Path(agent.__file__).read_text()}\nserve({lease})\n"
        self._send(f"{source!a}\n".encode())
        if lease:
            threading.Thread(target=self._show_life, args=(lease,), daemon=True).start()
        self.directory = Path(self.call("hello"))
        """On the far machine, for the lab's files. It goes with the agent."""

    @property
    def connected(self) -> bool:
        return not self._broken.is_set()

    def call(self, method: str, *arguments: object, seconds: float = 0) -> Any:
        """Call a method of agent.Agent that may take `seconds`. Its OSError is raised here."""
        number = next(self._numbers)
        awaited = self._waiting[number] = Future()
        try:
            if self.connected:
                # The new line ends a request that Ctrl-C has cut short.
                self._send(b"\n" + agent.encode([number, method, arguments]))
            answer = awaited.result(seconds + self.patience) if self.connected else {}
        except TimeoutError:
            self._break(f"has not answered for {self.patience:g} s")
            answer = {}
        finally:
            del self._waiting[number]
        return self._value_of(answer)

    def take_ended(self) -> list[int]:
        taken = []
        with suppress(IndexError):  # other threads take and add too
            while True:
                taken.append(self.ended.pop())
        return taken

    def close(self) -> None:
        self._break("was closed")
        self._stream.close()

    def _value_of(self, answer: dict[str, Any]) -> Any:
        if "value" in answer:
            return answer["value"]
        if "timeout" in answer:
            raise TimeoutError("timed out")
        if "errno" in answer:
            raise OSError(*answer["errno"])
        if "failure" in answer:
            raise LabError(f"the agent on {self.name} failed: {answer['failure']}")
        raise LabError(f"{self.name} {self._cause}\n{self._explain()}".rstrip())

    def _send(self, line: bytes) -> None:
        # The lock and the stream can block only while the far end reads nothing.
        watchdog = threading.Timer(self.patience, self._break, ["takes no more requests"])
        watchdog.daemon = True
        watchdog.start()
        try:
            with self._writing:
                self._stream.sendall(line)
        except OSError:
            self._break("was disconnected")
        finally:
            watchdog.cancel()

    def _show_life(self, lease: float) -> None:
        while not self._broken.wait(lease / _HEARTBEATS_A_LEASE):
            self._send(b"\n")

    def _read_answers(self) -> None:
        with suppress(OSError, ValueError), self._stream.makefile("rb") as lines:
            for line in lines:
                # A login script may print before the agent does.
                start = line.find(b'{"number"')
                if start >= 0 and line.endswith(b"\n"):
                    answer = agent.decode(line[start:])
                    if awaited := self._waiting.get(answer["number"]):
                        awaited.set_result(answer)
        self._break("was disconnected")
        for awaited in list(self._waiting.values()):
            if not awaited.done():
                awaited.set_result({})

    def _break(self, cause: str) -> None:
        if self.connected:
            self._cause = cause
            self._broken.set()
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)
