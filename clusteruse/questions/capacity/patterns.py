"""When in the week the cluster is busy, and for how much of the time."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusteruse.questions.capacity.maintenance import is_planned, maintenance_of
from clusteruse.questions.capacity.parts import OVER, parts_in
from clusteruse.questions.series import SECONDS, Series
from clusteruse.settings import Settings
from clusteruse.windows import Window

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEK = 7 * 24
_IN_USE, _TOTAL, _SECONDS = pl.col("used") + pl.col(OVER), pl.col("total"), pl.col(SECONDS)


class Slot(NamedTuple):
    first_hour: int  # from Monday 00:00
    hours: int
    utilization_percent: float


def by_hour_of_week(series: Series, window: Window, settings: Settings) -> NDArray[np.float64]:
    """Utilization in each hour from Monday 00:00 on the site's clock; NaN without samples.

    Outages and maintenance are left out, or the last downtime would pass for a quiet hour.
    """
    rows = parts_in(series, window)
    planned = is_planned(rows["time"], maintenance_of(settings, series.name, series.clock))
    down = 100 * pl.col("offline") >= settings.events.outage_percent * _TOTAL
    # The epoch was a Thursday.
    hour = (pl.col("wall").dt.epoch("us") // 3_600_000_000 + 3 * 24) % _WEEK
    found = (
        rows.lazy()
        .with_columns(planned, wall=series.clock.walls(rows["time"]))
        .filter(_TOTAL > 0, ~pl.col("planned"), ~down.fill_null(False))
        .group_by(hour=hour)
        .agg(percent=100 * (_IN_USE * _SECONDS).sum() / (_TOTAL * _SECONDS).sum())
        .collect()
    )
    week = np.full(_WEEK, np.nan)
    week[found["hour"].to_numpy()] = found["percent"].to_numpy()
    return week


def cheapest_slot(week: NDArray[np.float64], hours: int) -> Slot | None:
    """None unless every hour of the week is known, since any other might be cheaper."""
    if np.isnan(week).any():
        return None
    means = np.mean([np.roll(week, -hour) for hour in range(hours)], axis=0)
    first = int(means.round(9).argmin())
    return Slot(first, hours, float(means[first]))


def load_duration(series: Series, window: Window) -> pl.DataFrame:
    """For each `percent` of the cores, falling: the `share` of the time with that many or more.

    Use is rounded down to a tenth of a percent.
    """
    tenths = (1000 * _IN_USE / _TOTAL + 1e-9).floor().cast(pl.Int64)
    return (
        parts_in(series, window)
        .lazy()
        .filter(_TOTAL > 0)
        .group_by(percent=tenths)
        .agg(_SECONDS.sum())
        .sort("percent", descending=True)
        .select(pl.col("percent") / 10, share=100 * _SECONDS.cum_sum() / _SECONDS.sum())
        .collect()
    )
