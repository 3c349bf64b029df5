"""Widgets for state.PICKS and state.TEXTS, which outlast the pages that do not show them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import streamlit as st

from clusteruse.web import state


def pick_page(labels: Mapping[str, str]) -> str:
    """One of the pages on offer. One that is not on offer stays chosen for when it is back."""
    page = state.view().page if state.view().page in labels else next(iter(labels))
    st.container(width="content", key=state.key_of("page")).segmented_control(
        "Page",
        list(labels),
        default=page,
        format_func=labels.__getitem__,
        key=state.widget_key("page", page),
        required=True,
        label_visibility="collapsed",
        size="large",
        wrap=True,
    )
    return page


def pick(parameter: str, label: str, among: Sequence[str] = ()) -> str:
    """One of a parameter's values, or of `among`. One that is left out stays for later."""
    labels, value = _offered(parameter, among)
    st.container(width="content", key=state.key_of(parameter)).segmented_control(
        label,
        list(labels.values()),
        default=labels[value],
        key=state.widget_key(parameter, labels[value]),
        required=True,
        label_visibility="collapsed",
        wrap=True,
    )
    return value


def choose(
    parameter: str, label: str, options: Sequence[str] | Mapping[str, str], width: int = 240
) -> str:
    """One of `options`: the first, unless the URL names another. A mapping gives their labels."""
    labels = options if isinstance(options, Mapping) else {each: each for each in options}
    value = state.text(parameter) if state.text(parameter) in labels else next(iter(labels))
    st.container(width="content", key=state.key_of(parameter)).selectbox(
        label,
        list(labels),
        index=list(labels).index(value),
        format_func=labels.__getitem__,
        key=state.widget_key(parameter, value),
        width=width,
    )
    return value


def typed(parameter: str, label: str, placeholder: str, width: int = 240) -> str:
    value = state.text(parameter)
    key = state.widget_key(parameter, value)
    st.container(width="content", key=state.key_of(parameter)).text_input(
        label, value, key=key, placeholder=placeholder, width=width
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
