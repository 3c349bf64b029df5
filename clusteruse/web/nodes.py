"""The tabs of which nodes are down and why, and of what the queue waits for."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions import nodes
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.web.formatting import zone_of
from clusteruse.web.table import Column, Columns, Row, bar, decimals, number, show_table
from clusteruse.windows import Window
from clusteruse.words import count, duration, minute, percent

_NO_REASON = "none given"


def show_nodes(dataset: Dataset, series: SnapshotTimeline, window: Window) -> None:
    recorded, down = nodes.nodes_recorded(dataset, series), nodes.down_now(dataset, series)
    if recorded is None or down is None:
        st.markdown(_how_to_get("which nodes go down, and why"))
        return
    first, last = (f"{series.clock.wall(time):%Y-%m-%d %H:%M}" for time in recorded)
    when = "now" if series.newest <= recorded.end else f"on {last}, when the record ends"
    st.markdown(f"**{count(down.height, 'node') if down.height else 'No node is'} down {when}**")
    if down.height:
        _show_down(down, series)

    st.markdown("**Nodes that failed most** in this window")
    failing = nodes.most_failing(dataset, series, window)
    if failing is None:
        st.markdown(f"Not known: nodes are on record from {first} to {last}.")
    elif failing.is_empty():
        st.markdown("None failed.")
    else:
        _show_failing(failing)
    partly = failing is not None and recorded.first > window.start
    st.caption(
        "A failure is a node's going down or being drained, unless for maintenance. Hours in "
        "maintenance windows are left out. "
        + (f"Nodes are on record from {first}. " if partly else "")
        + f"{zone_of(series.clock)}."
    )


def _show_down(down: pl.DataFrame, series: SnapshotTimeline) -> None:
    """Nodes that went down together share a row, so that an outage does not bury the rest."""
    table = down.group_by("since", "reason", "state", "dated", maintain_order=True).agg(
        "node", pl.col("seconds").max()
    )
    table = _named(table).with_columns(
        series.clock.zoned(pl.col("since")),
        pl.col("state").str.replace_all(",", ", ").str.replace_all("_", " "),
    )

    def lasted(row: Row) -> str:
        return "over " * (not row["dated"]) + duration(row["seconds"])

    def since(row: Row) -> str:
        return "before " * (not row["dated"]) + minute(row["since"])

    columns: Columns = {
        "node": "Node",
        "reason": "Reason",
        "seconds": Column("For", of_row=lasted),
        "since": Column("Since", of_row=since),
        "state": "State",
    }
    show_table("Nodes down", table, columns, _NO_REASON, holds="names")


def _named(groups: pl.DataFrame) -> pl.DataFrame:
    """Each group's nodes as a host list, and spelled out so that a search finds each one."""
    folded = pl.Series([nodes.node_list(names) for names in groups["node"].to_list()])
    return groups.with_columns(node=folded, names=pl.col("node").cast(pl.List(str)).list.join(" "))


def _show_failing(failing: pl.DataFrame) -> None:
    """Nodes whose only failures were the same ones share a row."""
    table = failing.group_by("failures", "hours_down", "last_reason", maintain_order=True).agg(
        "node"
    )
    columns: Columns = {
        "node": "Node",
        "failures": number("Failures"),
        "hours_down": decimals("Hours down", 1),
        "last_reason": "Last reason",
    }
    show_table("Nodes that failed", _named(table), columns, _NO_REASON, holds="names")


def show_waiting(dataset: Dataset, series: SnapshotTimeline, window: Window) -> None:
    reasons = nodes.wait_reasons(dataset, series, window)
    if reasons is None:
        if nodes.nodes_recorded(dataset, series) is None:
            st.markdown(_how_to_get("what jobs wait for"))
        else:
            flag = " --by-queue" if series.name.queue else ""
            st.markdown(
                "No reasons for waiting are on record in this window. They are for the samples "
                f"that `clusteruse collect{flag}` takes, as a user who may see everyone's jobs."
            )
        return
    if reasons.is_empty():
        st.markdown("No job waited in this window.")
    else:
        st.markdown("**What jobs waited for** in this window")
        columns: Columns = {
            "meaning": "Why",
            "share": bar("Share of waiting"),
            "mean_jobs": decimals("Mean jobs", 1),
            "now": number("Now"),
            "reason": "Code",
        }
        show_table("Reasons for waiting", reasons, columns, unknown="unknown")
    covered = nodes.wait_coverage_percent(dataset, series, window)
    st.caption(
        "Queued and held jobs, each under the one reason that the scheduler gave. "
        f"Reasons are on record for {percent(covered)} of this window. Now is the newest sample."
    )


def _how_to_get(what: str) -> str:
    return (
        f"These logs do not say {what}. Take the samples with `clusteruse collect`, which records "
        "that beside them in `why-*.jsonl`, and read the whole folder."
    )
