"""Joining the records of every file into one row for each run, and counting every line."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial, reduce

import polars as pl

from logparse import parse_report
from logparse.batch import INFORMATIONAL, MERGED, STEP
from logparse.files import stored
from logparse.files.stored import CacheDamaged, StoredFrame
from logparse.jobs.manifest import (
    COMPARED,
    RUN_SCHEMA,
    Assumptions,
    Extent,
    Manifest,
    PartitionPlan,
    Span,
    in_place,
)
from logparse.parse_report import ParseReport, first_difference, line_counts
from logparse.segment import ParsedRows


@dataclass(eq=False)
class Partition:
    """Some of the runs, from about one stretch of time. A name always stands for the same ones."""

    extent: Extent
    stored: StoredFrame
    rebuild: Callable[[], pl.DataFrame]

    def intact(self) -> StoredFrame:
        """Its runs, reconciled again if their file is damaged. Raises CacheDamaged."""
        return self.stored if self.stored.is_intact() else self._rebuilt

    @cached_property
    def _rebuilt(self) -> StoredFrame:
        self.stored.remove()
        return StoredFrame(self.rebuild())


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

    partitions: tuple[Partition, ...]  # the last has all the unfinished runs, and is in memory
    spans: dict[str | None, Span]  # by cluster
    recorded: frozenset[str]  # the columns that have a value somewhere
    cores: list[tuple[datetime, int]]  # the machine's size from a time on, where headers say
    kept_as: dict[str, int]  # what became of the kept lines
    most_gpus: int | None  # that any record has
    has_intervals: bool  # whether any run has several rows
    _frames: dict[str, pl.DataFrame]  # as `Totals.frames` names them
    _shown: tuple[pl.Expr, ...]  # the columns that differ from those that are stored
    hides_gpus: bool = field(default=False, kw_only=True)
    # Hides what one viewer may not see. Every run that is read passes through it.
    mask: Callable[[pl.LazyFrame], pl.LazyFrame] | None = field(default=None, kw_only=True)

    @property
    def runs(self) -> pl.LazyFrame:
        """All of them, in no order."""
        return self.scan(self.partitions)

    def scan(self, partitions: Sequence[Partition]) -> pl.LazyFrame:
        """The runs of some partitions. Only the columns that a question needs are decoded."""
        if sum(not partition.stored.is_checked for partition in partitions) > 1:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(Partition.intact, partitions))
        rows = stored.scan([partition.intact() for partition in partitions], RUN_SCHEMA)
        # One by one, so that a filter on one of them can come before the work on a later one.
        rows = reduce(pl.LazyFrame.with_columns, self._shown, rows)
        return self.mask(rows) if self.mask else rows

    @cached_property
    def runaways(self) -> pl.DataFrame:
        return (
            self.scan(self.partitions[-1:])
            .filter("runaway", "closes")
            .sort("start", "id")
            .collect()
        )

    def labels(self, column: str) -> pl.Series:
        """The values that a column has in the runs, and in the records that conflict."""
        if self.mask:
            return self.runs.select(pl.col(column).unique()).collect().to_series().drop_nulls()
        frames = [frame.select(column) for frame in self._frames.values() if column in frame]
        if column in self.recorded:
            frames += [partition.intact().distinct(column) for partition in self.partitions]
        values = pl.concat([RUN_SCHEMA.to_frame().select(column), *frames]).unique()
        return _shown(values, self._shown).to_series().drop_nulls()

    def with_columns(self, *columns: pl.Expr) -> "Jobs":
        """Change columns that no other change has, each by its own values, wherever they show."""
        return replace(self, _shown=(*self._shown, *columns))

    def without_gpus(self, warning: str) -> "Jobs":
        """Make GPUs unknown, where records say 0 only because the scheduler does not track them."""
        unknown = (pl.lit(None, RUN_SCHEMA[name]).alias(name) for name in ("gpus", "gpu_seconds"))
        return replace(
            self.with_columns(*unknown),
            recorded=self.recorded - {"gpus"},
            warnings=[*self.warnings, warning],
            hides_gpus=True,
        )

    def is_outdated(self) -> bool:
        return super().is_outdated() or not all(
            partition.stored.looks_intact() for partition in self.partitions
        )

    def _frame(self, key: str) -> pl.DataFrame:
        return _shown(self._frames.get(key, RUN_SCHEMA.to_frame()), self._shown)

    def _late_problems(self) -> list[pl.DataFrame]:
        lost, kept = self._frame("lost"), self._frame("kept")
        both = [pl.when(lost[key].is_not_null() & kept[key].is_not_null()) for key in COMPARED]
        here, there = (
            frame.select(known.then(key) for known, key in zip(both, COMPARED, strict=True))
            for frame in (lost, kept)
        )
        difference = first_difference(here, there, COMPARED)
        return [parse_report.conflict_problems(self.files, lost, kept, "run", difference)]


def _shown(frame: pl.DataFrame, columns: Sequence[pl.Expr]) -> pl.DataFrame:
    return frame.with_columns(each for each in columns if each.meta.output_name() in frame)


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Jobs:
    """Raises CacheDamaged if records are needed that the cache no longer has."""
    earlier = lines.runs.load(Manifest)
    plan = PartitionPlan(lines, earlier)
    manifest, frames = _current(plan, lines, zone, earlier)
    totals, members, file = manifest.totals, lines.members, in_place(list(plan.files.values()))
    listed = lines.problems
    if "problems" in frames:
        listed = pl.concat([listed, frames.pop("problems").with_columns(file)])
    tally = Counter(totals.tally)
    lost, conflicts = tally.pop("lost"), frames["lost"].height if "lost" in frames else 0
    for member in (member for member in members if member.lines):
        tally.update(member.passed)
    zones = {member.zone or "UTC" for member in members}
    sized = ((time, plan.members[number].cores) for number, time in totals.first_runs.items())

    lines = lines._replace(records=lines.records.snapshot())
    partitions = [
        Partition(
            entry.runs,
            lines.runs[entry.runs.name],
            partial(_reconciled_again, plan, entry.blocks, manifest.assumptions, lines),
        )
        for entry in manifest.partitions
        if entry.runs.rows
    ]
    open_runs = frames.pop("open", RUN_SCHEMA.to_frame())
    unfinished = Partition(totals.open_runs, StoredFrame(open_runs), open_runs.clone)
    return Jobs(
        line_counts(members, listed, lost, conflicts, tally.total()),
        lines.files,
        zone or (None if totals.is_local else zones.pop() if len(zones) == 1 else "UTC"),
        totals.warnings,
        listed,
        recheck=min(
            filter(None, (partition.ahead for partition in manifest.partitions)), default=None
        ),
        asides=totals.asides,
        partitions=(*partitions, unfinished),
        spans=dict(totals.spans),
        recorded=totals.recorded,
        cores=sorted((time, cores) for time, cores in sized if cores),
        kept_as={key: tally[key] for key in ("runs", STEP, MERGED, INFORMATIONAL)},
        most_gpus=totals.most_gpus,
        has_intervals=totals.has_intervals,
        _frames=frames,
        _shown=(file,),
    )


def _reconciled_again(
    plan: PartitionPlan, blocks: tuple[int, int], assumptions: Assumptions, lines: ParsedRows
) -> pl.DataFrame:
    """A partition's runs, from the cached records or else the logs, unless those have changed."""
    from logparse.jobs.partition import reconciled
    from logparse.jobs.pieces import records_of

    pieces = plan.pieces(blocks)
    try:
        records = records_of(pieces, lines.records)
    except CacheDamaged:
        names = dict(zip(plan.files.values(), lines.names, strict=True))
        members, store = lines.parse_again({names[file] for file, _ in pieces})
        again = {piece.digest: piece for member in members for piece in member.pieces}
        if any(piece.digest not in again for _, piece in pieces):
            raise
        records = records_of([(file, again[piece.digest]) for file, piece in pieces], store)
    return reconciled(plan, blocks, assumptions, records).runs


def _current(
    plan: PartitionPlan, lines: ParsedRows, zone: str | None, earlier: Manifest | None
) -> tuple[Manifest, dict[str, pl.DataFrame]]:
    """The manifest of these lines, and the frames of its totals."""
    store, assumptions, kept = lines.runs, Assumptions(zone), []

    def with_frames(manifest: Manifest) -> tuple[Manifest, dict[str, pl.DataFrame]]:
        return manifest, {key: store[name].read() for key, name in manifest.totals.frames.items()}

    if earlier and earlier.assumptions.zone == zone:
        assumptions = earlier.assumptions
        kept = [
            s
            for s in plan.unchanged(earlier.partitions)
            if not s.runs.rows or store[s.runs.name].hold()
        ]
        if (
            kept == earlier.partitions
            and plan.files == earlier.files
            and not any(plan.missing(kept))
        ):
            with contextlib.suppress(CacheDamaged):
                return with_frames(earlier)

    from logparse.jobs import totals  # a command on unchanged logs is spared the imports

    try:
        summary = totals.unpacked(store[earlier.summaries].read()) if earlier and kept else {}
    except CacheDamaged:
        kept, summary = [], {}
    manifest = totals.updated(plan, lines, assumptions, kept, summary)
    store.save(manifest, manifest.names)
    return with_frames(manifest)
