"""Keeps the screen current, and tells the browser at each beat that it is."""

import time
from importlib.resources import files
from urllib.parse import urlencode

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.web import live, state
from clusteruse.web.now import is_kiosk
from clusteruse.web.now.screen import screen_html, taken_at
from clusteruse.web.sites import SiteView

BEAT_SECONDS = 5
_SCRIPT, _STYLE = (
    files("clusteruse.web.now").joinpath(name).read_text(encoding="utf-8")
    for name in ("screen.js", "screen.css")
)
# Hidden and not left out, since Sign out must still notice an ended session.
_KIOSK_STYLE = """<style>
body:has(.st-key-graph_now) :not(.st-key-graph_now, .st-key-graph_now *) { visibility: hidden; }
body:has(.st-key-graph_now) [data-testid="stMain"] { overflow: hidden; }
.st-key-graph_now { visibility: visible; z-index: 1000100; }
</style>"""


def about(dataset: Dataset, name: SeriesName, *, embedded: bool) -> str:
    chosen = {"cluster": state.view().cluster, "queue": state.view().queue}
    query = urlencode({"page": "now", "kiosk": 1} | {k: v for k, v in chosen.items() if v})
    return f"As of {taken_at(dataset, name)}" + f" · [Wall screen](?{query})" * (not embedded)


def show_now(
    dataset: Dataset, name: SeriesName, missing: str | None, *, demo: bool, embedded: bool
) -> None:
    kiosk = not embedded and is_kiosk(st.query_params.to_dict())
    if kiosk:
        st.html(_KIOSK_STYLE)
    _beat(live.shared_site(dataset.origin), name, missing, demo, kiosk, embedded)


# It takes the Site and not the data, which a session that has gone quiet would hold in memory.
@st.fragment(run_every=BEAT_SECONDS)
def _beat(
    site: SiteView, name: SeriesName, missing: str | None, demo: bool, kiosk: bool, embedded: bool
) -> None:
    dataset = site.current()
    if dataset is None or name not in dataset.sampled:
        state.redraw()
        return
    # Without the page around it, the screen must carry the page's notices itself.
    notices = [each for each in (missing, *live.notices(site, dataset, None)) if each and kiosk]
    data = {
        "html": screen_html(dataset, name, notices, demo=demo, kiosk=kiosk),
        "beat": time.time(),  # so that no two are the same, and each reaches the script
        "seconds": BEAT_SECONDS,
        "reloads": not embedded,  # a host's page is not ours to reload
    }
    screen = st.components.v2.component("clusteruse_now", js=_SCRIPT, css=_STYLE)
    screen(key="graph_now", data=data)
