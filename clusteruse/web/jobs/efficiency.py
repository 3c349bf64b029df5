"""The tab of what was held and not used, and what was lost."""

import polars as pl
import streamlit as st

from clusteruse.questions.jobs.runs import Runs
from clusteruse.questions.jobs.usage import LOST_STATES, groups, totals
from clusteruse.web.formatting import bar, number, percent, show_table
from clusteruse.web.jobs.tiles import show_tiles
from clusteruse.windows import Window
from plots import theme

_RATIOS = {
    "cpu_efficiency_percent": "CPU",
    "memory_efficiency_percent": "Memory",
    "time_limit_efficiency_percent": "Time limit",
}
_RANKED = 15


def show_efficiency(runs: Runs, window: Window) -> None:
    found = totals(runs, window, [*_RATIOS, "wasted_core_hours", "core_hours"]).row(0, named=True)
    delivered = found.pop("core_hours")
    show_tiles(found, "graph_efficiency")

    st.markdown("**Users by core-hours wasted**, with their efficiency")
    hours = {"wasted_core_hours": "Wasted", "lost_core_hours": "Failed or timed out"}
    hours["core_hours"] = "Core-hours"
    users = groups(runs, window, "user", [*hours, *_RATIOS])
    users = users.sort(*hours, descending=True, nulls_last=True).head(_RANKED)
    columns = {"name": "User"} | {key: number(label, users[key]) for key, label in hours.items()}
    show_table(users, columns | {key: percent(label) for key, label in _RATIOS.items()})

    st.markdown("**Core-hours lost to failed and timed-out jobs**")
    lost = groups(runs.filtered({"state": LOST_STATES}), window, "state", ["core_hours", "jobs"])
    if lost.is_empty():
        st.markdown("None." if "state" in runs.jobs.recorded else "States are not recorded.")
        return
    share = (100 * pl.col("core_hours") / pl.lit(delivered, pl.Float64)).fill_nan(None)
    columns = {
        "name": "State",
        "share": bar("Share of all core-hours", theme.RED),
        "core_hours": number("Core-hours", lost["core_hours"]),
        "jobs": number("Jobs"),
    }
    show_table(lost.with_columns(share=share), columns)
