"""Widgets for the choices in state.PICKS, which outlast the pages that do not show them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import streamlit as st

from clusteruse.web import state


def pick(
    parameter: str,
    label: str,
    size: Literal["medium", "large"] = "medium",
    among: Sequence[str] = (),
) -> str:
    """`among` narrows the choice. A value that is left out stays for when it is back."""
    labels, value = _offered(parameter, among)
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
def tabs(parameter: str, among: Sequence[str] = ()) -> Iterator[str]:
    """Enters the open tab, so that the others cost nothing."""
    labels, value = _offered(parameter, among)
    key = state.widget_key(parameter, labels[value])
    boxes = st.tabs(list(labels.values()), default=labels[value], key=key, on_change="rerun")
    with boxes[list(labels).index(value)]:
        yield value


def _offered(parameter: str, among: Sequence[str]) -> tuple[dict[str, str], str]:
    labels = {key: state.PICKS[parameter][key] for key in among or state.PICKS[parameter]}
    value = state.picked(parameter)
    return labels, value if value in labels else next(iter(labels))
