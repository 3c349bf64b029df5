"""The rank that keeps its stage waiting. It arrives last, so it waits least."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import polars as pl
from msgspec import Meta

from clusteruse.recipes.builtin.collectives import matched
from clusteruse.recipes.builtin.durations import stacked
from clusteruse.recipes.builtin.outliers import gap_chances, place_sum_chance
from clusteruse.recipes.builtin.waiting import Waiting, arrivals, scores, waiting
from clusteruse.recipes.ranklist import named
from clusteruse.recipes.recipe import Rank, Recipe, Run, Tables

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


class _Judged(NamedTuple):
    test: str
    found: list[dict[str, Any]]
    doubtful: list[int]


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
        suspects, verdicts, doubtful = [], [], []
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
                test, found, doubts = self._judge(steps, evidence, max(step_ns, 1), len(parts))
                suspects += [row | {"stage": stage} for row in found]
                doubtful += doubts
                verdict = FOUND if found else UNDECIDED if doubts else NONE_FOUND
            if test and (unjudged := own.keys() - set(steps["rank"])):
                run.notes.append(f"No step is shared by {named(unjudged)} and its stage.")
            counts = (ranks or len(own), steps["step"].n_unique(), compared)
            verdicts.append((stage, *counts, test, verdict))
        if doubtful:
            run.notes.append(
                f"Only more steps can tell if the lateness of {named(doubtful)} is chance."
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
        judged = _Judged("rank sum" if by_places else "gap", [], [])
        for index, row in enumerate(ranks.iter_rows(named=True)):
            if min(row["score"], row["late"]) <= floor:
                continue
            if by_places:
                chance = place_sum_chance(row["place"], row["steps"], count) * everyone
            else:
                chance = gaps[index] * everyone / count
            # A lone step cannot show a delay twice where its first collective takes all of it.
            is_large = most == 1 and row["score"] > max(floor, _LARGE_SHARE * step_ns)
            if chance <= self.alpha and (row["but_worst"] > floor or is_large):
                late = round(row["score"])
                row |= {"latePerStepNs": late, "latePercent": round(100 * late / step_ns, 1)}
                judged.found.append(row | {"pValue": max(chance, _LEAST_CHANCE)})
            else:
                judged.doubtful.append(row["rank"])
        return judged
