"""The recipe that finds a rank that keeps its stage waiting. It arrives last, so it waits least.

docs/reference/ranks.md explains the two tests, by rank sum and by gap.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, NamedTuple

import polars as pl
from msgspec import Meta

from clusteruse.recipes.builtin.events import (
    COMMUNICATION,
    COMPUTE,
    SAME,
    collectives,
    has_point_to_point,
    matched,
    stacked,
    union_length,
)
from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables
from logparse.ranks.events import Unreadable

UNKNOWN_COMMUNICATION = "its communication is unknown"
FEWEST_RANKS = 4
_LEAST_CHANCE, _LARGE_SHARE = 1e-15, 0.1
FOUND, NONE_FOUND, UNDECIDED = "slow rank found", "none found", "undecided"
TOO_FEW, NO_STAGES, MIXED = "too few ranks to judge", "stages unknown", "not one run"
_SUSPECTS = {
    **dict.fromkeys(["rank", "stage", "steps", "stepsLatest", "collectives", "votes"], pl.Int64),
    "expectedVotes": pl.Float64,
    "latePerStepNs": pl.Int64,
    "latePercent": pl.Float64,
    "pValue": pl.Float64,
}
_STAGES = {
    **dict.fromkeys(["stage", "ranks", "steps", "collectives"], pl.Int64),
    **dict.fromkeys(["test", "verdict"], pl.String),
}


class Waiting(NamedTuple):
    steps: pl.DataFrame  # `step`, and its `exposed` communication
    collectives: pl.DataFrame
    step_ns: float
    sends: bool = False
    has_kernels: bool = True


def waiting(rank: Rank) -> Waiting | None:
    """How long a rank waited in each step, and its collectives."""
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
    """Score each rank's steps by how much less it waited than the middle rank of its stage.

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


def place_sum_chance(total: int, steps: int, ranks: int) -> float:
    """The exact chance that `steps` dice with `ranks` sides show `total` or less."""
    if 2 * total > steps * (ranks + 1):
        return 1.0  # over a half, and of no interest
    ways = sum(  # by inclusion and exclusion
        (-1) ** over * math.comb(steps, over) * math.comb(total - over * ranks, steps)
        for over in range((total - steps) // ranks + 1)
    )
    return float(ways / ranks**steps)


def gap_chances(scores: Sequence[float]) -> list[float]:
    """The chance of a gap as wide below each score, for scores in falling order.

    Exact if scores are exponential, and too high if their tail is lighter, as a normal one is.
    Up to a quarter of the scores may stand apart together; the weights of those tries sum to 1.
    """
    count = len(scores)
    chances = [1.0] * count
    for apart in range(count // 4, 0, -1):
        gap, rest = scores[apart - 1] - scores[apart], scores[apart] - scores[-1]
        scaled = apart * gap / max(rest, 1.0)
        chance = math.prod(j / (j + scaled) for j in range(apart + 1, count))
        weight = 1 / (apart * (apart + 1)) / (1 - 1 / (count // 4 + 1))
        chances[apart - 1] = min(chances[apart], chance / weight)
    return chances


class _Judged(NamedTuple):
    test: str
    slow: list[dict[str, Any]]
    undecided: list[int]


class SlowRank(Recipe[Waiting], frozen=True):
    """Ranks that keep their pipeline stage waiting, with the evidence."""

    alpha: Annotated[float, Meta(gt=0, le=0.2)] = 0.01
    min_percent: Annotated[float, Meta(ge=0, le=100)] = 2.0

    def map(self, rank: Rank) -> Waiting | None:
        return waiting(rank)

    def reduce(self, parts: Mapping[int, Waiting], run: Run) -> Tables:
        table = matched({rank: part.collectives for rank, part in parts.items()}, run)
        if blind := [rank for rank, part in parts.items() if not part.has_kernels]:
            run.notes.append(
                f"There are no kernels of {named(blind)}, so hidden waiting counts too, "
                "and lateness may be overstated."
            )
        suspects, verdicts, undecided = [], [], []
        for stage in sorted(set(run.stages.values()), key=lambda stage: (stage is None, stage)):
            own = {rank: part for rank, part in parts.items() if run.stages[rank] == stage}
            steps = scores(stacked({rank: part.steps for rank, part in own.items()}))
            evidence, compared = arrivals(table.filter("sure", pl.col("rank").is_in(list(own))))
            ranks, test = steps["rank"].n_unique(), None
            if ranks < FEWEST_RANKS:
                verdict = TOO_FEW
            elif not run.one_run:
                verdict = MIXED
            elif stage is None and any(part.sends for part in own.values()):
                verdict = NO_STAGES
                run.notes.append("The ranks send and receive as a pipeline does: give tp, pp, dp.")
            else:
                step_ns = sorted(part.step_ns for part in own.values())[len(own) // 2]
                test, slow, unsure = self._judge(steps, evidence, max(step_ns, 1), len(parts))
                suspects += [row | {"stage": stage} for row in slow]
                undecided += unsure
                verdict = FOUND if slow else UNDECIDED if unsure else NONE_FOUND
            if test and (unjudged := own.keys() - set(steps["rank"])):
                run.notes.append(f"No step is shared by {named(unjudged)} and its stage.")
            counts = (ranks or len(own), steps["step"].n_unique(), compared)
            verdicts.append((stage, *counts, test, verdict))
        if undecided:
            run.notes.append(
                f"Only more steps can tell if the lateness of {named(undecided)} is chance."
            )
        return {
            "SlowRank": pl.DataFrame(suspects, _SUSPECTS).sort(-pl.col("latePercent"), "rank"),
            "SlowRankStages": pl.DataFrame(verdicts, _STAGES, orient="row"),
        }

    def _judge(
        self, steps: pl.DataFrame, evidence: pl.DataFrame, step_ns: float, everyone: int
    ) -> _Judged:
        score, count, most = pl.col("score"), steps["rank"].n_unique(), steps["step"].n_unique()
        # Ties take the later place, which can only clear a rank.
        place = score.rank("max", descending=True).over("step").cast(pl.Int64)
        absent = count - pl.len().over("step").cast(pl.Int64)
        ranks = (
            steps.with_columns(place=place + absent)
            .group_by("rank")
            .agg(
                pl.col("place").sum(),
                steps=pl.len(),
                stepsLatest=(pl.col("place") == 1).sum(),
                score=score.median(),
                total=score.sum(),
                worst=score.max(),
            )
            .join(evidence, on="rank", how="left")
            # Where no collectives could be matched, the steps alone must show it more than once.
            .with_columns(
                late=pl.coalesce("behind", "total") / pl.col("steps"),
                but_worst=pl.coalesce("but_worst", pl.col("total") - pl.col("worst"))
                / pl.col("steps"),
            )
            .sort("score", "rank", descending=[True, False])
        )
        floor = step_ns * self.min_percent / 100
        # Enough steps to find a rank that is once second, or a large stage's node of eight.
        telling = max(most + 1, int(most * min(4.5, count / 8)))
        by_places = place_sum_chance(telling, most, count) * everyone <= self.alpha
        gaps = [] if by_places else gap_chances(ranks["score"].to_list())
        sum_chance = cache(place_sum_chance)  # slow, and many ranks have the same sum
        judged = _Judged("rank sum" if by_places else "gap", [], [])
        for index, row in enumerate(ranks.iter_rows(named=True)):
            if min(row["score"], row["late"]) <= floor:
                continue
            if by_places:
                chance = sum_chance(row["place"], row["steps"], count) * everyone
            else:
                chance = gaps[index] * everyone / count
            # A lone step cannot show a delay twice where its first collective takes all of it.
            is_large = most == 1 and row["score"] > max(floor, _LARGE_SHARE * step_ns)
            if chance <= self.alpha and (row["but_worst"] > floor or is_large):
                late = round(row["score"])
                row |= {"latePerStepNs": late, "latePercent": round(100 * late / step_ns, 1)}
                judged.slow.append(row | {"pValue": max(chance, _LEAST_CHANCE)})
            else:
                judged.undecided.append(row["rank"])
        return judged
