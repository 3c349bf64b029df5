"""A cluster's use over time: from snapshots where there are any, and from accounting elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from clusteruse.memo import Memo
from clusteruse.timeline.snapshots import COVERED, ENDS, SECONDS, SeriesName, SnapshotTimeline
from clusteruse.timeline.spans import common, cut, joined, spans_of
from clusteruse.windows import Clock, Window

if TYPE_CHECKING:
    from clusteruse.timeline.accounting import AccountingTimeline
    from clusteruse.timeline.downtime import Downtime

SNAPSHOTS, ACCOUNTING, MIXED = "snapshots", "accounting", "mixed"
_START, _END = pl.col("start"), pl.col("end")
_NO_SAMPLES = pl.DataFrame(schema={"time": datetime, SECONDS: float, COVERED: bool})


@dataclass(frozen=True, eq=False)
class Timeline:
    """It has either source or both. Its users ask it for rows, and need not know which."""

    name: SeriesName
    snapshots: SnapshotTimeline | None
    accounting: "AccountingTimeline | None"
    downtime: "Downtime | None" = None
    memo: Memo = field(default_factory=Memo, init=False)

    @property
    def backfilled(self) -> "Timeline":
        """The same, with slurmdbd's downtime and jobs as snapshots of the time that has none."""
        if self.downtime is None or self.accounting is None:
            return self
        from clusteruse.timeline.downtime import backfilled

        name, sources = self.name, (self.snapshots, self.accounting, self.downtime)
        return self.memo(
            "backfilled", lambda: Timeline(name, backfilled(name, *sources), self.accounting)
        )

    @property
    def of_parts(self) -> "Timeline | None":
        """Only the time for which it is known where the capacity went. None without any."""
        snapshots = self.backfilled.snapshots
        return Timeline(self.name, snapshots, None) if snapshots else None

    @cached_property
    def _filled(self) -> pl.DataFrame:
        """The `start` and `end` of each span that is taken from accounting."""
        if self.accounting is None:
            return spans_of()
        whole = Window(self.accounting.first, self.accounting.runs.end)
        if self.snapshots is None:
            return spans_of(whole)
        gaps, pulled = self.snapshots.gaps(), self.accounting.pulled
        recorded = cut(gaps, whole)
        filled = self.accounting.with_jobs(recorded, self.snapshots.first)
        return joined(filled, common(pulled, gaps)) if pulled.height else filled

    @cached_property
    def _sources(self) -> "list[SnapshotTimeline | AccountingTimeline]":
        accounting = self.accounting if self._filled.height else None
        return [source for source in (self.snapshots, accounting) if source]

    @property
    def clock(self) -> Clock:
        return self.snapshots.clock if self.snapshots else self.accounting.runs.clock  # type: ignore[union-attr]

    @cached_property
    def first(self) -> datetime:
        sampled = [self.snapshots.first] if self.snapshots else []
        return min([*sampled, *self._filled["start"].head(1)])

    @cached_property
    def end(self) -> datetime:
        sampled = [self.snapshots.end] if self.snapshots else []
        return max([*sampled, *self._filled["end"].tail(1)])

    @property
    def newest(self) -> datetime:
        """The time that periods count back from."""
        snapshots = self.snapshots
        return snapshots.newest if snapshots and snapshots.end == self.end else self.end

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for source in self._sources for key in source.keys))

    @property
    def logged(self) -> list[str]:
        """The keys that have a value somewhere."""
        return list(dict.fromkeys(key for source in self._sources for key in source.logged))

    @cached_property
    def shown(self) -> list[str]:
        """The keys that are logged, less those of GPUs where they are always 0."""
        of_gpus = [key for key in self.logged if key.startswith("gpu_")]
        samples = self.snapshots.as_logged if self.snapshots else _NO_SAMPLES
        sampled = any(samples[key].max() for key in of_gpus if key in samples)
        if sampled or (self.accounting and self.accounting.has_gpus):
            return self.logged
        return [key for key in self.logged if key not in of_gpus]

    @property
    def unsized(self) -> list[str]:
        """Which of `cpu_used` and `gpu_used` come, in part, from accounting without a capacity."""
        if self.accounting is None or self._filled.is_empty():
            return []
        logged = (key for key in ("cpu_used", "gpu_used") if key in self.accounting.logged)
        return [key for key in logged if not self.accounting.has_percent(key)]

    def taken_in(self, window: Window, keys: Sequence[str]) -> pl.DataFrame:
        """The samples that were taken in a window: `time`, SECONDS, COVERED and these keys."""
        rows = self.snapshots.taken_in(window) if self.snapshots else _NO_SAMPLES
        return with_keys(rows, keys)

    def sampled(self, window: Window, rows: pl.DataFrame | None = None) -> pl.DataFrame:
        """The samples that stand for some of a window, as `SnapshotTimeline.during` gives them."""
        if self.snapshots is None:
            return _NO_SAMPLES
        if self.newest != self.snapshots.newest:
            window = Window(window.start, window.end)
        return self.snapshots.during(window, rows)

    def filled(self, window: Window) -> pl.DataFrame:
        """The `start` and `end` of each part of a window that is taken from accounting."""
        # A period holds the whole of its newest sample, and so ends an interval later than it says.
        lag = self.end - self.newest if window.includes_end else timedelta()
        return cut(self._filled, Window(window.start + lag, window.end + lag))

    def accounted(
        self, window: Window, keys: Sequence[str], edges: pl.Series | None = None
    ) -> pl.DataFrame | None:
        """The rows of those parts, as `AccountingTimeline.rows` gives them. None without any."""
        if self.accounting is None or (spans := self.filled(window)).is_empty():
            return None
        return self.accounting.rows(spans, keys, edges)

    def rows(
        self, window: Window, keys: Sequence[str], edges: pl.Series | None = None
    ) -> pl.DataFrame:
        """A window in pieces, in no order: `time`, SECONDS, COVERED and these keys.

        A piece is a sample, or the exact mean of accounting from one of `edges` to the next.
        """
        keys = list(dict.fromkeys([*keys, "cpu_used", "cpu_total"]))
        sampled = with_keys(self.sampled(window), keys)
        if (accounted := self.accounted(window, keys, edges)) is None:
            return sampled
        return pl.concat([sampled, with_keys(accounted, keys)], how="vertical_relaxed")

    def steps(self, window: Window) -> Iterator[pl.DataFrame]:
        """Every level of `cpu_used` and `cpu_total` in a window with its SECONDS, in batches."""
        yield with_keys(self.sampled(window), ["cpu_used", "cpu_total"])
        if self.accounting and (spans := self.filled(window)).height:
            yield from self.accounting.steps(spans)

    def source(self, window: Window) -> str:
        if self.snapshots is None:
            return ACCOUNTING
        if self.filled(window).is_empty():
            return SNAPSHOTS
        return MIXED if self.sampled(window).height else ACCOUNTING

    def sources(self, window: Window) -> pl.DataFrame:
        """Which is where: each `source` from `start` to `end`. Snapshots may have gaps there."""
        rows, filled = self.sampled(window), self.filled(window)
        breaks = sorted({0, *rows["time"].search_sorted(filled["start"]), rows.height})
        lasts = rows[[place - 1 for place in breaks[1:]]]
        # A sample that the window cuts has only its seconds inside.
        lasts = lasts.with_columns(pl.col("time").clip(window.start))
        sampled = lasts.select(start=rows["time"].gather(breaks[:-1]).clip(window.start), end=ENDS)
        spans = {SNAPSHOTS: sampled, ACCOUNTING: filled}
        named = (
            each.select(source=pl.lit(key), start=_START, end=_END) for key, each in spans.items()
        )
        return pl.concat(named).sort("start")


def with_keys(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    absent = {key: pl.lit(None, pl.Float64) for key in keys if key not in rows}
    rows = rows.with_columns(**absent) if absent else rows
    return rows["time", SECONDS, COVERED, *keys]
