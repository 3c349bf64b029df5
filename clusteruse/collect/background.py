"""Collect on threads of their own, beside the server."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, tzinfo
from typing import NamedTuple

from clusteruse.collect.running import Outcome, sample_times
from clusteruse.collect.stopping import Stopped, stop_on_event

SAMPLE_SECONDS, PULL_SECONDS = 300, 3600
_STOP_SECONDS = 5


class Task(NamedTuple):
    name: str
    run: Callable[[datetime], Outcome]
    every: int  # seconds. One that failed is tried again with the next sample


@contextmanager
def collecting(
    tasks: Sequence[Task], zone: tzinfo | None, warn: Callable[[str], None]
) -> Iterator[None]:
    """Run each task until the block ends, so that a slow one holds up no other."""
    stop = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(task, zone, stop, warn), daemon=True)
        for task in tasks
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(_STOP_SECONDS)


def _repeat(
    task: Task, zone: tzinfo | None, stop: threading.Event, warn: Callable[[str], None]
) -> None:
    """A warning is given when it is new, so that a scheduler that is down fills no log."""
    stop_on_event(stop)
    last, succeeded = Outcome(), None
    rest = task.every - SAMPLE_SECONDS / 2 if task.every > SAMPLE_SECONDS else 0
    with suppress(Stopped):
        for time in sample_times(SAMPLE_SECONDS, zone):
            if succeeded is not None and 0 <= time.timestamp() - succeeded < rest:
                continue
            try:
                outcome = task.run(time)
            except Exception as error:
                outcome = Outcome(failed=True, messages=[f"internal error: {error!r}"])
            for message in outcome.messages:
                if message not in last.messages:
                    warn(f"{task.name}: {message}")
            if last.failed and not outcome.failed:
                warn(f"{task.name} works again")
            last, succeeded = outcome, None if outcome.failed else time.timestamp()
