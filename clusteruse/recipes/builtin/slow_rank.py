"""The rank that keeps its stage waiting. It arrives last, so its collectives are the shortest."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import polars as pl
from msgspec import Meta

from clusteruse.recipes.builtin.collectives import SAME, collectives, has_point_to_point, matched
from clusteruse.recipes.builtin.outliers import gap_chances, place_sum_chance
from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables

FEWEST_RANKS = 4
_LEAST_CHANCE = 1e-15
FOUND, NONE_FOUND, TOO_FEW = "slow rank found", "none found", "too few ranks to judge"
NO_COLLECTIVES, NO_STAGES = "no collectives to compare", "stages unknown"
_FEW_STEPS = "With so few steps, only a rank that is far from all others can be found."
_SUSPECTS = {
    **dict.fromkeys(["rank", "stage", "steps", "stepsLatest", "collectives", "votes"], pl.Int64),
    "expectedVotes": pl.Float64,
    "latePerStepNs": pl.Int64,
    "latePercent": pl.Float64,
    "othersWaitedNs": pl.Int64,
    "pValue": pl.Float64,
}
_STAGES = {
    **dict.fromkeys(["stage", "ranks", "steps", "collectives"], pl.Int64),
    **dict.fromkeys(["test", "verdict"], pl.String),
}


class Arrivals(NamedTuple):
    collectives: pl.DataFrame
    step_ns: float
    has_steps: bool
    sends: bool


class SlowRank(Recipe[Arrivals], frozen=True):
    """Ranks that keep their pipeline stage waiting, with the evidence."""

    alpha: Annotated[float, Meta(gt=0, le=0.2)] = 0.01
    min_percent: Annotated[float, Meta(ge=0, le=100)] = 2.0

    def map(self, rank: Rank) -> Arrivals | None:
        events, steps = rank.events("communication"), rank.steps
        if events.is_empty():
            return None
        start = pl.col("start_ns")
        if steps.is_empty():
            length = events.select((start + pl.col("duration_ns")).max() - start.min()).item()
        else:
            length = steps.select((pl.col("end_ns") - start).median()).item()
        return Arrivals(collectives(rank), length, not steps.is_empty(), has_point_to_point(rank))

    def reduce(self, parts: Mapping[int, Arrivals], run: Run) -> Tables:
        table = matched({rank: part.collectives for rank, part in parts.items()}, run)
        if any(part.has_steps for part in parts.values()):
            table = table.filter(pl.col("step").is_not_null())
        if unsure := table.filter(~pl.col("sure"))["rank"].to_list():
            run.notes.append(
                f"Some collectives of {named(unsure)} are not judged: the trace names no group, "
                "or its members ran different numbers of them."
            )
        suspects, verdicts = [], []
        for stage in sorted(set(run.stages.values()), key=lambda stage: (stage is None, stage)):
            own = {rank: part for rank, part in parts.items() if run.stages[rank] == stage}
            steps, judged = _by_step(table.filter("sure", pl.col("rank").is_in(list(own))))
            ranks, test = steps["rank"].n_unique(), None
            if len(own) < FEWEST_RANKS or 0 < ranks < FEWEST_RANKS:
                verdict = TOO_FEW
            elif not ranks:
                verdict = NO_COLLECTIVES
            elif stage is None and any(part.sends for part in own.values()):
                verdict = NO_STAGES
                run.notes.append("The ranks send and receive as a pipeline does: give tp, pp, dp.")
            else:
                step_ns = sorted(part.step_ns for part in own.values())[len(own) // 2]
                test, found = self._judge(steps, max(step_ns, 1), run)
                suspects += [row | {"stage": stage} for row in found]
                verdict = FOUND if found else NONE_FOUND
            if ranks and (unjudged := own.keys() - set(steps["rank"])):
                run.notes.append(f"No collective is shared by {named(unjudged)} and its stage.")
            counts = (ranks or len(own), steps["step"].n_unique(), judged)
            verdicts.append((stage, *counts, test, verdict))
        return {
            "SlowRank": pl.DataFrame(suspects, _SUSPECTS).sort(-pl.col("latePercent"), "rank"),
            "SlowRankStages": pl.DataFrame(verdicts, _STAGES, orient="row"),
        }

    def _judge(
        self, steps: pl.DataFrame, step_ns: float, run: Run
    ) -> tuple[str, list[dict[str, Any]]]:
        score, count = pl.col("score"), steps["rank"].n_unique()
        # Ties take the later place, which can only clear a rank.
        place = score.rank("max", descending=True).over("step").cast(pl.Int64)
        absent = count - pl.len().over("step").cast(pl.Int64)
        ranks = (
            steps.with_columns(place=place + absent)
            .group_by("rank")
            .agg(
                pl.col("collectives", "votes", "place", "othersWaitedNs").sum(),
                expectedVotes=pl.col("expectedVotes").sum().round(1),
                steps=pl.len(),
                stepsLatest=(pl.col("place") == 1).sum(),
                score=score.median(),
                behind=pl.col("behind").median(),
                but_worst=(score.sum() - pl.col("worst").max()) / pl.len(),
            )
            .sort("behind", "rank", descending=[True, False])
        )
        floor, everyone = step_ns * self.min_percent / 100, len(run.stages)
        most = steps["step"].n_unique()
        # Enough steps to find a rank that is once second, or a large stage's node of eight.
        telling = max(most + 1, int(most * min(4.5, count / 8)))
        by_places = place_sum_chance(telling, most, count) * everyone <= self.alpha
        gaps = [] if by_places else gap_chances(ranks["behind"].to_list())
        found, doubtful = [], []
        for index, row in enumerate(ranks.iter_rows(named=True)):
            if row["score"] <= floor:
                continue
            if by_places:
                chance = place_sum_chance(row["place"], row["steps"], count) * everyone
            else:
                chance = gaps[index] * everyone / count
            if chance <= self.alpha and row["but_worst"] > floor:
                late = round(row["score"])
                share, chance = round(100 * late / step_ns, 1), max(chance, _LEAST_CHANCE)
                found.append(row | {"latePerStepNs": late, "latePercent": share, "pValue": chance})
            elif not by_places:
                doubtful.append(row["rank"])
        if doubtful:
            run.notes.append(
                f"Only more steps can tell if the lateness of {named(doubtful)} is chance."
            )
        elif not (by_places or found or _FEW_STEPS in run.notes):
            run.notes.append(_FEW_STEPS)
        return "rank sum" if by_places else "gap", found


def _by_step(table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Each rank's evidence in each step of one stage, and the number of collectives behind it."""
    duration, members, shortest = pl.col("duration_ns"), pl.col("members"), pl.col("shortest")
    shared = (
        table.group_by(SAME)
        .agg(
            members=pl.len(),
            shortest=duration.min(),
            median=duration.median(),
            middle=duration.quantile(0.5, "higher").cast(pl.Int64),
            waited=(duration - duration.min()).sum(),
            untied=(duration == duration.min()).sum() == 1,
        )
        .filter(members > 1)
    )
    late = (pl.col("middle") - duration).clip(0)
    last = (duration == shortest) & pl.col("untied")
    steps = (
        table.join(shared, on=SAME, nulls_equal=True)
        .group_by("rank", "step", "group")
        .agg(
            late=late.sum(),
            # Signed, for the gap test: the score stretches the late side, and so its gaps.
            behind=(pl.col("median") - duration).sum(),
            own_wait=(duration - shortest).sum(),
            worst=late.max(),
            collectives=pl.len(),
            votes=last.sum(),
            expectedVotes=(pl.col("untied") / members).sum(),
            othersWaitedNs=pl.col("waited").filter(last).sum(),
        )
        .group_by("rank", "step")
        .agg(
            pl.col("collectives", "votes", "expectedVotes", "othersWaitedNs", "behind").sum(),
            worst=pl.col("late").max() - (pl.col("late") - pl.col("worst")).max(),
            # One delay shows in each of a rank's groups, so the largest counts. Its own waiting
            # is taken off, so that a rank that only passes a delay on scores nothing.
            score=pl.col("late").max() - pl.col("own_wait").sum(),
        )
    )
    return steps, shared.height
