"""A cluster's runs, and the part of each that lies in a window or a bucket."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from clusteruse.questions.sharing import Built, Shared
from clusteruse.windows import Clock, Window, micros
from clusteruse.words import NOT_RECORDED
from logparse.jobs.reconcile import Jobs
from logparse.jobs.records import FINISHED, RUNNING

IS_FINISHED, IS_RUNNING = pl.col("phase") == FINISHED, pl.col("phase") == RUNNING
# Slurm's Eligible can lie after the start, or be unknown.
QUEUED_SINCE = pl.coalesce(
    pl.when((pl.col("eligible") <= pl.col("start")).fill_null(True)).then("eligible"), "submit"
)
_WAITED = (pl.col("start") - QUEUED_SINCE).dt.total_microseconds() / 1e6
WAIT_SECONDS = pl.when(_WAITED >= 0).then(_WAITED)

# Slurm folds an array's tasks that have not started into one row, as 123_[5-9,12-20:2%4].
_BOUNDS = pl.element().str.extract_groups(r"^(?<a>\d+)(?:-(?<b>\d+))?(?::(?<step>\d+))?").struct
_FROM, _TO, _STEP = (_BOUNDS[index].cast(pl.Int32, strict=False) for index in range(3))
TASKS = (
    pl.col("id")
    .str.extract(r"_\[([^%\]]*)")
    .str.split(",")
    .list.eval((_TO.fill_null(_FROM) - _FROM) // _STEP.fill_null(1) + 1)
    .list.sum()
    .fill_null(1)
    .clip(lower_bound=1)
    .cast(pl.Int64)
)

_SINCE, _UNTIL = pl.col("since"), pl.col("until")

_shared = Shared()


@dataclass(frozen=True, eq=False)
class Runs:
    jobs: Jobs
    clusters: tuple[str | None, ...]
    rows: pl.LazyFrame  # of any phase

    @classmethod
    def of(cls, jobs: Jobs, clusters: Sequence[str | None]) -> "Runs":
        rows = jobs.runs
        if len(clusters) < len(jobs.spans):
            rows = rows.filter(pl.any_horizontal(pl.col("cluster").eq_missing(c) for c in clusters))
        return cls(jobs, tuple(clusters), rows)

    @property
    def clock(self) -> Clock:
        return Clock(self.jobs.zone)

    @property
    def first(self) -> datetime:
        return min(self.jobs.spans[cluster].first for cluster in self.clusters)

    @property
    def newest(self) -> datetime:
        return max(self.jobs.spans[cluster].newest for cluster in self.clusters)

    @property
    def end(self) -> datetime:
        return self.newest

    def filtered(self, filters: Mapping[str, Sequence[str]]) -> "Runs":
        """Those that have one of the values under each key. The span stays."""
        rows = self.rows
        for key, values in filters.items():
            if values:
                column = pl.col(key)
                rows = rows.filter(
                    pl.any_horizontal(
                        column.is_null() if value == NOT_RECORDED else column == value
                        for value in values
                    )
                )
        return replace(self, rows=rows)

    def started(self) -> "Runs":
        return replace(self, rows=self.rows.filter(pl.col("start").is_not_null()))

    def within(self, window: Window) -> pl.LazyFrame:
        """The runs that touch a window, each with its `share` in it, and whether it `ended` there.

        So over adjacent windows a run's shares add up to 1, and it ends in just one.
        """
        start, end = micros(window.start), micros(window.end)
        return _clipped(self._touching(start, end), pl.lit(start), pl.lit(end))

    def listed(self, window: Window) -> pl.LazyFrame:
        """As `within`, with one row for each run, however many intervals it has."""
        rows = self.within(window)
        if not self.jobs.has_intervals:
            return rows
        whole, run = pl.col("opens") & pl.col("closes"), ("cluster", "id", "start")
        use = (pl.col("core_seconds", "node_seconds", "gpu_seconds") * pl.col("share")).sum()
        joined = rows.filter(~whole).with_columns(
            use.over(run), _SINCE.min().over(run), _UNTIL.max().over(run), share=1.0
        )
        return pl.concat([rows.filter(whole), joined.unique(run, maintain_order=True)])

    def cut(self, edges: pl.Series) -> pl.LazyFrame:
        """As `within`, with a row for each `bucket` between these times that a run touches."""
        bounds = edges.dt.epoch("us")
        inner = bounds.to_numpy()[1:-1]

        def bucket(time: pl.Expr) -> pl.Expr:
            def find(times: pl.Series) -> pl.Series:
                # NumPy's search is several times quicker than Polars' on times nearly in order.
                return pl.Series(inner.searchsorted(times.to_numpy(), "right").astype("u4"))

            return time.map_batches(find, pl.UInt32, is_elementwise=True)

        number = pl.col("bucket")
        start, end = (
            number.map_batches(side.gather, pl.Int64, is_elementwise=True)
            for side in (bounds, bounds[1:])
        )
        firsts = self._touching(bounds[0], bounds[-1]).with_columns(bucket=bucket(_SINCE))
        # Few runs reach a second bucket, and only those need more rows.
        further = pl.int_ranges(number + 1, bucket(_UNTIL - 1) + 1, dtype=pl.UInt32)
        crossing = firsts.filter(end < _UNTIL, number < len(inner))
        pieces = pl.concat([firsts, crossing.with_columns(bucket=further).explode("bucket")])
        return _clipped(pieces, start, end)

    def _touching(self, start: int, end: int) -> pl.LazyFrame:
        return self.rows.filter(IS_FINISHED | IS_RUNNING, end > _SINCE, start < _UNTIL)


def _clipped(rows: pl.LazyFrame, start: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    inside = _UNTIL.clip(upper_bound=end) - _SINCE.clip(lower_bound=start)
    return rows.with_columns(
        share=inside / (_UNTIL - _SINCE), ended=IS_FINISHED & pl.col("closes") & (end >= _UNTIL)
    )


def values_of(runs: Runs, key: str) -> list[str]:
    """What a filter can choose from."""

    def find(whole: Runs) -> list[str]:
        found = whole.rows.filter(IS_FINISHED | IS_RUNNING).select(pl.col(key).unique()).collect()
        return found[key].cast(pl.String).sort(nulls_last=True).fill_null(NOT_RECORDED).to_list()

    return shared(runs, key, find)


def shared(runs: Runs, name: str, build: Callable[[Runs], Built]) -> Built:
    """Built once from all of these clusters' runs, whatever the filters, for every viewer."""
    return _shared(
        runs.jobs, (runs.clusters, name), lambda: build(Runs.of(runs.jobs, runs.clusters))
    )


def hours(column: str) -> pl.Expr:
    """Of `cores` or `gpus`, in the clipped part of a run."""
    return pl.col(f"{column.removesuffix('s')}_seconds") * pl.col("share") / 3600
