"""What `slow_rank` goes by: how long each rank waited, and who came last to each collective."""

from contextlib import suppress
from typing import NamedTuple

import polars as pl

from clusteruse.recipes.builtin.collectives import SAME, collectives, has_point_to_point
from clusteruse.recipes.builtin.intervals import COMMUNICATION, COMPUTE, union_length
from clusteruse.recipes.recipe import Rank
from logparse.ranks.events import Unreadable

UNKNOWN_COMMUNICATION = "its communication is unknown"


class Waiting(NamedTuple):
    steps: pl.DataFrame  # `step`, and its `exposed` communication
    collectives: pl.DataFrame
    step_ns: float
    sends: bool = False
    has_kernels: bool = True


def waiting(rank: Rank) -> Waiting | None:
    if not rank.knows_communication:
        raise Unreadable(UNKNOWN_COMMUNICATION)
    if (events := rank.events("communication")).is_empty():
        return None
    with suppress(Unreadable):
        events = rank.events("compute", "communication")
    start, end = pl.col("start_ns"), pl.col("end_ns")
    events = events.select("kind", "step", start, end_ns=start + pl.col("duration_ns")).sort(start)
    if rank.steps.is_empty():
        length = events.select(end.max() - start.min()).item()
    else:
        length = rank.steps.select((end - start).median()).item()
        events = events.drop_nulls("step")
    exposed = union_length(COMPUTE | COMMUNICATION) - union_length(COMPUTE)
    steps = events.group_by("step").agg(exposed=exposed, known=COMMUNICATION.any())
    has_kernels = events.select(COMPUTE.any()).item()
    own = steps.filter("known").drop("known")
    return Waiting(own, collectives(rank), length, has_point_to_point(rank), has_kernels)


def scores(steps: pl.DataFrame) -> pl.DataFrame:
    """By rank and step, how much less it waited than the middle rank of its stage.

    All waiting counts, in any group or in a receive. So a rank that passes on another's delay
    scores nothing, even where that other was not read. Waiting behind compute costs nothing.
    """
    middle = pl.col("exposed").quantile(0.5, "higher").cast(pl.Int64).over("step")
    shared = steps.filter(pl.len().over("step") > 1)
    return shared.select("rank", "step", score=middle - pl.col("exposed"))


def arrivals(table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Each rank's evidence from the collectives of one stage, and how many of those there are."""
    duration, members = pl.col("duration_ns"), pl.col("members")
    shared = (
        table.group_by(SAME)
        .agg(
            members=pl.len(),
            shortest=duration.min(),
            middle=duration.quantile(0.5, "higher").cast(pl.Int64),
            untied=(duration == duration.min()).sum() == 1,
        )
        .filter(members > 1)
    )
    behind, last = pl.col("middle") - duration, (duration == pl.col("shortest")) & pl.col("untied")
    ranks = (
        table.join(shared, on=SAME, nulls_equal=True)
        .group_by("rank", "group")
        .agg(
            behind=behind.sum(),
            but_worst=behind.sum() - behind.max(),
            collectives=pl.len(),
            votes=last.sum(),
            expectedVotes=(pl.col("untied") / members).sum(),
        )
        .group_by("rank")
        .agg(
            # One delay shows in each of a rank's groups, so the largest counts.
            pl.col("behind", "but_worst").max(),
            pl.col("collectives", "votes").sum(),
            pl.col("expectedVotes").sum().round(1),
        )
    )
    return ranks, shared.height
