"""Stand-ins for the runs of each partition, which make the Jobs page quick on a wide window.

They depend on no filter, and last for as long as their partition does. Metrics aggregate them just
as they do `Runs.cut`.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import polars as pl

from clusteruse.fields import DIMENSIONS, FILTERS, WAIT_METRICS, Dimension, Metric
from clusteruse.timeline.runs import Runs

_LABELS = ("cluster", "phase", "group", *(each.key for each in FILTERS.values()))
_CLASSES = {
    key: each.expr.alias(key) for key, each in DIMENSIONS.items() if each.ranked and each.classes
}
_SUMMED = ("seconds", "core_seconds", "node_seconds", "gpu_seconds")
_MOST_WAITS = 20_000_000  # that are held in memory, at about 15 bytes each


def rolled_up(
    runs: Runs, edges: pl.Series, metrics: Sequence[Metric], by: Sequence[Dimension]
) -> pl.LazyFrame | None:
    """Rows with a `bucket`, labels and classes. None if the question needs more.

    Where it is about waits, they come in lists, for `of_wait_lists`.
    """
    bounds = edges.dt.epoch("us")
    partitions = runs.touching(bounds[0], bounds[-1])
    known = all(
        each.key in _CLASSES or each.edges or _read_only([each.expr], _LABELS) for each in by
    )
    if not (partitions and known and _read_only(runs.tests, _LABELS)):
        return None
    build: Callable[[pl.LazyFrame], pl.LazyFrame]
    if all(map(_is_summed, metrics)):
        build = _sums
    elif (
        by
        and all(each.key in WAIT_METRICS for each in metrics)
        and sum(each.extent.rows for each in partitions) <= _MOST_WAITS
    ):
        build = _waits
    else:
        return None

    def built(alone: Runs, own: pl.Series) -> pl.DataFrame:
        return build(alone.cut(own.cast(pl.Datetime("us")))).collect()

    frames, whole = [], runs.unmasked or runs
    for partition in partitions:
        # Only the edges inside a partition matter to it, so a window that grows leaves it valid.
        own = bounds.clip(partition.extent.since, partition.extent.until)
        first, own = (own == own[0]).sum() - 1, own.unique(maintain_order=True)
        memo = whole.partition_memo.of([partition], build, runs.jobs.hides_gpus)
        frame = memo(tuple(own), partial(built, whole.unfiltered(partition), own))
        frames.append(frame.lazy().with_columns(pl.col("bucket") + first, share=1.0))
    rows = pl.concat(frames)
    return runs.narrow(runs.jobs.mask(rows) if runs.jobs.mask else rows)


def of_wait_lists(rows: pl.DataFrame, figures: Sequence[pl.Expr]) -> pl.DataFrame:
    """Aggregate lists of `waited` by the other columns. A group at a time saves memory."""
    keys = rows.drop("waited").columns
    groups = (
        group[:1, keys].hstack(group[["waited"]].explode("waited").select(figures))
        for group in rows.partition_by(keys)
    )
    return pl.concat([rows.clear().explode("waited").group_by(keys).agg(figures), *groups])


def _read_only(expressions: Iterable[pl.Expr | None], columns: Sequence[str]) -> bool:
    return all(each is None or set(each.meta.root_names()) <= set(columns) for each in expressions)


def _is_summed(metric: Metric) -> bool:
    """Whether sums of runs give it: it is a sum itself, or a count of distinct labels."""
    labels = (*_LABELS, "counted")
    if metric.adds_up:
        return _read_only([metric.expr], (*labels, *_SUMMED, "share", "ended"))
    return metric.key in ("users", "accounts")


def _sums(rows: pl.LazyFrame) -> pl.LazyFrame:
    used = (pl.col(name) * pl.col("share") for name in _SUMMED)
    return rows.group_by("bucket", *_LABELS, *_CLASSES.values()).agg(
        pl.col("ended").sum(),
        *(pl.when(each.count() > 0).then(each.sum()) for each in used),
    )


def _waits(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A median needs every value, so like runs share their labels and keep a list of waits."""
    return rows.drop_nulls("waited").group_by("bucket", *_LABELS, *_CLASSES.values()).agg("waited")
