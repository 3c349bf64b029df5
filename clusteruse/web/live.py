"""The page's link to the Site: the first load, new lines, and notices about both."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import streamlit as st

from clusteruse.collect.sampling import installed_schedulers
from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.quality import unreadable, warnings
from clusteruse.questions.roster import missing_hosts, roster_of
from clusteruse.settings import Settings
from clusteruse.site import REFRESH_SECONDS, CacheDamaged
from clusteruse.timeline.snapshots import SeriesName, SnapshotTimeline
from clusteruse.web import expanders, state
from clusteruse.web.formatting import code, plain
from clusteruse.web.service.access import NOBODY, Visitor
from clusteruse.web.sites import SiteView, view_of
from clusteruse.web.widgets import warn
from clusteruse.words import format_roughly

_VISIT = "graph_visit"


def admit(visitor: Visitor, settings: Settings) -> None:
    """Say who is looking at this run of the page. Until then it is nobody."""
    st.session_state[_VISIT] = visitor, settings


def shared_site(own: Settings) -> SiteView:
    """Some logs, as the page's visitor may see them."""
    return view_of(own, *st.session_state.get(_VISIT, (NOBODY, own)))


def wait_for(site: SiteView) -> Dataset | None:
    """The data, with progress while it is first read. None if reading failed."""
    bar = st.empty()
    dataset = site.current(wait=0.5)
    while dataset is None and site.fault is None:
        bar.progress(site.progress, f"Reading logs: {site.progress:.0%}")
        dataset = site.current(wait=0.2)
    bar.empty()
    return dataset


@contextmanager
def surviving_damage() -> Iterator[None]:
    """Any question can find that the cache was damaged, which the next refresh repairs."""
    try:
        yield
    except CacheDamaged:
        warn("The cache was damaged while it was in use. The logs are being read again.")
        _redraw_after(time.monotonic() + REFRESH_SECONDS)


@st.fragment(run_every=REFRESH_SECONDS + 1)
def _redraw_after(moment: float) -> None:
    if time.monotonic() > moment:
        state.redraw()


def other_clusters(settings: Settings, own: Dataset) -> list[Dataset]:
    """The data of the other named clusters. One that has none is named in a warning."""
    others = [
        (each, wait_for(shared_site(each))) for each in settings.each_store if each != own.origin
    ]
    for each, dataset in others:
        if dataset is None or dataset.is_empty:
            warn(f"{each.cluster} is left out: it has no snapshots or accounting.")
    return [dataset for _, dataset in others if dataset and not dataset.is_empty]


def offer_to_collect() -> str | None:
    """The one command that reads this host's scheduler, if it has one."""
    if not (installed := installed_schedulers()):
        return None
    name, choice = {"slurm": "Slurm", "pbs": "PBS"}[installed[0]], f" --scheduler {installed[0]}"
    command = "clusteruse serve ~/usage --collect" + choice * (len(installed) > 1)
    return f"This host has {name}. To see its own cluster, run `{command}`."


def explain_nothing(site: SiteView, dataset: Dataset | None) -> None:
    if dataset is None:
        st.error(plain(f"The logs cannot be shown: {site.fault}"), icon=":material/error:")
        return
    if dataset.viewer:
        st.warning("**No logs found.**", icon=":material/search_off:")
        return
    places = "\n".join(f"- {code(place)}" for place in dataset.places())
    st.warning(f"**No logs found.** Looked in:\n{places}", icon=":material/search_off:")
    if offer := offer_to_collect():
        st.markdown(offer)
    st.markdown(
        "A log is a scheduler's job accounting, or has lines such as "
        "`2025-03-01 00:05, cpu_used=15906, cpu_total=33160`. "
        "`clusteruse collect` writes both. This page opens as soon as there is one."
    )
    if dataset.counts["lines"]:
        expanders.quality_details(dataset)
    else:
        expanders.show_skipped(dataset)


def notices(site: SiteView, dataset: Dataset | None, series: SnapshotTimeline | None) -> list[str]:
    notes = []
    if site.fault:
        notes.append(f"The logs could not be read again, so this is the last data: {site.fault}")
    if site.is_stuck:
        notes.append("Reading the logs is taking long. This is the last data that was read.")
    if dataset is None:
        return notes
    notes += unreadable(dataset) + warnings(dataset)
    if series and (age := series.staleness(series.clock.now())):
        newest = f"{series.clock.wall(series.newest):%Y-%m-%d %H:%M}"
        how = f"{format_roughly(age)} {'old' if age.total_seconds() > 0 else 'in the future'}"
        notes.append(f"Stale data: the newest sample, from {newest}, is {how}.")
        if series.clock.zone is None and abs(age).days < 1:
            notes[-1] += " If the logs keep another clock than this server, set timezone."
    return notes


def follow(
    site: SiteView,
    dataset: Dataset | None,
    series: SnapshotTimeline | None,
    others: Sequence[Dataset] = (),
) -> None:
    """Redraw the page when there is something new to show, and only then."""
    # Not the data itself, or a session that has gone quiet would hold it in memory.
    versions = {shared_site(each.origin): each.version for each in others}
    followed = versions | {site: dataset.version if dataset else None}
    shown = notices(site, dataset, series), _of_gpus(site, dataset)
    _watch(site, followed, shown, series.name if series else None)


def _of_gpus(site: SiteView, dataset: Dataset | None) -> object:
    """What changes the GPU page without any new line."""
    now, roster = (board(dataset), roster_of(dataset)) if dataset else (None, None)
    return now and now.outdated(), roster and (missing_hosts(roster, now), roster.fault)


@st.fragment(run_every=REFRESH_SECONDS + 1)
def _watch(
    site: SiteView, versions: dict[SiteView, int | None], shown: object, name: SeriesName | None
) -> None:
    for each, version in versions.items():
        if ((now := each.current()) and now.version) != version:
            state.redraw()
    dataset = site.current()
    series = dataset.sampled.get(name) if dataset and name else None
    if shown != (notices(site, dataset, series), _of_gpus(site, dataset)) or state.is_behind():
        state.redraw()
