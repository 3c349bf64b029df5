"""How every page shows figures, in tiles and in tables."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.windows import Clock
from clusteruse.words import NOT_RECORDED
from plots import theme


class Tile(NamedTuple):
    label: str
    value: str | None  # None where it is not recorded
    note: str | None = None
    help: str | None = None


def tiles(shown: Sequence[Tile], key: str = "graph_headline") -> None:
    grid = tile_grid(len(shown), key)
    for label, value, note, help in shown:
        value = f":small[{NOT_RECORDED}]" if value is None else value
        grid.metric(
            label, value, delta_description=note or None, help=help, border=True, height="stretch"
        )


def tile_grid(tiles: int, key: str = "graph_headline") -> Any:
    return st.grid(tiles, min_column_width=150, gap="xsmall", key=key)


def percent_text(value: float | None) -> str:
    if value is None:
        return "no data"
    # Only all of it is 100 %.
    return f"{99.9 if 99.9 < value < 100 - 1e-9 else value:,.1f}%"


def amount(value: float) -> str:
    return f"{value / 1e6:,.1f} M" if value >= 1e7 else words.number(value)


def number(label: str, values: pl.Series | None = None) -> Any:
    """Whole numbers, unless all of `values` are small."""
    largest = None if values is None else values.max()
    places = 0 if not isinstance(largest, float) or largest >= 1000 else 1 if largest >= 10 else 3
    return st.column_config.NumberColumn(label, format=f"%,.{places}f", alignment="right")


def percent(label: str, places: int = 0) -> Any:
    return st.column_config.NumberColumn(label, format=f"%.{places}f%%", alignment="right")


def bar(label: str, color: str = theme.BLUE) -> Any:
    """A percentage."""
    return st.column_config.ProgressColumn(
        label, format="%.1f%%", min_value=0, max_value=100, color=color
    )


def show_table(table: pl.DataFrame, columns: dict[str, Any], unknown: str = NOT_RECORDED) -> None:
    st.dataframe(
        table.select(*columns),
        hide_index=True,
        column_config=columns,
        placeholder=unknown,
        height="content" if table.height <= 16 else "auto",
    )


def length(seconds: pl.Expr) -> pl.Expr:
    """As 45 s, 12 min, 3.5 h or 2.0 d."""
    return (
        pl.when(seconds < 100)
        .then(pl.format("{} s", seconds.round().cast(pl.Int64)))
        .when(seconds < 6000)
        .then(pl.format("{} min", (seconds / 60).round().cast(pl.Int64)))
        .when(seconds < 2 * 86_400)
        .then(pl.format("{} h", (seconds / 3600).round(1)))
        .otherwise(pl.format("{} d", (seconds / 86_400).round(1)))
    )


def plain(text: str) -> str:
    """Shows as it is written: no markup, link, emoji code or formula."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links and emoji codes are found after escapes are undone. A word joiner hides them.
    return re.sub(r"(\\:(?!\s|\d\d\b)|\\@|www(?=\\\.))", "\\1\u2060", escaped, flags=re.IGNORECASE)


def code(text: str) -> str:
    """As inline code, which copies exactly."""
    return "`" + " ".join(text.split()).replace("`", "'") + "`"


def zone_of(clock: Clock) -> str:
    return plain(f"Times in {clock.zone}") if clock.zone else "Times as logged"
