"""Joining the records of every file into one row for each run, and counting every line."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import polars as pl

from logparse import parse_report
from logparse.batch import INFORMATIONAL, MERGED, STEP
from logparse.files import stored
from logparse.files.stored import Lost, Stored
from logparse.jobs.ledger import (
    COMPARED,
    RUN_SCHEMA,
    Extent,
    Ledger,
    Plan,
    Premises,
    Share,
    Span,
    in_place,
)
from logparse.parse_report import ParseReport, first_difference, line_counts
from logparse.segment import ParsedRows


@dataclass(eq=False)
class Part:
    """Some of the runs, from about one stretch of time. A name always stands for the same ones."""

    extent: Extent
    stored: Stored
    remake: Callable[[], pl.DataFrame]

    def sound(self) -> Stored:
        """Where its runs are. If that is damaged they are reconciled again, which may raise Lost."""
        return self.stored if self.stored.is_sound() else self._remade

    @cached_property
    def _remade(self) -> Stored:
        self.stored.remove()
        return Stored(self.remake())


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

    parts: tuple[Part, ...]
    open_part: Part | None  # the one of them that has all the unfinished runs
    spans: dict[str | None, Span]  # by cluster
    recorded: frozenset[str]  # the columns that have a value somewhere
    cores: list[tuple[datetime, int]]  # the machine's size from a time on, where headers say
    kept_as: dict[str, int]  # what became of the kept lines
    most_gpus: int | None  # that any record has
    has_intervals: bool  # whether any run has several rows
    _frames: dict[str, pl.DataFrame]  # as `Totals.frames` names them
    _shown: tuple[pl.Expr, ...]  # the columns that differ from those that are stored
    hides_gpus: bool = field(default=False, kw_only=True)

    @property
    def runs(self) -> pl.LazyFrame:
        """All of them, in no order."""
        return self.scan(self.parts)

    def scan(self, parts: Sequence[Part]) -> pl.LazyFrame:
        """The runs of some parts. Only the columns that a question needs are decoded."""
        if sum(not part.stored.is_checked for part in parts) > 1:
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(Part.sound, parts))
        return stored.scan([part.sound() for part in parts], RUN_SCHEMA).with_columns(self._shown)

    @cached_property
    def runaways(self) -> pl.DataFrame:
        return self._frame("runaways").sort("start", "id")

    def labels(self, column: str) -> pl.Series:
        """The values that a column has in the runs, and in the records that conflict."""
        frames = [frame.select(column) for frame in self._frames.values() if column in frame]
        if column in self.recorded:
            frames += [part.sound().distinct(column) for part in self.parts]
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
        return super().is_outdated() or not all(part.stored.looks_whole() for part in self.parts)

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
    """Raises Lost if records are needed that the cache no longer has."""
    earlier = lines.runs.load(Ledger)
    plan = Plan(lines, earlier)
    ledger, frames = _current(plan, lines, zone, earlier)
    totals, members, file = ledger.totals, lines.members, in_place(list(plan.files.values()))
    listed = lines.problems
    if "problems" in frames:
        listed = pl.concat([listed, frames.pop("problems").with_columns(file)])
    tally = Counter(totals.tally)
    lost, conflicts = tally.pop("lost"), frames["lost"].height if "lost" in frames else 0
    for member in (member for member in members if member.lines):
        tally.update(member.passed)
    zones = {member.zone or "UTC" for member in members}
    sized = ((time, plan.members[number].cores) for number, time in totals.first_runs.items())

    def part(extent: Extent, share: Share | None) -> Part:
        def remake() -> pl.DataFrame:
            from logparse.jobs.share import reconciled

            if share is None:
                raise Lost
            return reconciled(plan, share.blocks, ledger.premises, records).runs

        return Part(extent, lines.runs[extent.name], remake)

    records = lines.records.as_it_is()
    parts = [part(share.runs, share) for share in ledger.shares if share.runs.rows]
    open_part = part(totals.open_runs, None) if totals.open_runs.rows else None
    return Jobs(
        line_counts(members, listed, lost, conflicts, tally.total()),
        lines.files,
        zone or (None if totals.is_local else zones.pop() if len(zones) == 1 else "UTC"),
        totals.warnings,
        listed,
        recheck=min(filter(None, (share.ahead for share in ledger.shares)), default=None),
        parts=(*parts, *filter(None, [open_part])),
        open_part=open_part,
        spans=dict(totals.spans),
        recorded=totals.recorded,
        cores=sorted((time, cores) for time, cores in sized if cores),
        kept_as={key: tally[key] for key in ("runs", STEP, MERGED, INFORMATIONAL)},
        most_gpus=totals.most_gpus,
        has_intervals=totals.has_intervals,
        _frames=frames,
        _shown=(file,),
    )


def _current(
    plan: Plan, lines: ParsedRows, zone: str | None, earlier: Ledger | None
) -> tuple[Ledger, dict[str, pl.DataFrame]]:
    """The ledger of these lines, and the frames of its totals."""
    shelf, premises, kept = lines.runs, Premises(zone), []

    def with_frames(ledger: Ledger) -> tuple[Ledger, dict[str, pl.DataFrame]]:
        return ledger, {key: shelf[name].read() for key, name in ledger.totals.frames.items()}

    if earlier and earlier.premises.zone == zone:
        premises = earlier.premises
        kept = [
            s
            for s in plan.unchanged(earlier.shares)
            if not s.runs.rows or shelf[s.runs.name].hold()
        ]
        if kept == earlier.shares and plan.files == earlier.files and not any(plan.beside(kept)):
            last = earlier.totals.open_runs
            with contextlib.suppress(Lost):
                if not last.rows or shelf[last.name].is_sound():
                    return with_frames(earlier)

    from logparse.jobs import totals  # a command on unchanged logs is spared the imports

    try:
        left = totals.unpacked(shelf[earlier.leftovers].read()) if earlier and kept else {}
    except Lost:
        kept, left = [], {}
    ledger = totals.updated(plan, lines, premises, kept, left)
    shelf.save(ledger, ledger.names)
    return with_frames(ledger)
