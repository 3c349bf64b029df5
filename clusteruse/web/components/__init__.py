"""Mounts the scripts in this folder, and takes up the edits that they send.

An edit is state, and no event: it comes again with every request, so one that is cut short loses
nothing. Its serial number says whether it is new.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st

Edit = dict[str, Any]  # from the browser, so anything at all
_TAKEN = "graph_edits_taken"


@dataclass
class _Taken:
    # A browser outlives a server, and would hand the next one its old edits.
    session: str = field(default_factory=lambda: secrets.token_hex(4))
    serials: dict[str, object] = field(default_factory=dict)  # by component key


@cache
def source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def mount(name: str, key: str, data: dict[str, Any], *, styled: bool = True, **size: Any) -> None:
    """Draw the component of NAME.js and NAME.css."""
    component = st.components.v2.component(
        f"clusteruse_{name}",
        js=source("edits.js") + source(f"{name}.js"),
        css=source("controls.css") + source(f"{name}.css") if styled else None,
    )
    taken = _taken()
    told = {"session": taken.session, "taken": taken.serials.setdefault(key, None)}
    component(key=key, data=data | told, on_edit_change=lambda: None, **size)


def take(key: str, apply: Callable[[Edit], None]) -> None:
    if edit := _new_edit(key):
        apply(edit)
        _taken().serials[key] = edit.get("serial")  # last: any use of the state can end the run


def has_new_edits() -> bool:
    return any(map(_new_edit, _taken().serials))


def _new_edit(key: str) -> Edit | None:
    edit, taken = (st.session_state.get(key) or {}).get("edit"), _taken()
    if not isinstance(edit, dict) or edit.get("session") != taken.session:
        return None
    return edit if edit.get("serial") != taken.serials.get(key) else None


def _taken() -> _Taken:
    taken: _Taken = st.session_state.setdefault(_TAKEN, _Taken())
    return taken
