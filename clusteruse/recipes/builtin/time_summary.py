"""Each step of each rank, split into compute, communication, copies and free time."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from clusteruse.recipes.builtin.collectives import SAME, collectives, matched
from clusteruse.recipes.builtin.durations import stacked
from clusteruse.recipes.builtin.intervals import Breakdown, breakdown, caveats
from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables


class _Part(NamedTuple):
    lengths: Breakdown
    collectives: pl.DataFrame
    family: str


class ClusterTimeSummary(Recipe[_Part], frozen=True):
    """Each rank's steps, split into compute, communication, copies and free time."""

    def map(self, rank: Rank) -> _Part | None:
        lengths = breakdown(rank)
        return lengths and _Part(lengths, collectives(rank), rank.family)

    def reduce(self, parts: Mapping[int, _Part], run: Run) -> Tables:
        run.notes.extend(caveats({rank: part.lengths for rank, part in parts.items()}))
        steps = stacked({rank: part.lengths.steps for rank, part in parts.items()})
        waits = _waits(matched({rank: part.collectives for rank, part in parts.items()}, run), run)
        table = steps.join(waits, on=["rank", "step"], how="left", nulls_equal=True)
        compute, communication, exposed, busy, any_work = map(
            pl.col, ("compute", "communication", "exposed", "busy", "any_work")
        )
        # Each family's own tool is followed: Ascend's span leaves copies out, and HTA's has them.
        is_ascend = next(iter(parts.values())).family == "ascend"
        span = pl.col("span" if is_ascend else "span_with_copies")
        silent = pl.when(communication.fill_null(0) == 0).then(communication)
        nanoseconds = {
            "stepTime": pl.col("end_ns") - pl.col("start_ns"),
            "computation": compute,
            "communicationNotOverlapComputation": exposed,
            "communicationOverlapComputation": communication - exposed,
            "communication": communication,
            "free": (span - any_work).clip(0),
            "communicationWaitStageTime": silent.otherwise("wait"),
            "communicationTransmitStageTime": silent.otherwise("transmit"),
            "memory": pl.col("memory"),
            "memoryNotOverlapComputationCommunication": any_work - busy,
        }
        times = {name: (time / 1000).round(3) for name, time in nanoseconds.items()}
        summary = table.select("rank", "step", **times).sort("rank", "step")
        if unknown := table.filter(communication > 0, pl.col("wait").is_null())["rank"].to_list():
            run.notes.append(
                f"Wait and transmit are unknown in steps of {named(unknown)}: "
                "they need collectives that were read on every member of their group."
            )
        return {"ClusterTimeSummary": summary}


def _waits(table: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Null for a step with any collective that lacks a member: part of a sum would mislead."""
    if run.whole_job and table.filter("sure")["group_size"].has_nulls():
        run.notes.append("Wait and transmit assume that all ranks of the job were profiled.")
    seen = pl.col("rank").n_unique().over("group")
    members = pl.col("group_size").fill_null(pl.when(pl.lit(run.whole_job), seen > 1).then(seen))
    complete = pl.col("sure") & (pl.len().over(SAME) == members).fill_null(False)
    duration = pl.col("duration_ns")
    table = table.with_columns(complete=complete, shortest=duration.min().over(SAME))
    known = pl.when(pl.col("complete").all())
    return table.group_by("rank", "step").agg(
        wait=known.then((duration - pl.col("shortest")).sum()),
        transmit=known.then(pl.col("shortest").sum()),
    )
