"""The intervals for which each node of one cluster was down."""

import polars as pl

from logparse.causes.lines import DOWN, GONE, LISTED, UP


def down_intervals(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each `node-down` line, by node and time.

    `spell` numbers each node's unbroken times down, which run from `since` to `until` (null while
    it lasts). The line's own state and reason hold from `said`. Unless `dated`, the node was down
    when it was first seen, and `since` is that moment. `fell` is false if it only reappeared.
    Each time has an `_offset`.
    """
    kind, time = pl.col("kind"), pl.col("time")
    changes = rows.filter(kind.is_in([DOWN, UP, GONE])).sort("node", "time")
    changes = pl.concat([changes, _left_out(rows, changes)], how="diagonal_relaxed")
    same_node = pl.col("node") == pl.col("node").shift()
    before = pl.when(same_node).then(kind.shift())
    # The scheduler's time is the better one, unless it contradicts what was seen.
    credible = (pl.col("since") <= time) & ~(same_node & (pl.col("since") < time.shift()))
    credible = credible.fill_null(pl.col("since") <= time).fill_null(False)
    ends = pl.when(kind != DOWN)
    intervals = (
        changes.sort("node", "time")
        .with_columns(
            spell=((kind == DOWN) & before.ne_missing(DOWN)).cum_sum(),
            said=pl.when(credible).then("since").otherwise(time),
            said_offset=pl.when(credible).then("since_offset").otherwise("time_offset"),
            dated=credible | (time > pl.lit(rows["time"].min())),
            fell=before.ne_missing(GONE),
            until=ends.then(time).backward_fill().over("node"),
            until_offset=ends.then("time_offset").backward_fill().over("node"),
        )
        .filter(kind == DOWN)
    )
    first = {"since": "said", "since_offset": "said_offset", "dated": "dated", "fell": "fell"}
    return intervals.select(
        *("node", "spell", "said", "said_offset", "until", "until_offset", "reason", "queues"),
        pl.col("state").cast(pl.String),
        **{name: pl.col(source).first().over("spell") for name, source in first.items()},
    )


def _left_out(rows: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Add a `node-up` row for each node that a full list of those down leaves out."""
    downs = changes.filter(pl.col("kind") == DOWN)
    lists = (
        rows.filter(pl.col("kind") == LISTED)
        .join(downs.group_by("time").len(), on="time", how="left")
        .filter(pl.col("down") <= pl.col("len").fill_null(0))  # else some of its lines are lost
        .select("time_offset", listed="time")
        .sort("listed")
    )
    return (
        changes.select("node", "kind", "time", next=pl.col("time").shift(-1).over("node"))
        .filter(pl.col("kind") == DOWN)
        .sort("time")
        .join_asof(
            lists, left_on="time", right_on="listed", strategy="forward", allow_exact_matches=False
        )
        .filter(
            pl.col("listed").is_not_null() & (pl.col("listed") < pl.col("next")).ne_missing(False)
        )
        .select("node", "time_offset", time="listed", kind=pl.lit(UP, pl.Categorical))
    )
