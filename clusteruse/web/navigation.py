"""The two levels of navigation: a bar of sections, and the pages of the chosen one."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import streamlit as st

from clusteruse.web import state


class Section(StrEnum):
    """The entries on top. Six are what a phone has room for, so a new page joins one."""

    OVERVIEW = "Overview"
    CAPACITY = "Capacity"
    JOBS = "Jobs"
    EXPLORE = "Explore"
    GPUS = "GPUs"
    PROFILES = "Profiles"


class Entry(NamedTuple):
    section: Section
    label: str


def current_page(offered: Mapping[str, Entry]) -> str:
    """A page that is not on offer stays chosen for when it is back."""
    return state.view().page if state.view().page in offered else next(iter(offered))


def show_sections(offered: Mapping[str, Entry], page: str) -> None:
    """Each section leads to its first page."""
    firsts: dict[Section, str] = {}
    for key, entry in offered.items():
        firsts.setdefault(entry.section, key)
    labels = {key: section.value for section, key in firsts.items()}
    _switch("section", labels, firsts[offered[page].section])


def show_pages(offered: Mapping[str, Entry], page: str) -> None:
    section = offered[page].section
    _switch("page", {key: e.label for key, e in offered.items() if e.section == section}, page)


def _switch(name: str, labels: Mapping[str, str], chosen: str) -> None:
    if len(labels) > 1:
        st.container(width="content", key=state.key_of(name)).segmented_control(
            name.capitalize(),
            list(labels),
            default=chosen,
            format_func=labels.__getitem__,
            key=state.widget_key(name, chosen),
            required=True,
            label_visibility="collapsed",
            wrap=True,
        )
