"""The page's link to the store: the first load, new lines, and notices about both."""

import threading
from collections.abc import Sequence

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.quality import doubts
from clusteruse.questions.roster import missing_hosts
from clusteruse.questions.series import Series, SeriesName, sampled_names, series_of
from clusteruse.roster import roster_for
from clusteruse.settings import Settings
from clusteruse.site import REFRESH_SECONDS, Site
from clusteruse.web import links, state, tables
from clusteruse.web.formatting import code, plain
from clusteruse.words import format_roughly
from logparse.files.find import UNREADABLE

_stores: dict[Settings, Site] = {}
_lock = threading.Lock()


def shared_store(settings: Settings) -> Site:
    """One for all viewers of these logs."""
    with _lock:
        if settings not in _stores:
            _stores[settings] = Site(settings)
        return _stores[settings]


def wait_for(store: Site) -> Dataset | None:
    """The data, with progress while it is first read. None if reading failed."""
    bar = st.empty()
    dataset = store.current(wait=0.5)
    while dataset is None and store.fault is None:
        bar.progress(store.progress, f"Reading logs: {store.progress:.0%}")
        dataset = store.current(wait=0.2)
    bar.empty()
    return dataset


def explain_nothing(store: Site, dataset: Dataset | None) -> None:
    if dataset is None:
        st.error(plain(f"The logs cannot be shown: {store.fault}"), icon=":material/error:")
        return
    places = "\n".join(f"- {code(place)}" for place in dataset.places())
    st.warning(f"**No logs found.** Looked in:\n{places}", icon=":material/search_off:")
    st.markdown(
        "A log is a scheduler's job accounting, or has lines such as "
        "`2025-03-01 00:05, cpu_used=15906, cpu_total=33160`. "
        "`clusteruse collect` writes both. This page opens as soon as there is one."
    )
    if dataset.counts["lines"]:
        tables.quality_details(dataset)
    else:
        tables.show_skipped(dataset)


def notices(store: Site, dataset: Dataset | None, series: Series | None) -> list[str]:
    found = []
    if store.fault:
        found.append(f"The logs could not be read again, so this is the last data: {store.fault}")
    if store.is_stuck:
        found.append("Reading the logs is taking long. This is the last data that was read.")
    if dataset is None:
        return found
    for root in dataset.vanished:
        found.append(f"{root} has gone, or is empty. This is the last data read from it.")
    for listing in dataset.listings:
        if listing.fault:
            found.append(f"{listing.root} is left out: {listing.fault}.")
    if unreadable := [item for item in dataset.skipped if item.reason.startswith(UNREADABLE)]:
        more = f" (and {len(unreadable) - 1:,} more)" if unreadable[1:] else ""
        found.append(f"{unreadable[0].file}{more} is left out. It {unreadable[0].reason}.")
    found += doubts(dataset)
    if series and (age := series.staleness(series.clock.now())):
        newest = f"{series.clock.wall(series.newest):%Y-%m-%d %H:%M}"
        how = f"{format_roughly(age)} {'old' if age.total_seconds() > 0 else 'in the future'}"
        found.append(f"Stale data: the newest sample, from {newest}, is {how}.")
        if series.clock.zone is None and abs(age).days < 1:
            found[-1] += " If the logs keep another clock than this server, set timezone."
    return found


def follow(
    store: Site, dataset: Dataset | None, series: Series | None, others: Sequence[Dataset] = ()
) -> None:
    """Redraw the page when there is something new to show, and only then."""
    # Not the data itself, or a session that has gone quiet would hold it in memory.
    versions = {shared_store(each.origin): each.version for each in others}
    followed = versions | {store: dataset.version if dataset else None}
    shown = notices(store, dataset, series), _of_gpus(store, dataset)
    _watch(store, followed, shown, series.name if series else None)


def _of_gpus(store: Site, dataset: Dataset | None) -> object:
    """What changes the GPU page without any new line."""
    now, roster = board(dataset) if dataset else None, roster_for(store.settings)
    return now and now.outdated(), roster and missing_hosts(roster, now)


@st.fragment(run_every=REFRESH_SECONDS + 1)
def _watch(
    store: Site, versions: dict[Site, int | None], shown: object, name: SeriesName | None
) -> None:
    for each, version in versions.items():
        if ((now := each.current()) and now.version) != version:
            links.redraw()
    dataset = store.current()
    held = dataset and name in sampled_names(dataset)
    series = series_of(dataset, name) if dataset and name and held else None
    if shown != (notices(store, dataset, series), _of_gpus(store, dataset)) or state.is_behind():
        links.redraw()
