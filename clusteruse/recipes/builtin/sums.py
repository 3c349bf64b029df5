"""The recipes that sum up the durations of kernels, communication and host calls."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import polars as pl
from msgspec import Meta

from clusteruse.recipes.builtin.events import stacked
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables

_HEADINGS = {
    "name": "OpName",
    "op_type": "OpType",
    "task_type": "TaskType",
    "shapes": "InputShapes",
}
_BY_TYPE, _BY_NAME = ["OpType", "TaskType"], ["OpName", "OpType", "TaskType", "InputShapes"]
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
    """Count each distinct duration, which is the least that gives exact pooled quartiles."""
    counted = events.lazy().group_by(*keys, _DURATION).agg(times=pl.len())
    return counted.group_by(keys).agg(_DURATION, _TIMES).collect(engine="in-memory")


def pooled(tallies: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The exact statistics of all the events behind several ranks' tallies."""
    # Numbers in place of the keys, which would otherwise be repeated for every duration.
    sizes = tallies.group_by(keys).agg(size=_DURATION.list.len().sum()).with_row_index("key")
    batches = sizes.with_columns(batch=pl.col("size").cum_sum() // _DURATIONS_AT_ONCE)
    numbered = tallies.join(batches, on=keys, nulls_equal=True).select(
        "batch", "key", _DURATION, _TIMES
    )
    figures = pl.concat(_of_tallies(batch.drop("batch")) for _, batch in numbered.group_by("batch"))
    return sizes.join(figures, on="key").drop("key", "size")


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


def _longest_first(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    order = [*(["Rank"] if "Rank" in table.columns else []), "SumNs", *keys]
    return table.sort(order, descending=[name == "SumNs" for name in order])


class _Sums(NamedTuple):
    by_type: pl.DataFrame
    durations: pl.DataFrame
    by_name: pl.DataFrame | None = None


class ComputeOpSum(Recipe[_Sums], frozen=True):
    """Kernel durations by type, pooled and for each rank."""

    by_name: bool = True

    def map(self, rank: Rank) -> _Sums | None:
        events = rank.events("compute").rename(_HEADINGS)
        if events.is_empty():
            return None
        by_name = statistics(events, _BY_NAME) if self.by_name else None
        return _Sums(statistics(events, _BY_TYPE), tally(events, _BY_TYPE), by_name)

    def reduce(self, parts: Mapping[int, _Sums], run: Run) -> Tables:
        everyone = pooled(pl.concat(part.durations for part in parts.values()), _BY_TYPE)
        by_type = stacked({rank: part.by_type for rank, part in parts.items()}, "Rank")
        named = {rank: p.by_name for rank, p in parts.items() if p.by_name is not None}
        # Empty rather than absent, so that an export drops an earlier job's.
        by_name = _longest_first(stacked(named, "Rank"), _BY_NAME) if named else pl.DataFrame()
        return {
            "ComputeOpAllRankStats": _longest_first(everyone, _BY_TYPE),
            "ComputeOpPerRankStatsByOpType": _longest_first(by_type, _BY_TYPE),
            "ComputeOpPerRankStatsByOpName": by_name,
        }


class HcclSum(Recipe[_Sums], frozen=True):
    """HCCL or NCCL durations by type, and the operations that take longest."""

    top_num: Annotated[int, Meta(ge=1, le=1_000_000)] = 15

    def map(self, rank: Rank) -> _Sums | None:
        events = rank.events("communication").rename(_HEADINGS)
        if events.is_empty():
            return None
        return _Sums(statistics(events, ["OpType"]), tally(events, ["OpType", "OpName"]))

    def reduce(self, parts: Mapping[int, _Sums], run: Run) -> Tables:
        durations = stacked({rank: part.durations for rank, part in parts.items()})
        by_type = stacked({rank: part.by_type for rank, part in parts.items()}, "Rank")
        return {
            "HcclAllRankStats": _longest_first(pooled(durations, ["OpType"]), ["OpType"]),
            "HcclPerRankStats": _longest_first(by_type, ["OpType"]),
            "HcclTopOpStats": self._top(durations),
        }

    def _top(self, durations: pl.DataFrame) -> pl.DataFrame:
        duration, times, rank = pl.col("duration_ns"), pl.col("times"), pl.col("rank")
        top = (
            durations.explode("duration_ns", "times")
            .group_by("OpName")
            .agg(
                mean=(duration * times).sum() / times.cast(pl.Int64).sum(),
                MinRank=rank.filter(duration == duration.min()).min(),
                MaxRank=rank.filter(duration == duration.max()).min(),
            )
            .sort("mean", "OpName", descending=[True, False])
            .head(self.top_num)
        )
        own = durations.join(top, on="OpName", how="semi", nulls_equal=True)
        longest = pooled(own, ["OpName"]).join(top, on="OpName", nulls_equal=True)
        return longest.sort("mean", "OpName", descending=[True, False]).drop("mean")


class CannApiSum(Recipe[pl.DataFrame], frozen=True):
    """CANN or CUDA calls on the host, by name."""

    def map(self, rank: Rank) -> pl.DataFrame | None:
        events = rank.events("host")
        return None if events.is_empty() else statistics(events, ["name"])

    def reduce(self, parts: Mapping[int, pl.DataFrame], run: Run) -> Tables:
        ranks, total, count = stacked(parts), pl.col("SumNs"), pl.col("Count")
        within = (count - 1) * pl.col("StdNs").fill_null(0) ** 2
        each = ranks.select(
            "name",
            durationRatio=(100 * total / total.sum().over("rank")).fill_nan(None).round(2),
            totalTimeNs=total,
            totalCount=count,
            averageNs=pl.col("MeanNs").round(1),
            minNs="MinNs",
            Q1Ns="Q1Ns",
            medNs="MedianNs",
            Q3Ns="Q3Ns",
            maxNs="MaxNs",
            stdev=(within / count).sqrt().round(1),
            StdNs=pl.col("StdNs").round(1),
            rank="rank",
        )
        mean = total.sum() / count.sum()
        between = count * (pl.col("MeanNs") - mean) ** 2

        def deviation(squares: pl.Expr) -> pl.Expr:
            return pl.when(count.sum() > 1).then(
                (squares.sum() / (count.sum() - 1)).sqrt().round(1)
            )

        everyone = ranks.group_by("name").agg(
            totalTimeNs=total.sum(),
            totalCount=count.sum(),
            averageNs=mean.round(1),
            Q1Ns=pl.col("Q1Ns").min(),
            medNs=pl.col("MedianNs").median(),
            Q3Ns=pl.col("Q3Ns").max(),
            minNs=pl.col("MinNs").min(),
            maxNs=pl.col("MaxNs").max(),
            # msprof-analyze pools population deviations as if they were of samples.
            stdev=deviation((count - 1) * (within / count).sqrt().round(1) ** 2 + between),
            StdNs=deviation(within + between),
            minRank=_ranks_where(pl.col("MinNs") == pl.col("MinNs").min()),
            maxRank=_ranks_where(pl.col("MaxNs") == pl.col("MaxNs").max()),
        )
        time = pl.col("totalTimeNs")
        ratio = (100 * time / time.sum()).fill_nan(None).round(1).alias("timeRatio")
        return {
            "CannApiSum": everyone.select("name", ratio, pl.exclude("name")).sort(-time, "name"),
            "CannApiSumRank": each.sort("rank", -time, "name"),
        }


def _ranks_where(condition: pl.Expr) -> pl.Expr:
    return pl.col("rank").filter(condition).cast(pl.String).str.join(", ")
