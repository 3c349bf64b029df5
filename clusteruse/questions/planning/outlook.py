"""The trend in use, when it meets capacity, and how well the method foresaw the site's past."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from clusteruse.fields import time_mean
from clusteruse.questions.planning import demand
from clusteruse.questions.planning.subject import PREFIXES, Subject
from clusteruse.timeline.levels import Values
from clusteruse.timeline.snapshots import SECONDS
from clusteruse.windows import Window, clipped, micros, months_later, step_edges

FEWEST_MONTHS = 12  # with fewer, a season passes for a trend
FULL_PERCENT, LATELY = 85, timedelta(days=90)
_FULL_WHEN_SHORT = 50  # percent of the time
_MOST_MONTHS = 36  # to draw the line through, and to look ahead
_FEWEST_TO_BE_FULL = timedelta(days=7)
_LEAST_COVERED, _LEAST_USED = 0.8, 0.6  # of a month's days
_RANGE, _RANGE_SIGMAS = 0.9, 1.645


class Verdict(StrEnum):
    FULL = "full"
    TOO_LITTLE_HISTORY = "too_little_history"
    NO_GROWTH = "no_growth"
    UNRELIABLE = "unreliable"  # on the site's past, assuming no change did better
    NO_CAPACITY = "no_capacity"
    BEYOND_HORIZON = "beyond_horizon"
    MEETS = "meets_capacity"


class Backtest(NamedTuple):
    """Forecasts from the months up to some point, against what came."""

    months_ahead: int
    forecasts: int
    error_percent: float
    no_change_error_percent: float  # of carrying the last three months forward


@dataclass(frozen=True, eq=False)
class Outlook:
    verdict: Verdict
    months: pl.DataFrame  # the whole ones: each `month`'s start, `in_use` and `capacity`
    utilization_percent: float | None  # lately
    short_percent: float | None  # lately
    # From the first month to the horizon: `month`, `trend`, `capacity`, and ahead `low` and `high`.
    forecast: pl.DataFrame | None = None
    growth_per_year: float | None = None
    backtest: Backtest | None = None
    meets: datetime | None = None  # the month
    earliest: datetime | None = None
    latest: datetime | None = None  # None if that is beyond the horizon

    @property
    def follows_capacity(self) -> bool:
        """Whether the machine grew by enough to account for much of the trend."""
        sizes = self.months["capacity"].drop_nulls()
        return len(sizes) > 1 and bool(sizes[-1] > 1.2 * sizes[0])

    @property
    def table(self) -> pl.DataFrame:
        """The months and the forecast together."""
        if self.forecast is None:
            unknown = dict.fromkeys(("trend", "low", "high"), pl.lit(None, pl.Float64))
            return self.months.with_columns(**unknown)
        return self.forecast.join(self.months["month", "in_use"], "month", "left").sort("month")


class _Line(NamedTuple):
    """A least-squares line."""

    x: Values
    slope: float
    intercept: float
    scatter: float

    @classmethod
    def through(cls, x: Values, y: Values) -> "_Line":
        slope, intercept = np.polyfit(x, y, 1)
        residuals = y - (intercept + slope * x)
        return cls(x, slope, intercept, np.sqrt(residuals @ residuals / (len(x) - 2)))

    def at(self, x: Values) -> Values:
        return self.intercept + self.slope * x

    def spread(self, x: Values) -> Values:
        """How many times the scatter a forecast's error is expected to be."""
        far = (x - self.x.mean()) ** 2 / self.x.var()
        spread: Values = np.sqrt(1 + (1 + far) / len(self.x))
        return spread

    @property
    def slope_error(self) -> float:
        return float(self.scatter / np.sqrt(len(self.x) * self.x.var()))


def ask(subject: Subject) -> dict[str, Outlook]:
    """By resource. It rests on the years before the window's end, whatever its start."""
    timeline = subject.timeline
    end = min(subject.window.end, timeline.end)
    if end <= timeline.first:
        return {}
    subject = replace(subject, window=Window(end - LATELY, end))
    return subject.kept("outlook", 8, None, lambda: _outlooks(subject))


def _outlooks(subject: Subject) -> dict[str, Outlook]:
    timeline, end = subject.timeline, subject.window.end
    clock, lately, outlooks = timeline.clock, demand.ask(subject), {}
    month = clock.wall(end).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    first = months_later(month, -_MOST_MONTHS)
    history = replace(subject, window=Window(clock.instant(first), end))
    for resource, recent in lately.items():
        months = _whole_months(history, resource)
        ahead = [months_later(month, count) for count in range(_MOST_MONTHS + 2)]
        instants = np.array([micros(max(end, clock.instant(each))) for each in ahead])
        # The settings may date an expansion that is yet to come.
        sizes = timeline.accounting.capacity if timeline.accounting else {}
        size, now = sizes.get(f"{PREFIXES[resource]}_total"), recent.buckets["capacity"][-1]
        capacity = size.at(instants) if size else np.full(len(ahead), now or np.nan)
        figures = recent.total["utilization_percent"], recent.total["short_percent"]
        figures = figures if end - timeline.first >= _FEWEST_TO_BE_FULL else (None, None)
        outlooks[resource] = outlook_of(months, dict(zip(ahead, capacity, strict=True)), *figures)
    return outlooks


def _whole_months(subject: Subject, resource: str) -> pl.DataFrame:
    """Missing job records look like no use at all, so a month with many such days is left out."""
    clock, window = subject.timeline.clock, subject.window
    edges = clipped(step_edges(window, timedelta(days=1), clock), window)
    days = demand.means_between(subject, resource, edges)
    days = days.with_columns(month=clock.walls(edges).dt.truncate("1mo").gather(days["place"]))
    share = pl.col(SECONDS) / (86_400 * pl.col("month").dt.days_in_month().cast(pl.Int64))
    months = (
        days.with_columns(share=share)
        .group_by("month")
        .agg(
            *(time_mean(pl.col(each)).alias(each) for each in ("in_use", "capacity")),
            is_whole=(pl.col("share").sum() >= _LEAST_COVERED)
            & (pl.col("share").filter(pl.col("in_use") > 0).sum() >= _LEAST_USED),
        )
    )
    return months.filter("is_whole").drop("is_whole").sort("month")


def outlook_of(
    months: pl.DataFrame,
    capacity: dict[datetime, float],
    utilization_percent: float | None = None,
    short_percent: float | None = None,
) -> Outlook:
    """`capacity` is that of each month from the present one on, and NaN where it is unknown."""
    known = Outlook(Verdict.FULL, months, utilization_percent, short_percent)
    if (utilization_percent or 0) >= FULL_PERCENT or (short_percent or 0) >= _FULL_WHEN_SHORT:
        return known  # use cannot grow, so its trend says nothing of demand
    if months.height < FEWEST_MONTHS:
        return replace(known, verdict=Verdict.TOO_LITTLE_HISTORY)
    x, y = _numbers(months["month"]), months["in_use"].to_numpy()
    line, (backtest, scatter) = _Line.through(x, y), _backtest(x, y)
    # No further ahead than it has seen back.
    ahead = pl.DataFrame({"month": list(capacity), "capacity": list(capacity.values())})
    ahead = ahead.filter(pl.col("month") > months["month"][-1]).head(months.height).fill_nan(None)
    numbers = _numbers(ahead["month"])
    margin = max(scatter, _RANGE_SIGMAS * line.scatter) * line.spread(numbers)
    trend = line.at(numbers)
    ahead = ahead.with_columns(trend=trend, low=trend - margin, high=trend + margin)
    past = months.select("month", "capacity", trend=line.at(x))
    forecast = pl.concat([past, ahead], how="diagonal_relaxed")
    forecast = forecast.with_columns(pl.col("trend", "low", "high").clip(0))
    known = replace(known, forecast=forecast, growth_per_year=12 * line.slope, backtest=backtest)
    meets, earliest, latest = (
        ahead.filter(pl.col(edge) >= pl.col("capacity")).select(pl.col("month").min()).item()
        for edge in ("trend", "high", "low")
    )
    if line.slope <= max(2 * line.slope_error, 1e-9 * y.mean()):
        return replace(known, verdict=Verdict.NO_GROWTH)
    if not ahead["capacity"].count():
        return replace(known, verdict=Verdict.NO_CAPACITY)
    if backtest.error_percent > backtest.no_change_error_percent:
        return replace(known, verdict=Verdict.UNRELIABLE)
    if meets is None:
        return replace(known, verdict=Verdict.BEYOND_HORIZON, earliest=earliest)
    return replace(known, verdict=Verdict.MEETS, meets=meets, earliest=earliest, latest=latest)


def _numbers(months: pl.Series) -> Values:
    return (12 * (months.dt.year() - 2000) + months.dt.month()).to_numpy().astype(float)


def _backtest(x: Values, y: Values) -> tuple[Backtest, float]:
    """Also the scatter with which the range would have held nine in ten of those months."""
    ahead = len(x) // 3
    ends = np.arange(len(x) // 2, len(x) - ahead + 1)
    later, lines = ends + ahead - 1, [_Line.through(x[:end], y[:end]) for end in ends]
    pairs = list(zip(lines, x[later], strict=True))
    missed = np.abs([line.at(month) for line, month in pairs] - y[later])
    unchanged = np.abs([y[end - 3 : end].mean() for end in ends] - y[later])
    errors = (float(100 * each.sum() / y[later].sum()) for each in (missed, unchanged))
    scatter = np.quantile(missed / [line.spread(month) for line, month in pairs], _RANGE)
    return Backtest(ahead, len(ends), *errors), float(scatter)
