"""What the built-in recipes share: lengths of events, and collectives matched across ranks."""

import hashlib
from collections.abc import Mapping

import polars as pl

from clusteruse.recipes.recipe import Rank, Run
from logparse.segment import repeated

_START, _END = pl.col("start_ns"), pl.col("end_ns")
COMPUTE, COMMUNICATION, MEMORY = map(pl.col("kind").eq, ("compute", "communication", "memory"))
SAME = ["group", "round", "operation", "turn"]
_POINT_TO_POINT = pl.col("op_type").str.contains("(?i)send|recv|receive").fill_null(False)


def stacked(tables: Mapping[int, pl.DataFrame], column: str = "rank") -> pl.DataFrame:
    """Concatenate the ranks' tables, with the rank as the last column."""
    ranks = repeated(tables, (table.height for table in tables.values()))
    return pl.concat(tables.values(), rechunk=True).hstack([ranks.cast(pl.Int64).alias(column)])


def collectives(rank: Rank) -> pl.DataFrame:
    """A row for each of a rank's collectives. `turn` tells apart those of one name in a step."""
    events = rank.events("communication").filter(~_POINT_TO_POINT).sort("start_ns")
    # HCCL numbers its operations. NCCL's kernel names may differ between the members.
    operation = events["name" if rank.family == "ascend" else "op_type"]
    table = events.select(
        "step",
        "group_size",
        "duration_ns",
        group=_digests(events["group"]),
        operation=_digests(operation.fill_null("")),
    )
    # A name that comes once needs no step, and a late member's may start just past the border.
    once = pl.lit(rank.family == "ascend") & (pl.len().over("group", "operation") == 1)
    alike = SAME[:-1]
    return table.with_columns(round=pl.when(~once).then("step")).with_columns(
        turn=pl.int_range(pl.len(), dtype=pl.UInt32).over(alike), turns=pl.len().over(alike)
    )


def has_point_to_point(rank: Rank) -> bool:
    return not rank.events("communication").filter(_POINT_TO_POINT).is_empty()


def matched(tables: Mapping[int, pl.DataFrame], run: Run) -> pl.DataFrame:
    """Stack all ranks' collectives. `sure` marks those whose turn is the same on each member."""
    table = stacked(tables)
    if run.sizes and run.sizes.tp == run.sizes.pp == 1:  # then there is only one group
        unnamed = pl.col("group").is_null()
        size = pl.when(unnamed).then(run.sizes.dp).otherwise("group_size")
        table = table.with_columns(pl.col("group").fill_null(0), group_size=size)
    turns = pl.col("turns")
    same_count = (turns.min() == turns.max()).over(SAME[:-1])
    return table.with_columns(sure=pl.col("group").is_not_null() & same_count & run.one_run)


def _digests(texts: pl.Series) -> pl.Series:
    """Hash texts to save space. Unlike Polars' hash, this one is the same in every version."""
    known = {
        text: int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
        for text in texts.drop_nulls().unique()
    }
    return pl.Series(list(map(known.get, texts.to_list())), dtype=pl.UInt64)


def union_length(chosen: pl.Expr) -> pl.Expr:
    """The time that the chosen events cover, as streams overlap. Sort them by start first."""
    reached = pl.when(chosen).then(_END).otherwise(0).cum_max().shift(fill_value=0)
    return (_END - pl.max_horizontal(_START, reached)).clip(0).filter(chosen).sum()
