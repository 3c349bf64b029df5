"""The figures of runs.

Each aggregates `Runs.within`, with `counted` for the runs whose hours are asked for.
"""

from typing import Any

import polars as pl

from clusteruse.fields.model import Metric, Unit, by_key, percent_of
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, WAITS, hours

LOST_STATES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE")
_COUNTED, _SHARE, _RAN = pl.col("counted"), pl.col("share"), pl.col("seconds")
_CORES, _HELD, _BEGAN = pl.col("cores"), pl.col("core_seconds"), pl.col("began")
_CPU, _RUN, _LIMIT = (
    pl.col(name) * pl.col("weight") for name in ("cpu_seconds", "run_seconds", "time_limit")
)
_IDLE = pl.when(IS_FINISHED).then((_HELD - _CPU).clip(lower_bound=0) * _SHARE / 3600)
_WAIT = pl.col("waited")
_HOURS = _RAN * _SHARE / 3600
_KWH = pl.col("energy_joules") * pl.col("weight") * _SHARE / 3.6e6
_LOST = IS_FINISHED & pl.col("state").is_in(LOST_STATES)
_GIGABYTES = pl.col("memory_requested").cast(pl.Float64) / 2**30

# For each price that a rate can have, the seconds of a row that it is paid on.
PRICED_SECONDS = {
    **{f"{each}_hour": pl.col(f"{each}_seconds") for each in ("core", "node", "gpu")},
    "memory_gb_hour": _GIGABYTES * _RAN,
    "billing_hour": pl.col("billing_seconds"),
}
COST = "cost"  # the column that pricing adds: the charge for a whole row
CHARGED = pl.col(COST) * _SHARE


def _sum(
    key: str,
    label: str,
    help: str,
    amount: pl.Expr,
    *needs: str,
    unit: Unit = Unit.HOURS,
    chosen: pl.Expr = _COUNTED,
    **more: Any,
) -> Metric:
    """Null where some of the chosen runs started, and none of those records the amount."""
    values, started = pl.when(chosen).then(amount), chosen & _RAN.is_not_null()
    total = pl.when((values.count() > 0) | ~started.any()).then(values.sum())
    rests_on = started, amount.is_not_null()
    return Metric(key, label, unit, help, total, needs, rests_on=rests_on, **more)


def _hours_of(resource: str, key: str, label: str, help: str, **more: Any) -> Metric:
    return _sum(key, label, help, hours(resource), resource, resource=resource, **more)


def _efficiency(
    key: str, label: str, help: str, part: pl.Expr, whole: pl.Expr, *needs: str
) -> Metric:
    """A percentage over the finished runs that record both its part and its whole."""
    known = IS_FINISHED & part.is_not_null() & (whole > 0)
    above, below = (pl.when(known).then(value * _SHARE).sum() for value in (part, whole))
    share, rests_on = percent_of(above, below), (IS_FINISHED & (_RAN > 0), known)
    return Metric(key, label, Unit.PERCENT, help, share, needs, "efficiency", rests_on=rests_on)


def _distinct(column: str, key: str, label: str, help: str) -> Metric:
    names = pl.when(_COUNTED).then(f"{column}_code")
    count = names.n_unique() - names.is_null().any()
    rests_on = _COUNTED, pl.col(column).is_not_null()
    return Metric(key, label, Unit.COUNT, help, count, (column,), rests_on=rests_on)


def _of_waits(key: str, label: str, unit: Unit, help: str, expr: pl.Expr) -> Metric:
    return Metric(key, label, unit, help, expr, (WAITS,), rests_on=(_BEGAN, _WAIT.is_not_null()))


# The order is that of the columns of `jobs --csv`, so a new one goes last.
JOB_METRICS: dict[str, Metric] = by_key(
    Metric(
        "jobs",
        "Jobs",
        Unit.JOBS,
        "The jobs that ended in the period, in any way. Each attempt counts, and so does a job "
        "that was cancelled before it started.",
        pl.col("ended").sum(),
    ),
    _distinct("user", "users", "Users", "The people with a job that ran or ended in the period."),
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
    _sum(
        "running_core_hours",
        "Core-hours still running",
        "The core-hours of jobs that had not ended when the records were taken.",
        *(hours("cores"), "cores"),
        chosen=IS_RUNNING,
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
        *(_RUN, _LIMIT, "time_limit"),
    ),
    _sum(
        "lost_core_hours",
        "Core-hours lost to failures",
        "The core-hours of jobs that ended in an error, ran out of time or memory, or lost a node. "
        "Their results may still have been of use.",
        *(hours("cores"), "cores", "state"),
        chosen=_LOST,
    ),
    Metric(
        "wasted_core_hours",
        "Core-hours wasted",
        Unit.HOURS,
        "The core-hours of finished jobs less the CPU time that they used, at least 0 for each.",
        pl.when(_IDLE.count() > 0).then(_IDLE.sum()),
        ("cpu_seconds",),
        "efficiency",
        rests_on=(IS_FINISHED & (_RAN > 0), _IDLE.is_not_null()),
    ),
    _hours_of(
        "nodes",
        "node_hours",
        "Node-hours",
        "One computer assigned to a job for one hour, whether the job has all of it or a part.",
    ),
)
WAIT_METRICS: dict[str, Metric] = by_key(
    Metric(
        "waits",
        "Waits counted",
        Unit.JOBS,
        "The jobs that started in the period, and have a wait on record. It runs from when a job "
        "became eligible, or else from when it was submitted.",
        _WAIT.count(),
    ),
    _of_waits(
        "wait_median_s",
        "Median wait",
        Unit.SECONDS,
        "Half of the jobs that started in the period waited less.",
        _WAIT.median(),
    ),
    _of_waits(
        "wait_p95_s",
        "95th percentile wait",
        Unit.SECONDS,
        "Nineteen in twenty of the jobs that started in the period waited less.",
        _WAIT.quantile(0.95, "linear"),
    ),
)
UTILIZATION = Metric(
    "utilization_percent",
    "Utilization",
    Unit.PERCENT,
    "The core-hours used, as a share of the core-hours installed, where both are known.",
    needs=("cores",),
    better="more",
)
_STRETCHED = (pl.col("wait_seconds") + pl.col("run_seconds")) / pl.col("run_seconds")
_IS_STRETCHED = _COUNTED & (pl.col("run_seconds") > 0)
_STRETCH_WEIGHT = pl.when(_IS_STRETCHED, _STRETCHED.is_not_null()).then(
    pl.coalesce(hours("nodes"), _HOURS)
)


def _shown(*keys: str) -> list[Metric]:
    return [(JOB_METRICS | WAIT_METRICS)[key] for key in keys]


# Those that a user can ask for, in the order in which they are offered. The Jobs page, `jobs` and
# the report show JOB_METRICS alone.
METRICS: dict[str, Metric] = by_key(
    *_shown("core_hours", "node_hours", "gpu_hours"),
    _sum(
        "held_core_hours",
        "Core-hours held",
        "Core-hours, with the whole of a node where the log says that a job kept others from it.",
        hours("cores") * (pl.when(_CORES > 0).then("held_cores") / _CORES).fill_null(1),
        "cores",
    ),
    _sum("run_hours", "Run hours", "The hours for which jobs ran, whatever their size.", _HOURS),
    _sum(
        "memory_gb_hours",
        "Memory GB-hours",
        "One gigabyte (1,024 MB) of memory assigned to a job for one hour.",
        *(_GIGABYTES * _HOURS, "memory_requested"),
    ),
    _sum(
        "billing_hours",
        "Billing hours",
        "A job's size under Slurm's billing weights, times the hours that it ran.",
        *(hours("billing"), "billing"),
    ),
    _sum(
        "charge",
        "Charge",
        "A job's hours at the rate that was in force, times the factor of its QOS. Runs that no "
        "rate prices are left out, and noted.",
        *(CHARGED, COST),
        unit=Unit.CHARGE,
    ),
    UTILIZATION,
    _sum(
        "energy_kwh",
        "Energy (kWh)",
        "The energy on record for jobs. That of each is spread evenly over its run.",
        *(_KWH, "energy_joules"),
        unit=Unit.KWH,
    ),
    _sum(
        "co2_kg",
        "CO₂ (kg)",
        "That energy times the setting `co2_kg_per_kwh`.",
        *(_KWH * pl.col("co2_kg_per_kwh"), "energy_joules", "co2_kg_per_kwh"),
        unit=Unit.KG,
    ),
    *_shown("jobs"),
    Metric(
        "started_jobs",
        "Jobs started",
        Unit.JOBS,
        "The jobs that started in the period. Each attempt counts.",
        _BEGAN.sum(),
    ),
    Metric(
        "submitted_jobs",
        "Jobs submitted",
        Unit.JOBS,
        "The jobs that were submitted in the period, whether or not they have started. Each "
        "attempt and each task of an array counts.",
        pl.col("submitted").sum(),
        ("submit",),
        rests_on=(_COUNTED, pl.col("submit").is_not_null()),
    ),
    *_shown("users"),
    _distinct(
        "account",
        "accounts",
        "Accounts",
        "The accounts with a job that ran or ended in the period.",
    ),
    Metric(
        "mean_cores",
        "Mean cores",
        Unit.MEAN,
        "The mean size of the jobs that started in the period.",
        pl.when(_BEGAN).then(_CORES).mean(),
        ("cores",),
        rests_on=(_BEGAN, _CORES.is_not_null()),
    ),
    Metric(
        "max_cores",
        "Most cores",
        Unit.COUNT,
        "The size of the largest job that ran in the period.",
        pl.when(_COUNTED, _RAN.is_not_null()).then(_CORES).max(),
        ("cores",),
        rests_on=(_COUNTED & _RAN.is_not_null(), _CORES.is_not_null()),
    ),
    _sum(
        "wait_hours",
        "Hours waited",
        "The waits of the jobs that started in the period. A wait runs from when a job became "
        "eligible, or else from when it was submitted.",
        *(_WAIT / 3600, WAITS),
        chosen=_BEGAN,
    ),
    _of_waits(
        "wait_mean_s",
        "Mean wait",
        Unit.SECONDS,
        "The mean wait of the jobs that started in the period.",
        _WAIT.mean(),
    ),
    *_shown("wait_median_s", "wait_p95_s"),
    Metric(
        "expansion_factor",
        "Expansion factor",
        Unit.RATIO,
        "A job's wait and run time together, over its run time, as a mean weighted by node-hours "
        "in the period. It is 1 where nobody waits.",
        ((_STRETCHED * _STRETCH_WEIGHT).sum() / _STRETCH_WEIGHT.sum()).fill_nan(None),
        (WAITS,),
        rests_on=(_IS_STRETCHED, pl.col("wait_seconds").is_not_null()),
    ),
    *_shown("cpu_efficiency_percent", "memory_efficiency_percent", "time_limit_efficiency_percent"),
    *_shown("wasted_core_hours", "lost_core_hours", "running_core_hours"),
)
RECORD_METRICS: dict[str, Metric] = by_key(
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
