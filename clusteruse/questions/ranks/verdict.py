"""What `slow_rank` found, in a sentence."""

import polars as pl

from clusteruse.recipes import Result
from clusteruse.recipes.builtin.slow_rank import FOUND, NONE_FOUND, UNDECIDED
from clusteruse.recipes.builtin.waiting import UNKNOWN_COMMUNICATION
from clusteruse.recipes.ranklist import named


def suspects(result: Result) -> list[int]:
    return result.tables["SlowRank"]["rank"].to_list() if result.tables else []


def verdict(result: Result) -> str:
    """As Markdown. Stages that could not be judged are never passed off as healthy."""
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
    late = f"{worst['latePerStepNs'] / 1e6:,.1f} ms late in {when}"
    if slow.height == 1:
        return f"**Rank {worst['rank']} holds up its stage.** It arrives {late}.{rest}"
    who = named(slow["rank"]).capitalize()
    return f"**{who} hold up their stages.** Rank {worst['rank']} arrives {late}.{rest}"
