"""The table of jobs, which leads to each one's line in the logs."""

import zlib

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions import job_list
from clusteruse.timeline.runs import Runs
from clusteruse.web import state, widgets
from clusteruse.web.formatting import code, length, number
from clusteruse.web.widgets import download, expander, file_name, pager, search_box
from clusteruse.windows import Window
from clusteruse.words import count

_PAGE_ROWS = 50
_MOST_DOWNLOADED = 1_000_000
_SHOWN_CHARACTERS = 5000


def show_jobs_that_ran(dataset: Dataset, runs: Runs, window: Window) -> None:
    """The job table in an expander, which opens by itself on a zoom."""
    ran = runs.started()
    total = ran.listed(window).select(pl.len()).collect().item()
    zoomed = window.period is None
    key = "graph_ran_zoomed" if zoomed else "graph_ran"
    with expander(f"Jobs that ran in this window ({total:,})", key, opened=zoomed) as is_open:
        if is_open:
            show_job_table(dataset, ran, window)


def show_job_table(dataset: Dataset, runs: Runs, window: Window) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        hint = "Search id, name, user, account, queue or state"
        search = search_box("Search jobs", state.SEARCH, hint, 380)
        order = widgets.pick("order", "Order")
        rows = job_list.matching(runs, window, search or "")
        total = rows.select(pl.len()).collect().item()
        if 0 < total <= _MOST_DOWNLOADED:
            name = file_name("clusteruse-jobs", runs.clock, window)
            label = f"Download {count(total, 'job')}"
            download(label, "csv", name, lambda: job_list.run_table(runs, job_list.in_order(rows)))
    if not total:
        st.markdown("No job matches.")
        return
    place = st.empty()
    table = job_list.page_of(
        runs, rows, order, pager("graph_job_page", total, _PAGE_ROWS), _PAGE_ROWS
    )
    shown = _shown(table)
    # A new table for other rows, or a selection would pass to whichever job took its place.
    identity = zlib.crc32("\n".join(shown["Source"]).encode())
    picked = place.dataframe(
        shown,
        hide_index=True,
        placeholder="",
        column_config={"Core-hours": number("Core-hours", shown["Core-hours"])},
        key=f"graph_job_table_{identity}",
        on_select="rerun",
        selection_mode="single-cell",
    )
    for row, _ in picked.selection.cells[:1]:
        _show_source(dataset, *table.select("id", "file", "line").row(row))
    hidden = dataset.settings.anonymize
    said = "Names are pseudonyms." if hidden else "Click a job to see its line in the logs."
    more = " To download this many jobs, use `clusteruse jobs --list`." * (total > _MOST_DOWNLOADED)
    st.caption(f"{said} Core-hours are those within the window.{more}")


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    shown = table.select(
        pl.col("id").alias("Job"),
        pl.col("name", "user", "account", "queue").name.map(str.capitalize),
        pl.when("runaway").then(pl.lit("likely runaway")).otherwise("state").alias("State"),
        pl.col("start").dt.strftime("%Y-%m-%d %H:%M").alias("Start"),
        length(pl.col("run_seconds")).alias("Ran"),
        length(pl.col("wait_seconds")).alias("Waited"),
        pl.col("cores").alias("Cores"),
        pl.col("gpus").alias("GPUs"),
        (pl.col("core_hours") + pl.col("running_core_hours")).alias("Core-hours"),
        pl.col("qos").alias("QOS"),
        pl.col("exit_code").alias("Exit code"),
        pl.col("hosts").alias("Hosts"),
        pl.format("{}:{}", "file", "line").alias("Source"),
    )
    return shown.drop(c.name for c in shown if not c.count() and c.name != "Core-hours")


def _show_source(dataset: Dataset, job: str, file: str, line: int) -> None:
    st.markdown(f"Job {code(job)} is line {line:,} of {code(file)}")
    if dataset.settings.anonymize:
        st.markdown("Its text is withheld, since `anonymize` is set.")
        return
    text = dataset.source_line(file, line)
    if text is None:
        st.markdown("That file has just changed, or cannot be read.")
    else:
        cut = "…" if len(text) > _SHOWN_CHARACTERS else ""
        st.code(text[:_SHOWN_CHARACTERS] + cut, language=None, wrap_lines=True)
