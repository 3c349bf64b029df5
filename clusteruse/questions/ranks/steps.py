"""Where the steps' time goes, by rank and by step. Times are milliseconds."""

import math

import polars as pl

from clusteruse.recipes import Result

PARTS = {"compute": "computing", "communication": "communication_not_overlapped", "free": "free"}
MOST_COLUMNS, MOST_ROWS = 128, 32


def step_times(result: Result) -> pl.DataFrame | None:
    """`rank`, `stage`, `step`, the PARTS and their `total`, from `step_trace_time`.

    Where communication is unknown, any that there was is part of compute.
    """
    if (table := result.tables.get("StepTraceTime")) is None:
        return None
    times = table.select(
        "rank",
        stage="pipeline_stage",
        step=pl.col("step").cast(pl.Int64, strict=False),
        **{part: pl.col(name) / 1000 for part, name in PARTS.items()},
    ).drop_nulls(["compute", "free"])
    if times["step"].count():  # a row for a whole profile is not one more step
        times = times.drop_nulls("step")
    return None if times.is_empty() else times.with_columns(total=pl.sum_horizontal(*PARTS))


def by_rank(times: pl.DataFrame) -> pl.DataFrame:
    """The mean step of each rank, in order."""
    means = times.group_by("rank", "stage").agg(pl.col(*PARTS, "total").mean())
    return means.sort("rank")


def deviations(times: pl.DataFrame, part: str) -> pl.DataFrame:
    """Cells of a heat map: how far a rank is from its stage's median, in percent of the step.

    A cell that stands for several ranks or steps shows the one that is furthest, never a mean,
    which would hide a straggler. It has that one's `rank`, `step`, `time` and `percent`, and
    spans the places from `left` to `right` among the ranks and `top` to `bottom` among the steps.
    """
    peers = ("stage", "step")
    beyond = pl.col(part) - pl.col(part).median().over(peers)
    percent = (100 * beyond / pl.col("total").median().over(peers)).fill_nan(0)
    ranks = _spans(by_rank(times).select("rank", "stage"), MOST_COLUMNS, "left", "right")
    steps = times.select(pl.col("step").unique().sort(), stage=None)
    steps = _spans(steps, MOST_ROWS, "top", "bottom")
    return (
        times.select("rank", "step", time=part, percent=percent)
        .drop_nulls("time")
        .join(ranks, on="rank")
        .join(steps, on="step", nulls_equal=True)
        .sort(pl.col("percent").abs(), "rank", "step", descending=[True, False, False])
        .unique(["left", "top"], keep="first")
        .sort("top", "left")
    )


def _spans(items: pl.DataFrame, most: int, first: str, end: str) -> pl.DataFrame:
    """Neighbours in about `most` groups, none of which lies in two stages."""
    size, place = math.ceil(items.height / most), pl.col("place")
    group = ("stage", "group")
    return (
        items.with_columns(pl.col("stage").cast(pl.Int64), place=pl.int_range(pl.len()))
        .with_columns(group=(place - place.min().over("stage")) // size)
        .select(
            pl.first(),
            place.min().over(group).alias(first),
            (place.max().over(group) + 1).alias(end),
        )
    )
