"""The widgets that choose the series, the window and what is charted.

No callback holds a Timeline. Streamlit keeps callbacks, and each would keep an old copy of it.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import key_label
from clusteruse.settings import Settings
from clusteruse.timeline.snapshots import UNNAMED, SeriesName
from clusteruse.web import components, state
from clusteruse.web.live import shared_site
from clusteruse.web.widgets import download_file, file_name
from clusteruse.windows import (
    PERIODS,
    TICK,
    Timed,
    Window,
    is_whole_days,
    period_window,
    widened,
)

MOST_EXTRA_CHARTS = 6
_ZOOM_OUT = 4
_RANGE_WIDTH = 380


def site_settings(settings: Settings) -> Settings:
    """The settings of the named cluster that the viewer chose, else of the usual or first one."""
    for cluster in (state.view().cluster, None):
        with suppress(InputError):
            return settings.pick(cluster)[0]
    return settings.each_store[0]


def pick_series(
    settings: Settings, own: Settings, dataset: Dataset | None
) -> tuple[SeriesName, int, str | None]:
    """The series, how many there are, and a notice if it is not the one that the link asked for.

    `dataset` is what `own`, one of the settings' stores, holds.
    """
    held = dataset.series if dataset else []
    held, chosen = held or [SeriesName(own.cluster or UNNAMED)], state.view()
    name = held[0]
    if dataset:
        with suppress(InputError):
            name = dataset.choose(chosen.cluster, chosen.queue)

    def in_full(name: SeriesName) -> SeriesName:
        return name._replace(cluster=own.full_name(name.cluster))

    shown = in_full(name)
    names = [
        offered
        for each in settings.each_store
        for offered in (
            map(in_full, held) if each == own else [SeriesName(each.cluster or UNNAMED)]
        )
    ]
    if len(titles := {name.title: name for name in names}) > 1:
        state.offering(titles)
        st.selectbox(
            "Cluster or queue",
            titles,
            index=list(titles).index(shown.title),
            key=state.widget_key("series", shown.title),
            label_visibility="collapsed",
            width=220,
        )
    # A named cluster that holds several opens on its first.
    is_any = not chosen.cluster or (own.is_named and chosen.cluster == own.cluster)
    cluster = shown.cluster if is_any or chosen.cluster == name.cluster else chosen.cluster
    asked = SeriesName(cluster or UNNAMED, chosen.queue or name.queue)
    notice = f"The logs hold no {asked.title}. This is {shown.title}." if asked != shown else None
    return name, len(titles), notice


def window_controls(series: Timed, window: Window, *, by_day: bool = True) -> DeltaGenerator:
    """Draw the period and range. Returns their row, which has room for more."""
    labels = {key: period.label for key, period in PERIODS.items()} | {state.CUSTOM: "Custom"}
    if not by_day:
        del labels["1d"]
    period = st.session_state[state.PERIOD]
    state.drawing((series.clock, window))
    row = st.container(horizontal=True, gap="xsmall", key="graph_window")
    with row:
        st.container(width="content", key=state.PERIOD).segmented_control(
            "Period",
            labels,
            default=period,
            format_func=labels.__getitem__,
            key=state.widget_key("period", period),
            on_change=state.take_edits,  # for a host that reads the period before it calls us
            required=True,
            label_visibility="collapsed",
            wrap=True,
        )
        components.mount("window", state.RANGE, _ends(series, window), width=_RANGE_WIDTH)
        st.button(
            "Zoom out",
            icon=":material/zoom_out:",
            key="graph_out",
            on_click=zooming_out(series, window),
            disabled=window.start <= series.first and window.end >= series.newest,
        )
        if period == state.CUSTOM:
            st.button(
                f"Back to {labels[state.view().home]}",
                icon=":material/undo:",
                key="graph_back",
                type="primary",
                on_click=state.go_home,
            )
    return row


def _ends(series: Timed, window: Window) -> dict[str, object]:
    wall = series.clock.wall

    def days(first: datetime, end: datetime) -> list[str]:
        return [wall(each).date().isoformat() for each in (first, max(first, end - TICK))]

    return {
        "from": words.minute(wall(window.start)),
        "to": words.minute(wall(window.end)),
        "days": days(*window.ends),
        "isWholeDays": is_whole_days(window, series.clock),
        "logged": days(series.first, series.end),
        "fault": state.range_fault(),
    }


def zooming_out(series: Timed, window: Window) -> Callable[[], None]:
    wider, clock = widened(window, series, _ZOOM_OUT), series.clock
    shows_all = wider.length >= period_window(series, "all").length

    def zoom_out() -> None:
        if shows_all:
            st.session_state[state.PERIOD] = "all"
        else:
            start, end = (t.replace(second=0, microsecond=0) for t in (wider.start, wider.end))
            state.set_range(clock, Window(start, end))

    return zoom_out


def report_button(scope: state.Scope, *, of_all: bool = False) -> None:
    """Download the page's question as a report. It does no work until it is clicked."""
    own, query, window = scope.dataset.origin, scope.query, scope.window
    others = [each for each in scope.settings.each_store if of_all and each != own]
    # Not the data itself: Streamlit keeps this function for minutes after its viewer has left.
    sites = [shared_site(each) for each in (own, *others)]

    def content() -> bytes:
        from clusteruse.questions.explore import ALL_CLUSTERS
        from clusteruse.render.report import make_report
        from clusteruse.render.report.cover import cover_of
        from clusteruse.render.report.subject import subject_of

        # A site that has had data never goes back to none.
        datasets = [now for site in sites if (now := site.current(wait=30))]
        asked = query.but(cluster=ALL_CLUSTERS, queue=None) if of_all else query
        given = datasets[0].settings.report
        try:
            cover = cover_of(given)
        except InputError as error:  # a logo that has gone should not cost a viewer the report
            logging.getLogger(__name__).warning("A report has no logo: %s", error)
            cover = cover_of(replace(given, logo=""))
        return make_report(subject_of(datasets, asked), window, cover).html.encode()

    name = f"{file_name('clusteruse-report', scope.timeline.clock, window)}.html"
    what = "for all clusters with their total" if of_all else "with any filters"
    about = f"This window, {what}, as one file to forward or print."
    download_file("Report", name, "text/html", content, icon="description", help=about)


def chart_options(others: list[str], has_nodes: bool) -> tuple[bool, list[str]]:
    """Whether to show node counts, and which of the `others` keys to chart."""
    nodes = has_nodes and st.toggle("Show node counts", key=state.NODES, persist_state="session")
    if not others:
        return nodes, []
    kept = [key for key in st.session_state.get(state.KEYS, []) if key in others]
    if kept[:MOST_EXTRA_CHARTS] != st.session_state.get(state.KEYS, []):
        st.session_state[state.KEYS] = kept[:MOST_EXTRA_CHARTS]
    extra = st.multiselect(
        "Chart other keys",
        others,
        format_func=key_label,
        key=state.KEYS,
        max_selections=MOST_EXTRA_CHARTS,
        placeholder="Chart other keys",
        label_visibility="collapsed",
        select_all=False,
        persist_state="session",
        width=250,
    )
    return nodes, extra
