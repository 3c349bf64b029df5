"""The report's window, those that it is compared with, and what to call them."""

import calendar
import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from clusteruse.errors import InputError
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.jobs.usage import totals
from clusteruse.questions.series import Series
from clusteruse.render.report import words
from clusteruse.windows import Clock, Window, period_window

_DAY = timedelta(days=1)
_SLACK = timedelta(hours=1)  # a month's logs may begin at 00:05, and its last job end at 23:40


@dataclass(frozen=True)
class Period:
    window: Window
    heading: str  # over a column
    phrase: str  # after "in"
    dates: str | None = None  # where the phrase does not give them


def month_window(month: str, clock: Clock) -> Window:
    found = re.fullmatch(r"(19[7-9]\d|2[01]\d\d)[-/](0?[1-9]|1[0-2])", month.strip(), re.ASCII)
    if not found:
        raise InputError(f"--month: {month!r} is no month from 1970 to 2199. Write 2025-09.")
    return _month(datetime(int(found[1]), int(found[2]), 1), clock)


def last_whole_month(series: Series | Rebuilt) -> Window:
    """Or all of the data, where it spans none."""
    clock = series.clock
    start = clock.wall(series.end + _SLACK)
    start = datetime(start.year, start.month, 1)
    while True:
        start = _months_later(start, -1)
        window = _month(start, clock)
        if window.start < series.first - _SLACK:
            return period_window(series, "all")
        if _has_data(series, window):
            return window


def _has_data(series: Series | Rebuilt, window: Window) -> bool:
    if isinstance(series, Series):
        return not window.samples(series).is_empty()
    return bool(totals(series.runs, window, ["jobs"]).item())


def months_in(window: Window, clock: Clock) -> int:
    """How many calendar months it is; 0 unless it is whole ones."""
    start, end = clock.wall(window.start), clock.wall(window.end)
    if not _is_whole_days(window, clock) or (start.day, end.day) != (1, 1):
        return 0
    return 12 * (end.year - start.year) + end.month - start.month


def title_of(window: Window, clock: Clock) -> str:
    start, end = clock.wall(window.start), clock.wall(window.end)
    if months := months_in(window, clock):
        last = f"{end - _DAY:%B %Y}"
        return last if months == 1 else f"{start:%B %Y} to {last}"
    if _is_whole_days(window, clock):
        return " to ".join(dict.fromkeys(map(words.day, (start, end - _DAY))))
    return f"{words.moment(start)} to {words.moment(end)}"


def periods_of(window: Window, clock: Clock) -> list[Period]:
    """This one, the one before, and the same a year earlier unless those two would overlap."""
    start, end = clock.wall(window.start), clock.wall(window.end)
    before = window.before()
    if months := months_in(window, clock):
        before = Window(clock.instant(_months_later(start, -months)), window.start)
    elif _is_whole_days(window, clock):
        before = Window(clock.instant(start - (end - start)), window.start)
    first, last = (clock.instant(_months_later(wall, -12)) for wall in (start, end))
    year_ago = Window(first, last, window.period)
    if months == 1:
        return [
            Period(each, f"{clock.wall(each.start):%b %Y}", title_of(each, clock))
            for each in (window, before, year_ago)
        ]
    periods = [
        Period(window, "This period", "this period"),
        Period(before, "Period before", "the period before", title_of(before, clock)),
    ]
    if first < last < window.start:
        periods.append(Period(year_ago, "A year earlier", "the same period a year earlier"))
    return periods


def _is_whole_days(window: Window, clock: Clock) -> bool:
    """By instants, since some zones skip midnight when their clocks go forward."""
    return not window.includes_end and all(
        clock.instant(datetime.combine(clock.wall(edge), time())) == edge
        for edge in (window.start, window.end)
    )


def _month(start: datetime, clock: Clock) -> Window:
    return Window(clock.instant(start), clock.instant(_months_later(start, 1)))


def _months_later(wall: datetime, months: int) -> datetime:
    year, month = divmod(12 * wall.year + wall.month - 1 + months, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    return wall.replace(year=year, month=month + 1, day=min(wall.day, last_day))
