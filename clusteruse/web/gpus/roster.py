"""The roster's part of the GPU page."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.roster import (
    AMBIGUOUS,
    MISSING,
    REPORTING,
    Absence,
    absences,
    model_table,
)
from clusteruse.roster import Roster, roster_for
from clusteruse.settings import Settings
from clusteruse.web.formatting import number, percent, plain, show_table
from clusteruse.web.widgets import warn
from clusteruse.words import count

_EVERY_SECONDS = 5
_MOST_ABSENCES = 12
_STATES = {REPORTING: "Reporting", MISSING: "Missing", AMBIGUOUS: "Several match"}
_TIER = "graph_roster_tier"


@st.fragment(run_every=_EVERY_SECONDS)
def show_roster(settings: Settings, dataset: Dataset) -> None:
    """Shows nothing while there is no roster."""
    if (roster := roster_for(settings)) is None:
        return
    with st.container(key="graph_roster"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            heading = st.container(gap=None)
            tier = _pick_tier(roster)
            if st.button("Reload", icon=":material/refresh:", key="graph_roster_reload"):
                ok, _ = roster.load()
                st.toast(f"Loaded {roster.counts}" if ok else "The roster was not loaded")
        heading.subheader("Roster", anchor=False)
        if roster.loaded_at:
            heading.caption(plain(f"{roster.counts} in {roster.path.name}"))
        now = board(dataset)
        with st.container():  # always there, so that the table keeps its place
            if fault := roster.fault:
                kept = " This is the last good roster." if roster.loaded_at else ""
                st.error(plain(f"{fault}.{kept}"), icon=":material/error:")
            elif slips := roster.warnings:  # beside a fault, their lines would be an older file's
                warn(*slips)
            if absent := absences(roster, now):
                warn(_missing(absent))
        table = model_table(roster, now, tier)
        if table.height:
            shown = table.with_columns(
                table["state"].replace(_STATES), table["tiers"].list.join(", ")
            )
            show_table(shown, _columns(), unknown="")
            st.caption("Load, memory and GPUs are the whole host's. An empty cell is unknown.")


def _pick_tier(roster: Roster) -> str | None:
    tiers = list(roster.tiers)
    if st.session_state.get(_TIER) not in tiers:  # an edit may have taken it away
        st.session_state[_TIER] = None
    if not tiers:
        return None
    return st.selectbox(
        "Tier",
        tiers,
        index=None,
        placeholder="All tiers",
        label_visibility="collapsed",
        key=_TIER,
        width=170,
    )


def _missing(absent: list[Absence]) -> str:
    def told(absence: Absence) -> str:
        seen = f"last seen {absence.last_seen:%Y-%m-%d %H:%M}" if absence.last_seen else None
        return f"{absence.host} ({'; '.join(filter(None, [absence.fault, seen])) or 'no readings'})"

    # Beyond a few, names alone.
    named = [*map(told, absent[:_MOST_ABSENCES]), *(each.host for each in absent[_MOST_ABSENCES:])]
    return f"{count(len(absent), 'host')} missing: {', '.join(named)}"


def _columns() -> dict[str, object]:
    return {
        "label": "Model",
        "host": "Host",
        "state": "State",
        "util_pct": percent("Load"),
        "mem_pct": percent("Memory"),
        "gpus": number("GPUs"),
        "free": number("Free"),
        "max_concurrent": number("Concurrency"),
        "context": number("Context"),
        "tiers": "Tiers",
    }
