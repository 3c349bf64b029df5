"""The Jobs page: who used the cluster, and the job table that leads to each line in the logs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl
import streamlit as st

from clusteruse import fields, words
from clusteruse.fields import DIMENSIONS, FILTERS, JOB_METRICS, MEASURES, Dimension, job_metrics
from clusteruse.query import SHARE, Query
from clusteruse.questions import allocations, jobs
from clusteruse.render.charts import stack_view
from clusteruse.render.files import answer_table
from clusteruse.timeline.runs import Runs
from clusteruse.web import charts, state, waste, widgets
from clusteruse.web.allocations import show_allocations
from clusteruse.web.formatting import plain, tile, tiles, zone_of
from clusteruse.web.job_table import search_box, show_job_table
from clusteruse.web.table import Found, bar, columns_of, show_answer, titled
from clusteruse.web.widgets import download, file_name
from clusteruse.windows import bar_edges, extent
from clusteruse.words import count
from plots import theme
from plots.distributions import histogram_document
from plots.panels import stack_panel

_STACKED, _RANKED = len(theme.LAYERS), 10
_WASTE = (*job_metrics("efficiency"), "lost_core_hours")


def show_jobs(scope: state.Scope) -> None:
    query, window = scope.query, scope.window
    search = _filters(scope.dataset.runs(query.cluster))
    runs = jobs.runs_for(scope.dataset, query)
    if search.strip():  # no figure follows it, so none is shown beside it
        show_job_table(scope.dataset, runs, window, search)
        return
    headline = jobs.ask_runs(runs, query.but(metrics=jobs.offered(runs, job_metrics("use"))))
    with st.container():
        widgets.show_notes(
            [*jobs.runaway_notes(runs), *jobs.of_others(scope.dataset, query.but(by=("user",)))],
            "graph_notes",
        )
    tiles([tile(headline, key) for key in headline.metrics])
    by, measure = show_stack(scope, runs)
    _ranking(runs, query.but(by=(by,)), measure)
    lacks = {
        "waits": not runs.knows_waits,
        "efficiency": not jobs.offered(runs, _WASTE),
        "waste": not waste.has_waste(scope),
        "allocations": state.picked("tab") != "allocations"  # a link learns how to set some
        and not allocations.spending(scope.dataset, query.cluster),
    }
    with widgets.tabs("tab", [tab for tab in _TABS if not lacks.get(tab)]) as tab:
        _TABS[tab](scope, runs)


def show_stack(scope: state.Scope, runs: Runs, key: str | None = None) -> tuple[str, str]:
    """Hours over time, by one dimension or the viewer's choice. Returns it and the metric."""
    query, window, dimensions = scope.query, scope.window, scope.dataset.dimensions
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        measures = [name for name, each in MEASURES.items() if jobs.offered(runs, [each.key])]
        measure = MEASURES[_pick("measure", "Measure", measures)]
        by = dimensions[key] if key else _pick_dimension(dimensions, runs)
    edges, bucket = bar_edges(window, runs.clock)
    bars = jobs.ask_runs(runs, query.but(metrics=(measure.key,), by=("bar", by.key), top=_STACKED))
    if not runs.jobs.recorded.issuperset(measure.needs):
        said = f"**{measure.label} are not recorded** in these logs"
    elif bars.frame.is_empty():
        said = f"**No {measure.label} match** in this window; {extent(runs)}"
    else:
        said = f"**{measure.label} in each {bucket}**, running jobs included"
    caption.caption(f"{said} · {zone_of(runs.clock)}")
    panel = stack_panel(f"{measure.label} by {words.within_prose(by.label)}", _STACKED + 1, 360)
    message = stack_view(scope.timeline, window, edges, charts.layers_of(bars, len(edges) - 1))
    charts.show_timeline(scope, (panel,), message)
    return by.key, measure.key


def _pick(parameter: str, label: str, among: Sequence[str]) -> str:
    """One value is no choice. With none, the page says that the first is not recorded."""
    if len(among) > 1:
        return widgets.pick(parameter, label, among)
    return next(iter(among or state.PICKS[parameter]))


def _pick_dimension(dimensions: Mapping[str, Dimension], runs: Runs) -> Dimension:
    ranked = jobs.offered(runs, (key for key, each in dimensions.items() if each.ranked))
    labels = {key: dimensions[key].label for key in ranked}
    return dimensions[widgets.one_of("by", "By", labels) if labels else "user"]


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


def _filters(runs: Runs) -> str:
    """Returns the words of the job search, which stands first among them."""
    grid = st.grid(len(FILTERS) + 1, min_column_width=150, gap="xsmall", key="graph_filters")
    with grid:
        search = search_box("Find a job", "stretch")
    for parameter, dimension in FILTERS.items():
        key = state.key_of(parameter)
        if not (jobs.offered(runs, [dimension.key]) or st.session_state.get(key)):
            continue
        # A link's value that no run has stays, and matches nothing, rather than show everyone.
        options = [*jobs.values_of(runs, dimension.key), *st.session_state.get(key, [])]
        grid.multiselect(
            parameter.capitalize(),
            list(dict.fromkeys(options)),
            format_func=jobs.dimension(runs, dimension.key).text,
            key=key,
            placeholder=f"All {parameter}",
            label_visibility="collapsed",
            select_all=False,
            persist_state="session",
        )
    return search


def _ranking(runs: Runs, query: Query, measure: str) -> None:
    (by,) = query.by
    summed = jobs.offered(runs, [*(each.key for each in MEASURES.values()), "jobs"])
    metrics = tuple(dict.fromkeys([measure, *summed]))
    ranked = jobs.ask_runs(runs, query.but(metrics=metrics)).ranked()

    def downloads(found: Found) -> None:
        def every_figure() -> pl.DataFrame:
            names = found().select(name=by)
            return names.join(
                answer_table(jobs.ask_runs(runs, query)), "name", maintain_order="left"
            )

        name = file_name(f"clusteruse-by-{by}", runs.clock, ranked.window)
        download("Download every figure", "csv", name, every_figure)

    share = {SHARE: bar("Share", help=f"Of all {JOB_METRICS[measure].label}")}
    columns = columns_of(ranked, by) | share | columns_of(ranked, *summed)
    heading = titled(plain(f"Ranked by {words.within_prose(ranked.dimensions[by].label)}"))
    show_answer("Ranking", ranked, columns, heading=heading, downloads=downloads, page_rows=_RANKED)


def _waits(scope: state.Scope, runs: Runs) -> None:
    st.caption(fields.WAIT_METRICS["waits"].help)
    grid = st.grid(2, min_column_width=380, key="graph_waits")
    for by in jobs.offered(runs, ("queue", "size")) or ("run_time",):
        with grid.container():
            show_answer(f"Waits by {by}", jobs.waits(runs, scope.window, by))


def _histograms(scope: state.Scope, runs: Runs) -> None:
    st.caption(
        "Sizes and run times of the jobs that ended in this window; waits of those that started."
    )
    classed = jobs.offered(runs, (key for key, each in DIMENSIONS.items() if each.classes))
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
    query = scope.query
    if figures := jobs.offered(runs, job_metrics("efficiency")):
        whole = jobs.ask_runs(runs, query.but(metrics=figures))
        tiles([tile(whole, key) for key in figures], "graph_efficiency")
        if whole.total.get("wasted_core_hours") is not None and jobs.offered(runs, ["user"]):
            keys = dict.fromkeys(["wasted_core_hours", "lost_core_hours", "core_hours", *figures])
            users = jobs.ask_runs(runs, query.but(metrics=jobs.offered(runs, keys), by=("user",)))
            title = "Users by core-hours wasted"
            show_answer(title, users.ranked(), unknown="", heading=titled(title))
    if not jobs.offered(runs, ["lost_core_hours"]):
        return

    titled(JOB_METRICS["lost_core_hours"].label)()
    states = jobs.ask_runs(runs, query.but(metrics=("core_hours", "jobs"), by=("state",)))
    lost = states.ranked()
    lost = replace(lost, frame=lost.frame.filter(pl.col("state").is_in(fields.LOST_STATES)))
    if lost.frame.is_empty():
        st.markdown("None.")
        return
    share = {SHARE: bar("Share of all core-hours", theme.RED)}
    show_answer(
        "Failures", lost, columns_of(lost, "state") | share | columns_of(lost, *lost.metrics)
    )


_TABS: dict[str, Callable[[state.Scope, Runs], None]] = {
    "waits": _waits,
    "histograms": _histograms,
    "efficiency": _efficiency,
    "waste": lambda scope, _: waste.show_waste(scope),
    "allocations": lambda scope, _: show_allocations(scope),
    "list": lambda scope, runs: show_job_table(scope.dataset, runs, scope.window, ""),
}
