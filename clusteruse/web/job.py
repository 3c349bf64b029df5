"""The page of one job: what to tell its owner, and all that this rests on."""

from functools import partial

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import Metric
from clusteruse.questions.job.explain import EFFICIENCIES, Job, explain
from clusteruse.questions.job.ticket import sentences
from clusteruse.questions.nodes import node_list
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.web import state, widgets
from clusteruse.web.formatting import Tile, amount, plain, tiles, zone_of
from clusteruse.web.table import (
    Column,
    Columns,
    Row,
    bar,
    columns_of,
    length,
    minutes,
    number,
    percent,
    show_answer,
    show_table,
    titled,
)
from clusteruse.windows import Clock, Window

_SHOWN_CHARACTERS = 5000
_LONGEST_LINK = 900  # characters of a host list
_WIDEST = 9  # characters of a tile


def title() -> str:
    return f"Job {words.name(state.text('job').strip())}"


def show_job(dataset: Dataset, name: SeriesName) -> None:
    typed = state.text("job")
    if not typed.strip():
        st.markdown("This link names no job. Find one on the Jobs page.")
        return
    try:
        job = explain(dataset, typed, name.cluster, state.text("run"))
    except InputError as error:
        widgets.warn(f"{words.capital(str(error))}.")
        return
    with st.container(gap="xxsmall", key="graph_ticket"):
        st.code("\n".join(sentences(job)), language=None, wrap_lines=True)
        st.caption("To paste into a ticket. It says what the logs show, and names no other user.")
    run, metrics = job.run, job.figures.metrics
    if job.table.height > 1:
        _show_parts(job)
        titled(plain(f"Job {run['id']}") if job.is_array else f"Run {job.place + 1}")()
    if shown := job.recorded_figures:
        tiles([_tile(metrics[key], run[key]) for key in shown])
    grid = st.grid(2, min_column_width=420, key="graph_job")
    with grid.container():
        _show_resources(job)
        _show_nodes(job)
    with grid.container():
        _show_facts(job)
    _show_gpus(job)
    _show_wait(job)
    _show_source(dataset, job)


def _show_parts(job: Job) -> None:
    def pick(row: Row) -> None:
        start = job.rows["start"][row["place"]]
        if job.is_array:
            state.set_text("job", row["id"])
        state.set_text("run", start and job.clock.text(start))

    columns: Columns = {
        "id": "Job",
        "state": "State",
        "exit_code": "Exit code",
        "start": minutes("Start"),
        "run_seconds": length("Ran"),
        "wait_seconds": length("Waited"),
        "hosts": Column("Hosts", words.name),
        **columns_of(job.figures, *EFFICIENCIES.values()),
    }
    show_table(
        "Parts",
        job.table.with_row_index("place"),
        columns,
        "",
        heading=titled(f"Its {job.table.height:,} runs", "Click one to have it explained."),
        page_rows=8,
        identity=("place", "id"),
        on_pick=pick,
        is_current=lambda row: row["place"] == job.place,
    )


def _show_resources(job: Job) -> None:
    if not job.resources:
        return
    columns: Columns = {
        "label": "Resource",
        "given": "Allocated" if job.run["start"] else "Asked for",
        "used": "Used",
        "efficiency_percent": bar("Efficiency"),
    }
    rows = pl.DataFrame(job.resources, list(columns), orient="row")
    show_table("Resources", rows, columns, "", heading=titled("Resources"))


def _show_facts(job: Job) -> None:
    rows = pl.DataFrame(list(job.facts.items()), ["key", "value"], orient="row")
    heading = titled("Record", zone_of(job.clock))
    with st.container(key="graph_record"):
        show_table(
            "Record", rows, {"key": "Field", "value": "Value"}, heading=heading, searched=False
        )


def _show_nodes(job: Job) -> None:
    if not job.nodes:
        return
    # Not the job itself, which holds the data and would be kept with the callback.
    to_nodes = partial(_open_nodes, job.clock, job.around)
    if job.outages is not None and job.outages.height:
        rows = job.outages.with_columns(job.clock.zoned(pl.col("since")))
        columns: Columns = {
            "node": "Node",
            **({"id": "Job"} if job.is_array else {}),
            "since": minutes("Down from"),
            "reason": "Reason",
        }
        show_table(
            "Nodes that went down",
            rows,
            columns,
            "none given",
            heading=titled("Nodes that went down"),
            page_rows=5,
            identity=("node", "since", "run"),
            on_pick=lambda row: to_nodes(row["node"]),
        )
    if len(listed := node_list(job.nodes)) <= _LONGEST_LINK:
        label = f"node {listed}" if len(job.nodes) == 1 else f"its {len(job.nodes):,} nodes"
        st.button(
            plain(f"Open {label}"),
            "graph_node",
            icon=":material/dns:",
            on_click=to_nodes,
            args=(listed,),
        )


def _open_nodes(clock: Clock, window: Window, listed: str) -> None:
    state.set_range(clock, window)
    state.go_to(state.NODES_PAGE, node=listed)


def _show_gpus(job: Job) -> None:
    if job.gpus is None:
        return
    columns: Columns = {
        "node": "Node",
        "gpu": "GPU",
        "model": "Model",
        "mean_load_percent": bar("Mean load"),
        "peak_load_percent": percent("Peak load"),
        "peak_memory_bytes": Column("Peak memory", words.memory),
        "readings": number("Readings"),
    }
    note = "Those that its user held on its nodes, maybe for other jobs too."
    note = note if job.gpus["is_named"][0] else "All those of its nodes, whoever held them."
    show_table("GPUs", job.gpus, columns, heading=titled("GPUs", note), page_rows=8)


def _show_wait(job: Job) -> None:
    if job.wait is None or not job.wait.is_notable:
        return
    ran, events = job.wait.ran, job.wait.events
    grid = st.grid(2, min_column_width=420, key="graph_wait")
    if ran and ran.frame.height:
        with grid.container():
            title = "What ran in its queue while it waited"
            show_answer(
                title, ran, {**columns_of(ran), "share": bar("Share")}, heading=titled(title)
            )
    if events is not None and events.height:
        columns: Columns = {
            "kind": Column("Kind", str.capitalize),
            "hosts": Column("Nodes", words.name),
            "since": minutes("From"),
            "until": minutes("To"),
            "reason": "Reason",
        }
        with grid.container():
            title = "Outages and reservations while it waited"
            rows = events.with_columns(job.clock.zoned(pl.col("since", "until")))
            show_table(title, rows, columns, "", heading=titled(title), page_rows=6)


def _show_source(dataset: Dataset, job: Job) -> None:
    listed, text = job.table.row(job.place, named=True), job.source
    if dataset.viewer:
        return
    place = f"Line {listed['line']:,} of {listed['file']}."
    if dataset.settings.anonymize:
        place += " Its text is withheld, since anonymize is set."
    elif text is None:
        place += " That file has just changed, or cannot be read."
    titled("Source", plain(place))()
    if text is not None:
        shown = text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS)
        st.code(shown, language=None, wrap_lines=True)


def _tile(metric: Metric, value: float) -> Tile:
    """A large charge has no room for its cents, which the sentences above give."""
    text = metric.text(value)
    return Tile(metric.label, amount(value) if len(text) > _WIDEST else text, help=metric.help)
