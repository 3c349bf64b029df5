"""Lets staff see the dashboard as another user does."""

import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions import jobs
from clusteruse.settings import Settings
from clusteruse.web import state
from clusteruse.web.formatting import plain
from clusteruse.web.service.access import Visitor

_STAFF = ""


def may_view_as(visitor: Visitor, settings: Settings) -> bool:
    """A pseudonym is no login, and typing logins would unmask them."""
    return visitor.is_staff and settings.sign_in.staff is not None and not settings.anonymize


def acting(visitor: Visitor, settings: Settings) -> Visitor:
    login = state.text(state.AS).strip()
    return Visitor(login) if login and may_view_as(visitor, settings) else visitor


def show_picker(dataset: Dataset) -> None:
    """It offers the logins that this Dataset has, and takes any other that is typed."""
    chosen, users = state.text(state.AS).strip(), dataset.dimensions["user"]
    if chosen:
        label = f"Viewing as {plain(chosen[:40])}"
        st.button(
            label,
            "graph_as_staff",
            "Back to what staff see",
            _back,
            type="primary",
            icon=":material/close:",
        )
        return
    known = jobs.values_of(dataset.runs(), "user") if dataset.accounted else []
    pis = (login for account in dataset.organization.accounts.values() for login in account.pis)
    st.container(width=170, key=state.key_of(state.AS)).selectbox(
        "View as",
        sorted({*known, *pis} - {users.text(None)}),
        index=None,
        format_func=users.text,
        key=state.widget_key(state.AS, None),
        placeholder="View as…",
        label_visibility="collapsed",
        accept_new_options=True,
    )


def _back() -> None:
    state.set_text(state.AS, None)
    state.widget_key(state.AS, _STAFF)  # so that the picker comes back empty
