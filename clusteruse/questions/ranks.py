"""What the Ranks page shows, from the results of recipes. Times are milliseconds."""

import math
import re
from collections.abc import Callable, Hashable
from typing import NamedTuple

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.profiles import RankJob
from clusteruse.recipes import Result
from clusteruse.recipes.builtin.slow_rank import FOUND, NONE_FOUND, UNDECIDED, UNKNOWN_COMMUNICATION
from clusteruse.recipes.ranklist import named, parse_rank_list
from clusteruse.recipes.running import NO_RANK
from clusteruse.words import number

OVERVIEW: dict[str, dict[str, Hashable]] = {
    "step_trace_time": {},
    "slow_rank": {},
    "compute_op_sum": {"by_name": False},
    "hccl_sum": {},
}
PARTS = {"compute": "computing", "communication": "communication_not_overlapped", "free": "free"}
MOST_COLUMNS, MOST_ROWS = 128, 32


class Question(NamedTuple):
    job: RankJob
    ranks: tuple[int, ...] | None
    step: int | None
    sizes: tuple[int, ...]  # tp, pp and dp, or none


def question(job: RankJob, ranks: str, step: str, sizes: str) -> tuple[Question, list[str]]:
    """Read the page's filters as typed. What cannot be used is left out, with the reason."""
    faults, chosen = [], None
    try:
        chosen = parse_rank_list(ranks)
        if chosen and set(chosen).isdisjoint(job.ranks):
            raise InputError("none of those ranks has a profile")
    except InputError as error:
        chosen = None
        faults.append(f"All ranks are shown: {error}.")
    if step and not re.fullmatch(r"-?[0-9]{1,18}", step):
        step = ""
        faults.append("All steps are shown: a step is a whole number.")
    three = re.fullmatch(r"[\s,x×]+".join([r"([1-9][0-9]{0,5})"] * 3), sizes.strip())
    if sizes.strip() and not three:
        faults.append("Give tp, pp and dp as three whole numbers, such as 2,4,16.")
    given = tuple(map(int, three.groups())) if three else ()
    return Question(job, chosen, int(step) if step else None, given), faults


def answer(
    dataset: Dataset,
    asked: Question,
    recipe: str | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> dict[str, Result]:
    """Run the OVERVIEW, or one recipe with its default options, since an option may name a file."""
    tp, pp, dp = asked.sizes or (None, None, None)
    choices = {"ranks": asked.ranks, "step": asked.step, "tp": tp, "pp": pp, "dp": dp}
    recipes = {recipe: {}} if recipe else OVERVIEW
    return dataset.profiles.run_recipes(recipes, asked.job, progress, **choices)


def step_times(result: Result) -> pl.DataFrame | None:
    """A table of `rank`, `stage`, `step`, the PARTS and their `total`, from `step_trace_time`.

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


class StepSplit(NamedTuple):
    """The mean step of all ranks."""

    ranks: int
    stages: int  # 0 where they are unknown
    steps: int  # 0 where none are marked
    mean_ms: float
    percents: dict[str, float | None]  # of those PARTS that every step has; None of no time


def step_split(times: pl.DataFrame) -> StepSplit:
    total = float(times["total"].sum())
    return StepSplit(
        ranks=times["rank"].n_unique(),
        stages=times["stage"].drop_nulls().n_unique(),
        steps=times["step"].drop_nulls().n_unique(),
        mean_ms=total / times.height,
        percents={
            part: 100 * float(times[part].sum()) / total if total else None
            for part in PARTS
            if not times[part].has_nulls()
        },
    )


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
    """Put neighbours into about `most` groups, none of which lies in two stages."""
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


def in_milliseconds(table: pl.DataFrame) -> pl.DataFrame:
    """Convert a recipe's columns of nanoseconds, which keep their names."""
    return table.with_columns(pl.selectors.ends_with("Ns") / 1e6)


def with_shares(table: pl.DataFrame) -> pl.DataFrame:
    """A table of sums in milliseconds, with each row's `share` of them all."""
    share = 100 * pl.col("SumNs") / pl.col("SumNs").sum()
    return in_milliseconds(table.with_columns(share=share))


def why_empty(result: Result) -> str:
    """Why a recipe gave no tables, for a reader who never asked for it by name."""
    fault = result.fault or ""
    _, no_rank, causes = fault.partition(NO_RANK)
    return f"These profiles do not record what this needs.{causes}" if no_rank else fault


def suspects(result: Result) -> list[int]:
    return result.tables["SlowRank"]["rank"].to_list() if result.tables else []


def verdict(result: Result) -> str:
    """What `slow_rank` found, in Markdown. A stage that was not judged is never called healthy."""
    if not result.tables and UNKNOWN_COMMUNICATION in result.left_out.values():
        return "**No verdict on slow ranks:** their communication is unknown."
    if not result.tables:
        return "**No verdict on slow ranks:** no single collectives are on record."
    slow, stages = result.tables["SlowRank"], result.tables["SlowRankStages"]
    unjudged = stages.filter(~pl.col("verdict").is_in([FOUND, NONE_FOUND]))["verdict"]
    why = "; ".join(unjudged.unique(maintain_order=True))
    if slow.is_empty() and UNDECIDED in unjudged:
        return "**Undecided:** some ranks are late, but it may be chance."
    if len(unjudged) == stages.height:
        return f"**No verdict on slow ranks:** {why}."
    rest = f" No verdict on {len(unjudged)} of {stages.height} stages: {why}." if why else ""
    if slow.is_empty():
        return f"**No rank stands out** from its stage.{rest}"
    worst = slow.row(0, named=True)
    when = "a typical step" if worst["steps"] > 1 else "the one step judged"
    late = f"{number(worst['latePerStepNs'] / 1e6)} ms late in {when}"
    if slow.height == 1:
        return f"**Rank {worst['rank']} holds up its stage.** It arrives {late}.{rest}"
    who = named(slow["rank"]).capitalize()
    return f"**{who} hold up their stages.** Rank {worst['rank']} arrives {late}.{rest}"
