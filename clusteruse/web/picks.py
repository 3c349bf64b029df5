"""Widgets for the choices in state.PICKS, which outlast the pages that do not show them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import streamlit as st

from clusteruse.web import state


def pick(parameter: str, label: str, size: Literal["medium", "large"] = "medium") -> str:
    labels, value = state.PICKS[parameter], state.picked(parameter)
    st.container(width="content", key=state.key_of(parameter)).segmented_control(
        label,
        list(labels.values()),
        default=labels[value],
        key=state.widget_key(parameter, labels[value]),
        required=True,
        label_visibility="collapsed",
        size=size,
        wrap=True,
    )
    return value


@contextmanager
def tabs(parameter: str) -> Iterator[str]:
    """Enters the open tab, so that the others cost nothing."""
    labels, value = state.PICKS[parameter], state.picked(parameter)
    key = state.widget_key(parameter, labels[value])
    boxes = st.tabs(list(labels.values()), default=labels[value], key=key, on_change="rerun")
    with boxes[list(labels).index(value)]:
        yield value
