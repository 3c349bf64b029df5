"""Which stretch of time a period, or a pair of typed times, means."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

import polars as pl

from clusteruse.errors import InputError
from logparse.times import Clock as Clock

EPOCH, EARLIEST, LATEST = datetime(1970, 1, 1), datetime(1900, 1, 1), datetime(2201, 1, 1)


class Timed(Protocol):
    """Data that a window can be found in."""

    @property
    def clock(self) -> Clock: ...
    @property
    def first(self) -> datetime: ...
    @property
    def newest(self) -> datetime: ...
    @property
    def end(self) -> datetime: ...


class Period(NamedTuple):
    label: str
    span: timedelta | None
    step: timedelta | None  # None for single samples


PERIODS = {
    "1d": Period("1 Day", timedelta(days=1), None),
    "1w": Period("1 Week", timedelta(days=7), None),
    "1m": Period("1 Month", timedelta(days=30), timedelta(hours=1)),
    "1y": Period("1 Year", timedelta(days=365), timedelta(hours=4)),
    "all": Period("All", None, timedelta(hours=24)),
}


@dataclass(frozen=True)
class Window:
    """[start, end), or (start, end] where it counts back from the newest sample."""

    start: datetime
    end: datetime
    period: str | None = None

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    @property
    def includes_end(self) -> bool:
        return self.period not in (None, "all")

    def before(self) -> "Window":
        return replace(self, start=self.start - self.length, end=self.start)

    def samples(self, series: Any) -> pl.DataFrame:
        return pl.DataFrame.slice(series.samples, *self.rows(series))

    def rows(self, series: Any) -> tuple[int, int]:
        """The place of its first sample, and how many it has."""
        bounds = pl.Series([self.start, self.end], dtype=pl.Datetime("us"))
        times = series.samples["time"]
        first, last = times.search_sorted(bounds, side="right" if self.includes_end else "left")
        return first, last - first


def period_window(series: Timed, period: str) -> Window:
    if (span := PERIODS[period].span) is None:
        return Window(series.first, series.end, period)
    return Window(series.newest - span, series.newest, period)


def as_range(window: Window) -> Window:
    """From and To for the same samples. A period includes its end, and a range does not."""
    if not window.includes_end:
        return Window(window.start, window.end)
    start, end = (time.replace(second=0, microsecond=0) for time in (window.start, window.end))
    return Window(start + timedelta(minutes=1), end + timedelta(minutes=1))


def find_window(series: Timed, period: str, start: str | None, end: str | None) -> Window:
    """With one typed bound, a period gives the length and `all` runs to the data's edge."""
    if not start and not end:
        return period_window(series, period)
    span = PERIODS[period].span
    if start and end and span:
        raise InputError("--period cannot be combined with both --from and --to")
    first = parse_bound(start, series.clock, "--from") if start else None
    last = parse_bound(end, series.clock, "--to") if end else None
    if first is None:
        assert last is not None
        first = last - span if span else series.first
    if last is None:
        last = first + span if span else series.end
    if first >= last:
        if start and end:
            raise InputError(f"--from {start} is not before --to {end}")
        raise InputError(f"nothing in that window; {extent(series)}")
    return Window(first, last)


def extent(series: Timed) -> str:
    first, newest = (series.clock.wall(time) for time in (series.first, series.newest))
    return f"the logs run from {first:%Y-%m-%d %H:%M} to {newest:%Y-%m-%d %H:%M}"


def parse_bound(text: str, clock: Clock, flag: str) -> datetime:
    """A bare date as `--to` includes that day."""
    spelled = text.strip().replace("/", "-")
    try:
        time = datetime.fromisoformat(spelled)
        if flag == "--to" and re.fullmatch(r"\d{4}-?\d\d-?\d\d", spelled):
            time += timedelta(days=1)
        if EARLIEST <= time.replace(tzinfo=None) <= LATEST:
            return clock.instant(time)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"{flag}: {text!r} is no time from 1900 to 2200. Write 2025-03-01 or '2025-03-01 14:30'."
    )


def widened(window: Window, series: Timed, factor: float) -> Window:
    """A longer window around this one, moved to lie within the data where it can."""
    first, last = min(series.first, window.start), max(series.end, window.end)
    length = min(window.length * factor, last - first)
    start = max(first, min(window.start - (length - window.length) / 2, last - length))
    return Window(start, start + length)


def micros(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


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
