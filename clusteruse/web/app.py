"""The whole app, for `clusteruse serve` and `streamlit run dash.py`."""

import streamlit as st

from clusteruse.demo import demo_settings
from clusteruse.errors import InputError
from clusteruse.questions.quality import unread_files
from clusteruse.settings import Settings, load_settings
from clusteruse.web import live
from clusteruse.web.formatting import plain
from clusteruse.web.pages import has_own_page, show_page
from clusteruse.web.service.access import refuse_without_gate, visitor_of

# Not a Material icon, which Streamlit would have the browser fetch from Google.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="#1f7fd1">
<path d="M1 9h4v6H1zM6 2h4v13H6zM11 6h4v9h-4z"/></svg>"""
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 0.4rem clamp(1rem, 3vw, 3rem) 3rem; }
[data-testid="stHeader"] { background: transparent; pointer-events: none; }
[data-testid="stHeader"] button { pointer-events: auto; }
[data-testid="stHeader"] [data-testid="stToolbar"] { pointer-events: none; }
[data-testid="stStatusWidget"] { pointer-events: auto; }
h1 { font-size: 1.7rem !important; padding: 0 0 1rem !important; }
[data-testid="stMetricValue"] { container-type: inline-size; }
[data-testid="stMetric"] :is(div, p, span) { white-space: normal; }
[data-testid="stMetricValue"] > * { font-size: min(1em, 22cqi); }
@media (max-width: 500px) { [data-testid="stMainBlockContainer"] { padding-top: 2.4rem; } }
</style>"""


def show_app(settings: Settings | None = None, *, demo: bool = False) -> None:
    st.set_page_config("clusteruse", _ICON, layout="wide")
    st.html(_STYLE)
    try:
        if settings is None:
            settings = load_settings()
            refuse_without_gate(settings)
    except InputError as error:
        st.error(plain(str(error)), icon=":material/error:")
        return
    # A server with sign-in has the gate in front, which alone can set that header.
    visitor = visitor_of(st.context.headers)
    live.admit(visitor, settings)
    with st.container(gap=None):
        # Logs that were found but cannot be read call for an explanation, not for a demo.
        site = None if demo or settings.logs or settings.clusters else live.shared_site(settings)
        own = live.wait_for(site) if site else None
        no_logs = own is not None and not (own.counts["lines"] or has_own_page(own))
        if site and no_logs:
            live.follow(site, own, None)
        if demo or no_logs:
            with st.spinner("Simulating a cluster"):
                settings = demo_settings(settings)
    skipped = unread_files(own)[:3] if own and no_logs else []
    unread = [f"{file} is no log: {reason}" for file, reason in skipped]
    show_page(settings, visitor, demo=demo or no_logs, unread=unread)
