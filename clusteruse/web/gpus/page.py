"""The GPU page."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.roster import absences
from clusteruse.roster import roster_for
from clusteruse.settings import Settings
from clusteruse.web import choices, state
from clusteruse.web.formatting import code, zone_of
from clusteruse.web.gpus.history import show_history
from clusteruse.web.gpus.idle import show_idle
from clusteruse.web.gpus.now import show_now
from clusteruse.web.gpus.roster import show_roster
from clusteruse.words import count


def has_gpu_page(settings: Settings, dataset: Dataset) -> bool:
    return dataset.has_gpus or roster_for(settings) is not None


def last_updated(dataset: Dataset) -> str:
    if (now := board(dataset)) is None:
        return "No GPU readings yet"
    oldest, newest = (f"{now.clock.wall(t):%Y-%m-%d %H:%M}" for t in (now.last_updated, now.newest))
    said = f"Last updated **{oldest}**"
    if stale := sum(server.stale for server in now.servers):
        said += f" ({count(stale, 'stale server')}; the newest reading is from {newest})"
    return f"{said} · {zone_of(now.clock)}"


def show_gpus(settings: Settings, dataset: Dataset) -> None:
    now, roster = board(dataset), roster_for(settings)
    if now is None:
        places = ", ".join(map(code, dataset.places()))
        st.caption(f"Looked in {places}. `clusteruse collect --gpus` records readings.")
        show_roster(settings, dataset)
        return
    views = [view for view in state.PICKS["view"] if view != "roster" or roster]
    with choices.tabs("view", views) as view:
        if view == "now":
            absent = absences(roster, now) if roster else []
            show_now(dataset, now, [a.host for a in absent if not (a.last_seen or a.fault)])
        elif view == "history":
            show_history(dataset)
        elif view == "idle":
            show_idle(dataset, now)
        else:
            show_roster(settings, dataset)
