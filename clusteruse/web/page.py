"""What every page has: the heading, notices and window above it, and data quality below."""

from collections.abc import Sequence

import streamlit as st

from clusteruse.analysis.quality import caveats, runaways
from clusteruse.analysis.series import Series
from clusteruse.analysis.sources import ACCOUNTING, SNAPSHOTS, source_for, sources_of
from clusteruse.store import Store
from clusteruse.web import controls, links, live, picks, state, tables
from clusteruse.web.headline import newest_record, newest_sample
from clusteruse.web.jobs.page import show_jobs
from clusteruse.web.text import plain
from clusteruse.web.usage import show_usage
from logparse.find import Skipped


def show_page(
    store: Store, *, embedded: bool = False, demo: bool = False, passed_over: Sequence[Skipped] = ()
) -> None:
    """`passed_over` are files in the default folder that did not keep the demo away."""
    state.take_edits()
    if not embedded:
        links.read_url()
    state.settle_period()
    # Each part has a container that is always there. Streamlit knows an element by its position,
    # and would redraw the charts whenever a notice came or went above them.
    top = st.container(gap="small")
    with top:
        dataset = live.wait_for(store)
    if dataset is None or dataset.is_empty:
        live.explain_nothing(store, dataset)
        live.follow(store, dataset, None)
        return
    with top:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            heading = st.container(gap="xxsmall", key="graph_heading")
            name, missing = controls.pick_series(dataset)
            sources, page = sources_of(dataset, name), "usage"
            if ACCOUNTING in sources:
                page = picks.pick("page", "Page", size="large")
        rebuild = page == "jobs" or state.picked("source") == ACCOUNTING or SNAPSHOTS not in sources
        series = source_for(
            dataset, name, ACCOUNTING if rebuild and ACCOUNTING in sources else None
        )
        if not embedded:
            heading.title(plain(f"{name.title} {page}"), anchor=False)
        sampled = series if isinstance(series, Series) else None
        heading.markdown(
            newest_sample(series) if isinstance(series, Series) else newest_record(series.runs)
        )
        followed = None if demo else sampled
        notices = live.notices(store, dataset, followed)
        if demo:
            st.info(
                "**Demo: a simulated cluster.** These figures are synthetic. To see your own, run "
                "`clusteruse serve PATH`, or put logs in `log/clusteruse/`.",
                icon=":material/science:",
            )
        notices += [f"{file} is no log: {reason}" for file, reason in passed_over[:3]]
        window, fault = state.current_window(series)
        notices += [] if sampled else runaways(dataset)
        for notice in filter(None, [*notices, missing, fault]):
            st.warning(plain(notice), icon=":material/warning:")
        for caveat in caveats(series, window) if page == "usage" else []:
            st.info(plain(caveat), icon=":material/info:")
    controls.window_controls(series, window)
    with st.container(key=f"graph_{page}_page"):
        if page == "jobs" and not isinstance(series, Series):
            show_jobs(dataset, series, window)
        else:
            show_usage(dataset, series, window)
    tables.show_quality(dataset)
    live.follow(store, dataset, followed)
    if not embedded:
        links.write_url()
