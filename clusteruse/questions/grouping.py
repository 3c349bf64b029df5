"""Aggregating runs: any metrics by any dimensions, over one stretch of runs or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from clusteruse.fields import DIMENSIONS, WAIT_METRICS, Dimension, Metric, dimension_of
from clusteruse.query import expressions
from clusteruse.questions.rollups import of_wait_lists, rolled_up
from clusteruse.timeline.runs import IS_FINISHED, TASKS, Runs, hours
from clusteruse.windows import Clock, Window, micros
from logparse.jobs.records import REVOKED

_BUCKET = pl.col("bucket")


@dataclass(frozen=True, eq=False)
class Part:
    """Runs over a window. Parts add up, so those of one cluster must not overlap."""

    runs: Runs
    window: Window
    columns: Mapping[str, pl.Expr] = field(default_factory=dict)  # what the settings say of them
    continues: bool = False  # whether the part before it ends where it starts

    @property
    def is_first(self) -> pl.Expr:
        """True on one row of each run, which may have a row for each interval and part."""
        opens, since, start = pl.col("opens"), pl.col("since"), micros(self.window.start)
        return opens & (since >= start) if self.continues else opens | (since <= start)

    def values_of(self, dimension: Dimension) -> pl.Expr:
        """Each cluster may have a tree of accounts of its own."""
        if not dimension.personal or dimension.key in DIMENSIONS:
            return dimension.expr
        return dimension_of(self.runs.organization, dimension.key).expr


class Basis(NamedTuple):
    """The percentages of a metric's runs, and of their core-hours, that record what it needs."""

    runs: float
    core_hours: float | None


class Buckets(NamedTuple):
    edges: pl.Series
    names: dict[str, pl.Series]  # each bucket's, by dimension


def cut(window: Window, clock: Clock, by: Sequence[Dimension]) -> Buckets:
    """A window, cut wherever one of the dimensions of time has an edge."""
    own = {each: each.edges(window, clock) for each in by if each.edges}
    edges = pl.concat([pl.Series(window.ends, dtype=pl.Datetime("us")), *own.values()])
    edges = edges.unique().sort()
    names = {
        each.key: each.names(its[:-1], clock)[its.search_sorted(edges[:-1], "right") - 1]
        for each, its in own.items()
        if each.names
    }
    return Buckets(edges, names)


@dataclass(frozen=True, eq=False)
class Grouping:
    parts: Sequence[Part]
    metrics: Sequence[Metric]
    by: Sequence[Dimension] = ()
    running: bool = True  # whether hours include the jobs that have not ended
    thorough: bool = False  # whether to give empty buckets a row, and look for what runs lack

    @cached_property
    def groups(self) -> pl.DataFrame:
        """A row for each group, in no order. Classes are numbers until `in_order` names them."""
        return self._aggregated.drop("^lacks .*$").with_columns(
            names.gather(self._aggregated[key]).alias(key) for key, names in self._times.items()
        )

    @cached_property
    def total(self) -> dict[str, Any]:
        figures = self._aggregated.select(
            each.key for each in self.metrics if each.expr is not None
        )
        adds_up = all(each.adds_up for each in self.metrics if each.key in figures)
        if not self.by or (adds_up and figures.height and not any(c.has_nulls() for c in figures)):
            return (
                (figures.sum() if self.by else figures).row(0, named=True) if figures.width else {}
            )
        return Grouping(self.parts, self.metrics, (), self.running).total

    @cached_property
    def bases(self) -> dict[str, Basis]:
        """What each metric rests on, for those that some of their runs do not record."""
        lacking = {
            key: tests
            for key, tests in self._rests_on.items()
            if self._aggregated[f"lacks {key}"].any()
        }
        if not lacking:
            return {}

        def once(part: Part) -> pl.LazyFrame:
            rows = self._with_columns(part, part.runs.within(part.window))
            return rows.with_columns(is_first=part.is_first)

        shares = (
            pl.struct(
                (100 * pl.when(about & known).then(size).sum() / pl.when(about).then(size).sum())
                .fill_nan(None)
                .alias(name)
                for name, size in (("runs", pl.col("is_first")), ("core_hours", hours("cores")))
            ).alias(key)
            for key, (about, known) in lacking.items()
        )
        rows = pl.concat(map(once, self.parts), how="diagonal_relaxed")
        found = rows.select(shares).collect().row(0, named=True)
        return {key: Basis(**basis) for key, basis in found.items()}

    def in_order(self, groups: pl.DataFrame, size: str) -> pl.DataFrame:
        """Sort by time and class, and then by the metric `size`. Groups get their names."""
        ordered = [each.key for each in self.by if each.classes or each.edges]
        others = [each.key for each in self.by if each.key not in ordered]
        largest = [-pl.col(size).cast(pl.Float64).round(6)] * bool(others)
        groups = groups.with_columns(pl.col(others).cast(pl.String))
        return groups.sort(*ordered, *largest, *others, nulls_last=True).with_columns(
            pl.col(each.key).replace_strict(dict(enumerate(each.classes)), return_dtype=pl.String)
            for each in self.by
            if each.classes
        )

    def size(self) -> int:
        """Count the groups without cutting a run for each bucket that it spans."""
        others = [each for each in self.by if not each.edges]
        count = 0
        for part, buckets in zip(self.parts, self.buckets, strict=True):
            keys = [part.values_of(each).alias(each.key) for each in others]
            first, last = (pl.col(name).cast(pl.Int64) for name in ("first", "last"))
            reached = last.cum_max().shift(fill_value=-1).over(each.key for each in others)
            spans = (
                self._with_columns(part, part.runs.within(part.window))
                .group_by(*keys, first=_bucket_of(pl.col("since"), buckets.edges))
                .agg(pl.col("until").max())
                .with_columns(last=_bucket_of(pl.col("until") - 1, buckets.edges))
                .sort("first")
            )
            new = (last - pl.max_horizontal(first - 1, reached)).clip(lower_bound=0)
            count += spans.select(new.sum()).collect().item()
        return count

    @cached_property
    def buckets(self) -> list[Buckets]:
        return [cut(part.window, part.runs.clock, self.by) for part in self.parts]

    @cached_property
    def _times(self) -> dict[str, pl.Series]:
        """The names of all parts' buckets. Rows are grouped by a place in these, which is quick."""
        return {
            key: pl.concat(each.names[key] for each in self.buckets).unique().sort()
            for key in (each.key for each in self.by if each.edges)
        }

    @cached_property
    def _recorded(self) -> set[str]:
        return {name for part in self.parts for name in (*part.runs.recorded, *part.columns)}

    @cached_property
    def _rests_on(self) -> dict[str, tuple[pl.Expr, pl.Expr]]:
        """For each metric, the runs that it is about and those that record it."""
        return {
            each.key: (about, known if self._recorded.issuperset(each.needs) else pl.lit(False))
            for each in self.metrics
            if each.rests_on and self.thorough
            for about, known in [each.rests_on]
        }

    @cached_property
    def _aggregated(self) -> pl.DataFrame:
        figures = expressions(self.metrics, self._recorded)
        figures += [
            (about & ~known.fill_null(False)).any().alias(f"lacks {key}")
            for key, (about, known) in self._rests_on.items()
        ]
        frames = [
            rows
            for pair in zip(self.parts, self.buckets, strict=True)
            for rows in self._rows(*pair)
        ]
        rows = pl.concat(frames, how="diagonal_relaxed") if len(frames) > 1 else frames[0]
        if not self.by:
            return rows.select(figures).collect()
        keys = [pl.col(f"by {each.key}").alias(each.key) for each in self.by]
        if not self.thorough and all(each.key in WAIT_METRICS for each in self.metrics):
            rows = rows.drop_nulls("waited")  # a group without a wait is none
            if rows.collect_schema()["waited"].is_nested():
                return of_wait_lists(rows.select(*keys, "waited").collect(), figures)
        return rows.group_by(keys).agg(figures).collect()

    def _rows(self, part: Part, buckets: Buckets) -> list[pl.LazyFrame]:
        """A part's rows to aggregate, with a column for each dimension."""
        keys = {f"by {each.key}": part.values_of(each) for each in self.by}
        for key, names in buckets.names.items():
            places = self._times[key].search_sorted(names)
            keys[f"by {key}"] = _BUCKET.map_batches(places.gather, pl.UInt32, is_elementwise=True)
        runs = None if self.thorough else rolled_up(part.runs, buckets.edges, self.metrics, self.by)
        if runs is None:
            runs = part.runs.cut(buckets.edges)
        else:
            keys |= {f"by {each.key}": pl.col(each.key) for each in self.by if each.classes}
        frames = [self._with_columns(part, runs).with_columns(**keys)]
        if any(each.key == "submitted_jobs" for each in self.metrics):
            submitted = self._with_columns(part, _submitted(part, buckets.edges))
            frames.append(submitted.select("submitted", **keys))
        is_series = self.by and len(buckets.names) == len(self.by)
        if self.thorough and is_series and (span := part.window.within(_span(part.runs))):
            starts, ends = buckets.edges[:-1], buckets.edges[1:]
            every = ((starts < span.end) & (ends > span.start)).arg_true().to_frame("bucket")
            frames.append(every.lazy().select(counted=False, **keys))
        return frames

    def _with_columns(self, part: Part, rows: pl.LazyFrame) -> pl.LazyFrame:
        added = {**part.runs.codes, **part.columns}
        return rows.with_columns(counted=IS_FINISHED | self.running, **added)


def _span(runs: Runs) -> Window:
    return Window(runs.first, runs.end)


def _bucket_of(time: pl.Expr, edges: pl.Series) -> pl.Expr:
    """For a time outside the edges, the nearest bucket."""
    inner = edges.dt.epoch("us")[1:-1]
    return time.map_batches(
        lambda t: inner.search_sorted(t, "right"), pl.UInt32, is_elementwise=True
    )


def _submitted(part: Part, edges: pl.Series) -> pl.LazyFrame:
    """The runs that were submitted in a window. They need not touch it in any other way."""
    bounds = edges.dt.epoch("us")
    # As with a start, the very newest time belongs to the windows that end there.
    time = pl.col("submit").dt.epoch("us").clip(upper_bound=micros(part.runs.newest) - 1)
    own = pl.col("opens") & pl.col("state").ne_missing(REVOKED)
    rows = part.runs.rows.filter(own, time >= bounds[0], time < bounds[-1])
    return rows.with_columns(bucket=_bucket_of(time, edges), submitted=TASKS)
