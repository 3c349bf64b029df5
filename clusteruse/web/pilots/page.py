"""Which session and pilot to look at, and how well they were filled."""

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.questions.pilots.kept import Opened, opened, session_lines, shelf_of
from clusteruse.questions.pilots.notes import verdict
from clusteruse.questions.pilots.shelf import Shelf
from clusteruse.web import choices, state
from clusteruse.web.formatting import bar, length, number, percent, plain, show_table
from clusteruse.web.pilots import charts, figures
from clusteruse.web.widgets import expander, paged, pager, show_notes, warn
from clusteruse.windows import Clock
from clusteruse.words import count
from logparse.pilots.model import Problem

_ALL = "all"
_LISTED = 8


def show_pilots(dataset: Dataset) -> None:
    try:
        with st.spinner("Looking for sessions"):
            shelf = shelf_of(dataset)
    except InputError as error:
        st.error(plain(str(error)), icon=":material/error:")
        return
    unlisted = shelf.problems + ([] if dataset.settings.anonymize else shelf.faults)
    if not shelf.sources:
        st.markdown("**No session could be read.** It takes its JSON or its `.prof` files.")
        _problems(unlisted, 0)
        return
    ids = sorted(shelf.sources, key=lambda each: -shelf.sources[each].modified)
    listing = st.container() if len(ids) > 1 else None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        session = choices.choose("session", "Session", ids, width=400)
        with st.spinner("Reading the session"):
            found = opened(shelf, session)
        pilot = _choose_pilot(found)
    if state.text("session") not in ("", session):
        warn("The link names a session that is not here.")
    course = found.course(pilot)
    figures.show_headline(course)
    st.markdown(f"**{verdict(course.usages)}**")
    show_notes(found.notes, "graph_pilot_notes")
    if found.session.first is not None:
        with choices.tabs("inside") as tab:
            if tab == "durations":
                figures.show_durations(course)
            else:
                charts.show_chart(course, tab)
            if tab == "busy":
                figures.show_core_time(course)
            elif tab == "tasks":
                figures.offer_tasks(shelf, session, pilot)
    _problems(unlisted + found.session.problems, found.session.unlisted)
    if listing:  # last, so that reading the others does not hold up this one
        with listing:
            _list(shelf, ids, Clock(dataset.settings.timezone or "UTC"))


def _choose_pilot(found: Opened) -> str | None:
    ids = found.session.pilots["uid"].to_list()
    if len(ids) < 2:
        return None
    labels = {_ALL: f"All {len(ids):,} pilots"} | {uid: uid for uid in ids if uid != _ALL}
    chosen = choices.choose("pilot", "Pilot", labels, width=200)
    return None if chosen == _ALL else chosen


def _list(shelf: Shelf, ids: list[str], clock: Clock) -> None:
    with expander(count(len(ids), "session"), "graph_sessions", opened=True) as is_open:
        if not is_open:
            return
        place = st.container()
        first = pager("graph_sessions_page", len(ids), _LISTED)
        with place:
            with st.spinner("Reading sessions"):
                lines = session_lines(shelf, ids[first : first + _LISTED])
            began = clock.walls((lines["t_0"] * 1e6).cast(pl.Int64).cast(pl.Datetime("us")))
            # A bar leaves what is unknown blank, which reads as nought.
            label, gaps = "Core utilization", lines["utilization"].has_nulls()
            columns = {
                "session": "Session",
                "utilization": percent(label, 1) if gaps else bar(label),
                "resource": "Resource",
                "t_0": f"Began ({clock.label})",
                "span_s": st.column_config.TextColumn("Lasted", alignment="right"),
                "pilots": number("Pilots"),
                "tasks": number("Tasks"),
            }
            days, lasted = began.dt.strftime("%Y-%m-%d %H:%M"), length(pl.col("span_s"))
            show_table(lines.with_columns(t_0=days, span_s=lasted), columns)


def _problems(problems: list[Problem], unlisted: int) -> None:
    if not problems:
        return
    label = f"Lines and files that could not be used ({len(problems) + unlisted:,})"
    with expander(label, "graph_pilot_problems") as is_open:
        if is_open:
            table = pl.DataFrame(
                problems, {"File": pl.String, "Line": pl.Int64, "Reason": pl.String}, orient="row"
            )
            paged("graph_pilot_problems_page", table.height, table.slice)
