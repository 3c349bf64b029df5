"""What every page has: the heading, notices and window above it, and data quality below."""

from collections.abc import Sequence

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.quality import caveats, runaways
from clusteruse.questions.series import UNNAMED, Series, SeriesName
from clusteruse.questions.sources import ACCOUNTING, SNAPSHOTS, source_for, sources_of
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.web import choices, controls, links, live, state, tables
from clusteruse.web.capacity.page import show_capacity
from clusteruse.web.compare import every_dataset, show_comparison
from clusteruse.web.formatting import plain
from clusteruse.web.gpus.page import has_gpu_page, last_updated, show_gpus
from clusteruse.web.headline import newest_record, newest_sample
from clusteruse.web.jobs.page import show_jobs
from clusteruse.web.report import report_button
from clusteruse.web.usage import show_usage
from clusteruse.web.widgets import warn
from logparse.files.find import Skipped

_ABOUT = {
    "pilots": "Inside a pilot job: how well its tasks filled its cores",
    "ranks": "Inside a training job: where its steps go, and who holds them up",
}


def show_page(
    settings: Settings,
    *,
    embedded: bool = False,
    demo: bool = False,
    passed_over: Sequence[Skipped] = (),
) -> None:
    """`passed_over` are files in the default folder that did not keep the demo away."""
    state.take_edits()
    if not embedded:
        links.read_url()
    state.settle_period()
    store = live.shared_store(controls.store_settings(settings))
    # Each part has a container that is always there. Streamlit knows an element by its position,
    # and would redraw the charts whenever a notice came or went above them.
    top = st.container(gap="small")
    with top:
        dataset = live.wait_for(store)
    own = own_pages(store.settings, dataset) if dataset else []
    if dataset is None or (dataset.is_empty and not own):
        if settings.clusters:
            controls.pick_series(settings, store.settings, dataset)
            state.drawing(None)
        live.explain_nothing(store, dataset)
        live.follow(store, dataset, None)
        if settings.clusters and not embedded:
            links.write_url()
        return
    with top, st.container(horizontal=True, vertical_alignment="bottom"):
        heading = st.container(gap="xxsmall", key="graph_heading")
        name, choices, missing = controls.pick_series(settings, store.settings, dataset)
        sources = sources_of(dataset, name)
        page = _pick_page(sources, own, choices)
    if not embedded:
        heading.title(plain(_title(page, name)), anchor=False)
    if page in own:
        state.drawing(None)
        now = board(dataset) if page == "gpus" and not demo else None
        heading.markdown(last_updated(dataset) if page == "gpus" else _ABOUT[page])
        with top:
            remarks = [*live.notices(store, dataset, None), now.outdated() if now else None]
            _show_notices([*remarks, missing], demo, passed_over)
        with st.container(key=f"graph_{page}_page"):
            _show_own(page, store.settings, dataset)
        # It is about the logs, so a job's profile has it only where no other page would.
        unseen = dataset.is_empty and (dataset.counts["lines"] or dataset.skipped)
        if page == "gpus" or unseen:
            tables.show_quality(dataset)
        _finish(store, dataset, None, [], embedded)
        return
    with top:
        rebuild = page == "jobs" or (page == "usage" and state.picked("source") == ACCOUNTING)
        series = source_for(
            dataset, name, ACCOUNTING if rebuild and ACCOUNTING in sources else None
        )
        sampled = series if isinstance(series, Series) else None
        if page != "compare":
            heading.markdown(
                newest_sample(series) if isinstance(series, Series) else newest_record(series.runs)
            )
        followed = None if demo else sampled
        window, fault = state.current_window(series)
        remarks = [*live.notices(store, dataset, followed), *([] if sampled else runaways(dataset))]
        _show_notices([*remarks, missing, fault], demo, passed_over)
        for caveat in caveats(series, window) if page == "usage" else []:
            st.info(plain(caveat), icon=":material/info:")
    with controls.window_controls(series, window):
        if page != "compare":
            report_button(dataset, series, window)
    others = []
    with st.container(key=f"graph_{page}_page"):
        if page == "jobs" and not isinstance(series, Series):
            show_jobs(dataset, series, window)
        elif page == "capacity" and isinstance(series, Series):
            show_capacity(dataset, series, window)
        elif page == "compare":
            others = every_dataset(settings)
            show_comparison(others, series, window)
        else:
            show_usage(dataset, series, window)
    tables.show_quality(dataset)
    _finish(store, dataset, followed, others, embedded)


def _show_notices(notices: list[str | None], demo: bool, passed_over: Sequence[Skipped]) -> None:
    if demo:
        st.info(
            "**Demo: a simulated cluster.** These figures are synthetic. To see your own, run "
            "`clusteruse serve PATH`, or put logs in `log/clusteruse/`.",
            icon=":material/science:",
        )
    unread = [f"{file} is no log: {reason}" for file, reason in passed_over[:3]]
    for notice in filter(None, [*notices, *unread]):
        warn(notice)


def _finish(
    store: Site, dataset: Dataset, followed: Series | None, others: list[Dataset], embedded: bool
) -> None:
    live.follow(store, dataset, followed, others)
    if not embedded:
        links.write_url()


def own_pages(settings: Settings, dataset: Dataset) -> list[str]:
    """Those with data that need neither snapshots nor accounting."""
    has_data = {
        "gpus": has_gpu_page(settings, dataset),
        "pilots": dataset.profiles.has_pilots,
        "ranks": dataset.profiles.has_ranks,
    }
    return [page for page, there in has_data.items() if there]


def _show_own(page: str, settings: Settings, dataset: Dataset) -> None:
    if page == "gpus":
        show_gpus(settings, dataset)
    elif page == "pilots":
        from clusteruse.web.pilots import show_pilots

        show_pilots(dataset)
    else:
        from clusteruse.web.ranks import show_ranks

        show_ranks(dataset)


def _pick_page(sources: list[str], own: list[str], series: int) -> str:
    """A page is offered once there is data for it."""
    has_data = {
        "usage": sources,
        "capacity": SNAPSHOTS in sources,
        "jobs": ACCOUNTING in sources,
        "compare": sources and series > 1,
    }
    offered = [page for page in state.PICKS["page"] if page in own or has_data.get(page)]
    if not sources and len(offered) == 1:
        return offered[0]
    return choices.pick("page", "Page", "large", offered)


def _title(page: str, name: SeriesName) -> str:
    label = state.PICKS["page"][page]
    if page == "gpus":
        return label if name.cluster == UNNAMED else f"{name.cluster} {label}"
    return label if page in ("compare", *_ABOUT) else f"{name.title} {page}"
