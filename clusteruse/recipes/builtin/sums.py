"""Where the time of kernels, communication and host calls goes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import polars as pl
from msgspec import Meta

from clusteruse.recipes.builtin.durations import pooled, stacked, statistics, tally
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables

_HEADINGS = {
    "name": "OpName",
    "op_type": "OpType",
    "task_type": "TaskType",
    "shapes": "InputShapes",
}
_BY_TYPE, _BY_NAME = ["OpType", "TaskType"], ["OpName", "OpType", "TaskType", "InputShapes"]


def _longest_first(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    order = [*(["Rank"] if "Rank" in table.columns else []), "SumNs", *keys]
    return table.sort(order, descending=[name == "SumNs" for name in order])


class _Kernels(NamedTuple):
    by_type: pl.DataFrame
    by_name: pl.DataFrame | None
    durations: pl.DataFrame


class ComputeOpSum(Recipe[_Kernels], frozen=True):
    """Kernel durations by type, pooled and for each rank."""

    by_name: bool = True

    def map(self, rank: Rank) -> _Kernels | None:
        events = rank.events("compute").rename(_HEADINGS)
        if events.is_empty():
            return None
        by_name = statistics(events, _BY_NAME) if self.by_name else None
        return _Kernels(statistics(events, _BY_TYPE), by_name, tally(events, _BY_TYPE))

    def reduce(self, parts: Mapping[int, _Kernels], run: Run) -> Tables:
        everyone = pooled(pl.concat(part.durations for part in parts.values()), _BY_TYPE)
        by_type = stacked({rank: part.by_type for rank, part in parts.items()}, "Rank")
        tables = {
            "ComputeOpAllRankStats": _longest_first(everyone, _BY_TYPE),
            "ComputeOpPerRankStatsByOpType": _longest_first(by_type, _BY_TYPE),
        }
        # Empty rather than absent, so that an export drops an earlier job's.
        tables["ComputeOpPerRankStatsByOpName"] = pl.DataFrame()
        if named := {rank: p.by_name for rank, p in parts.items() if p.by_name is not None}:
            by_name = _longest_first(stacked(named, "Rank"), _BY_NAME)
            tables["ComputeOpPerRankStatsByOpName"] = by_name
        return tables


class _Communication(NamedTuple):
    by_type: pl.DataFrame
    durations: pl.DataFrame


class HcclSum(Recipe[_Communication], frozen=True):
    """HCCL or NCCL durations by type, and the operations that take longest."""

    top_num: Annotated[int, Meta(ge=1, le=1_000_000)] = 15

    def map(self, rank: Rank) -> _Communication | None:
        events = rank.events("communication").rename(_HEADINGS)
        if events.is_empty():
            return None
        return _Communication(statistics(events, ["OpType"]), tally(events, ["OpType", "OpName"]))

    def reduce(self, parts: Mapping[int, _Communication], run: Run) -> Tables:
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
        found = pooled(own, ["OpName"]).join(top, on="OpName", nulls_equal=True)
        return found.sort("mean", "OpName", descending=[True, False]).drop("mean")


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
