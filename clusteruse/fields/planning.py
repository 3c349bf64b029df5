"""The figures of demand. Each aggregates the means of one resource over steps of an hour or so."""

import polars as pl

from clusteruse.fields.model import Metric, Unit, by_key, percent_of
from clusteruse.fields.usage import time_mean
from clusteruse.timeline.snapshots import SECONDS

WAIT_KEYS = ("wait_mean_s", "wait_median_s", "wait_p95_s")
_NEARLY_FULL = 0.8
SHORT = (
    f"Short means that at least {_NEARLY_FULL:.0%} were in use, and the queued jobs were asking "
    "for more than the rest."
)
_USED, _WAITING, _CAPACITY = pl.col("in_use"), pl.col("waiting"), pl.col("capacity")
_IS_OVER = _USED + _WAITING > _CAPACITY * (1 + 1e-9)


def _share_of_time(test: pl.Expr) -> pl.Expr:
    return time_mean(pl.when(_IS_OVER.is_not_null()).then(100.0 * test))


DEMAND_METRICS: dict[str, Metric] = by_key(
    Metric(
        "in_use",
        "In use",
        Unit.MEAN,
        "How many were assigned to jobs, on average.",
        time_mean(_USED),
    ),
    Metric(
        "waiting",
        "Waited for",
        Unit.MEAN,
        "How many the queued jobs were asking for, on average.",
        time_mean(_WAITING),
    ),
    Metric(
        "capacity", "Installed", Unit.MEAN, "How many there were, on average.", time_mean(_CAPACITY)
    ),
    Metric(
        "utilization_percent",
        "Utilization",
        Unit.PERCENT,
        "Those in use, as a share of those installed.",
        percent_of(
            *((each * pl.col(SECONDS)).filter(_CAPACITY > 0).sum() for each in (_USED, _CAPACITY))
        ),
    ),
    Metric(
        "over_percent",
        "Time over capacity",
        Unit.PERCENT,
        "The share of the time in which those in use and those waited for came to more than were "
        "installed.",
        _share_of_time(_IS_OVER),
    ),
    Metric(
        "short_percent",
        "Time short",
        Unit.PERCENT,
        f"The share of the time in which they were short. {SHORT}",
        _share_of_time(_IS_OVER & (_USED >= _NEARLY_FULL * _CAPACITY)),
    ),
)
