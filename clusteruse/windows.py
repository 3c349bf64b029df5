"""Which stretch of time a period, a month or two typed times mean, and its buckets."""

import calendar
import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

import polars as pl

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.settings import Settings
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
    def ends(self) -> tuple[datetime, datetime]:
        return self.start, self.end

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def within(self, other: "Window") -> "Window | None":
        """The part of it that lies in another; None if none does."""
        start, end = max(self.start, other.start), min(self.end, other.end)
        return Window(start, end) if start < end else None

    @property
    def includes_end(self) -> bool:
        return self.period not in (None, "all")


def period_window(series: Timed, period: str) -> Window:
    if (span := PERIODS[period].span) is None:
        return Window(series.first, series.end, period)
    return Window(series.newest - span, series.newest, period)


def as_range(window: Window, data: Timed) -> Window:
    """From and To for the same figures. A period holds the whole of its newest sample."""
    lag = (data.end - data.newest) * window.includes_end
    return Window(window.start + lag, window.end + lag)


def find_window(
    series: Timed, period: str, start: str | None, end: str | None, month: str | None = None
) -> Window:
    """With one typed bound, a period gives the length and `all` runs to the data's edge."""
    if month is not None:
        if start or end or period != "all":
            raise InputError("--month cannot be combined with --period, --from or --to")
        return month_window(month, series.clock)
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


def month_window(month: str, clock: Clock) -> Window:
    typed = re.fullmatch(r"(19[7-9]\d|2[01]\d\d)[-/](0?[1-9]|1[0-2])", month.strip(), re.ASCII)
    if not typed:
        raise InputError(f"--month: {month!r} is no month from 1970 to 2199. Write 2025-09.")
    return month_from(datetime(int(typed[1]), int(typed[2]), 1), clock)


def month_from(start: datetime, clock: Clock) -> Window:
    return Window(clock.instant(start), clock.instant(months_later(start, 1)))


def months_later(wall: datetime, months: int) -> datetime:
    year, month = divmod(12 * wall.year + wall.month - 1 + months, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return wall.replace(year=year, month=month + 1, day=min(wall.day, last_day))


def is_whole_days(window: Window, clock: Clock) -> bool:
    """Judged by instants, since some zones skip midnight when their clocks go forward."""
    return not window.includes_end and all(
        clock.instant(datetime.combine(clock.wall(edge), datetime.min.time())) == edge
        for edge in window.ends
    )


def months_in(window: Window, clock: Clock) -> int:
    """How many calendar months a window is; 0 unless it is whole ones."""
    start, end = map(clock.wall, window.ends)
    if not is_whole_days(window, clock) or (start.day, end.day) != (1, 1):
        return 0
    return 12 * (end.year - start.year) + end.month - start.month


def window_before(window: Window, clock: Clock) -> Window:
    """The window to compare with: as many months, days or hours just before it."""
    start, end = map(clock.wall, window.ends)
    if months := months_in(window, clock):
        return Window(clock.instant(months_later(start, -months)), window.start)
    if is_whole_days(window, clock):
        return Window(clock.instant(start - (end - start)), window.start)
    return replace(window, start=window.start - window.length, end=window.start)


def title_of(window: Window, clock: Clock) -> str:
    start, end = map(clock.wall, window.ends)
    last_day = end - timedelta(days=1)
    if months := months_in(window, clock):
        return f"{start:%B %Y}" + f" to {last_day:%B %Y}" * (months > 1)
    if is_whole_days(window, clock):
        return " to ".join(dict.fromkeys(map(words.day, (start, last_day))))
    return f"{words.moment(start)} to {words.moment(end)}"


def span_of(window: Window, clock: Clock) -> str:
    return " to ".join(words.minute(clock.wall(edge)) for edge in window.ends)


def extent(series: Timed) -> str:
    return f"the logs run from {span_of(Window(series.first, series.newest), series.clock)}"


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


def maintenance_of(settings: Settings, cluster: str, clock: Clock) -> list[Window]:
    """The planned downtime that the settings name, in order, with windows that touch joined."""
    own = (each for each in settings.maintenance if each.cluster in (None, cluster))
    joined: list[Window] = []
    for start, end in sorted((clock.instant(m.start), clock.instant(m.end)) for m in own):
        if joined and start <= joined[-1].end:
            earlier = joined.pop()
            start, end = earlier.start, max(end, earlier.end)
        if start < end:
            joined.append(Window(start, end))
    return joined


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


def finest_step(window: Window, points: int, least: timedelta) -> timedelta:
    return next((step for step in steps_within(window, points) if step >= least), STEPS[-1])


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


def month_edges(window: Window, clock: Clock, months: int = 1) -> pl.Series:
    """Calendar months, or so many at a time from January. The outer ones are cut to the window."""
    start, end = map(clock.wall, window.ends)
    first = datetime(start.year, start.month - (start.month - 1) % months, 1)
    starts = pl.datetime_range(first, end, f"{months}mo", time_unit="us", eager=True)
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
