"""The tab of events. A click on one opens its window."""

import zlib
from datetime import datetime, timedelta

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.events import KINDS, described, events
from clusteruse.questions.capacity.report import nodes_of
from clusteruse.questions.series import Series
from clusteruse.web import choices, links, state
from clusteruse.web.formatting import length, number
from clusteruse.web.widgets import download, file_name, pager
from clusteruse.windows import Window

_PAGE_ROWS = 15
_CLICKS = "graph_event_clicks"


def show_events(dataset: Dataset, series: Series, window: Window) -> None:
    found, clock = events(series, window, dataset.settings), series.clock
    if found.is_empty():
        st.markdown("**No events in this window.** A longer period may have some.")
        return
    counts = dict(found["kind"].value_counts().iter_rows())
    with st.container(horizontal=True, vertical_alignment="center"):
        said = " · ".join(f"{KINDS[kind]} **{counts[kind]:,}**" for kind in KINDS if kind in counts)
        st.container(key="graph_event_counts").markdown(said)
        if len(counts) > 1:
            kind = choices.pick("events", "Kind", among=["all", *(k for k in KINDS if k in counts)])
            found = found if kind == "all" else found.filter(kind=kind)
        zoned = found.with_columns(clock.zoned(pl.col("start", "end")))
        name = file_name("clusteruse-events", clock, window)
        download("Download events", "csv", name, lambda: zoned)
    place = st.empty()
    rows = found.slice(pager("graph_event_page", found.height, _PAGE_ROWS), _PAGE_ROWS)
    details = [described(e | {"nodes": nodes_of(dataset, series, e)}) for e in rows.to_dicts()]
    seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
    shown = rows.select(
        pl.col("kind").replace_strict(KINDS).alias("Event"),
        clock.zoned(pl.col("start")).dt.strftime("%Y-%m-%d %H:%M").alias("Start"),
        length(pl.when(seconds > 0).then(seconds)).alias("Length"),
        pl.col("core_hours_lost").alias("Core-hours lost"),
        pl.col("core_hours_lost_in_window").alias("In this window"),
        pl.Series("Details", details),
    )
    hours = {name: number(name, shown[name]) for name in ("Core-hours lost", "In this window")}
    if shown["Core-hours lost"].equals(shown["In this window"]):
        shown = shown.drop("In this window")
    # A new table after each click and for other rows, or the selection would act again.
    clicks = st.session_state.get(_CLICKS, 0)
    identity = zlib.crc32("".join(shown["Event"] + shown["Start"]).encode())
    picked = place.dataframe(
        shown,
        hide_index=True,
        placeholder="",
        column_config=hours,
        height="content",
        key=f"graph_event_table_{identity}_{clicks}",
        on_select="rerun",
        selection_mode="single-cell",
    )
    st.caption("Ranked by core-hours lost. Click an event to open its window.")
    for row, _ in picked.selection.cells[:1]:
        state.set_range(clock, _around(rows["start"][row], rows["end"][row]))
        st.session_state[_CLICKS] = clicks + 1
        links.redraw()


def _around(start: datetime, end: datetime) -> Window:
    margin = max((end - start) / 4, timedelta(minutes=30)) if end > start else timedelta(days=1)
    start, end = (time.replace(second=0, microsecond=0) for time in (start - margin, end + margin))
    return Window(start, end)
