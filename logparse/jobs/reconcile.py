"""Joining the records of every file into one row for each run, and counting every line."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from logparse import parse_report
from logparse.batch import INFORMATIONAL, MERGED, STEP
from logparse.jobs import intervals, repeats
from logparse.jobs.checks import Checks
from logparse.jobs.records import CHANGE, RESIZING, SCHEMA, TIMES
from logparse.jobs.repeats import COMPARED
from logparse.jobs.runs import Span, counted_runs
from logparse.parse_report import ParseReport, first_difference, line_counts
from logparse.problems import WARNING, problems
from logparse.segment import Member, ParsedRows, beside
from logparse.times import as_utc, runs_to_utc

_PHASE, _START, _END = pl.col("phase"), pl.col("start"), pl.col("end")


@dataclass(frozen=True, eq=False)
class Jobs(ParseReport):
    """The runs of all accounting files.

    `runs` has a row for each run, or for each interval of one that was paused or resized.

    The columns of records.SCHEMA are the whole run's, with times in UTC where the zone is known.
    So are `run_seconds`, which is null if it never started, and `runaway`. Those of the row are:

    since, until   The interval that its use is spread over, in microseconds. It is never empty.
    seconds        For how long the job ran in it.
    core_seconds   With node_seconds, gpu_seconds and billing_seconds, what the job held in it.
    weight         Its part of the run.
    opens, closes  Whether it is the run's first, and its last.
    """

    # Lazy, since leaving out the repeated rows would take a copy of all the others.
    runs: pl.LazyFrame
    spans: dict[str | None, Span]  # by cluster
    recorded: frozenset[str]  # the columns that have a value somewhere
    cores: list[tuple[datetime, int]]  # the machine's size from a time on, where headers say
    runaways: pl.DataFrame
    kept_as: dict[str, int]  # what became of the kept lines
    most_gpus: int | None  # that any record has
    has_intervals: bool  # whether any run has several rows
    _conflicts: tuple[pl.DataFrame, pl.DataFrame]

    def without_gpus(self, warning: str) -> "Jobs":
        """Make GPUs unknown, where records say 0 only because the scheduler does not track them."""
        unknown = {"gpus": pl.lit(None, pl.Int32), "gpu_seconds": pl.lit(None, pl.Float64)}
        return replace(
            self,
            runs=self.runs.with_columns(**unknown),
            recorded=self.recorded - {"gpus"},
            warnings=[*self.warnings, warning],
        )

    def _late_problems(self) -> list[pl.DataFrame]:
        lost, kept = self._conflicts
        both = [pl.when(lost[key].is_not_null() & kept[key].is_not_null()) for key in COMPARED]
        here, there = (
            frame.select(known.then(key) for known, key in zip(both, COMPARED, strict=True))
            for frame in (lost, kept)
        )
        difference = first_difference(here, there, COMPARED)
        return [parse_report.conflict_problems(self.files, lost, kept, "run", difference)]


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Jobs:
    rows, listed, files, members = lines
    if rows.is_empty():
        rows = pl.DataFrame(schema={**SCHEMA, "file": pl.UInt32})
    checks = Checks()
    rows, changes = _without_changes(_with_one_cluster_named(rows), zone, checks)
    local = rows["local"].fill_null(False)
    warnings = _zone_warnings(rows) if zone is None and local.any() else []
    rows = checks.times(runs_to_utc(rows, TIMES, zone), _files(members, "undated"))
    changes = checks.changes(changes)
    checks.states(rows)
    rows = beside(rows, pl.int_range(rows.height, dtype=pl.UInt32, eager=True).alias("row"))

    rows, ids = repeats.told_apart(rows, _files(members, "shared_ids"))
    rows = repeats.closed_by_withdrawals(rows)
    lost, kept = repeats.repeated_runs(rows)
    rows = repeats.filled_from(rows, lost, kept)
    differs = pl.any_horizontal(lost[key] != kept[key] for key in COMPARED)
    conflicting = pl.select(differs.fill_null(False)).to_series()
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
    absorbed = int(rows["counted"].gather(histories.absorbed).sum())
    rows = beside(rows.drop("id"), ids)
    runs, spans, tally = counted_runs(rows, histories, changes, checks)

    warnings += _core_warnings(runs) if 0 < rows["cores"].null_count() < rows.height else []
    warnings += _gpu_warnings(runs) if rows["gpu_type"].count() and rows["gpus"].has_nulls() else []
    warnings += repeats.tasks_under_two_ids(runs, _files(members, "raw_ids"))
    tally[MERGED] += len(overtaken) + absorbed + changes.height
    for member in (member for member in members if member.lines):
        tally.update(member.passed)
    listed = pl.concat([listed, *checks.listed])
    counts = line_counts(members, listed, lost.height, int(conflicting.sum()), tally.total())
    sized = {file: member.cores for file, member in enumerate(members) if member.cores}
    zones = {member.zone or "UTC" for member in members}
    return Jobs(
        counts,
        files,
        zone or (None if local.any() else zones.pop() if len(zones) == 1 else "UTC"),
        warnings,
        listed,
        recheck=checks.recheck,
        runs=runs,
        spans=spans,
        recorded=frozenset(c.name for c in rows if c.null_count() < rows.height),
        cores=_header_cores(runs, sized) if sized else [],
        runaways=runs.filter("runaway", "closes").collect().sort("start", "id"),
        kept_as={key: tally[key] for key in ("runs", STEP, MERGED, INFORMATIONAL)},
        most_gpus=rows.select(pl.col("gpus").max()).item(),
        has_intervals=not histories.runs.is_empty(),
        _conflicts=(lost.filter(conflicting), kept.filter(conflicting)),
    )


def _files(members: list[Member], flag: str) -> list[int]:
    return [file for file, member in enumerate(members) if getattr(member, flag)]


def _without_changes(
    rows: pl.DataFrame, zone: str | None, checks: Checks
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records of runs, and those of changes to them, whose `end` is then in UTC."""
    is_change = rows["phase"] == CHANGE
    if not is_change.any():
        return rows, rows.clear()
    changes = rows.filter(is_change)
    if "stamp_offset" in rows:
        # PBS stamps a change with its wall clock. The nearest line with an epoch shows the zone.
        offset = pl.duration(minutes="stamp_offset")
        clue = pl.coalesce(_END, _START) + offset
        later_is_nearer = abs(_END - clue.backward_fill()) < abs(_END - clue.forward_fill())
        earlier = pl.when(~later_is_nearer.fill_null(False)).then(offset.forward_fill())
        nearest, before, after = rows.select(
            nearest=earlier.fill_null(offset.backward_fill()),
            before=offset.forward_fill(),
            after=offset.backward_fill(),
        ).filter(is_change)
        # Where the clocks changed between those lines, only the zone says on which side it lies.
        early, late = (as_utc(_END, zone or "UTC", which) for which in ("earliest", "latest"))
        fits = (early == _END - before) | (early == _END - after)
        zoned = pl.when(fits, early == late, pl.lit(zone is not None)).then(early)
        unsure = changes.filter(zoned.is_null(), (before - after).abs() == timedelta(hours=1))
        reason = "the clocks changed near this line, so it may be an hour off"
        checks.listed.append(problems(unsure, WARNING, reason + ". Set timezone" * (not zone)))
        placed = pl.coalesce(zoned, _END - nearest, early, _END)
        changes = changes.with_columns(end=pl.when("local").then(placed).otherwise(_END))
    return rows.filter(~is_change), changes


def _with_one_cluster_named(rows: pl.DataFrame) -> pl.DataFrame:
    """Give the only cluster's name to records with none, so that they meet their repeats."""
    clusters = rows["cluster"]
    if (
        0 < clusters.null_count() < rows.height
        and len(named := clusters.drop_nulls().unique()) == 1
    ):
        return beside(rows.drop("cluster"), clusters.fill_null(named[0]))
    return rows


def _zone_warnings(rows: pl.DataFrame) -> list[str]:
    warnings = [] if rows["local"].all(ignore_nulls=False) else [parse_report.MIXED_TIMES]
    short = pl.col("elapsed") - (_END - _START).dt.total_seconds() == 3600
    if count := rows.select(short.sum()).item():
        warnings.append(
            f"The clocks seem to have gone back during {count:,} of the runs, "
            "which are counted up to an hour short. Set timezone."
        )
    return warnings


def _core_warnings(runs: pl.LazyFrame) -> list[str]:
    unsized = runs.filter(pl.col("cores").is_null(), pl.col("run_seconds") > 0, "closes")
    count, example = unsized.select(pl.len(), pl.col("id").first()).collect().row(0)
    lacking = (
        f"Core-hours leave out {count:,} of the runs, such as {example}: no cores are recorded."
    )
    return [lacking] if count else []


def _gpu_warnings(runs: pl.LazyFrame) -> list[str]:
    kind = pl.col("gpu_type").cast(pl.String).replace("mps", "MPS")
    uncounted = runs.filter(pl.col("gpus").is_null(), kind.is_not_null(), pl.col("run_seconds") > 0)
    examples = uncounted.filter("closes").select("id", kind).collect()
    if examples.is_empty():
        return []
    kinds = " and ".join(sorted(examples["gpu_type"].unique(), key=str.lower))
    return [
        f"GPU-hours leave out {kinds} use, by {examples.height:,} of the runs, such as "
        f"{examples['id'][0]}: the records do not say how many GPUs that is."
    ]


def _header_cores(runs: pl.LazyFrame, sized: dict[int, int]) -> list[tuple[datetime, int]]:
    firsts = runs.group_by("file").agg(pl.col("since").min().cast(pl.Datetime("us"))).collect()
    return sorted((time, sized[file]) for file, time in firsts.rows() if file in sized)
