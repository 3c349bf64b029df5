"""Where a window's buckets start and end on the site's clock."""

from datetime import datetime, timedelta

import polars as pl

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.windows import EPOCH, Window

HOUR, TICK = timedelta(hours=1), timedelta(microseconds=1)
STEPS = [
    *(timedelta(seconds=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 4, 6, 12)),
    *(timedelta(days=n) for n in (1, 2, 7, 14, 28, 56, 112, 364)),
]
_MOST_BARS = 100
_BARS = {
    "10 seconds": timedelta(seconds=10),
    "minute": timedelta(minutes=1),
    "5 minutes": timedelta(minutes=5),
    "15 minutes": timedelta(minutes=15),
    "hour": HOUR,
    "6 hours": 6 * HOUR,
    "day": timedelta(days=1),
    "week": timedelta(days=7),
}


def steps_within(window: Window, points: int) -> list[timedelta]:
    """The round steps that give no more buckets than this, finest first."""
    return [step for step in STEPS if window.length / step + 2 <= points]


def grid(first: datetime, last: datetime, step: timedelta, clock: Clock) -> tuple[datetime, int]:
    """Where the buckets that hold these two instants begin, and how many they span.

    Up to an hour, buckets follow elapsed time, so that a repeated hour stays two. Longer ones
    follow the wall clock, so that a day runs from midnight to midnight, and so does the result.
    """
    # Weeks start on a Monday; the epoch was a Thursday.
    origin = EPOCH + timedelta(days=4 if step % timedelta(days=7) == timedelta() else 0)
    if step <= HOUR:
        origin -= clock.offset(last) % HOUR
    else:
        first, last = sorted([clock.wall(first), clock.wall(last)])
    start = origin + (first - origin) // step * step
    return start, (last - start) // step + 1


def step_edges(window: Window, step: timedelta, clock: Clock) -> pl.Series:
    """The instants at which whole buckets start, and at which the last one ends."""
    start, count = grid(window.start, window.end - TICK, step, clock)
    edges = pl.datetime_range(start, start + count * step, step, time_unit="us", eager=True)
    return edges if step <= HOUR else _instants(edges, clock)


def month_edges(window: Window, clock: Clock) -> pl.Series:
    """Calendar months, the first and last cut to the window."""
    first = clock.wall(window.start).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    starts = pl.datetime_range(first, clock.wall(window.end), "1mo", time_unit="us", eager=True)
    return clipped(_instants(starts, clock), window)


def bar_edges(window: Window, clock: Clock) -> tuple[pl.Series, str]:
    """Buckets that are wide enough for bars, cut to the window, and what each is called."""
    for name, step in _BARS.items():
        if window.length / step <= _MOST_BARS:
            return clipped(step_edges(window, step, clock), window), name
    return month_edges(window, clock), "month"


def clipped(edges: pl.Series, window: Window) -> pl.Series:
    """The window's own ends, and the edges between them."""
    ends = pl.Series(edges.name, [window.start, window.end], pl.Datetime("us"))
    inside = edges.filter(edges.is_between(window.start, window.end, closed="none"))
    return pl.concat([ends[:1], inside.unique(maintain_order=True), ends[1:]])


def _instants(walls: pl.Series, clock: Clock) -> pl.Series:
    return walls.to_frame("time").select(clock.instants(pl.col("time"))).to_series()
