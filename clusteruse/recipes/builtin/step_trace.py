"""The profiler's own breakdown of each step, or the same worked out from the events."""

from collections.abc import Mapping

import polars as pl

from clusteruse.recipes.builtin.durations import stacked
from clusteruse.recipes.builtin.intervals import Breakdown, breakdown, caveats
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables


class StepTraceTime(Recipe[pl.DataFrame | Breakdown], frozen=True):
    """The profiler's own breakdown of each step, with each rank's pipeline stage."""

    def map(self, rank: Rank) -> pl.DataFrame | Breakdown | None:
        own = rank.step_trace()
        return breakdown(rank) if own is None or own.is_empty() else own

    def reduce(self, parts: Mapping[int, pl.DataFrame | Breakdown], run: Run) -> Tables:
        computed = {rank: part for rank, part in parts.items() if isinstance(part, Breakdown)}
        own = {rank: part for rank, part in parts.items() if isinstance(part, pl.DataFrame)}
        run.notes.extend(caveats(computed))
        tables = [stacked(own)] if own else []
        if computed:
            tables.append(_as_the_profiler(stacked({r: p.steps for r, p in computed.items()})))
        stage = pl.col("rank").replace_strict(dict(run.stages), return_dtype=pl.Int64)
        table = pl.concat(tables).select("rank", stage.alias("pipeline_stage"), pl.exclude("rank"))
        return {"StepTraceTime": table.sort("rank", pl.col("step").cast(pl.Int64, strict=False))}


def _as_the_profiler(steps: pl.DataFrame) -> pl.DataFrame:
    compute, communication, exposed, busy, span, receive = map(
        pl.col, ("compute", "communication", "exposed", "busy", "span", "receive")
    )
    neither = pl.when(receive.is_not_null()).then(busy - pl.col("compute_or_receive"))
    nanoseconds = {
        "computing": compute,
        "communication_not_overlapped": exposed,
        "overlapped": communication - exposed,
        "communication": communication,
        "free": span - busy,
        "stage": span - receive,
        "bubble": receive,
        "communication_not_overlapped_and_exclude_receive": neither,
        "preparing": pl.col("first") - pl.col("start_ns"),
    }
    return steps.select(
        deviceId=pl.lit(None, pl.Int64),
        step=pl.col("step").cast(pl.String),
        **{name: (time / 1000).round(3) for name, time in nanoseconds.items()},
        rank="rank",
    )
