"""The Usage page: how full the cluster is and has been."""

import streamlit as st

from clusteruse import words
from clusteruse.fields import USAGE_METRICS
from clusteruse.query import Answer
from clusteruse.questions import usage
from clusteruse.render.charts import chart_view
from clusteruse.timeline import ACCOUNTING, Timeline
from clusteruse.timeline.resample import Resampled, resample, step_for
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.web import charts, controls, expanders, state, widgets
from clusteruse.web.formatting import plain, tile, tiles, with_basis, zone_of
from clusteruse.web.job_table import show_jobs_that_ran
from clusteruse.web.jobs import newest_record
from clusteruse.windows import extent, months_in, title_of, window_before
from clusteruse.words import amount, count

HEADLINE = tuple(key for key in USAGE_METRICS if key != "cpu_total")


def show_usage(scope: state.Scope) -> None:
    dataset, timeline, window = scope.dataset, scope.timeline, scope.window
    sources = dataset.sources_of(timeline.name)
    now, before = show_headline(scope)
    with st.container(horizontal=True, vertical_alignment="center"):
        caption = st.container(key="graph_description")
        if len(sources) > 1:
            widgets.pick("source", "Drawn from")
        nodes, extra = controls.chart_options(
            charts.other_keys(timeline), charts.has_nodes(timeline)
        )
    panels = charts.panels_for(timeline, nodes, extra)
    keys = charts.charted_keys(panels)
    drawn = resample(timeline, window, step_for(timeline, window), keys)
    caption.caption(_description(timeline, drawn, now, before))
    message = chart_view(timeline, window, drawn, keys)
    charts.show_timeline(scope, panels, message)
    with st.container():
        if len(sources) > 1:
            st.markdown(_agreement(scope))
        if ACCOUNTING in sources:
            show_jobs_that_ran(dataset, dataset.runs(timeline.name.cluster), window)
    expanders.show_data(timeline, window, drawn)


def show_headline(scope: state.Scope) -> tuple[Answer, Answer]:
    """Draw the figures, each against the window before. Returns the two answers."""
    timeline = scope.timeline
    # Accounting knows cores, where snapshots know nodes.
    keys = usage.offered(
        timeline, (k for k in HEADLINE if k != "cpu_used" or not timeline.snapshots)
    )
    query = scope.query.but(metrics=tuple(dict.fromkeys([*keys, "coverage_percent"])))
    now = usage.ask_timeline(timeline, query)
    earlier = window_before(scope.window, timeline.clock)
    before = usage.ask_timeline(timeline, query.but(window=earlier))
    with st.container():
        for note in now.notes:
            if isinstance(note, words.Aside):
                st.caption(plain(note))
            else:
                st.info(plain(note), icon=":material/info:")
    shown = []
    for key in keys:
        change = now.change(key, before) if before.total["first"] else None
        figure = tile(now, key, "no comparison", "no data")
        if change:
            note = "coverage differs" if change.size is None else "no change" * (not change.size)
            figure = figure._replace(note=note, change=change.text or None)
        shown.append(with_basis(figure, now, key))
    tiles(shown)
    return now, before


def newest(scope: state.Scope) -> str:
    """How full the cluster is, whatever the window."""
    snapshots = scope.timeline.snapshots
    return _newest_sample(snapshots) if snapshots else newest_record(scope)


def _newest_sample(series: SnapshotTimeline) -> str:
    row = series.samples.row(-1, named=True)
    said = [
        text.format(**row)
        for keys, text in (
            (("cpu_used", "cpu_total"), "**{cpu_used:,.0f}** of {cpu_total:,.0f} cores in use"),
            (("jobs_running",), "jobs running **{jobs_running:,.0f}**"),
            (("jobs_queued",), "jobs queued **{jobs_queued:,.0f}**"),
            (("nodes_offline",), "nodes offline **{nodes_offline:,.0f}**"),
        )
        if all(row[key] is not None for key in keys)
    ]
    if row["cpu_used"] is None and row["cpu_percent"] is not None:
        said.insert(0, f"**{words.percent(row['cpu_percent'])}** of the cores in use")
    time = words.minute(series.clock.wall(series.newest))
    return f"Newest sample, {time}: {' · '.join(said) or '**no counts**'}"


def _description(timeline: Timeline, drawn: Resampled, now: Answer, before: Answer) -> str:
    zone = zone_of(timeline.clock)
    if now.total["first"] is None:
        return f"**{usage.nothing_in(timeline)}**; {extent(timeline)}. {zone}."
    bands = " with min–max bands" if drawn.step else ""
    parts = [f"**{drawn.resolution.capitalize()}**{bands}", zone]
    parts += usage.basis_in_words(timeline, now)
    if before.total["first"]:
        earlier = f"the {words.format_roughly(before.window.length)} before"
        if months_in(before.window, before.clock):
            earlier = title_of(before.window, before.clock)
        parts.append(f"Changes are against {earlier}")
    return " · ".join(parts)


def _agreement(scope: state.Scope) -> str:
    both = scope.dataset.timeline(scope.timeline.name)
    agreed = usage.agreement(both, scope.window)
    if agreed is None:
        said = "Snapshots and accounting share no time in this window, so they cannot be compared."
    elif not agreed.apart:
        every = f"all {agreed.samples:,} samples that both cover"
        every = every if agreed.samples > 1 else "the one sample"
        said = f"**Snapshots and accounting agree** on the cores in use, at {every}."
    else:
        said = (
            f"**Snapshots and accounting disagree by {words.percent(agreed.apart_percent)}**, "
            f"sample by sample. Over the {count(agreed.samples, 'sample')} that both cover, "
            f"snapshots give {amount(agreed.sampled)} core-hours and accounting "
            f"{amount(agreed.accounted)}."
        )
    if both.accounting and both.accounting.runs.clock != both.clock:
        said += " One has its times in UTC and the other as logged: set `timezone`."
    return said
