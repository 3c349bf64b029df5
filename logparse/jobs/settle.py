"""The records of every file to one row for each run, with the books balanced."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from logparse.jobs import merge
from logparse.jobs.records import FINISHED, RUNNING, SCHEMA, WAITING
from logparse.jobs.repeats import COMPARED, outdated, repeated_runs, tasks_under_two_ids
from logparse.jobs.zones import to_instants
from logparse.ledger import MIXED_TIMES, Ledger, first_difference, line_counts
from logparse.problems import CONFLICT, REJECTED, problems
from logparse.segment import Lines, beside

# A running job is a runaway once past its limit by as much again, within these bounds.
_GRACE_SECONDS = (3600, 86_400)
_WITHOUT_LIMIT = timedelta(days=30)  # or the longest finished run, if that is longer
_PHASE, _START, _END = pl.col("phase"), pl.col("start"), pl.col("end")
_MICRO = 1_000_000


class Span(NamedTuple):
    first: datetime
    newest: datetime


@dataclass(frozen=True, eq=False)
class Jobs(Ledger):
    """`runs` has the columns of records.SCHEMA, with times in UTC where the zone is known, and:

    since, until  The stretch that a run is spread over, in microseconds. It is never empty.
    seconds       Its run time; null if it never started.
    runaway       Whether it is cut off at its time limit.
    """

    # Lazy, since leaving out the repeated rows would take a copy of all the others.
    runs: pl.LazyFrame
    spans: dict[str | None, Span]  # by cluster
    recorded: frozenset[str]  # the columns that have a value somewhere
    cores: list[tuple[datetime, int]]  # the machine's size from a time on, where headers say
    runaways: pl.DataFrame
    _conflicts: tuple[pl.DataFrame, pl.DataFrame]

    def _late_problems(self) -> list[pl.DataFrame]:
        lost, kept = self._conflicts
        both = [pl.when(lost[key].is_not_null() & kept[key].is_not_null()) for key in COMPARED]
        here, there = (
            frame.select(known.then(key) for known, key in zip(both, COMPARED, strict=True))
            for frame in (lost, kept)
        )
        reason = pl.format(
            "same run as {}:{}, which was kept; {}",
            self.files.gather(kept["file"]),
            kept["line"],
            first_difference(here, there, COMPARED),
        )
        return [problems(lost.select("file", "line"), CONFLICT, reason)]


def settle(lines: Lines, zone: str | None = None) -> Jobs:
    rows, listed, files, members = lines
    if rows.is_empty():
        rows = pl.DataFrame(schema={**SCHEMA, "file": pl.UInt32})
    local = rows["local"].fill_null(False)
    doubts = _zone_doubts(rows) if zone is None and local.any() else []
    rows, backwards = _forwards(to_instants(_with_one_cluster_named(rows), zone))
    listed = pl.concat([listed, backwards])
    rows = beside(rows, pl.int_range(rows.height, dtype=pl.UInt32, eager=True).alias("row"))

    rows = merge.closed_by_withdrawals(rows)
    lost, kept = repeated_runs(rows)
    rows = merge.filled_from(rows, lost, kept)
    differs = pl.any_horizontal(lost[key] != kept[key] for key in COMPARED)
    conflicting = pl.select(differs.fill_null(False)).to_series()
    dropped = pl.concat([lost["row"], outdated(rows)])
    counted = pl.repeat(True, rows.height, eager=True).scatter(dropped, False)
    rows = merge.waiting_from_the_attempt_before(beside(rows, counted.alias("counted"))).drop("row")

    spans = _spans(rows)
    rows = beside(rows.drop("elapsed"), *_stretches(rows, spans))
    runs = rows.lazy().filter("counted").drop("counted")
    doubts += _core_doubts(runs) if 0 < rows["cores"].null_count() < rows.height else []
    doubts += tasks_under_two_ids(runs, [n for n, m in enumerate(members) if m.raw_ids])
    counts = line_counts(members, listed, lost.height, int(conflicting.sum()))
    sized = {file: member.cores for file, member in enumerate(members) if member.cores}
    return Jobs(
        counts,
        files,
        zone or (None if local.any() else "UTC"),
        doubts,
        listed,
        runs=runs,
        spans=spans,
        recorded=frozenset(c.name for c in rows if c.null_count() < rows.height),
        cores=_header_cores(runs, sized) if sized else [],
        runaways=runs.filter("runaway").collect().sort("start", "id"),
        _conflicts=(lost.filter(conflicting), kept.filter(conflicting)),
    )


def _with_one_cluster_named(rows: pl.DataFrame) -> pl.DataFrame:
    """An export without the Cluster column must still meet its runs in one that has it."""
    clusters = rows["cluster"]
    if (
        0 < clusters.null_count() < rows.height
        and len(named := clusters.drop_nulls().unique()) == 1
    ):
        return beside(rows.drop("cluster"), clusters.fill_null(named[0]))
    return rows


def _zone_doubts(rows: pl.DataFrame) -> list[str]:
    doubts = [] if rows["local"].all(ignore_nulls=False) else [MIXED_TIMES]
    short = pl.col("elapsed") - (_END - _START).dt.total_seconds() == 3600
    if count := rows.select(short.sum()).item():
        doubts.append(
            f"The clocks seem to have gone back during {count:,} of the runs, "
            "which are counted up to an hour short. Set timezone."
        )
    return doubts


def _core_doubts(runs: pl.LazyFrame) -> list[str]:
    unsized = runs.filter(pl.col("cores").is_null(), pl.col("seconds") > 0)
    count, example = unsized.select(pl.len(), pl.col("id").first()).collect().row(0)
    lacking = (
        f"Core-hours leave out {count:,} of the runs, such as {example}: no cores are recorded."
    )
    return [lacking] if count else []


def _forwards(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Settle the runs that end before they start: by Elapsed where there is one."""
    backwards = (_END < _START).fill_null(False)
    found = rows.filter(backwards)
    reason = "the job ends before it starts. If the clocks went back, set timezone"
    rejected = problems(found.filter(pl.col("elapsed").is_null()), REJECTED, reason)
    if found.height:
        by_elapsed = _START + (pl.col("elapsed") * _MICRO).cast(pl.Duration("us"))
        ends = rows.select(end=pl.when(backwards).then(by_elapsed).otherwise(_END)).to_series()
        usable = rows.select(~backwards | pl.col("elapsed").is_not_null()).to_series()
        rows = beside(rows.drop("end"), ends)
        rows = rows.filter(usable) if rejected.height else rows
    return rows, rejected


def _spans(rows: pl.DataFrame) -> dict[str | None, Span]:
    """From the first run on: one job that was held for months says nothing of those months."""
    first = pl.when(_PHASE.is_in([FINISHED, RUNNING])).then(pl.coalesce("start", "end", "submit"))
    found = (
        rows.lazy()
        .filter("counted")
        .group_by("cluster")
        .agg(
            first=pl.coalesce(first.min(), pl.col("submit").min()),
            newest=pl.max_horizontal(pl.col("submit", "start", "end").max()),
        )
        .drop_nulls(["first", "newest"])
        .collect()
    )
    second = timedelta(seconds=1)
    return {name: Span(min(start, end - second), end) for name, start, end in found.rows()}


def _stretches(rows: pl.DataFrame, spans: dict[str | None, Span]) -> pl.DataFrame:
    newest = pl.lit(None, pl.Int64)
    for name, span in spans.items():
        time = pl.lit(span.newest).dt.epoch("us")
        of_cluster = pl.col("cluster").eq_missing(name)
        newest = time if len(spans) == 1 else pl.when(of_cluster).then(time).otherwise(newest)
    start, end, running = _START.to_physical(), _END.to_physical(), _PHASE == RUNNING
    longest = rows.select((end - start).max()).item() or 0
    limit = pl.col("time_limit").cast(pl.Float64)
    limit = (
        pl.when(limit > 0)
        .then(limit)
        .otherwise(max(longest / _MICRO, _WITHOUT_LIMIT.total_seconds()))
    )
    # Its Elapsed stands still, so it holds however old the record is.
    paused = running & pl.col("state").eq_missing("SUSPENDED") & pl.col("elapsed").is_not_null()
    runaway = running & ~paused & ((newest - start) / _MICRO > limit + limit.clip(*_GRACE_SECONDS))
    stop = (
        pl.when(runaway)
        .then(start + (limit * _MICRO).cast(pl.Int64))
        .when(paused)
        .then(pl.min_horizontal(start + (pl.col("elapsed") * _MICRO).cast(pl.Int64), newest))
        .when(running | (_PHASE == WAITING))
        .then(newest)
        .otherwise(end)
    )
    # What happens at the very newest time belongs to the windows that end there.
    since = pl.min_horizontal(pl.coalesce(start, stop, pl.col("submit").to_physical()), newest - 1)
    length = (stop - start) / _MICRO
    shorter = ~running & (pl.col("elapsed") < length)
    return rows.select(
        since=since,
        until=pl.max_horizontal(stop, since + 1),
        seconds=pl.when(shorter).then("elapsed").otherwise(length),
        runaway=runaway,
    )


def _header_cores(runs: pl.LazyFrame, sized: dict[int, int]) -> list[tuple[datetime, int]]:
    firsts = runs.group_by("file").agg(pl.col("since").min().cast(pl.Datetime("us"))).collect()
    return sorted((time, sized[file]) for file, time in firsts.rows() if file in sized)
