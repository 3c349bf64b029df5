"""The recipes that split each step into compute, communication, copies and free time."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from clusteruse.recipes.builtin.events import (
    COMMUNICATION,
    COMPUTE,
    MEMORY,
    SAME,
    collectives,
    matched,
    stacked,
    union_length,
)
from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables

_START, _END = pl.col("start_ns"), pl.col("end_ns")
_RECEIVE = COMMUNICATION & pl.col("op_type").str.contains(r"(?i)^(hcom_)?(receive|recv)")
_UNDIRECTED = pl.col("op_type").is_in(["SendRecv", "Generic"])  # NCCL's kernel for either way
_EVERY = pl.col("kind").is_not_null()
_LENGTHS = {
    "compute": union_length(COMPUTE),
    "communication": union_length(COMMUNICATION),
    "exposed": union_length(~MEMORY) - union_length(COMPUTE),
    "memory": union_length(MEMORY),
    "busy": union_length(~MEMORY),
    "any_work": union_length(_EVERY),
    "receive": pl.when(~_UNDIRECTED.any()).then(union_length(_RECEIVE)),
    "compute_or_receive": union_length(COMPUTE | _RECEIVE),
    "first": _START.filter(~MEMORY).min(),
    "span": _END.filter(~MEMORY).max() - _START.filter(~MEMORY).min(),
    "span_with_copies": _END.max() - _START.min(),
}
_OF_COMMUNICATION = ("communication", "exposed", "receive")


class Breakdown(NamedTuple):
    steps: pl.DataFrame  # lengths in nanoseconds; one row of step null if no steps are marked
    outside_ns: int  # device work that is in no step
    twice_ns: int  # time in which the work of two steps ran at once


def breakdown(rank: Rank) -> Breakdown | None:
    """How long a rank's device was at each kind of work, in each step."""
    events = rank.events("compute", "communication", "memory")
    if events.is_empty():
        return None
    events = events.select("kind", "op_type", "step", _START, end_ns=_START + pl.col("duration_ns"))
    events = events.sort("start_ns")
    lengths, steps = events.group_by("step").agg(**_LENGTHS), rank.steps
    if not rank.knows_communication:
        lengths = lengths.with_columns(pl.lit(None, pl.Int64).alias(n) for n in _OF_COMMUNICATION)
    table = lengths.join(steps, on="step", how="left")
    if steps.is_empty():
        return Breakdown(table, 0, 0)
    in_step = pl.col("step").is_not_null()
    outside = lengths.filter(~in_step)["any_work"].sum()
    # A marked step without device work keeps its row, with nulls.
    table = steps.join(lengths, on="step", how="left").select(table.columns)
    once = events.select(union_length(in_step)).item()
    return Breakdown(table, int(outside), int(table["any_work"].sum()) - once)


def caveats(breakdowns: Mapping[int, Breakdown]) -> list[str]:
    """Notes on device work that lies in no step, or in two."""
    outside = {rank: each.outside_ns for rank, each in breakdowns.items() if each.outside_ns}
    twice = {rank: each.twice_ns for rank, each in breakdowns.items() if each.twice_ns}
    return [
        f"In {named(times)}, up to {max(times.values()) / 1000:,.3f} µs of device work {what}."
        for times, what in (
            (outside, "belongs to no step and is left out"),
            (twice, "ran beside that of another step, and counts in both"),
        )
        if times
    ]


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
    """Wait and transmit time by rank and step; null if any collective there lacks a member."""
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
