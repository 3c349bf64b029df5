"""When to take the next sample."""

import time
from collections.abc import Iterator
from datetime import datetime, tzinfo


def sample_times(every: int, zone: tzinfo | None) -> Iterator[datetime]:
    """Now, then each multiple of `every` seconds on the wall clock. Missed ones are skipped."""
    while True:
        yield datetime.fromtimestamp(time.time(), zone)
        due = _next_multiple(time.time(), every, zone)
        while (now := time.time()) < due:
            # Short naps, and a fresh look at the clock, follow it when it is set back.
            due = min(due, _next_multiple(now, every, zone))
            time.sleep(min(due - now, 10))


def _next_multiple(now: float, every: int, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(now, zone).astimezone(zone).utcoffset()
    wall = int(now) + (int(offset.total_seconds()) if offset else 0)
    return int(now) + every - wall % every
