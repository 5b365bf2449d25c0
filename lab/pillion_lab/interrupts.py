"""Signal handling that lets clean-up start, and lets it finish."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_TERMINATING = (signal.SIGTERM, signal.SIGHUP)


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
def termination_as_interrupt() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, unless they are handled."""
    unhandled = [number for number in _TERMINATING if signal.getsignal(number) == signal.SIG_DFL]
    with _handled(unhandled, signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C, SIGTERM and SIGHUP back until the block ends."""
    held: list[int] = []
    try:
        with _handled((signal.SIGINT, *_TERMINATING), lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
