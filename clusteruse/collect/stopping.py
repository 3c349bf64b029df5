"""Stop on a signal, but not in the middle of a write."""

import contextlib
import signal
import threading
from collections.abc import Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_thread = threading.local()  # its `postponed` signals, while it postpones them


class Stopped(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextlib.contextmanager
def stop_on_signals() -> Iterator[None]:
    """Turn a signal into Stopped, so that a running scheduler command is cleaned up on the way."""

    def stop(signal_number: int, _frame: object) -> None:
        for number in earlier:
            signal.signal(number, lambda *_: None)  # a second signal must not cut that short
        if (postponed := getattr(_thread, "postponed", None)) is None:
            raise Stopped(signal_number)
        postponed.append(signal_number)

    # Under nohup, SIGHUP is ignored and stays so.
    earlier = {
        n: signal.getsignal(n) for n in STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        for number in earlier:
            signal.signal(number, stop)
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def stop_postponed() -> Iterator[None]:
    """Raise Stopped only when the block ends. No signal is blocked, as children inherit that."""
    postponed: list[int] = []
    _thread.postponed = postponed
    try:
        yield
    finally:
        _thread.postponed = None
        if postponed:
            raise Stopped(postponed[0])
