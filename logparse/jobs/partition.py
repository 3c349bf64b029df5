"""Reconciling one partition of the jobs: their closed runs, and summaries for the totals."""

from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from logparse import plausible
from logparse.batch import INFORMATIONAL, MERGED
from logparse.jobs import intervals, repeats
from logparse.jobs.checks import Checks
from logparse.jobs.manifest import COMPARED, RUN_SCHEMA, Assumptions, PartitionPlan
from logparse.jobs.records import CHANGE, FINISHED, RESIZING, RUNNING, TIMES, WITHDRAWN
from logparse.jobs.runs import NO_HORIZON, WITHOUT_LIMIT, are_open, counted_runs, reached
from logparse.jobs.sacct.values import STATES
from logparse.problems import WARNING, problems
from logparse.segment import beside
from logparse.times import as_utc, runs_to_utc

_PHASE, _START, _END = pl.col("phase"), pl.col("start"), pl.col("end")

# Small frames by subject. `totals` makes the figures of the whole from those of all partitions.
Summaries = dict[str, pl.DataFrame]


class Reconciled(NamedTuple):
    runs: pl.DataFrame
    summaries: Summaries
    passed: datetime | None  # as on a PartitionEntry
    ahead: datetime | None


def reconciled(
    plan: PartitionPlan, blocks: tuple[int, int], assumptions: Assumptions, records: pl.DataFrame
) -> Reconciled:
    """Reconcile the jobs in these blocks. `records` are those of `plan.pieces(blocks)`."""
    rows = _with_nearest_offsets(records)
    rows = rows.filter(pl.col("block").is_between(*blocks)).drop("block").rechunk()
    zone, checks = assumptions.zone, Checks(assumptions.dated)
    summary = {"clusters": rows.select(pl.col("cluster").unique())}
    if assumptions.cluster is not None:  # so that records with no name meet their repeats
        rows = rows.with_columns(pl.col("cluster").fill_null(assumptions.cluster))
    rows, changes = _without_changes(rows, zone, checks)
    facts = _of_clocks(rows)
    rows = runs_to_utc(rows, TIMES, zone)
    passed, ahead = _around_the_present(rows, changes)
    rows, changes = checks.times(rows, plan.files_with("undated")), checks.changes(changes)
    summary["states"] = _unknown_states(rows)
    rows = beside(rows, pl.int_range(rows.height, dtype=pl.UInt32, eager=True).alias("row"))

    rows, ids = repeats.told_apart(rows, plan.files_with("shared_ids"))
    rows = repeats.closed_by_withdrawals(rows)
    lost, kept = repeats.repeated_runs(rows)
    rows = repeats.filled_from(rows, lost, kept)
    differs = pl.any_horizontal(lost[key] != kept[key] for key in COMPARED)
    conflicting = pl.select(differs.fill_null(False)).to_series()
    for name, frame in (("lost", lost), ("kept", kept)):
        summary[name] = frame.select("file", "line", *COMPARED).filter(conflicting)
    overtaken = repeats.outdated(rows).unique()
    counted = pl.repeat(True, rows.height, eager=True).scatter(lost["row"], False)
    rows = beside(rows, counted.scatter(overtaken, False).alias("counted"))
    rows = repeats.waiting_from_the_attempt_before(rows)

    changed = pl.col("id").is_in(changes["id"].implode()) | (pl.col("state") == RESIZING)
    histories = intervals.histories_of(repeats.jobs_with(rows, changed), changes)
    rows = checks.lost_attempts(rows, histories.absorbed)
    rows = checks.lengths(rows, histories.runs["row"])
    for row, reason in histories.warnings:
        checks.listed.append(problems(rows.slice(row, 1), WARNING, reason))
    rows = beside(rows.drop("id"), ids)
    summary |= _bounds(rows, changes, histories) | {"recorded": _recorded(rows)}
    facts |= _of_sizes(rows)

    absorbed = int(rows["counted"].gather(histories.absorbed).sum())
    rows = rows.with_columns(rows["counted"].clone().scatter(histories.absorbed, False))
    withdrawn = rows.select((pl.col("counted") & (_PHASE == WITHDRAWN)).sum()).item()
    rows = beside(rows, are_open(rows, summary["spans"]))
    runs = counted_runs(rows, histories, NO_HORIZON, checks).filter(~pl.col("open"))
    summary["open"] = rows.filter("counted", "open")
    is_open = pl.col("row").is_in(summary["open"]["row"].implode())
    summary["changed"] = histories.runs.filter(is_open)
    summary["intervals"] = histories.intervals.filter(is_open)
    summary["problems"] = pl.concat(checks.listed)
    facts |= {
        "runs": int(rows["counted"].sum()) - withdrawn,
        INFORMATIONAL: withdrawn,
        MERGED: len(overtaken) + absorbed + changes.height,
        "lost": lost.height,
        "changed": histories.runs.height,
        "dates": checks.has_dates,
        "resets": checks.has_resets,
    }
    summary["facts"] = pl.DataFrame([facts]).cast(pl.Int64)
    closed = runs.select(RUN_SCHEMA.names()).collect(engine="in-memory")
    return Reconciled(closed, summary | of_runs(closed), passed, ahead)


def of_runs(runs: pl.DataFrame) -> Summaries:
    """Each file's first run, and by file the runs whose cores or GPUs cannot be counted."""
    rows = runs.lazy()
    ran = rows.filter(pl.col("run_seconds") > 0, "closes")
    first = pl.len(), pl.col("line").min(), pl.col("id").sort_by("line", "id").first()
    untold = ran.filter(pl.col("gpus").is_null(), pl.col("gpu_type").is_not_null())
    frames = {
        "firsts": rows.group_by("file").agg(pl.col("since").min()),
        "unsized": ran.filter(pl.col("cores").is_null()).group_by("file").agg(first),
        "uncounted": untold.group_by("file", "gpu_type").agg(first),
    }
    return dict(zip(frames, pl.collect_all(frames.values(), engine="in-memory"), strict=True))


def _with_nearest_offsets(rows: pl.DataFrame) -> pl.DataFrame:
    """PBS stamps a change with its wall clock. The nearest line with an epoch shows the zone."""
    if not rows.select(((_PHASE == CHANGE) & pl.col("local")).any()).item():
        return rows
    minutes = pl.col("stamp_offset") if "stamp_offset" in rows else pl.lit(None, pl.Int16)
    rows, offset = rows.with_columns(offset=pl.duration(minutes=minutes)), pl.col("offset")
    clue = pl.coalesce(_END, _START) + offset
    later_is_nearer = abs(_END - clue.backward_fill()) < abs(_END - clue.forward_fill())
    earlier = pl.when(~later_is_nearer.fill_null(False)).then(offset.forward_fill())
    return rows.with_columns(
        offset=earlier.fill_null(offset.backward_fill()),
        offset_before=offset.forward_fill(),
        offset_after=offset.backward_fill(),
    )


def _without_changes(
    rows: pl.DataFrame, zone: str | None, checks: Checks
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records of runs, and those of changes to them, whose `end` is then in UTC."""
    is_change = rows["phase"] == CHANGE
    changes = rows.filter(is_change)
    if "offset" in rows:
        offsets = ("offset", "offset_before", "offset_after")
        nearest, before, after = map(pl.col, offsets)
        # Where the clocks changed between those lines, only the zone says on which side it lies.
        early, late = (as_utc(_END, zone or "UTC", which) for which in ("earliest", "latest"))
        fits = (early == _END - before) | (early == _END - after)
        zoned = pl.when(fits, early == late, pl.lit(zone is not None)).then(early)
        has_changed = (before - after).abs() == timedelta(hours=1)
        unsure = changes.filter("local", zoned.is_null(), has_changed)
        reason = "the clocks changed near this line, so it may be an hour off"
        checks.listed.append(problems(unsure, WARNING, reason + ". Set timezone" * (not zone)))
        placed = pl.coalesce(zoned, _END - nearest, early, _END)
        changes = changes.with_columns(end=pl.when("local").then(placed).otherwise(_END))
        rows = rows.drop(offsets)
    return rows.filter(~is_change) if changes.height else rows, changes


def _of_clocks(rows: pl.DataFrame) -> dict[str, int]:
    local = pl.col("local").fill_null(False)
    short = pl.col("elapsed") - (_END - _START).dt.total_seconds() == 3600
    return rows.select(local=local.sum(), zoned=(~local).sum(), short=short.sum()).row(
        0, named=True
    )


def _of_sizes(rows: pl.DataFrame) -> dict[str, int]:
    return rows.select(
        longest=(_END - _START).max().dt.total_seconds(), most_gpus=pl.col("gpus").max()
    ).row(0, named=True)


def _recorded(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"column": [c.name for c in rows if c.count()]}, {"column": pl.String})


def _around_the_present(
    rows: pl.DataFrame, changes: pl.DataFrame
) -> tuple[datetime | None, datetime | None]:
    """Of the times that the checks compare with the present, the nearest on either side of it."""
    ran = (pl.col("elapsed").clip(upper_bound=1e10) * 1e6).cast(pl.Duration("us"))
    endless = (_END < _START).fill_null(True)  # these reach as far as their Elapsed says
    implied = rows.select("start", "end", "elapsed").filter(endless).select(_START + ran)
    times = pl.concat([rows["submit"], rows["start"], rows["end"], changes["end"], *implied])
    time, latest = pl.first(), plausible.latest()
    nearest = times.to_frame().select(
        passed=time.filter(time <= latest).max(), ahead=time.filter(time > latest).min()
    )
    return nearest["passed"].item(), nearest["ahead"].item()


def _unknown_states(rows: pl.DataFrame) -> pl.DataFrame:
    unknown = set(rows["state"].unique().drop_nulls().cast(pl.String)) - STATES
    odd = rows.select("file", "line", "state").filter(pl.col("state").is_in(sorted(unknown)))
    return odd.group_by("file", "state").agg(pl.col("line").min(), pl.len())


def _bounds(rows: pl.DataFrame, changes: pl.DataFrame, histories: intervals.Histories) -> Summaries:
    """The `spans` of the clusters, and how far each file `reaches`.

    A span is from the first run on: a job held for months says nothing of the runs.
    """
    first = pl.when(_PHASE.is_in([FINISHED, RUNNING])).then(pl.coalesce("start", "end", "submit"))
    told = [
        rows.lazy()
        .filter("counted")
        .group_by("cluster")
        .agg(
            first=first.min(),
            submit=pl.col("submit").min(),
            newest=pl.max_horizontal(pl.col("submit", "start", "end").max()),
        ),
        rows[histories.absorbed].lazy().select("cluster", first="start"),
        changes.lazy().select("cluster", newest="end"),
    ]
    spans = (
        pl.concat(told, how="diagonal")
        .group_by("cluster")
        .agg(pl.col("first", "submit").min(), pl.col("newest").max())
    )
    running = rows.lazy().filter(_PHASE == RUNNING, pl.col("elapsed").is_not_null())
    # How far one of these reaches depends on the longest run of all, so it stays as it is.
    unbounded = (pl.col("elapsed") > WITHOUT_LIMIT) & (pl.col("time_limit") <= 0).fill_null(True)
    timed = (pl.col("elapsed") > 0).alias("timed")
    reaches = [
        rows.lazy()
        .group_by("file")
        .agg(end=pl.max_horizontal(pl.col("submit", "start", "end").max())),
        running.filter(~unbounded)
        .group_by("file")
        .agg(timed.any(), end=reached(WITHOUT_LIMIT).max()),
        running.filter(unbounded).select(
            "file", "phase", "submit", "start", "elapsed", "time_limit", timed
        ),
    ]
    frames = pl.collect_all([spans, pl.concat(reaches, how="diagonal")], engine="in-memory")
    return dict(zip(("spans", "reaches"), frames, strict=True))
