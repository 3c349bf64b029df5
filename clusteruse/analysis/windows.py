"""Which stretch of time a period, or a pair of typed times, means."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

import polars as pl

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.series import Series
from clusteruse.errors import InputError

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

    def samples(self, series: Series) -> pl.DataFrame:
        return series.samples.slice(*self.rows(series))

    def rows(self, series: Series) -> tuple[int, int]:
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
