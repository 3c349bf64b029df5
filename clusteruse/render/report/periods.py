"""Which time a report is for, and which earlier times it is set against."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from clusteruse import windows
from clusteruse.errors import InputError
from clusteruse.query import Query
from clusteruse.questions import jobs
from clusteruse.timeline import Timeline
from clusteruse.windows import TICK, Clock, Window, months_later, title_of

LAST = "last"
_SLACK = timedelta(hours=1)  # a month's logs may begin at 00:05, and its last job end at 23:40
_ORDINALS = ("first", "second", "third", "fourth")
_YEAR = r"(19[7-9]\d|2[01]\d\d)"


@dataclass(frozen=True)
class Period:
    window: Window
    heading: str  # over a column
    phrase: str  # after "in"
    dates: str | None = None  # where the phrase does not give them


def periods_of(window: Window, clock: Clock) -> list[Period]:
    """This period, the one before, and the same a year earlier unless those two would overlap."""
    before = windows.window_before(window, clock)
    first, last = (clock.instant(months_later(clock.wall(t), -12)) for t in window.ends)
    year_ago = [Window(first, last, window.period)] * (first < last < window.start)
    if calendar_period(window, clock):
        named = (calendar_period(each, clock) for each in (window, before, *year_ago))
        return list(filter(None, named))
    return [
        Period(window, "This period", "this period"),
        Period(before, "Period before", "the period before", title_of(before, clock)),
        *(Period(each, "A year earlier", "the same period a year earlier") for each in year_ago),
    ]


def calendar_period(window: Window, clock: Clock) -> Period | None:
    """The window by its name, if it is a month, a quarter or a year."""
    months, start = windows.months_in(window, clock), clock.wall(window.start)
    if months not in (1, 3, 12) or (start.month - 1) % months:
        return None
    if months == 1:
        return Period(window, f"{start:%b %Y}", f"{start:%B %Y}")
    if months == 12:
        return Period(window, str(start.year), str(start.year))
    quarter = start.month // 3
    phrase = f"the {_ORDINALS[quarter]} quarter of {start.year}"
    return Period(window, f"Q{quarter + 1} {start.year}", phrase)


def on_clock(window: Window, clock: Clock, other: Clock) -> Window:
    """Whole days are the same days in another zone. Any other window stays as it is."""
    if other == clock or not windows.is_whole_days(window, clock):
        return window
    start, end = (other.instant(clock.wall(edge)) for edge in window.ends)
    return Window(start, end)


def last_months(window: Window, clock: Clock, count: int) -> list[Window]:
    """The calendar months up to the one in which a window ends, the oldest first."""
    last = clock.wall(window.end - TICK)
    starts = (months_later(datetime(last.year, last.month, 1), n) for n in range(1 - count, 1))
    return [windows.month_from(start, clock) for start in starts]


def quarter_window(typed: str, timeline: Timeline) -> Window:
    if typed.strip().lower() == LAST:
        return _last(timeline, 3, "quarter")
    found = re.fullmatch(rf"{_YEAR}[-/ ]?Q([1-4])", typed.strip().upper(), re.ASCII)
    if not found:
        raise InputError(
            f"--quarter: {typed!r} is no quarter from 1970 to 2199. Write 2026-Q1, or {LAST}."
        )
    return _months_from(datetime(int(found[1]), 3 * int(found[2]) - 2, 1), 3, timeline.clock)


def year_window(typed: str, timeline: Timeline) -> Window:
    if typed.strip().lower() == LAST:
        return _last(timeline, 12, "year")
    if not re.fullmatch(_YEAR, typed.strip(), re.ASCII):
        raise InputError(f"--year: {typed!r} is no year from 1970 to 2199. Write 2026, or {LAST}.")
    return _months_from(datetime(int(typed), 1, 1), 12, timeline.clock)


def last_whole_month(timeline: Timeline) -> Window:
    """The last one that has data, or all of the data where it spans none."""
    start = _start_of_newest(timeline, 1)
    while True:
        start = months_later(start, -1)
        window = windows.month_from(start, timeline.clock)
        if window.start < timeline.first - _SLACK:
            return windows.period_window(timeline, "all")
        ended = Query(window=window, metrics=("jobs",))
        if timeline.taken_in(window, []).height or (
            timeline.accounting and jobs.ask_runs(timeline.accounting.runs, ended).total["jobs"]
        ):
            return window


def _last(timeline: Timeline, months: int, noun: str) -> Window:
    """The last quarter or year whose end the logs reach. They may begin within it."""
    start = months_later(_start_of_newest(timeline, months), -months)
    window = _months_from(start, months, timeline.clock)
    if window.end <= timeline.first:
        raise InputError(f"--{noun} {LAST}: no {noun} has ended; {windows.extent(timeline)}")
    return window


def _start_of_newest(timeline: Timeline, months: int) -> datetime:
    """Of the month, quarter or year that the logs have not yet filled."""
    wall = timeline.clock.wall(timeline.end + _SLACK)
    return datetime(wall.year, wall.month - (wall.month - 1) % months, 1)


def _months_from(start: datetime, months: int, clock: Clock) -> Window:
    return Window(clock.instant(start), clock.instant(months_later(start, months)))
