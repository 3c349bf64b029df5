"""The tab of months, against the year before and the target."""

from typing import Any

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.months import months
from clusteruse.questions.series import Series
from clusteruse.web.formatting import bar, number, percent, show_table
from clusteruse.web.widgets import download, file_name
from clusteruse.windows import Window


def show_months(dataset: Dataset, series: Series, window: Window) -> None:
    found, target = months(series, window), dataset.settings.target_percent
    if found.is_empty():
        st.markdown("The logs begin after this window.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.container().caption(
            "Whole calendar months up to the window's end. Differences are in percentage points."
            + ("" if target else " Set `target_percent` to compare with a target.")
        )
        name = file_name("clusteruse-months", series.clock, window)
        download("Download months", "csv", name, lambda: found)
    now = pl.col("utilization_percent")
    table = found.with_columns(
        change=now - pl.col("utilization_percent_year_before"), over=now - (target or 0)
    )
    columns = {"month": "Month", "utilization_percent": bar("Utilization")}
    columns |= {"over": _points(f"Against {target:g}% target")} if target else {}
    columns |= {
        "utilization_percent_year_before": percent("Year before", 1),
        "change": _points("Change"),
        "core_hours": number("Core-hours", found["core_hours"]),
        "availability_percent": percent("Availability", 1),
        "coverage_percent": percent("Coverage", 1),
        "coverage_percent_year_before": percent("Coverage then", 1),
    }
    show_table(table, columns, unknown="no data")


def _points(label: str) -> Any:
    return st.column_config.NumberColumn(label, format="%+.1f", alignment="right")
