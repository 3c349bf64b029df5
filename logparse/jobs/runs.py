"""Building `Jobs.runs` from reconciled records: the interval that each run's use covers."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from logparse.batch import INFORMATIONAL
from logparse.jobs import intervals
from logparse.jobs.checks import Checks
from logparse.jobs.records import FINISHED, OPTIONAL_COLUMNS, RUNNING, WAITING, WITHDRAWN
from logparse.segment import beside

# A running job is a runaway once past its limit by as much again, within these bounds.
_GRACE_SECONDS = (3600, 86_400)
_WITHOUT_LIMIT = timedelta(days=30)  # or the longest finished run, if that is longer
_PHASE, _START, _END = pl.col("phase"), pl.col("start"), pl.col("end")
_SINCE, _UNTIL, _SECONDS = pl.col("since"), pl.col("until"), pl.col("seconds")
_MICRO = 1_000_000
_USE = {"core_seconds": "cores", "node_seconds": "nodes", "gpu_seconds": "gpus"}
_USE |= {"billing_seconds": "billing"}


class Span(NamedTuple):
    first: datetime
    newest: datetime


def counted_runs(
    rows: pl.DataFrame, histories: intervals.Histories, changes: pl.DataFrame, checks: Checks
) -> tuple[pl.LazyFrame, dict[str | None, Span], Counter[str]]:
    """Build `Jobs.runs` and its spans, and count the records that it stands for."""
    longest = rows.select((_END - _START).max().dt.total_seconds()).item() or 0
    without_limit = max(longest, _WITHOUT_LIMIT.total_seconds())
    spans = _spans(rows, changes, histories, without_limit)
    joined = rows[histories.runs["row"]].with_columns(
        histories.runs["time_limit"], histories.runs["paused"]
    )
    whole = (
        rows["counted"]
        .clone()
        .scatter(pl.concat([histories.absorbed, histories.runs["row"]]), False)
    )
    pulls = _pull_times(rows, without_limit)
    bounds = _use_intervals(rows, spans, pulls, without_limit)
    rows = beside(rows.drop("counted"), whole.alias("counted"), *bounds)
    rows = checks.usage(rows, _SECONDS * pl.col("cores"))
    left = int((whole & (rows["phase"] == WITHDRAWN)).sum())
    tally = Counter({"runs": int(whole.sum()) - left + joined.height, INFORMATIONAL: left})
    working = ["counted", "row", "elapsed", *OPTIONAL_COLUMNS]
    runs = (
        rows.drop(working[1:], strict=False)
        .lazy()
        .filter("counted")
        .drop("counted")
        .with_columns(
            **{use: pl.col(held) * _SECONDS for use, held in _USE.items()},
            run_seconds=_SECONDS,
            weight=pl.lit(1.0),
            opens=True,
            closes=True,
        )
    )
    if joined.height:
        joined = joined.hstack(_use_intervals(joined, spans, pulls, without_limit))
        split = _in_intervals(joined, histories, checks)
        runs = pl.concat([runs, split.select(runs.collect_schema().names()).lazy()])
    return runs, spans, tally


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


def _reached(without_limit: float) -> pl.Expr:
    """The last time that a record tells of. A running job's Elapsed reaches to its export."""
    (limit, overdue), elapsed = _limit(without_limit), pl.col("elapsed")
    ran = pl.when(elapsed > overdue).then(limit).otherwise(elapsed) * _MICRO
    exported = pl.when(_PHASE == RUNNING).then(_START + ran.cast(pl.Duration("us")))
    return pl.max_horizontal("submit", "start", "end", exported)


def _pull_times(rows: pl.DataFrame, without_limit: float) -> dict[int, int]:
    """When each file with a running job's Elapsed was exported, as nearly as it shows."""
    files = rows.filter(_PHASE == RUNNING, pl.col("elapsed") > 0)["file"].unique()
    if files.is_empty():
        return {}
    own = rows.lazy().filter(pl.col("file").is_in(files.implode()))
    times = own.group_by("file").agg(_reached(without_limit).max().dt.epoch("us")).collect()
    return dict(times.iter_rows())


def _spans(
    rows: pl.DataFrame, changes: pl.DataFrame, histories: intervals.Histories, without_limit: float
) -> dict[str | None, Span]:
    """Each cluster's span, from its first run on: a job held for months says nothing of them."""
    first = pl.when(_PHASE.is_in([FINISHED, RUNNING])).then(pl.coalesce("start", "end", "submit"))
    unfinished = rows.lazy().filter("counted", _PHASE == RUNNING)
    told = [
        rows.lazy()
        .filter("counted")
        .group_by("cluster")
        .agg(
            first=first.min(),
            submit=pl.col("submit").min(),
            newest=pl.max_horizontal(pl.col("submit", "start", "end").max()),
        ),
        unfinished.select("cluster", newest=_reached(without_limit)),
        rows[histories.absorbed].lazy().select("cluster", first="start"),
        changes.lazy().select("cluster", newest="end"),
    ]
    bounds = (
        pl.concat(told, how="diagonal")
        .group_by("cluster")
        .agg(pl.coalesce(pl.col("first").min(), pl.col("submit").min()), pl.col("newest").max())
        .drop_nulls(["first", "newest"])
        .collect()
    )
    second = timedelta(seconds=1)
    return {name: Span(min(start, end - second), end) for name, start, end in bounds.rows()}


def _use_intervals(
    rows: pl.DataFrame, spans: dict[str | None, Span], pulls: dict[int, int], without_limit: float
) -> pl.DataFrame:
    newest = pl.lit(None, pl.Int64)
    for name, span in spans.items():
        time = pl.lit(span.newest).dt.epoch("us")
        of_cluster = pl.col("cluster").eq_missing(name)
        newest = time if len(spans) == 1 else pl.when(of_cluster).then(time).otherwise(newest)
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
