"""The Jobs page: who used the cluster, and the job table that leads to each line in the logs."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl
import streamlit as st

from clusteruse import fields, words
from clusteruse.dataset import Dataset
from clusteruse.fields import DIMENSIONS, FILTERS, JOB_METRICS, MEASURES, job_metrics
from clusteruse.query import IS_REST, SHARE, Answer, Query
from clusteruse.questions import allocations, jobs
from clusteruse.render.charts import stack_view
from clusteruse.render.files import answer_table
from clusteruse.timeline.runs import Runs
from clusteruse.web import charts, live, state, widgets
from clusteruse.web.formatting import (
    bar,
    code,
    columns_of,
    length,
    number,
    show_answer,
    tile,
    tiles,
    zone_of,
)
from clusteruse.web.widgets import download, expander, file_name, pager, search_box, warn
from clusteruse.windows import Window, bar_edges, extent
from clusteruse.words import count
from plots import theme
from plots.distributions import histogram_document
from plots.panels import stack_panel

_STACKED, _RANKED, _WASTEFUL = len(theme.LAYERS), 10, 15
_STATE_COLORS = {
    "COMPLETED": theme.BLUE,
    "FAILED": theme.RED,
    "TIMEOUT": theme.ORANGE,
    "CANCELLED": theme.SKY,
    "OUT_OF_MEMORY": theme.PURPLE,
    "NODE_FAIL": theme.YELLOW,
}
_PAGE_ROWS = 50
_MOST_DOWNLOADED = 1_000_000
_SHOWN_CHARACTERS = 5000

_EXAMPLE = """[[allocations]]
account = "climate"
core_hours = 2_000_000
from = 2026-01-01
to = 2026-12-31"""


def show_jobs(scope: state.Scope) -> None:
    query, window = scope.query, scope.window
    _filters(scope.dataset.runs(query.cluster))
    runs = jobs.runs_for(scope.dataset, query)
    headline = jobs.ask_runs(runs, query.but(metrics=job_metrics("use")))
    with st.container():
        for note in jobs.runaway_notes(runs):
            warn(note)
    tiles([tile(headline, key) for key in headline.metrics])
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        measure = MEASURES[widgets.pick("measure", "Measure")]
        by = widgets.pick("by", "By")
    edges, bucket = bar_edges(window, runs.clock)
    bars = jobs.ask_runs(runs, query.but(metrics=(measure.key,), by=("bar", by), top=_STACKED))
    if not runs.jobs.recorded.issuperset(measure.needs):
        said = f"**{measure.label} are not recorded** in these logs"
    elif bars.frame.is_empty():
        said = f"**No {measure.label} match** in this window; {extent(runs)}"
    else:
        said = f"**{measure.label} in each {bucket}**, running jobs included"
    caption.caption(f"{said} · {zone_of(runs.clock)}")
    panel = stack_panel(f"{measure.label} by {DIMENSIONS[by].label.lower()}", _STACKED + 1, 360)
    message = stack_view(scope.timeline, window, edges, _layers(bars, len(edges) - 1))
    charts.show_timeline(scope, (panel,), message)
    _ranking(runs, query.but(by=(by,)), measure.key)
    with widgets.tabs("tab") as tab:
        _TABS[tab](scope, runs)


def newest_record(scope: state.Scope) -> str:
    runs = scope.dataset.runs(scope.query.cluster)
    now, said = runs.shared("unfinished", jobs.unfinished), []
    for phase, link in (("running", "on"), ("waiting", "for")):
        if how_many := now[f"{phase}_jobs"]:
            cores = now[f"{phase}_cores"]
            on = f" {link} {count(cores, 'core')}" if cores else ""
            said.append(f"**{count(how_many, 'job')}** {phase}{on}")
    time = words.minute(runs.clock.wall(runs.newest))
    unseen = "the logs hold finished jobs only, so the last hours may read low"
    return f"Newest record, {time}: {' · '.join(said) or unseen}"


def _filters(runs: Runs) -> None:
    grid = st.grid(len(FILTERS), min_column_width=150, gap="xsmall", key="graph_filters")
    for parameter, dimension in FILTERS.items():
        key = state.key_of(parameter)
        # A link's value that no run has stays, and matches nothing, rather than show everyone.
        options = [*jobs.values_of(runs, dimension.key), *st.session_state.get(key, [])]
        grid.multiselect(
            parameter.capitalize(),
            list(dict.fromkeys(options)),
            key=key,
            placeholder=f"All {parameter}",
            label_visibility="collapsed",
            select_all=False,
            persist_state="session",
        )


def _layers(bars: Answer, buckets: int) -> list[dict[str, object]]:
    """Each group's bars, with its colour."""
    (_, by), (measure,) = bars.dimensions.values(), bars.metrics
    groups = bars.frame.partition_by(by.key, IS_REST, as_dict=True)
    order = sorted(groups, key=lambda group: (*by.classes, group[0]).index(group[0]))
    fixed = _STATE_COLORS if by.key == "state" else {}
    taken = {fixed.get(name) for name, _ in order}
    free = (color for color in theme.LAYERS if color not in taken)
    return [
        {
            "label": name,
            "color": theme.GREY if is_rest else fixed.get(name) or next(free, theme.GREY),
            "values": pl.zeros(buckets, eager=True).scatter(*groups[name, is_rest]["bar", measure]),
        }
        for name, is_rest in order
    ]


def _ranking(runs: Runs, query: Query, measure: str) -> None:
    (by,), summed = query.by, [*(each.key for each in MEASURES.values()), "jobs"]
    metrics = tuple(dict.fromkeys([measure, *summed]))
    ranked = jobs.ask_runs(runs, query.but(metrics=metrics, top=_RANKED))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.container().markdown(f"##### Ranked by {DIMENSIONS[by].label.lower()}", anchors=False)
        name = file_name(f"clusteruse-by-{by}", runs.clock, ranked.window)
        download(
            "Download every figure", "csv", name, lambda: answer_table(jobs.ask_runs(runs, query))
        )
    share = {SHARE: bar("Share", help=f"Of all {JOB_METRICS[measure].label}")}
    show_answer(ranked, columns_of(ranked, by) | share | columns_of(ranked, *summed))


def _waits(scope: state.Scope, runs: Runs) -> None:
    if not runs.knows_waits:
        st.markdown("Waits are **not recorded**: these logs do not say when jobs were submitted.")
        return
    st.caption(fields.WAIT_METRICS["waits"].help)
    grid = st.grid(2, min_column_width=380, key="graph_waits")
    for by in ("queue", "size"):
        with grid.container():
            show_answer(jobs.waits(runs, scope.window, by))


def _histograms(scope: state.Scope, runs: Runs) -> None:
    st.caption(
        "Sizes and run times of the jobs that ended in this window; waits of those that started."
    )
    classed = [key for key, each in DIMENSIONS.items() if each.classes]
    grid = st.grid(len(classed), min_column_width=280, key="graph_histograms")
    for key in classed:
        counts = jobs.histogram(runs, scope.window, key)
        title = f"Jobs by {DIMENSIONS[key].label.lower()}"
        with grid.container():
            if any(counts.values()):
                charts.show_figure(histogram_document(title, counts), f"graph_histogram_{key}")
            else:
                st.markdown(f"**{title}**: not recorded for any job here.")


def _efficiency(scope: state.Scope, runs: Runs) -> None:
    query, figures = scope.query, job_metrics("efficiency")
    whole = jobs.ask_runs(runs, query.but(metrics=figures))
    tiles([tile(whole, key) for key in figures], "graph_efficiency")

    st.markdown("**Users by core-hours wasted**, with their efficiency")
    metrics = tuple(dict.fromkeys(["wasted_core_hours", "lost_core_hours", "core_hours", *figures]))
    users = jobs.ask_runs(runs, query.but(metrics=metrics, by=("user",), top=_WASTEFUL))
    show_answer(users, unknown="")

    st.markdown(f"**{JOB_METRICS['lost_core_hours'].label}**")
    states = jobs.ask_runs(runs, query.but(metrics=("core_hours", "jobs"), by=("state",)))
    lost = states.ranked(states.frame.height)
    lost = replace(lost, frame=lost.frame.filter(pl.col("state").is_in(fields.LOST_STATES)))
    if lost.frame.is_empty():
        st.markdown("None." if "state" in runs.jobs.recorded else "States are not recorded.")
        return
    share = {SHARE: bar("Share of all core-hours", theme.RED)}
    show_answer(lost, columns_of(lost, "state") | share | columns_of(lost, *lost.metrics))


def _allocations(scope: state.Scope, runs: Runs) -> None:
    dataset = scope.dataset
    if not allocations.spending(dataset, scope.query.cluster):
        st.markdown("No allocations are set. Add one for each account to `clusteruse.toml`:")
        st.code(_EXAMPLE, language="toml")
        return
    scope.followed.extend(live.other_clusters(scope.settings, dataset))
    answer = allocations.ask(dataset, scope.query, scope.followed)
    st.caption(
        "Core-hours over each allocation's own dates, running jobs included. The rate is that of "
        f"the last {allocations.RATE_DAYS} days in the records. {' '.join(answer.notes)}"
    )
    if answer.frame.is_empty():
        st.markdown("None of the chosen accounts has an allocation.")
        return
    first = columns_of(answer, "account", "spent_percent", bars=["spent_percent"])
    columns = first | {"outlook": "At the present rate"} | columns_of(answer) | first
    show_answer(answer, columns | {"dates": "Dates"}, unknown="")


def show_jobs_that_ran(dataset: Dataset, runs: Runs, window: Window) -> None:
    """The job table in an expander, which opens by itself on a zoom."""
    ran = runs.started()
    total = ran.listed(window).select(pl.len()).collect().item()
    zoomed = window.period is None
    key = "graph_ran_zoomed" if zoomed else "graph_ran"
    with expander(f"Jobs that ran in this window ({total:,})", key, opened=zoomed) as is_open:
        if is_open:
            _listing(dataset, ran, window)


def _listing(dataset: Dataset, runs: Runs, window: Window) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        hint = "Search id, name, user, account, queue or state"
        search = search_box("Search jobs", state.SEARCH, hint, 380)
        order = widgets.pick("order", "Order")
        rows = jobs.matching(runs, window, search or "")
        total = rows.select(pl.len()).collect().item()
        if 0 < total <= _MOST_DOWNLOADED:
            name = file_name("clusteruse-jobs", runs.clock, window)
            in_order = rows.sort("since", "file", "line")
            label = f"Download {count(total, 'job')}"
            download(label, "csv", name, lambda: jobs.run_table(runs, in_order))
    if not total:
        st.markdown("No job matches.")
        return
    place = st.empty()
    table = jobs.page_of(runs, rows, order, pager("graph_job_page", total, _PAGE_ROWS), _PAGE_ROWS)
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


_TABS: dict[str, Callable[[state.Scope, Runs], None]] = {
    "waits": _waits,
    "histograms": _histograms,
    "efficiency": _efficiency,
    "allocations": _allocations,
    "list": lambda scope, runs: _listing(scope.dataset, runs, scope.window),
}
