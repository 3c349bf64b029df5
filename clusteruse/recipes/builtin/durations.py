"""Statistics of durations: of one rank's events, and exactly of all ranks' from their tallies."""

from collections.abc import Mapping, Sequence

import polars as pl

_DURATION, _TIMES = pl.col("duration_ns"), pl.col("times")
_QUARTILES = {"Q1Ns": 0.25, "MedianNs": 0.5, "Q3Ns": 0.75}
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
    count, total = _TIMES.sum(), (_DURATION * _TIMES).sum()
    squares = (_TIMES * (_DURATION - total / count) ** 2).sum()

    def quantile(share: float) -> pl.Expr:
        place = (count - 1) * share
        below, above = (
            _DURATION.filter(_TIMES.cum_sum() > index).first()
            for index in (place.floor(), place.ceil())
        )
        return below + (above - below) * (place - place.floor())

    # Numbers in place of the keys, which would otherwise be repeated for every duration.
    numbered = tallies.select(keys).unique().with_row_index("key")
    found = (
        tallies.join(numbered, on=keys, nulls_equal=True)
        .select("key", _DURATION, _TIMES)
        .explode("duration_ns", "times")
        .with_columns(_TIMES.cast(pl.Int64))
        .sort("key", "duration_ns")
        .group_by("key")
        .agg(
            Count=count,
            MeanNs=total / count,
            StdNs=pl.when(count > 1).then((squares / (count - 1)).sqrt()),
            MinNs=_DURATION.min(),
            **{name: quantile(share) for name, share in _QUARTILES.items()},
            MaxNs=_DURATION.max(),
            SumNs=total,
        )
    )
    return numbered.join(found, on="key").drop("key")


def stacked(tables: Mapping[int, pl.DataFrame], column: str = "rank") -> pl.DataFrame:
    """The ranks' tables as one, with the rank as its last column."""
    ranks = pl.DataFrame(
        {column: list(tables), "rows": [table.height for table in tables.values()]},
        {column: pl.Int64, "rows": pl.Int64},
    )
    repeated = ranks.filter(pl.col("rows") > 0).select(pl.col(column).repeat_by("rows").explode())
    return pl.concat(tables.values(), rechunk=True).hstack(repeated)
