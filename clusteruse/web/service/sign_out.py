"""The page's Sign out button, which also leads to the form once the session has ended."""

from importlib.resources import files

import streamlit as st

from clusteruse.web.service.access import SESSION_HEADER

_SCRIPT = files("clusteruse.web.service").joinpath("sign_out.js").read_text(encoding="utf-8")
_FORM = '<form method="post"><button>Sign out</button></form>'
_STYLE = """
button {
  padding: 0.5rem 0.4rem; border: 0; background: none; cursor: pointer; white-space: nowrap;
  color: var(--st-text-color); font: 0.875rem var(--st-font); opacity: 0.75;
}
button:hover, button:focus-visible { color: var(--st-primary-color); opacity: 1; }
"""


def show_sign_out() -> None:
    """Only for a viewer who came in by the form. Nobody else has a session to end."""
    if SESSION_HEADER in st.context.headers:
        button = st.components.v2.component(
            "clusteruse_sign_out", html=_FORM, css=_STYLE, js=_SCRIPT
        )
        button(key="graph_sign_out", width="content")
