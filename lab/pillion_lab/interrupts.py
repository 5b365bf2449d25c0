"""Signal handling that lets clean-up start, and lets it finish."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_UNWINDING_SECONDS = 2


@contextmanager
def _handled(
    signals: Iterable[int], handler: Callable[[int, FrameType | None], object]
) -> Iterator[None]:
    with ExitStack() as restore:
        # Python runs handlers in the main thread only, and lets no other thread set them.
        if threading.current_thread() is threading.main_thread():
            for number in signals:
                restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Make Ctrl-C, SIGTERM and SIGHUP raise KeyboardInterrupt, unless the program handles them.

    Repeats are ignored for a moment, since one would abort the `finally` that the first reached.
    """
    deaf_until = 0.0

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _UNWINDING_SECONDS
            raise KeyboardInterrupt

    defaults = (signal.SIG_DFL, signal.default_int_handler)
    with _handled([n for n in _SIGNALS if signal.getsignal(n) in defaults], interrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C, SIGTERM and SIGHUP back until the block ends."""
    held: list[int] = []
    try:
        with _handled(_SIGNALS, lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def children_shielded() -> Iterator[None]:
    """Children started in the block inherit a mask against those signals, and so can finish."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
