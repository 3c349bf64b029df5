"""A cluster's runs, and the part of each that lies in a window or a bucket."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from clusteruse.memo import Built, Memo, PartitionMemo
from clusteruse.organization import Organization
from clusteruse.windows import Clock, Window, micros, step_edges
from logparse.jobs.records import FINISHED, RUNNING, WAITING

if TYPE_CHECKING:
    from logparse.jobs.reconcile import Jobs, Partition

IS_FINISHED, IS_RUNNING, IS_WAITING = map(pl.col("phase").eq, (FINISHED, RUNNING, WAITING))
# Slurm's Eligible can lie after the start, or be unknown.
QUEUED_SINCE = pl.coalesce(
    pl.when((pl.col("eligible") <= pl.col("start")).fill_null(True)).then("eligible"), "submit"
)
_WAITED = (pl.col("start") - QUEUED_SINCE).dt.total_microseconds() / 1e6
WAIT = pl.when(_WAITED >= 0).then(_WAITED)  # in seconds
WAITS = "waits"  # what a field needs where either of the columns above will do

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

IS_OWN = "is_own"  # a column of masked runs: whether the viewer may see all of one
_SINCE, _UNTIL = pl.col("since"), pl.col("until")

_QUARTER_HOUR = 900_000_000  # every zone's midnight is at one


@dataclass(frozen=True, eq=False)
class Runs:
    jobs: "Jobs"
    clusters: tuple[str | None, ...]
    memo: Memo
    partition_memo: PartitionMemo
    tests: tuple[pl.Expr, ...] = ()  # the filters that narrow them
    organization: Organization = field(default_factory=Organization)
    # For a viewer who is not staff: the same runs as staff have them, so that all viewers share
    # the sums that name nobody. Whatever is read from these must be such a sum, or be masked.
    unmasked: "Runs | None" = None

    @property
    def rows(self) -> pl.LazyFrame:
        """The runs of any phase, with the columns of `Jobs.runs`."""
        return self.rows_of(self.jobs.partitions)

    def rows_of(self, partitions: Sequence["Partition"]) -> pl.LazyFrame:
        return self.narrow(self.jobs.scan(partitions))

    @property
    def open_rows(self) -> pl.LazyFrame:
        """A few runs, with all the unfinished ones among them."""
        return self.rows_of(self.jobs.partitions[-1:])

    def touching(self, start: int, end: int, *, queued: bool = False) -> list["Partition"]:
        """The partitions with runs that may have run between two times, or else waited."""
        return [
            each
            for each in self.jobs.partitions
            if (each.extent.queued if queued else each.extent.since) < end
            and start < each.extent.until
            and each.extent.rows
        ]

    def narrow(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Keep the rows of these clusters that pass the filters."""
        if len(self.clusters) < len(self.jobs.spans):
            rows = rows.filter(self.of_these_clusters)
        return rows.filter(self.tests) if self.tests else rows

    @property
    def of_these_clusters(self) -> pl.Expr:
        return pl.col("cluster").is_in(list(self.clusters), nulls_equal=True)

    @property
    def is_filtered(self) -> bool:
        return bool(self.tests)

    @property
    def knows_waits(self) -> bool:
        return bool(self.jobs.recorded & {"submit", "eligible"})

    @property
    def recorded(self) -> frozenset[str]:
        """What a field's `needs` can name, of all that the logs have a value for."""
        return self.jobs.recorded | {WAITS} if self.knows_waits else self.jobs.recorded

    @property
    def has_gpus(self) -> bool:
        """Whether any of them held a GPU."""
        if self.for_sums is not self:
            return self.for_sums.has_gpus
        lasting = PartitionMemo() if self.is_filtered else self.partition_memo

        def of(partition: "Partition") -> bool:
            held = pl.col("seconds").is_not_null() & (pl.col("gpus") > 0)
            rows = self.rows_of([partition]).select(held.any())
            return bool(lasting.of([partition], "gpus")(self.clusters, rows.collect).item())

        may_have = "gpus" in self.jobs.recorded and self.jobs.most_gpus
        return bool(may_have) and any(map(of, self.jobs.partitions))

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

    def where(self, *tests: pl.Expr) -> "Runs":
        """The runs that pass these tests. The span stays."""
        return replace(self, tests=(*self.tests, *tests))

    @property
    def own(self) -> "Runs":
        """Those that the viewer may see one by one. For staff, all."""
        return self.where(pl.col(IS_OWN)) if self.jobs.mask else self

    @property
    def codes(self) -> dict[str, pl.Expr]:
        """Columns that tell users and accounts apart, so that they can be counted though masked."""
        if self.jobs.mask:
            return {}
        return {f"{name}_code": pl.col(name) for name in ("user", "account")}

    @property
    def for_sums(self) -> "Runs":
        """The runs to take sums from that name nobody."""
        if self.unmasked is None or self.is_filtered:
            return self
        return replace(self.unmasked, clusters=self.clusters)

    def started(self) -> "Runs":
        return self.where(pl.col("start").is_not_null())

    def shared(self, name: str, build: Callable[["Runs"], Built]) -> Built:
        """Build something once from all of these clusters' runs, whatever the filters."""
        return self.memo((self.clusters, name), lambda: build(replace(self, tests=())))

    def only(self, partitions: Sequence["Partition"]) -> "Runs":
        jobs = replace(self.jobs, partitions=tuple(partitions))
        unmasked = self.unmasked and self.unmasked.only(partitions)
        return replace(self, jobs=jobs, memo=Memo(), unmasked=unmasked)

    def unfiltered(self, partition: "Partition") -> "Runs":
        """The runs of one partition, whatever their cluster and the filters."""
        return replace(self.only([partition]), clusters=tuple(self.jobs.spans), tests=())

    def distinct(self, name: str, values: pl.Expr, chosen: pl.Expr) -> pl.Series:
        """The values that the chosen runs of these clusters have, whatever the filters."""

        def of(partition: "Partition") -> pl.DataFrame:
            rows = self.jobs.scan([partition]).filter(chosen)
            return rows.select("cluster", value=values).unique().collect()

        def of_all(runs: Runs) -> pl.Series:
            frames = (
                self.partition_memo.of([each], name)(self.jobs.hides_gpus, partial(of, each))
                for each in self.jobs.partitions
            )
            return runs.narrow(pl.concat(frames).lazy()).collect()["value"].unique()

        return self.shared(name, of_all)

    def silent_days(self, span: Window) -> tuple[int, int]:
        """On how many of a span's whole days no job ended, and how many whole days it has.

        That is accounting's only sign of a missing file. A quiet queue or user is none, so filters
        are passed over.
        """
        midnights = step_edges(span, timedelta(days=1), self.clock).unique(maintain_order=True)
        midnights = midnights.filter(midnights.is_between(span.start, span.end))
        if len(midnights) < 2:
            return 0, 0
        every = replace(self, tests=()).for_sums
        ends = every.distinct("ends", (_UNTIL - 1) // _QUARTER_HOUR, IS_FINISHED & pl.col("closes"))
        ends = ends.sort()
        ended = ends.search_sorted(midnights.dt.epoch("us") // _QUARTER_HOUR, side="left").diff()
        return int((ended == 0).sum()), len(midnights) - 1

    def within(self, window: Window) -> pl.LazyFrame:
        """The runs that touch a window, with their `share` in it and whether they `ended` there.

        So over adjacent windows a run's shares add up to 1, and it ends in just one. `waited` is
        the wait of one that `began` there.
        """
        start, end = micros(window.start), micros(window.end)
        partitions = self.touching(start, end)
        # Most partitions lie wholly in a wide window, and their times need not even be read.
        inside = [p for p in partitions if start <= p.extent.since and p.extent.until <= end]
        cut = [each for each in partitions if each not in inside]
        whole = self.rows_of(inside).filter(IS_FINISHED | IS_RUNNING)
        frames = [_with_share(whole, pl.lit(1.0), pl.lit(True), pl.lit(True))] * bool(inside)
        if cut or not inside:
            frames.append(_clipped(self._between(cut, start, end), pl.lit(start), pl.lit(end)))
        return pl.concat(frames)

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
        if len(edges) == 2:
            return self.within(Window(*edges)).with_columns(bucket=pl.lit(0, pl.UInt32))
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
        rows = self._between(self.touching(bounds[0], bounds[-1]), bounds[0], bounds[-1])
        firsts = rows.with_columns(bucket=bucket(_SINCE))
        # Few runs reach a second bucket, and only those need more rows.
        further = pl.int_ranges(number + 1, bucket(_UNTIL - 1) + 1, dtype=pl.UInt32)
        crossing = firsts.filter(end < _UNTIL, number < len(inner))
        pieces = pl.concat([firsts, crossing.with_columns(bucket=further).explode("bucket")])
        return _clipped(pieces, start, end)

    def _between(self, partitions: Sequence["Partition"], start: int, end: int) -> pl.LazyFrame:
        rows = self.rows_of(partitions)
        return rows.filter(IS_FINISHED | IS_RUNNING, end > _SINCE, start < _UNTIL)


def _clipped(rows: pl.LazyFrame, start: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    inside = _UNTIL.clip(upper_bound=end) - _SINCE.clip(lower_bound=start)
    return _with_share(rows, inside / (_UNTIL - _SINCE), start <= _SINCE, end >= _UNTIL)


def _with_share(
    rows: pl.LazyFrame, share: pl.Expr, starts_inside: pl.Expr, ends_inside: pl.Expr
) -> pl.LazyFrame:
    return rows.with_columns(
        share=share,
        waited=pl.when("opens", starts_inside, _WAITED >= 0).then(_WAITED),
        ended=IS_FINISHED & pl.col("closes") & ends_inside,
        began=pl.col("opens") & starts_inside & pl.col("seconds").is_not_null(),
        wait_seconds=WAIT,
    )


def hours(resource: str) -> pl.Expr:
    """The hours of `cores`, `nodes` or `gpus` in the part of a run that lies in the window."""
    return pl.col(f"{resource.removesuffix('s')}_seconds") * pl.col("share") / 3600
