"""The tab of what the queue waits for."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions import nodes
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.web.table import Columns, bar, decimals, number, show_table
from clusteruse.windows import Window
from clusteruse.words import percent


def show_waiting(dataset: Dataset, series: SnapshotTimeline, window: Window) -> None:
    reasons = nodes.wait_reasons(dataset, series, window)
    if reasons is None:
        if nodes.nodes_recorded(dataset, series) is None:
            st.markdown(
                "These logs do not say what jobs wait for. Take the samples with `clusteruse "
                "collect`, which records that beside them in `why-*.jsonl`, and read the whole "
                "folder."
            )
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
