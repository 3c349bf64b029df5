"""Stop on a signal, but not in the middle of a write."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_thread = threading.local()  # its `postponed` signals, and the `stop` event that it obeys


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


def stop_on_event(stop: threading.Event) -> None:
    """Let an event stop this thread at its next `pause`, since only the main one gets signals."""
    _thread.stop = stop


def pause(seconds: float) -> None:
    """Sleep, or raise Stopped once this thread is to stop."""
    if (stop := getattr(_thread, "stop", None)) is None:
        time.sleep(seconds)
    elif stop.wait(seconds):
        raise Stopped(signal.SIGTERM)
