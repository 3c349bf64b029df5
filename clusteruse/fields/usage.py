"""The figures of a cluster's timeline: its usage, and where its capacity went."""

from dataclasses import replace
from typing import Any

import polars as pl

from clusteruse.fields.jobs import JOB_METRICS, UTILIZATION
from clusteruse.fields.model import Metric, Unit, by_key, percent_of
from clusteruse.timeline.snapshots import COVERED, SECONDS
from logparse.snapshots import columns

PERCENT_KEYS, key_label = columns.PERCENTS, columns.label  # their reader declares them

# Usage metrics aggregate `Timeline.rows`, with LENGTH for the seconds in the whole window.

LENGTH = "Length"
_SECONDS, _USED, _TOTAL = pl.col(SECONDS), pl.col("cpu_used"), pl.col("cpu_total")


def core_hours(cores: pl.Expr) -> pl.Expr:
    """Add up cores over time. Null where no row knows them."""
    return pl.when(cores.count() > 0).then((cores * _SECONDS).sum() / 3600)


def time_mean(value: pl.Expr, weight: pl.Expr = _SECONDS) -> pl.Expr:
    known = weight.sum() - weight.filter(value.is_null()).sum()  # quicker than picking the many
    return pl.when(value.count() > 0).then((value * weight).sum() / known)


def share_of_window(known: pl.Expr) -> pl.Expr:
    # A period's last sample stands for time past its end.
    share = 100 * _SECONDS.filter(known).sum() / pl.col(LENGTH).first()
    return share.clip(upper_bound=100).fill_null(0.0)


def _mean(key: str, label: str, what: str, **more: Any) -> Metric:
    help = f"How many {what} at any one time, on average."
    return Metric(key, label, Unit.MEAN, help, time_mean(pl.col(key)), (key,), **more)


_SIZED = (_TOTAL > 0) & _USED.is_not_null()
USAGE_METRICS: dict[str, Metric] = by_key(
    replace(
        UTILIZATION,
        expr=percent_of(*((cores * _SECONDS).filter(_SIZED).sum() for cores in (_USED, _TOTAL))),
        coverage="coverage_percent",
        needs=(),
    ),
    Metric(
        "cpu_percent",
        "Mean CPU %",
        Unit.PERCENT,
        "The mean of the logged percentages. It stands in for utilization where the logs count "
        "no cores.",
        time_mean(pl.col("cpu_percent")),
        ("cpu_percent",),
        better="more",
    ),
    replace(JOB_METRICS["core_hours"], expr=core_hours(_USED), needs=()),
    _mean("cpu_used", "Mean cores in use", "cores were assigned to jobs"),
    _mean("cpu_total", "Mean cores installed", "cores the cluster had"),
    _mean("jobs_running", "Mean jobs running", "jobs were running"),
    _mean("jobs_queued", "Mean jobs queued", "jobs were waiting to start"),
    _mean("nodes_offline", "Mean nodes offline", "computers were out of service", better="less"),
    Metric(
        "coverage_percent",
        "Coverage",
        Unit.PERCENT,
        "The share of the period for which the logs give the cores in use and the cores installed. "
        "Time without data is left out of every figure, and never counted as idle.",
        share_of_window(pl.col(COVERED)),
        topic="records",
        better="more",
    ),
)

# Capacity metrics aggregate the snapshots' rows with each of PARTS, and
# the share of their offline cores that is `planned`.


def _part(key: str, label: str, help: str) -> Metric:
    return Metric(key, label, Unit.HOURS, help, (pl.col(key) * _SECONDS).sum() / 3600)


# In the order in which they take from what is left of the cores installed.
PARTS: dict[str, Metric] = by_key(
    _part("used", "Used", "Assigned to jobs"),
    _part("offline", "Offline", "Broken, drained or in maintenance"),
    _part("reserved", "Reserved", "Set aside, and not in use"),
    _part("stranded", "Stranded on busy nodes", "Free, on nodes that were partly in use"),
    _part("idle_with_queue", "Idle while jobs queued", "Free, although jobs were waiting"),
    _part("idle", "Idle", "Free, and none of the above"),
)
OVER = _part("over_capacity", "Over capacity", "Use logged beyond the cores installed")

_KNOWS_OFFLINE = pl.col("offline").is_not_null()
_INSTALLED, _OFFLINE = core_hours(_TOTAL * _KNOWS_OFFLINE), core_hours(pl.col("offline"))
_PLANNED = core_hours(pl.col("offline") * pl.col("planned"))
_UP, _UNPLANNED = _INSTALLED - _OFFLINE, _OFFLINE - _PLANNED
CAPACITY_METRICS: dict[str, Metric] = by_key(
    Metric(
        "installed_core_hours",
        "Installed",
        Unit.HOURS,
        "The core-hours installed, over the time that has data.",
        core_hours(pl.when(_SIZED).then(_TOTAL)),
    ),
    USAGE_METRICS["utilization_percent"],
    Metric(
        "utilization_of_up_percent",
        "Utilization of cores up",
        Unit.PERCENT,
        "The core-hours used, as a share of those that were not offline.",
        percent_of(core_hours(_USED * _KNOWS_OFFLINE), pl.when(_UP > 1e-9 * _INSTALLED).then(_UP)),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "availability_percent",
        "Availability",
        Unit.PERCENT,
        "The share of the installed core-hours that were not offline.",
        100 - percent_of(_OFFLINE, _INSTALLED),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "availability_outside_maintenance_percent",
        "Availability, maintenance aside",
        Unit.PERCENT,
        "The availability if the cores that were offline for planned maintenance are left out.",
        percent_of(_UP, _UP + _UNPLANNED),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "planned_offline_core_hours",
        "Offline as planned",
        Unit.HOURS,
        "The core-hours offline in the settings' maintenance windows, or in Slurm's maintenance "
        "reservations.",
        _PLANNED,
    ),
    Metric(
        "unplanned_offline_core_hours",
        "Offline unplanned",
        Unit.HOURS,
        "The core-hours offline at any other time.",
        _UNPLANNED,
    ),
    USAGE_METRICS["coverage_percent"],
    Metric(
        "availability_coverage_percent",
        "Coverage of availability",
        Unit.PERCENT,
        "The share of the period for which the offline cores are on record.",
        share_of_window(_KNOWS_OFFLINE),
    ),
    Metric(
        "hours_without_data",
        "Hours without data",
        Unit.HOURS,
        "The time that is in none of the parts.",
    ),
    Metric(
        "hours_from_slurmdbd",
        "Hours from slurmdbd",
        Unit.HOURS,
        "The time without snapshots for which the parts rest on Slurm's records.",
    ),
    Metric(
        "unsized_core_hours",
        "Core-hours of an unknown size",
        Unit.HOURS,
        "The core-hours used while the size of the cluster was not on record.",
        (_USED * _SECONDS).filter(~_SIZED.fill_null(False)).sum() / 3600,
    ),
)
OUTAGES = Metric(
    "outages",
    "Major outages",
    Unit.COUNT,
    "A brief recovery does not end one. It costs the core-hours that were offline.",
    None,
)
