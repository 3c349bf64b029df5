"""Every figure and every way to group, each declared once.

Flags, URL parameters, tiles, tables, the report and docs/reference.md all come from these lists.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from typing import Any, Literal

import polars as pl

from clusteruse import words
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, hours
from clusteruse.timeline.snapshots import COVERED, SECONDS
from clusteruse.windows import Clock, Window, bar_edges, month_edges
from logparse.snapshots.columns import PERCENTS as PERCENT_KEYS
from logparse.snapshots.columns import label as key_label

__all__ = ["PERCENT_KEYS", "key_label"]  # of snapshot lines, which their reader declares


class Unit(StrEnum):
    HOURS = "hours"
    JOBS = "jobs"
    COUNT = "count"  # of things that groups can share, as users
    MEAN = "mean"
    PERCENT = "%"
    SECONDS = "s"
    TIME = "time"


_FORMATS: dict[Unit, Callable[[float], str]] = {
    Unit.PERCENT: words.percent,
    Unit.SECONDS: words.duration,
}


@dataclass(frozen=True, eq=False)
class Metric:
    key: str
    label: str
    unit: Unit
    help: str
    expr: pl.Expr | None = None  # aggregates the question's rows, unless the question works it out
    needs: tuple[str, ...] = ()  # columns without which it is not recorded
    topic: Literal["use", "efficiency", "span", "records"] = "use"
    resource: str | None = None  # what it is the hours of, which makes it a measure to stack
    coverage: str | None = None  # the metric that says how much of a window a share rests on
    better: Literal["more", "less"] | None = None
    unless_zero: bool = False  # whether a report leaves it out at a site that has none

    @property
    def adds_up(self) -> bool:
        return self.unit in (Unit.HOURS, Unit.JOBS)

    def text(self, value: Any) -> str:
        """Write a value as every page, command and report does."""
        written = _FORMATS.get(self.unit, words.number)
        return words.Figure(words.NOT_RECORDED if value is None else written(value))


@dataclass(frozen=True, eq=False)
class Dimension:
    key: str
    label: str
    expr: pl.Expr
    personal: bool = False  # whether its values are names, which a Dataset anonymizes
    offered: bool = True  # whether a user can group by it
    parameter: str | None = None  # its filter in a URL. One that has it is also a flag
    classes: tuple[str, ...] = ()  # the labels, in order, where `expr` numbers classes
    edges: Callable[[Window, Clock], pl.Series] | None = None  # where it is a stretch of time

    def text(self, value: str) -> str:
        return value


Field = Dimension | Metric


def _by_key(*fields: Any) -> dict[str, Any]:
    return {field.key: field for field in fields}


def _class_of(value: pl.Expr, limits: Iterable[int]) -> pl.Expr:
    passed = ((value >= limit).cast(pl.UInt8) for limit in limits)
    return pl.sum_horizontal(passed, ignore_nulls=False)


_CORES = pl.col("cores")
_SIZE_LIMITS = (1, 4, 16, 64, 256, 1024, 4096)
_SIZES = ("1 core", *(f"{a + 1}-{b} cores" for a, b in pairwise(_SIZE_LIMITS)), "over 4096 cores")
# Each class of lengths reaches up to, but not including, its limit.
_LIMITS = {"under 1 min": 60, "1-10 min": 600, "10-60 min": 3600, "1-4 h": 14_400}
_LIMITS |= {"4-12 h": 43_200, "12-24 h": 86_400, "1-3 d": 259_200}
_LENGTHS = (*_LIMITS, "3 d or more")

DIMENSIONS: dict[str, Dimension] = _by_key(
    Dimension("user", "User", pl.col("user"), personal=True, parameter="users"),
    Dimension("group", "Group", pl.col("group"), personal=True, offered=False),
    Dimension("account", "Account", pl.col("account"), personal=True, parameter="accounts"),
    Dimension("queue", "Queue", pl.col("queue"), parameter="queues"),
    Dimension("state", "State", pl.col("state"), parameter="states"),
    Dimension(
        "size",
        "Size",
        pl.when(_CORES > 0).then(_class_of(_CORES, (limit + 1 for limit in _SIZE_LIMITS))),
        classes=_SIZES,
    ),
    *(
        Dimension(key, label, _class_of(seconds, _LIMITS.values()), offered=False, classes=_LENGTHS)
        for key, label, seconds in (
            ("run_time", "Run time", pl.col("run_seconds")),
            ("wait", "Wait", pl.col("wait_seconds")),
        )
    ),
    Dimension("month", "Month", pl.col("bucket"), edges=month_edges),
    Dimension("bar", "Time", pl.col("bucket"), offered=False, edges=lambda *of: bar_edges(*of)[0]),
)
FILTERS = {each.parameter: each for each in DIMENSIONS.values() if each.parameter}

# Job metrics aggregate `Runs.within`, with `counted` for the runs whose hours are asked for.

LOST_STATES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE")
_COUNTED, _SHARE, _RAN = pl.col("counted"), pl.col("share"), pl.col("seconds")
_USER, _HELD = pl.when(_COUNTED).then("user"), pl.col("core_seconds")
_CPU, _RUN, _LIMIT = (
    pl.col(name) * pl.col("weight") for name in ("cpu_seconds", "run_seconds", "time_limit")
)
_IDLE = pl.when(IS_FINISHED).then((_HELD - _CPU).clip(lower_bound=0) * _SHARE / 3600)
_WAIT = pl.col("waited")


def _sum_of_hours(resource: str, chosen: pl.Expr) -> pl.Expr:
    """Null where some of the chosen runs started, and none of those records the resource."""
    values = pl.when(chosen).then(hours(resource))
    started = (chosen & _RAN.is_not_null()).any()
    return pl.when((values.count() > 0) | ~started).then(values.sum())


def _hours_of(resource: str, key: str, label: str, help: str, **more: Any) -> Metric:
    total = _sum_of_hours(resource, _COUNTED)
    return Metric(key, label, Unit.HOURS, help, total, (resource,), resource=resource, **more)


def _efficiency(
    key: str, label: str, help: str, part: pl.Expr, whole: pl.Expr, *needs: str
) -> Metric:
    """A percentage over the finished runs that record both its part and its whole."""
    known = IS_FINISHED & part.is_not_null() & (whole > 0)
    above, below = (pl.when(known).then(value * _SHARE).sum() for value in (part, whole))
    return Metric(key, label, Unit.PERCENT, help, _percent(above, below), needs, "efficiency")


def _percent(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(100 * part / whole)


# The order is that of the columns of `jobs --csv`, so a new one goes last.
JOB_METRICS: dict[str, Metric] = _by_key(
    Metric(
        "jobs",
        "Jobs",
        Unit.JOBS,
        "The jobs that ended in the period, in any way. Each attempt counts, and so does a job "
        "that was cancelled before it started.",
        pl.col("ended").sum(),
    ),
    Metric(
        "users",
        "Users",
        Unit.COUNT,
        "The people with a job that ran or ended in the period.",
        _USER.n_unique() - _USER.is_null().any(),
        ("user",),
    ),
    _hours_of(
        "cores",
        "core_hours",
        "Core-hours",
        "One processor core assigned to a job for one hour. Only the part of a job that lies in "
        "the period counts, whether or not the job has ended.",
        better="more",
    ),
    _hours_of(
        "gpus",
        "gpu_hours",
        "GPU-hours",
        "One graphics processor assigned to a job for one hour.",
        unless_zero=True,
    ),
    Metric(
        "running_core_hours",
        "Core-hours still running",
        Unit.HOURS,
        "The core-hours of jobs that had not ended when the records were taken.",
        _sum_of_hours("cores", IS_RUNNING),
        ("cores",),
        unless_zero=True,
    ),
    Metric(
        "first_start",
        "First start",
        Unit.TIME,
        "When the earliest of these jobs started, even if that was before the period.",
        pl.when(_COUNTED).then("start").min(),
        topic="span",
    ),
    Metric(
        "last_end",
        "Last end",
        Unit.TIME,
        "When the last of these jobs that started came to its end, even if after the period.",
        pl.when(_RAN.is_not_null()).then("end").max(),
        topic="span",
    ),
    _efficiency(
        "cpu_efficiency_percent",
        "CPU efficiency",
        "The share of their cores’ time that finished jobs spent computing.",
        *(_CPU, _HELD, "cpu_seconds"),
    ),
    _efficiency(
        "memory_efficiency_percent",
        "Memory efficiency",
        "The peak memory of finished jobs over what they asked for, both weighted by run time.",
        *(pl.col("memory_used") * _RAN, pl.col("memory_requested") * _RAN),
        *("memory_used", "memory_requested"),
    ),
    _efficiency(
        "time_limit_efficiency_percent",
        "Time-limit efficiency",
        "The run time of finished jobs over their time limits.",
        *(_RUN, _LIMIT),
    ),
    Metric(
        "lost_core_hours",
        "Core-hours lost to failures",
        Unit.HOURS,
        "The core-hours of jobs that ended in an error, ran out of time or memory, or lost a node. "
        "Their results may still have been of use.",
        _sum_of_hours("cores", IS_FINISHED & pl.col("state").is_in(LOST_STATES)),
        ("cores", "state"),
    ),
    Metric(
        "wasted_core_hours",
        "Core-hours wasted",
        Unit.HOURS,
        "The core-hours of finished jobs less the CPU time that they used, at least 0 for each.",
        pl.when(_IDLE.count() > 0).then(_IDLE.sum()),
        ("cpu_seconds",),
        "efficiency",
    ),
    _hours_of(
        "nodes",
        "node_hours",
        "Node-hours",
        "One computer assigned to a job for one hour, whether the job has all of it or a part.",
    ),
)
WAIT_METRICS: dict[str, Metric] = _by_key(
    Metric(
        "waits",
        "Jobs started",
        Unit.JOBS,
        "The jobs that started in the period, and have a wait on record. It runs from when a job "
        "became eligible, or else from when it was submitted.",
        _WAIT.count(),
    ),
    Metric(
        "wait_median_s",
        "Median wait",
        Unit.SECONDS,
        "Half of the jobs waited less.",
        _WAIT.median(),
    ),
    Metric(
        "wait_p95_s",
        "95th percentile",
        Unit.SECONDS,
        "Nineteen jobs in twenty waited less.",
        _WAIT.quantile(0.95, "linear"),
    ),
)
RECORD_METRICS: dict[str, Metric] = _by_key(
    Metric(
        "span_percent",
        "Time spanned by job records",
        Unit.PERCENT,
        "The share of the period between the first job record and the last. Records that are "
        "missing in between look like idle time.",
        topic="records",
    ),
    Metric(
        "silent_days",
        "Days on which no job ended",
        Unit.COUNT,
        "The only sign in job records that some of them are missing.",
        topic="records",
        unless_zero=True,
    ),
)


def job_metrics(*topics: str) -> tuple[str, ...]:
    return tuple(key for key, metric in JOB_METRICS.items() if metric.topic in topics)


MEASURES = {metric.resource: metric for metric in JOB_METRICS.values() if metric.resource}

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
USAGE_METRICS: dict[str, Metric] = _by_key(
    Metric(
        "utilization_percent",
        "Utilization",
        Unit.PERCENT,
        "The core-hours used, as a share of the core-hours installed, where both are known.",
        _percent(*((cores * _SECONDS).filter(_SIZED).sum() for cores in (_USED, _TOTAL))),
        coverage="coverage_percent",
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

# Capacity metrics aggregate the snapshots' rows with each of PARTS, and whether they are `planned`.


def _part(key: str, label: str, help: str) -> Metric:
    return Metric(key, label, Unit.HOURS, help, (pl.col(key) * _SECONDS).sum() / 3600)


# In the order in which they take from what is left of the cores installed.
PARTS: dict[str, Metric] = _by_key(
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
CAPACITY_METRICS: dict[str, Metric] = _by_key(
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
        _percent(core_hours(_USED * _KNOWS_OFFLINE), pl.when(_UP > 1e-9 * _INSTALLED).then(_UP)),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "availability_percent",
        "Availability",
        Unit.PERCENT,
        "The share of the installed core-hours that were not offline.",
        100 - _percent(_OFFLINE, _INSTALLED),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "availability_outside_maintenance_percent",
        "Availability, maintenance aside",
        Unit.PERCENT,
        "The availability if the cores that were offline for planned maintenance are left out.",
        _percent(_UP, _UP + _UNPLANNED),
        coverage="availability_coverage_percent",
    ),
    Metric(
        "planned_offline_core_hours",
        "Offline as planned",
        Unit.HOURS,
        "The core-hours offline inside the maintenance windows of the settings.",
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
