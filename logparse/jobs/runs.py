"""Building `Jobs.runs` from reconciled records: the interval that each run's use covers."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from logparse.jobs import intervals
from logparse.jobs.checks import Checks
from logparse.jobs.records import RUNNING, SCHEMA, WAITING
from logparse.segment import beside

# A running job is a runaway once past its limit by as much again, within these bounds.
_GRACE_SECONDS = (3600, 86_400)
WITHOUT_LIMIT = 30 * 86_400.0  # seconds, or the longest finished run, if that is longer
_PHASE, _START, _END = pl.col("phase"), pl.col("start"), pl.col("end")
_SINCE, _UNTIL, _SECONDS = pl.col("since"), pl.col("until"), pl.col("seconds")
_MICRO = 1_000_000
_USE = {"core_seconds": "cores", "node_seconds": "nodes", "gpu_seconds": "gpus"}
_USE |= {"billing_seconds": "billing"}


class Horizon(NamedTuple):
    """What only all the records together say. Runs that `are_open` depend on it."""

    newest: dict[str | None, datetime]  # by cluster
    pulls: dict[int, int]  # when each file with a running job's Elapsed was exported
    without_limit: float  # the seconds that stand in for a missing time limit


NO_HORIZON = Horizon({}, {}, WITHOUT_LIMIT)


def are_open(rows: pl.DataFrame, newest: pl.DataFrame) -> pl.Series:
    """Which records are of unfinished runs, or may lie at the very newest time of all.

    `newest` has that time for each `cluster`, as far as these records go.
    """
    time = pl.coalesce(_START, _END, "submit")
    latest = _of_cluster(dict(newest.select("cluster", "newest").drop_nulls("newest").rows()))
    is_last = (time.to_physical() >= latest).fill_null(True)
    return rows.select(open=_PHASE.is_in([WAITING, RUNNING]) | is_last).to_series()


def counted_runs(
    rows: pl.DataFrame, histories: intervals.Histories, horizon: Horizon, checks: Checks
) -> pl.LazyFrame:
    """Build runs from the `counted` records, each with the columns of its last one."""
    changed = pl.col("row").is_in(histories.runs["row"].implode())
    joined = histories.runs.select("row", "time_limit", "paused").join(
        rows.filter(changed).drop("time_limit"), on="row", maintain_order="left"
    )
    whole = rows.select(pl.col("counted") & ~changed)
    rows = beside(rows.drop("counted"), *whole, *_use_intervals(rows, horizon))
    runs = (
        checks.usage(rows, _SECONDS * pl.col("cores"))
        .lazy()
        .filter("counted")
        .with_columns(
            **{use: pl.col(held) * _SECONDS for use, held in _USE.items()},
            run_seconds=_SECONDS,
            weight=pl.lit(1.0),
            opens=True,
            closes=True,
        )
    )
    if joined.height:
        joined = joined.hstack(_use_intervals(joined, horizon))
        split = _in_intervals(joined, histories, checks)
        runs = pl.concat([runs, split.select(runs.collect_schema().names()).lazy()])
    return runs


def _in_intervals(
    joined: pl.DataFrame, histories: intervals.Histories, checks: Checks
) -> pl.DataFrame:
    """Split changed runs into a row for each interval. `joined` has each one's last record."""
    last_pace = (_SECONDS * _MICRO / (_UNTIL - _SINCE)).clip(upper_bound=1)
    paced = pl.when(pl.col("elapsed").is_not_null()).then(last_pace).otherwise(1)
    ends = joined.select("row", stop="until", last_pace=paced, first=_SINCE)
    stop = pl.col("stop")
    held = histories.intervals.join(ends, on="row", maintain_order="left").with_columns(
        until=_SINCE.shift(-1).over("row").fill_null(stop).clip(upper_bound=stop)
    )
    # A run that lasted no time still has its one row.
    is_only = pl.col("row").is_first_distinct() & (_SINCE >= _UNTIL).all().over("row")
    length = (_UNTIL - _SINCE).clip(lower_bound=0) // 1000 / 1000 * pl.coalesce("pace", "last_pace")
    held = held.filter((_SINCE < _UNTIL) | is_only).select(
        "row",
        since=pl.when(_SINCE < _UNTIL).then(_SINCE).otherwise("first"),
        until=pl.when(_SINCE < _UNTIL).then(_UNTIL).otherwise(stop),
        seconds=pl.when("paused").then(0.0).otherwise(length),
        **{use: pl.col(name) * length for use, name in _USE.items()},
        opens=pl.col("row").is_first_distinct(),
        closes=pl.col("row").is_last_distinct(),
    )
    worth = pl.coalesce("core_seconds", "seconds")
    weight = (worth / worth.sum()).fill_nan(pl.col("closes").cast(pl.Float64)).over("row")
    held = held.with_columns(weight=weight, run_seconds=_SECONDS.sum().over("row"))
    sums = held.group_by("row").agg(pl.col("core_seconds").sum().alias("all_core_seconds"))
    values = histories.runs.drop("paused")
    runs = joined.with_columns(c.cast(joined[c.name].dtype) for c in values)
    runs = checks.usage(runs.join(sums, on="row"), pl.col("all_core_seconds"))
    return held.join(runs.drop("since", "until", "seconds"), on="row", maintain_order="left")


def _limit(without_limit: float) -> tuple[pl.Expr, pl.Expr]:
    """A job's time limit, and the run time past which it is a runaway, in seconds."""
    limit = pl.col("time_limit").cast(pl.Float64)
    limit = pl.when(limit > 0).then(limit).otherwise(without_limit)
    return limit, limit + limit.clip(*_GRACE_SECONDS)


def reached(without_limit: float) -> pl.Expr:
    """The last time that a record tells of. A running job's Elapsed reaches to its export."""
    (limit, overdue), elapsed = _limit(without_limit), pl.col("elapsed")
    ran = pl.when(elapsed > overdue).then(limit).otherwise(elapsed) * _MICRO
    exported = pl.when(_PHASE == RUNNING).then(_START + ran.cast(pl.Duration("us")))
    return pl.max_horizontal("submit", "start", "end", exported)


def _of_cluster(times: dict[str | None, datetime]) -> pl.Expr:
    """The time of each row's cluster, in microseconds."""
    micros = pl.Series(list(times.values()), dtype=pl.Datetime("us")).to_physical()
    if not times:
        return pl.lit(None, pl.Int64)
    names = pl.Series(list(times), dtype=SCHEMA["cluster"])
    return pl.col("cluster").replace_strict(names, micros, default=None, return_dtype=pl.Int64)


def _use_intervals(rows: pl.DataFrame, horizon: Horizon) -> pl.DataFrame:
    newest, (_, pulls, without_limit) = _of_cluster(horizon.newest), horizon
    start, end, running = _START.to_physical(), _END.to_physical(), _PHASE == RUNNING
    (limit, overdue), elapsed = _limit(without_limit), pl.col("elapsed")
    paused = pl.col("paused") if "paused" in rows else 0
    # Its Elapsed stands still, so it holds however old the record is.
    suspended = running & pl.col("state").eq_missing("SUSPENDED") & elapsed.is_not_null()
    age = pl.max_horizontal((newest - start) / _MICRO, elapsed) - paused
    runaway = running & ~suspended & (age > overdue)
    timed = running & ~runaway & (elapsed > 0)
    pulled = (
        pl.col("file").replace_strict(pulls, default=None, return_dtype=pl.Int64)
        if pulls
        else newest
    )
    stop = (
        pl.when(runaway)
        .then(start + ((limit + paused) * _MICRO).cast(pl.Int64, strict=False))
        .when(suspended)
        .then(pl.min_horizontal(start + (elapsed * _MICRO).cast(pl.Int64), newest))
        .when(timed)
        .then(pl.min_horizontal(pulled, newest))
        .when(running | (_PHASE == WAITING))
        .then(newest)
        .otherwise(end)
    )
    # What happens at the very newest time belongs to the windows that end there.
    since = pl.min_horizontal(pl.coalesce(start, stop, pl.col("submit").to_physical()), newest - 1)
    length = (stop - start) / _MICRO
    shorter = (~running | timed) & (elapsed < length)
    return rows.select(
        since=since,
        until=pl.max_horizontal(stop, since + 1),
        seconds=pl.when(shorter).then("elapsed").otherwise(length),
        runaway=runaway,
    )
