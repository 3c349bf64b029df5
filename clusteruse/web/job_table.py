"""The table of jobs, which leads to each one's page."""

from functools import partial

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.questions import job_list, jobs, node_use
from clusteruse.timeline.runs import WAITS, Runs
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.web import state, widgets
from clusteruse.web.formatting import plain
from clusteruse.web.table import (
    Column,
    Order,
    Pages,
    Row,
    length,
    minutes,
    number,
    show_pages,
)
from clusteruse.web.widgets import download, expander, file_name
from clusteruse.windows import Clock, Window, period_window
from clusteruse.words import count

_PAGE_ROWS = 20
_MOST_DOWNLOADED = 1_000_000
_FIGURES = ("usage", "start", "latest", "ran", "wait", "cores", "gpus")
# By the keys of job_list.ORDERS, each with the column of the logs that it needs.
_COLUMNS = {
    "id": (Column("Job"), "id"),
    **{key: (Column(key.capitalize()), key) for key in ("name", "user", "account", "queue")},
    "state": (Column("State"), None),
    "start": (minutes("Start"), "start"),
    "latest": (minutes("End"), "end"),
    "ran": (length("Ran"), "start"),
    "wait": (length("Waited"), WAITS),
    "cores": (number("Cores"), "cores"),
    "gpus": (number("GPUs"), "gpus"),
    "usage": (Column("Core-hours", words.number, "Those within the window"), None),
    "qos": (Column("QOS"), "qos"),
    "exit_code": (Column("Exit code"), "exit_code"),
    "hosts": (Column("Hosts", lambda hosts: words.name(hosts, 40)), "hosts"),
    "source": (Column("Source"), None),
}


def show_jobs_that_ran(dataset: Dataset, runs: Runs, window: Window) -> None:
    """The job table in an expander, which opens by itself on a zoom."""
    ran = runs.own.started()
    total = ran.listed(window).select(pl.len()).collect().item()
    zoomed = window.period is None
    key = "graph_ran_zoomed" if zoomed else "graph_ran"
    with expander(f"Jobs that ran in this window ({total:,})", key, opened=zoomed) as is_open:
        if is_open:
            show_job_table(dataset, ran, window)


def search_box(placeholder: str, width: widgets.Width) -> str:
    return widgets.search_box("Search jobs", state.SEARCH, placeholder, width)


def show_job_table(
    dataset: Dataset,
    runs: Runs,
    window: Window,
    search: str | None = None,
    *,
    latest_first: bool = False,
) -> None:
    """It has a search box of its own, unless the page has one and gives its `search`."""
    toolbar = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    said = toolbar.container(key="graph_table_jobs_heading")
    if search is None:
        with toolbar:
            search = search_box("Id, name, user, account, queue, state or node", 330)
    on_node = None
    if node := _node_named(dataset, runs, window, search):
        on_node = node_use.jobs_on(runs, window, [node]) if "hosts" in runs.recorded else None
        to_node = partial(state.go_to, state.NODES_PAGE, node=node)
        toolbar.button(plain(f"Open node {node}"), "graph_node", type="primary", on_click=to_node)
    rows = job_list.matching(runs, window, search, on_node)
    total = rows.select(pl.len()).collect().item()
    if not total:
        with said:
            _explain_no_match(runs, window, search)
        return
    hidden = dataset.settings.anonymize
    hint = "Names are pseudonyms. " * hidden + "Click a job to open it."
    hint += " Other people's jobs are not listed." * bool(dataset.viewer)
    if total > _MOST_DOWNLOADED:
        hint += " To download this many, use `clusteruse jobs --list`."
    said.markdown(
        f"**{count(total, 'job')}**{' found' * bool(search.strip())} :small[:gray[{hint}]]"
    )

    def pages(order: Order) -> Pages:
        if total <= _MOST_DOWNLOADED:
            with toolbar:
                download(
                    "Download jobs",
                    "csv",
                    file_name("clusteruse-jobs", runs.clock, window),
                    lambda: job_list.run_table(runs, job_list.ordered(rows, *order)),
                )
        return Pages(
            total, total, _PAGE_ROWS, lambda *at: _shown(job_list.page_of(runs, rows, *order, *at))
        )

    recorded = jobs.site_has(runs)
    columns = {k: column for k, (column, needs) in _COLUMNS.items() if needs in (None, *recorded)}
    for key in {"user", "account"} & columns.keys():
        columns[key] = columns[key]._replace(write=dataset.dimensions[key].text)
    identity = ("source", "id", "start")
    figures = ("latest", *_FIGURES) if latest_first else _FIGURES
    show_pages("Jobs", state.ORDER, columns, figures, pages, identity, partial(_open, runs.clock))


def _node_named(dataset: Dataset, runs: Runs, window: Window, search: str) -> str | None:
    cluster = next(name for name, own in dataset.accounted.items() if own[0] in runs.clusters)
    return node_use.node_named(dataset, SeriesName(cluster), window, search)


def _explain_no_match(runs: Runs, window: Window, search: str) -> None:
    elsewhere = 0
    if search.strip() and window.period != "all":
        rows = job_list.matching(runs, period_window(runs, "all"), search)
        elsewhere = rows.select(pl.len()).collect().item()
    if not elsewhere:
        st.markdown("No job matches.")
        return
    st.markdown("No job matches in this window.")
    label = f"Show {count(elsewhere, 'job')} from other times"
    st.button(
        label, "graph_search_all", on_click=st.session_state.update, args=({state.PERIOD: "all"},)
    )


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(
        state=pl.when("runaway").then(pl.lit("likely runaway")).otherwise("state"),
        latest="end",
        ran="run_seconds",
        wait="wait_seconds",
        usage=pl.col("core_hours") + pl.col("running_core_hours"),
        source=pl.format("{}:{}", "file", "line"),
    )


def _open(clock: Clock, run: Row) -> None:
    start = run["start"] and clock.text(clock.instant(run["start"]))
    state.go_to(state.JOB_PAGE, job=run["id"], run=start or "")
