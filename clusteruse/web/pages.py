"""The one list of pages, and what they share: the heading, notices, window and data quality."""

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import NamedTuple

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.query import Query
from clusteruse.questions.gpus.board import board
from clusteruse.questions.node_use import knows_nodes
from clusteruse.settings import Settings
from clusteruse.timeline import ACCOUNTING, MIXED, SNAPSHOTS
from clusteruse.timeline.snapshots import UNNAMED, SeriesName
from clusteruse.web import controls, expanders, job, live, mine, navigation, state, usage, view_as
from clusteruse.web.capacity import show_capacity
from clusteruse.web.compare import show_comparison
from clusteruse.web.explore.page import show_explore
from clusteruse.web.explore.question import is_together
from clusteruse.web.formatting import plain
from clusteruse.web.gpus.page import has_gpu_page, last_updated, show_gpus
from clusteruse.web.jobs import newest_record, show_jobs
from clusteruse.web.navigation import Entry, Section
from clusteruse.web.nodes import show_nodes
from clusteruse.web.now import page as now_page
from clusteruse.web.service.access import Visitor
from clusteruse.web.service.sign_out import show_sign_out
from clusteruse.web.widgets import release_downloads, warn
from clusteruse.windows import period_window

_STYLE = files("clusteruse.web").joinpath("page.css").read_text(encoding="utf-8")


class Held(NamedTuple):
    """What there is to show."""

    dataset: Dataset
    name: SeriesName  # the chosen series
    series: int  # how many there are to choose from
    demo: bool = False
    embedded: bool = False
    missing: str | None = None  # says so, if the link asked for another series

    @property
    def sources(self) -> list[str]:
        return self.dataset.sources_of(self.name)


class Page(NamedTuple):
    section: Section
    label: str
    available: Callable[[Held], object]  # a page is offered once there is data for it
    show: Callable[[Held], None] | None = None  # for a page that has data of its own
    # For a page over the series' timeline, which gets the window's controls.
    show_window: Callable[[state.Scope], None] | None = None
    title: Callable[[SeriesName], str] | None = None  # its label, if None
    about: Callable[[Held], str] | None = None  # the line under the title
    newest: Callable[[state.Scope], str] | None = None  # the same, over a timeline
    notice: Callable[[Held], str | None] = lambda _: None
    source: Callable[[], str] = lambda: MIXED
    from_samples: bool = False  # whether periods count back from the newest sample, if any
    filters: Callable[[Dataset], dict[str, list[str]]] = lambda _: {}
    has_report: bool = False
    of_all_clusters: bool = False  # and so is its report
    by_month: bool = False  # whether it picks a month of its own, in place of the window
    by_day: bool = True  # whether it offers the period of one day
    of_one_job: bool = False  # the logs' quality says nothing about such a page


def _show_now(held: Held) -> None:
    now_page.show_now(held.dataset, held.name, held.missing, demo=held.demo, embedded=held.embedded)


def _show_charges(scope: state.Scope) -> None:
    from clusteruse.web.charges import show_charges

    show_charges(scope)


def _show_planning(scope: state.Scope) -> None:
    from clusteruse.web.planning import show_planning

    show_planning(scope)


def _show_pilots(held: Held) -> None:
    from clusteruse.web.pilots import show_pilots

    show_pilots(held.dataset)


def _show_ranks(held: Held) -> None:
    from clusteruse.web.ranks import show_ranks

    show_ranks(held.dataset)


# In the order of the navigation. The first one with data is the front page.
PAGES = {
    "mine": Page(
        Section.OVERVIEW,
        "My usage",
        lambda held: (
            ACCOUNTING in held.sources and held.dataset.viewer and held.dataset.viewer.user
        ),
        show_window=mine.show_mine,
        about=lambda held: mine.about(held.dataset),
        source=lambda: ACCOUNTING,
        filters=mine.own_filter,
        has_report=True,
    ),
    "usage": Page(
        Section.OVERVIEW,
        "Usage",
        lambda held: held.sources,
        show_window=usage.show_usage,
        title=lambda name: f"{name.title} usage",
        newest=usage.newest,
        source=lambda: state.picked("source"),
        has_report=True,
    ),
    "now": Page(
        Section.OVERVIEW,
        "Now",
        lambda held: SNAPSHOTS in held.sources,
        _show_now,
        title=lambda name: f"{name.title} now",
        about=lambda held: now_page.about(held.dataset, held.name, embedded=held.embedded),
    ),
    "compare": Page(
        Section.OVERVIEW,
        "Side by side",
        lambda held: held.sources and held.series > 1,
        show_window=show_comparison,
        has_report=True,
        of_all_clusters=True,
    ),
    "capacity": Page(
        Section.CAPACITY,
        "Capacity",
        lambda held: held.sources,
        show_window=show_capacity,
        title=lambda name: f"{name.title} capacity",
        newest=usage.newest,
        from_samples=True,
        has_report=True,
    ),
    state.NODES_PAGE: Page(
        Section.CAPACITY,
        "Nodes",
        # A link learns there how to get what it needs.
        lambda held: (
            knows_nodes(held.dataset, held.name)
            or (held.sources and state.view().page == state.NODES_PAGE)
        ),
        show_window=show_nodes,
        title=lambda name: f"{name.title} nodes",
        newest=usage.newest,
    ),
    "planning": Page(
        Section.CAPACITY,
        "Planning",
        lambda held: held.sources and held.dataset.viewer is None,
        show_window=_show_planning,
        title=lambda name: f"{name.title} planning",
        about=lambda _: "Is the machine big enough, and what would more buy?",
        by_day=False,
    ),
    "jobs": Page(
        Section.JOBS,
        "Jobs",
        lambda held: ACCOUNTING in held.sources,
        show_window=show_jobs,
        title=lambda name: f"{name.title} jobs",
        newest=newest_record,
        source=lambda: ACCOUNTING,
        filters=lambda _: state.filters(),
        has_report=True,
    ),
    "charges": Page(
        Section.JOBS,
        "Charges",
        lambda held: (
            ACCOUNTING in held.sources
            and held.dataset.settings.rates
            and (not held.dataset.viewer or held.dataset.viewer.leads)
        ),
        show_window=_show_charges,
        title=lambda name: (
            "Charges" if state.picked("clusters") == "all" else f"{name.title} charges"
        ),
        about=lambda held: (
            f"What each {'of your accounts' if held.dataset.viewer else 'account'} is charged for "
            "a month, running jobs included"
        ),
        source=lambda: ACCOUNTING,
        by_month=True,
    ),
    state.JOB_PAGE: Page(
        Section.JOBS,
        "This job",
        lambda held: ACCOUNTING in held.sources and state.view().page == state.JOB_PAGE,
        lambda held: job.show_job(held.dataset, held.name),
        title=lambda _: job.title(),
    ),
    state.EXPLORE: Page(
        Section.EXPLORE,
        "Explore",
        lambda held: ACCOUNTING in held.sources,
        show_window=show_explore,
        title=lambda name: "Explore all clusters" if is_together() else f"Explore {name.title}",
        about=lambda _: "Any figure of the jobs, by any grouping. Hours include running jobs.",
        source=lambda: ACCOUNTING,
    ),
    "gpus": Page(
        Section.GPUS,
        "GPUs",
        lambda held: has_gpu_page(held.dataset),
        lambda held: show_gpus(held.dataset),
        title=lambda name: "GPUs" if name.cluster == UNNAMED else f"{name.cluster} GPUs",
        about=lambda held: last_updated(held.dataset),
        notice=lambda held: (
            now.outdated() if not held.demo and (now := board(held.dataset)) else None
        ),
    ),
    "pilots": Page(
        Section.PROFILES,
        "Pilots",
        lambda held: held.dataset.profiles.has_pilots,
        _show_pilots,
        about=lambda _: "Inside a pilot job: how well its tasks filled its cores",
        of_one_job=True,
    ),
    "ranks": Page(
        Section.PROFILES,
        "Ranks",
        lambda held: held.dataset.profiles.has_ranks,
        _show_ranks,
        about=lambda _: "Inside a training job: where its steps go, and who holds them up",
        of_one_job=True,
    ),
}


def has_own_page(dataset: Dataset) -> bool:
    """Whether some page has data that needs neither snapshots nor accounting."""
    held = Held(dataset, SeriesName(UNNAMED), 0)
    return any(page.show and page.available(held) for page in PAGES.values())


@live.surviving_damage()
def show_page(
    settings: Settings,
    visitor: Visitor,
    *,
    embedded: bool = False,
    demo: bool = False,
    unread: Sequence[str] = (),
) -> None:
    """`unread` tells of files in the default folder that did not keep the demo away."""
    state.take_edits()
    if not embedded:
        state.read_url()
    state.resolve_period()
    live.admit(view_as.acting(visitor, settings), settings)
    site = live.shared_site(controls.site_settings(settings))
    # Each part has a container that is always there. Streamlit knows an element by its position,
    # and would redraw the charts whenever a notice came or went above them.
    st.html(f"<style>{_STYLE}</style>")
    top = st.container(gap="small", key="graph_top")
    with top:
        bar = st.container(horizontal=True, vertical_alignment="center", key="graph_bar")
        sections = bar.container(width="content")
        bar.space("stretch")
        with bar:
            show_sign_out()
        dataset = live.wait_for(site)
    if dataset is None or (dataset.is_empty and not has_own_page(dataset)):
        if settings.clusters:
            with bar:
                controls.pick_series(settings, site.settings, dataset)
            state.drawing(None)
        live.explain_nothing(site, dataset)
        release_downloads()
        live.follow(site, dataset, None)
        if settings.clusters and not embedded:
            state.write_url()
        return
    with bar:
        name, series, missing = controls.pick_series(settings, site.settings, dataset)
        if view_as.may_view_as(visitor, settings):
            view_as.show_picker(dataset)
    held = Held(dataset, name, series, demo, embedded, missing)
    offered = {
        k: Entry(page.section, page.label) for k, page in PAGES.items() if page.available(held)
    }
    key = navigation.current_page(offered)
    with sections:
        navigation.show_sections(offered, key)
    with top, st.container(horizontal=True, vertical_alignment="center"):
        heading = st.container(gap="xxsmall", key="graph_heading")
        navigation.show_pages(offered, key)
    page = PAGES[key]
    if not embedded:
        heading.title(plain(page.title(name) if page.title else page.label), anchor=False)
    scope, fault = _scope(settings, held, page) if page.show_window else (None, None)
    followed = scope.timeline.snapshots if scope and not demo else None
    if line := page.newest(scope) if scope and page.newest else page.about and page.about(held):
        heading.markdown(line)
    with top:
        notices = [*live.notices(site, dataset, followed), page.notice(held), missing, fault]
        _show_notices([*notices, *unread], demo)
    if scope and not page.by_month:
        with controls.window_controls(scope.timeline, scope.window, by_day=page.by_day):
            if page.has_report:
                controls.report_button(scope, of_all=page.of_all_clusters)
    else:
        state.drawing(None)
    with st.container(key=f"graph_{key}_page"):
        if scope and page.show_window:
            page.show_window(scope)
        elif page.show:
            page.show(held)
    # A job's profile has it only where no other page would.
    has_lines = dataset.is_empty and (dataset.counts["lines"] or dataset.skipped)
    if (has_lines or not page.of_one_job) and not dataset.viewer:
        expanders.show_quality(dataset)
    release_downloads()
    live.follow(site, dataset, followed, scope.followed if scope else [])
    if not embedded:
        state.write_url(next(iter(offered)) if dataset.viewer else "usage")


def _scope(settings: Settings, held: Held, page: Page) -> tuple[state.Scope, str | None]:
    """The page's question, and what is wrong with the range that was asked for, if anything."""
    if not page.by_day:
        state.skip_single_day()
    source = page.source() if page.source() in held.sources else None
    timeline = held.dataset.timeline(held.name, source)
    window, fault = state.current_window(timeline)
    if page.from_samples and timeline.of_parts and window.includes_end and window.period:
        window = period_window(timeline.of_parts, window.period)
    query = Query(*held.name, source, window=window, where=page.filters(held.dataset))
    return state.Scope(settings, held.dataset, timeline, window, query), fault


def _show_notices(notices: list[str | None], demo: bool) -> None:
    if demo:
        own = "To see your own, run `clusteruse serve PATH`, or put logs in `log/clusteruse/`."
        st.info(
            "**Demo: a simulated cluster.** These figures are synthetic. "
            + (live.offer_to_collect() or own),
            icon=":material/science:",
        )
    for notice in filter(None, notices):
        warn(notice)
