"""The tabs of waits and histograms."""

import polars as pl
import streamlit as st

from clusteruse.questions.jobs.runs import Runs
from clusteruse.questions.jobs.spread import histograms, waits
from clusteruse.web.charts import show_figure
from clusteruse.web.formatting import length, number, show_table
from clusteruse.windows import Window
from plots.histogram import histogram_document

_TITLES = {"size": "Jobs by size", "run time": "Jobs by run time", "wait": "Jobs by wait"}


def show_waits(runs: Runs, window: Window) -> None:
    if not runs.jobs.recorded & {"submit", "eligible"}:
        st.markdown("Waits are **not recorded**: these logs do not say when jobs were submitted.")
        return
    st.caption(
        "Of the jobs that started in this window: from when they became eligible where that is "
        "recorded, else from when they were submitted."
    )
    grid = st.grid(2, min_column_width=380, key="graph_waits")
    for by in ("queue", "size"):
        found = waits(runs, window, by).with_columns(
            median=length(pl.col("median")), p95=length(pl.col("p95"))
        )
        columns = {
            "name": by.capitalize(),
            "jobs": number("Jobs"),
            "median": st.column_config.TextColumn("Median", alignment="right"),
            "p95": st.column_config.TextColumn("95th percentile", alignment="right"),
        }
        with grid.container():
            show_table(found, columns)


def show_histograms(runs: Runs, window: Window) -> None:
    st.caption(
        "Sizes and run times of the jobs that ended in this window; waits of those that started."
    )
    grid = st.grid(len(_TITLES), min_column_width=280, key="graph_histograms")
    for name, counts in histograms(runs, window).items():
        with grid.container():
            if any(counts.values()):
                show_figure(histogram_document(_TITLES[name], counts), f"graph_histogram_{name}")
            else:
                st.markdown(f"**{_TITLES[name]}**: not recorded for any job here.")
