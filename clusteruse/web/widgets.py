"""Warnings, expanders, choices and downloads, as every page has them."""

import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.render.files import write_table
from clusteruse.web import components, state
from clusteruse.web.formatting import plain
from clusteruse.web.state import LONGEST_SEARCH
from clusteruse.windows import Clock, Window
from clusteruse.words import Aside, count

_SHOWN_NOTES = 4
_MOST_BUTTONS = 5
_DOWNLOADS = "graph_downloads"
_TYPING_PAUSE = "400ms"
Default = TypeVar("Default")
Width = int | Literal["stretch"]
_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@contextmanager
def expander(label: str, key: str, *, opened: bool = False) -> Iterator[bool]:
    """Stays open when its label changes, as it does with every new sample."""
    was_open = _first_default(key, key, label, bool(st.session_state.get(key, opened)))
    box = st.expander(label, expanded=was_open, key=key, on_change="rerun")
    with box:
        yield bool(box.open)


def _first_default(name: str, key: str, labels: object, value: Default) -> Default:
    """The one that a widget was first drawn with. Another makes a new one, without the focus."""
    kept = st.session_state.get(f"{name}_default", ())
    if key not in st.session_state or kept[:2] != (key, labels):
        kept = st.session_state[f"{name}_default"] = key, labels, value
    default: Default = kept[2]
    return default


def warn(*texts: str) -> None:
    """In one box. They may quote a log."""
    st.warning("  \n".join(map(plain, texts)), icon=":material/warning:")


def show_notes(notes: Iterable[str], key: str) -> None:
    """What a reader of the figures must know."""
    notes = dict.fromkeys(notes)
    if distinct := [note for note in notes if not isinstance(note, Aside)]:
        warn(*distinct[:_SHOWN_NOTES])
    if asides := [note for note in notes if isinstance(note, Aside)]:
        st.caption(plain(" ".join(asides)))
    if more := distinct[_SHOWN_NOTES:]:
        with expander(count(len(more), "more note"), key) as is_open:
            if is_open:
                st.markdown("  \n".join(map(plain, more)))


def search_box(label: str, key: str, placeholder: str, width: Width) -> str:
    return st.text_input(
        label,
        key=key,
        type="search",
        live=_TYPING_PAUSE,
        placeholder=placeholder,
        label_visibility="collapsed",
        icon=":material/search:",
        max_chars=LONGEST_SEARCH,
        persist_state="session",
        width=width,
    )


def file_name(stem: str, clock: Clock, window: Window) -> str:
    start, end = map(clock.wall, window.ends)
    return f"{stem}-{start:%Y%m%d-%H%M}-{end:%Y%m%d-%H%M}"


def download(
    label: str, kind: str, name: str, table: Callable[[], pl.DataFrame], key: str = ""
) -> None:
    """`key` tells apart buttons with one label, and stands in for a label that changes."""

    def content() -> bytes:
        out = io.BytesIO()
        write_table(table(), kind, out)
        return out.getvalue()

    download_file(label, f"{name}.{kind}", _TYPES[kind], content, key)


def download_file(
    label: str,
    name: str,
    mime: str,
    content: Callable[[], bytes],
    key: str = "",
    icon: str = "download",
    help: str | None = None,
) -> None:
    st.download_button(
        label,
        content,
        file_name=name,
        mime=mime,
        icon=f":material/{icon}:",
        help=help,
        on_click="ignore",
        key=f"graph_download_{zlib.crc32((key or label).encode(errors='replace')):x}",
    )


def release_downloads() -> None:
    """Call once all the download buttons are drawn. A click on one waits for this."""
    with st.container(key="graph_unseen"):
        components.take(_DOWNLOADS, lambda _: None)
        components.mount("downloads", _DOWNLOADS, {}, styled=False)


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
    parameter: str,
    label: str,
    options: Sequence[str] | Mapping[str, str],
    width: int = 240,
    *,
    labelled: bool = True,
    default: str | None = None,
) -> str:
    """One of `options`: the URL's, else `default` or the first. A mapping gives their labels."""
    labels = options if isinstance(options, Mapping) else {each: each for each in options}
    usual = default or next(iter(labels))
    value = state.text(parameter) if state.text(parameter) in labels else usual
    st.container(width="content", key=state.key_of(parameter)).selectbox(
        label,
        list(labels),
        index=list(labels).index(value),
        format_func=labels.__getitem__,
        key=state.widget_key(parameter, value),
        width=width,
        label_visibility="visible" if labelled else "collapsed",
    )
    return value


def one_of(parameter: str, label: str, labels: Mapping[str, str]) -> str:
    """As `choose`, with buttons while the options are few. One option is no choice."""
    value = state.text(parameter) if state.text(parameter) in labels else next(iter(labels))
    if len(labels) > _MOST_BUTTONS:
        by = {key: f"{label} {words.within_prose(text)}" for key, text in labels.items()}
        return choose(parameter, label, by, 200, labelled=False)
    if len(labels) > 1:
        st.container(width="content", key=state.key_of(parameter)).segmented_control(
            label,
            list(labels),
            default=value,
            format_func=lambda key: plain(labels[key]),
            key=state.widget_key(parameter, value),
            required=True,
            label_visibility="collapsed",
            wrap=True,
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
    default = _first_default(state.key_of(parameter), key, labels, labels[value])
    boxes = st.tabs(list(labels.values()), default=default, key=key, on_change="rerun")
    with boxes[list(labels).index(value)]:
        yield value


def _offered(parameter: str, among: Sequence[str]) -> tuple[dict[str, str], str]:
    labels = {key: state.PICKS[parameter][key] for key in among or state.PICKS[parameter]}
    value = state.picked(parameter)
    return labels, value if value in labels else next(iter(labels))
