"""How every page shows figures in tiles, and text from logs."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import streamlit as st

from clusteruse import words
from clusteruse.query import Answer
from clusteruse.windows import Clock
from clusteruse.words import NOT_RECORDED
from clusteruse.words import amount as amount

_CHANGE_COLORS: dict[str | None, Any] = {None: "off", "more": "normal", "less": "inverse"}
_FEWEST_TILES = 3  # to a row, so that a lone one is no banner
_MOST_TILES = 7  # more take two even rows


class Tile(NamedTuple):
    label: str
    value: str | None  # None where it is not recorded
    note: str | None = None
    help: str | None = None
    change: str | None = None  # against the period before
    better: str | None = None  # "more" or "less"


def tiles(shown: Sequence[Tile], key: str = "graph_headline") -> None:
    across = len(shown) if len(shown) <= _MOST_TILES else (len(shown) + 1) // 2
    grid = st.grid(max(across, _FEWEST_TILES), min_column_width=150, gap="xsmall", key=key)
    for tile in shown:
        grid.metric(
            tile.label,
            f":small[{NOT_RECORDED}]" if tile.value is None else tile.value,
            tile.change and tile.change.replace("−", "-"),  # Streamlit tells the way by a hyphen
            delta_color=_CHANGE_COLORS[tile.better],
            delta_description=tile.note or None,
            help=tile.help,
            border=True,
            height="stretch",
        )


def tile(answer: Answer, key: str, note: str | None = None, unknown: str | None = None) -> Tile:
    """One of an answer's totals. `unknown` is what to show in place of a null."""
    metric, value = answer.metrics[key], answer.total[key]
    shown = unknown if value is None else amount(value) if metric.adds_up else metric.text(value)
    return Tile(metric.label, shown, note, metric.help, better=metric.better)


def with_basis(shown: Tile, answer: Answer, key: str) -> Tile:
    """A timeline's figure that rests on less of the window than its neighbours says so."""
    if key not in answer.rests_on:
        return shown
    return shown._replace(
        note=f"from {words.percent(answer.rests_on[key])} of the time", change=None
    )


def percent_text(value: float | None) -> str:
    return "no data" if value is None else words.percent(value)


def plain(text: str) -> str:
    """Escape text so that Markdown shows it as written: no markup, link, emoji or formula."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links and emoji codes are found after escapes are undone. A word joiner hides them.
    return re.sub(r"(\\:(?!\s|\d\d\b)|\\@|www(?=\\\.))", "\\1\u2060", escaped, flags=re.IGNORECASE)


def code(text: str) -> str:
    """Text as inline code, which copies exactly."""
    return "`" + " ".join(text.split()).replace("`", "'") + "`"


def zone_of(clock: Clock) -> str:
    return plain(f"Times in {clock.zone}") if clock.zone else "Times as logged"
