"""`streamlit run dash.py` has no gate, so it shows nothing where one is called for."""

import os
import sys

import streamlit as st

from clusteruse.errors import InputError
from clusteruse.settings import Settings, SignIn
from clusteruse.web.service.access import PASSWORD_VARIABLE, is_loopback


def refuse_without_gate(settings: Settings) -> None:
    """Only for that script: `serve` has the gate, and a host app has its own sign-in."""
    if settings.sign_in != SignIn() or PASSWORD_VARIABLE in os.environ:
        raise InputError(
            "Sign-in is set up, but streamlit run cannot ask for it. Use clusteruse serve."
        )
    # With no address, Streamlit listens on all of them.
    address = st.get_option("server.address") or ""
    if not is_loopback(address) and "--no-auth" not in sys.argv[1:]:
        raise InputError(
            "This server listens beyond loopback and has no sign-in. Use clusteruse serve with "
            "sign-in, or let anyone in with: streamlit run dash.py -- --no-auth"
        )
