"""How long a device was at each kind of work. Streams overlap, so lengths are of unions."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank

_START, _END, _KIND = pl.col("start_ns"), pl.col("end_ns"), pl.col("kind")
COMPUTE, COMMUNICATION, _MEMORY = map(_KIND.eq, ("compute", "communication", "memory"))
_RECEIVE = COMMUNICATION & pl.col("op_type").str.contains(r"(?i)^(hcom_)?(receive|recv)")
_UNDIRECTED = pl.col("op_type").is_in(["SendRecv", "Generic"])  # NCCL's kernel for either way


def union_length(chosen: pl.Expr) -> pl.Expr:
    """Of the chosen rows, in a table that is sorted by start."""
    reached = pl.when(chosen).then(_END).otherwise(0).cum_max().shift(fill_value=0)
    return (_END - pl.max_horizontal(_START, reached)).clip(0).filter(chosen).sum()


_EVERY = _KIND.is_not_null()
_LENGTHS = {
    "compute": union_length(COMPUTE),
    "communication": union_length(COMMUNICATION),
    "exposed": union_length(~_MEMORY) - union_length(COMPUTE),
    "memory": union_length(_MEMORY),
    "busy": union_length(~_MEMORY),
    "any_work": union_length(_EVERY),
    "receive": pl.when(~_UNDIRECTED.any()).then(union_length(_RECEIVE)),
    "compute_or_receive": union_length(COMPUTE | _RECEIVE),
    "first": _START.filter(~_MEMORY).min(),
    "span": _END.filter(~_MEMORY).max() - _START.filter(~_MEMORY).min(),
    "span_with_copies": _END.max() - _START.min(),
}
_OF_COMMUNICATION = ("communication", "exposed", "receive")


class Breakdown(NamedTuple):
    steps: pl.DataFrame  # lengths in nanoseconds; one row of step null if no steps are marked
    outside_ns: int  # device work that is in no step
    twice_ns: int  # time in which the work of two steps ran at once


def breakdown(rank: Rank) -> Breakdown | None:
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
