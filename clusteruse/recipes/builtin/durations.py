"""Statistics of durations: of one rank's events, and exactly of all ranks' from their tallies."""

from collections.abc import Mapping, Sequence

import polars as pl

_DURATION, _TIMES = pl.col("duration_ns"), pl.col("times")
_QUARTILES = {"Q1Ns": 0.25, "MedianNs": 0.5, "Q3Ns": 0.75}
_DURATIONS_AT_ONCE = 100_000  # or those of one key, if it has more
_OF_EVENTS = [
    pl.len().cast(pl.Int64).alias("Count"),
    _DURATION.mean().alias("MeanNs"),
    _DURATION.std().alias("StdNs"),
    _DURATION.min().alias("MinNs"),
    *(_DURATION.quantile(share, "linear").alias(name) for name, share in _QUARTILES.items()),
    _DURATION.max().alias("MaxNs"),
    _DURATION.sum().alias("SumNs"),
]


def statistics(events: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    return events.group_by(keys).agg(_OF_EVENTS)


def tally(events: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Each distinct duration and how often it occurs: the least that gives exact quartiles."""
    counted = events.lazy().group_by(*keys, _DURATION).agg(times=pl.len())
    return counted.group_by(keys).agg(_DURATION, _TIMES).collect(engine="in-memory")


def pooled(tallies: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The statistics of all the events behind these tallies."""
    # Numbers in place of the keys, which would otherwise be repeated for every duration.
    found = tallies.group_by(keys).agg(size=_DURATION.list.len().sum()).with_row_index("key")
    batches = found.with_columns(batch=pl.col("size").cum_sum() // _DURATIONS_AT_ONCE)
    numbered = tallies.join(batches, on=keys, nulls_equal=True).select(
        "batch", "key", _DURATION, _TIMES
    )
    figures = pl.concat(_of_tallies(batch.drop("batch")) for _, batch in numbered.group_by("batch"))
    return found.join(figures, on="key").drop("key", "size")


def _of_tallies(tallies: pl.DataFrame) -> pl.DataFrame:
    ordered = tallies.explode("duration_ns", "times").sort("key", "duration_ns")
    ordered = ordered.with_columns(_TIMES.cast(pl.Int64))
    total, count = (_DURATION * _TIMES).sum(), pl.col("Count")
    groups = ordered.group_by("key", maintain_order=True).agg(
        Count=_TIMES.sum(),
        squares=(_TIMES * (_DURATION - total / _TIMES.sum()) ** 2).sum(),
        MinNs=_DURATION.min(),
        MaxNs=_DURATION.max(),
        SumNs=total,
    )
    durations, reached = pl.lit(ordered["duration_ns"]), pl.lit(ordered["times"].cum_sum())

    def quantile(share: float) -> pl.Expr:
        place = count.cum_sum() - count + (count - 1) * share
        below, above = (
            durations.gather(reached.search_sorted(index.cast(pl.Int64), side="right"))
            for index in (place.floor(), place.ceil())
        )
        return below + (above - below) * (place - place.floor())

    return groups.select(
        "key",
        count,
        (pl.col("SumNs") / count).alias("MeanNs"),
        pl.when(count > 1).then((pl.col("squares") / (count - 1)).sqrt()).alias("StdNs"),
        "MinNs",
        *(quantile(share).alias(name) for name, share in _QUARTILES.items()),
        "MaxNs",
        "SumNs",
    )


def stacked(tables: Mapping[int, pl.DataFrame], column: str = "rank") -> pl.DataFrame:
    """The ranks' tables as one, with the rank as its last column."""
    ranks = pl.DataFrame(
        {column: list(tables), "rows": [table.height for table in tables.values()]},
        {column: pl.Int64, "rows": pl.Int64},
    )
    repeated = ranks.filter(pl.col("rows") > 0).select(pl.col(column).repeat_by("rows").explode())
    return pl.concat(tables.values(), rechunk=True).hstack(repeated)
