"""A stretch of a session, in seconds from its first event."""

import math
from typing import NamedTuple

import numpy as np

from clusteruse.timeline.levels import Times

LEAST = 0.01
_STEPS = [n * 10**power for power in range(3, 14) for n in (1, 2, 5)]  # microseconds


class Span(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def within(self, whole: "Span") -> "Span":
        """Moved, and cut only if it is longer."""
        length = min(max(self.length, LEAST), whole.length)
        start = min(max(self.start, whole.start), whole.end - length)
        return Span(start, start + length)

    def widened(self, times: float, whole: "Span") -> "Span":
        more = self.length * (times - 1) / 2
        return Span(self.start - more, self.end + more).within(whole)

    def text(self) -> str:
        """No finer than a viewer can aim."""
        places = min(max(2 - math.floor(math.log10(max(self.length, LEAST))), 0), 3)
        return ",".join(f"{round(end, places):z.12g}" for end in self)

    def edges(self, most: int) -> Times:
        """Of round buckets that cover it, in microseconds."""
        step = next((s for s in _STEPS if self.length * 1e6 / s <= most), _STEPS[-1])
        first, last = math.floor(self.start * 1e6 / step), math.ceil(self.end * 1e6 / step)
        return np.arange(first * step, max(last, first + 1) * step + 1, step, dtype=np.int64)


def parse_span(text: str, whole: Span) -> Span | None:
    """None for anything but two rising numbers that touch `whole`."""
    try:
        start, end = map(float, text.split(","))
    except ValueError:
        return None
    if not (start < end and start < whole.end and end > whole.start):
        return None
    return Span(max(start, whole.start), min(end, whole.end)).within(whole)
