"""How every page shows figures, in tiles and tables, and text from logs."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.fields import Dimension, Metric, Unit
from clusteruse.query import Answer
from clusteruse.windows import Clock
from clusteruse.words import NOT_RECORDED
from clusteruse.words import amount as amount
from plots import theme

NumberColumn, ProgressColumn = st.column_config.NumberColumn, st.column_config.ProgressColumn
_CHANGE_COLORS: dict[str | None, Any] = {None: "off", "more": "normal", "less": "inverse"}
_PERCENT = "%.1f%%"
_FEWEST_TILES = 3  # to a row, so that a lone one is no banner


class Tile(NamedTuple):
    label: str
    value: str | None  # None where it is not recorded
    note: str | None = None
    help: str | None = None
    change: str | None = None  # against the period before
    better: str | None = None  # "more" or "less"


def tiles(shown: Sequence[Tile], key: str = "graph_headline") -> None:
    grid = st.grid(max(len(shown), _FEWEST_TILES), min_column_width=150, gap="xsmall", key=key)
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


def percent_text(value: float | None) -> str:
    return "no data" if value is None else words.percent(value)


def number(label: str, values: pl.Series | None = None, help: str | None = None) -> Any:
    """A column of whole numbers, unless all of `values` are small."""
    largest = None if values is None else values.max()
    places = words.places(largest) if isinstance(largest, float) and largest else 0
    return NumberColumn(label, help=help, format=f"%,.{places}f", alignment="right")


def percent(label: str, places: int = 0, help: str | None = None) -> Any:
    return NumberColumn(label, help=help, format=f"%.{places}f%%", alignment="right")


def bar(label: str, color: str = theme.BLUE, help: str | None = None) -> Any:
    """A column of percentages, each with a bar."""
    return ProgressColumn(label, help=help, format=_PERCENT, max_value=100, color=color)


def text(label: str, help: str | None = None) -> Any:
    """A column of figures that are in words already."""
    return st.column_config.TextColumn(label, help=help, alignment="right")


def columns_of(answer: Answer, *keys: str, bars: Sequence[str] = ()) -> dict[str, Any]:
    """The columns for these of an answer's fields, or for all."""

    def column(field: Dimension | Metric) -> Any:
        if isinstance(field, Dimension):
            return field.label
        if field.key in bars:
            return bar(field.label, help=field.help)
        if field.unit == Unit.PERCENT:
            return percent(field.label, 1, field.help)
        if field.unit == Unit.SECONDS:
            return text(field.label, field.help)
        if field.unit == Unit.RATIO:
            return NumberColumn(field.label, help=field.help, format="%,.2f", alignment="right")
        return number(field.label, answer.frame[field.key], field.help)

    fields = {field.key: field for field in answer.fields}
    return {key: column(fields[key]) for key in keys or fields}


def show_answer(
    answer: Answer, columns: dict[str, Any] | None = None, unknown: str = NOT_RECORDED, **more: Any
) -> None:
    lengths = (key for key, metric in answer.metrics.items() if metric.unit == Unit.SECONDS)
    table = answer.frame.with_columns(length(pl.col(key)) for key in lengths)
    show_table(table, columns or columns_of(answer), unknown, **more)


def show_table(
    table: pl.DataFrame, columns: dict[str, Any], unknown: str = NOT_RECORDED, **more: Any
) -> None:
    """`more` goes to `st.dataframe`."""
    shown: dict[str, Any] = {}
    for key, column in columns.items():
        shown[key], kind = column, column["type_config"] if isinstance(column, dict) else {}
        if kind.get("format") != _PERCENT:
            continue
        # The browser would round 99.97 to 100.0, so such a column is written here.
        written = [None if value is None else words.percent(value) for value in table[key]]
        if any(each and each[0] in "<>" for each in written):
            table = table.with_columns(pl.Series(f"{key} text", written, pl.String))
            if kind["type"] == "progress":
                shown[key] = column | {"type_config": kind | {"format": " "}}
            else:
                del shown[key]
            shown[f"{key} text"] = text("" if key in shown else column["label"], column["help"])
    st.dataframe(
        table.select(*shown),
        hide_index=True,
        column_config=shown,
        placeholder=unknown,
        height="content" if table.height <= 16 else "auto",
        **more,
    )


def length(seconds: pl.Expr) -> pl.Expr:
    return seconds.map_elements(words.duration, pl.String)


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
