"""The one table. It sorts and searches all its rows by their values, and sends one page of them."""

import math
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.fields import Dimension, Metric, Unit
from clusteruse.query import Answer, in_natural_order
from clusteruse.web import components, state, widgets
from clusteruse.words import NOT_RECORDED
from plots import theme

Row = dict[str, Any]
Found = Callable[[], pl.DataFrame]  # gives the rows that a search found, in the order shown
PAGE_ROWS = 15
_SEARCHED_FROM = 11  # rows. Fewer are taken in at a glance
_WRAPPED_FROM, _LONGEST_CELL = 45, 1000  # characters
_VIEWS = "graph_tables"
_FIGURES = pl.selectors.numeric() | pl.selectors.temporal()


class Column(NamedTuple):
    label: str
    write: Callable[[Any], str] | None = None  # a value that is not null; as it is, if None
    help: str | None = None
    of_row: Callable[[Row], str | None] | None = None  # in place of `write`, from a whole row
    bar: str | None = None  # the colour of a bar beside each figure
    full: float = 100  # the value that fills it
    classes: Sequence[str] = ()  # in their order


Columns = Mapping[str, Column | str]  # by key. A text is a label


class Order(NamedTuple):
    key: str
    descending: bool


class Deferred(NamedTuple):
    """Rows that are costly to make, and are all made only to be sorted or searched."""

    height: int
    slice: Callable[[int, int], pl.DataFrame]


@dataclass
class _View:
    subject: int | None = None  # stands for all that the viewer had asked when on this page
    order: str = ""  # a key for its usual direction, after a minus for the other
    page: int = 1
    picked: object = None


def number(label: str, values: pl.Series | None = None, help: str | None = None) -> Column:
    """A column of whole numbers, unless all of `values` are small."""
    largest = None if values is None else values.max()
    if isinstance(largest, float) and largest:
        return Column(label, partial(words.beside, largest=largest), help)
    return decimals(label, 0, help)


def decimals(label: str, places: int, help: str | None = None) -> Column:
    return Column(label, f"{{:,.{places}f}}".format, help)


def percent(label: str, help: str | None = None) -> Column:
    """A column of whole percentages."""
    return Column(label, "{:.0f}%".format, help)


def bar(label: str, color: str = theme.BLUE, help: str | None = None) -> Column:
    """A column of percentages, each with a bar."""
    return Column(label, words.percent, help, bar=color)


def length(label: str) -> Column:
    """A column of seconds."""
    return Column(label, words.duration)


def minutes(label: str) -> Column:
    return Column(label, words.minute)


def columns_of(answer: Answer, *keys: str, bars: Sequence[str] = ()) -> dict[str, Column | str]:
    """The columns for these of an answer's fields, or for all."""

    def column(field: Dimension | Metric) -> Column:
        if isinstance(field, Dimension):
            return Column(
                field.label, field.text if field.real_names else None, classes=field.classes
            )
        if field.key in bars:
            return bar(field.label, help=field.help)
        if field.unit in (Unit.PERCENT, Unit.SECONDS, Unit.RATIO):
            return Column(field.label, field.text, field.help)
        return number(field.label, answer.frame[field.key], field.help)

    fields = {field.key: field for field in answer.fields}
    return {key: column(fields[key]) for key in keys or fields}


def show_table(
    label: str,
    rows: pl.DataFrame | Deferred,
    columns: Columns | None = None,
    unknown: str = NOT_RECORDED,
    *,
    heading: Callable[[], object] | None = None,
    downloads: Callable[[Found], object] | None = None,
    page_rows: int = PAGE_ROWS,
    searched: bool = True,
    holds: str | None = None,
    identity: Sequence[str] = (),
    on_pick: Callable[[Row], None] | None = None,
    is_current: Callable[[Row], bool] | None = None,
) -> None:
    """A table under a bar with its `heading`, a search box and its `downloads`.

    `label` names it, once on a page. `downloads` draws buttons for what is found. A column with no
    value in any row is left out, and `holds` names one that is searched but not shown.

    The `identity` columns tell rows apart for `on_pick`. A table with `is_current` chooses what the
    page shows, and marks that row.
    """
    key, view = state.key_of(f"table_{_slug(label)}"), _view_of(label)
    shown = _as_columns(columns or {name: name for name in rows.slice(0, 0).columns})
    if isinstance(rows, pl.DataFrame) and rows.height:
        shown = {k: column for k, column in shown.items() if k not in rows or rows[k].count()}
    search_key, search = f"{key}_search", ""
    is_searched = (searched and rows.height >= _SEARCHED_FROM) or st.session_state.get(search_key)
    box = st.container(gap="xsmall")
    toolbar = box.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with toolbar:
        if heading or is_searched or downloads:
            with st.container(key=f"{key}_heading", horizontal=True, vertical_alignment="center"):
                heading() if heading else st.empty()
        if is_searched:
            search = widgets.search_box(f"Search {label}", search_key, "Search", 200)
    clicked = _take_edits(key, view, search if is_current else (state.question(), search))
    found = rows
    if search.strip() or view.order:
        found = matching(
            rows.slice(0, rows.height), shown | ({holds: Column("")} if holds else {}), search
        )
    order = (
        _order(view.order, shown, found.slice(0, 0).select(_FIGURES).columns)
        if view.order
        else None
    )

    def part(start: int = 0, count: int = found.height) -> pl.DataFrame:
        if order and isinstance(found, pl.DataFrame):
            return found[_places(found, order, shown[order.key]).slice(start, count)]
        return found.slice(start, count)

    if downloads and found.height:
        with toolbar:
            downloads(part)
    with box:
        pages = Pages(found.height, rows.height, page_rows, part)
        picked = _draw(label, key, view, shown, pages, order, unknown, identity, is_current)
    if on_pick and clicked and picked:
        on_pick(picked)
        state.redraw()


def titled(title: str, note: str = "") -> Callable[[], object]:
    """A table's heading. Both texts are Markdown."""
    aside = f" :small[:gray[{note}]]" * bool(note)
    return lambda: st.markdown(f"##### {title}{aside}", anchors=False)


def show_answer(
    label: str,
    answer: Answer,
    columns: Columns | None = None,
    unknown: str = NOT_RECORDED,
    **more: Any,
) -> None:
    show_table(label, answer.frame, columns or columns_of(answer), unknown, **more)


class Pages(NamedTuple):
    found: int  # rows
    searched: int
    size: int
    rows: Callable[[int, int], pl.DataFrame]  # from a start, so many


def show_pages(
    label: str,
    parameter: str,
    columns: Columns,
    figures: Sequence[str],
    pages: Callable[[Order], Pages],
    identity: Sequence[str],
    on_pick: Callable[[Row], None],
) -> None:
    """A table of more rows than fit in memory, which its caller searches and sorts.

    The URL's `parameter` has its order; by default, the first of the `figures`.
    """
    key, view, shown = state.key_of(f"table_{_slug(label)}"), _view_of(label), _as_columns(columns)
    usual = figures[0]
    view.order = state.text(parameter) or usual
    clicked = _take_edits(key, view, (state.question(), st.session_state.get(state.SEARCH)))
    order = _order(view.order, shown, figures)
    if order is None:
        view.order, order = usual, Order(usual, True)
    state.set_text(parameter, view.order * (view.order != usual))
    picked = _draw(label, key, view, shown, pages(order), order, "", identity)
    if clicked and picked:
        on_pick(picked)
        state.redraw()


def matching(rows: pl.DataFrame, columns: Mapping[str, Column], search: str) -> pl.DataFrame:
    """The rows that have each word in some cell: as it is shown, or in its exact value."""
    if not (wanted := search.split()):
        return rows
    cells = [_texts(rows, key, column) for key, column in columns.items()]
    rounded = (
        k for k, each in columns.items() if each.write and k in rows and rows[k].dtype.is_numeric()
    )
    cells += [rows[key].cast(pl.String) for key in rounded]
    texts = pl.DataFrame({str(place): each for place, each in enumerate(cells)})
    patterns = (f"(?i){pl.escape_regex(word)}" for word in wanted)
    tests = (pl.any_horizontal(pl.all().str.contains(pattern)) for pattern in patterns)
    return rows.filter(texts.select(pl.all_horizontal(tests)).to_series())


def _order(written: str, columns: Mapping[str, Column], figures: Collection[str]) -> Order | None:
    """Figures and times usually go from the largest, and names from A."""
    key = written if written in columns else written.removeprefix("-")
    return Order(key, (key in figures) == (key == written)) if key in columns else None


def _places(rows: pl.DataFrame, order: Order, column: Column) -> pl.Series:
    values = rows[order.key] if order.key in rows else _texts(rows, order.key, column)
    by = pl.col("value")
    if column.classes:
        by = by.cast(pl.String).replace_strict(
            column.classes, range(len(column.classes)), default=None
        )
    elif not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        by = in_natural_order(by)
    places = pl.arg_sort_by(by, descending=order.descending, nulls_last=True, maintain_order=True)
    return values.to_frame("value").select(places).to_series()


def _texts(rows: pl.DataFrame, key: str, column: Column) -> pl.Series:
    if column.of_row:
        return pl.Series(map(column.of_row, rows.iter_rows(named=True)), dtype=pl.String)
    values = rows[key]
    if column.write:
        distinct = values.drop_nulls().unique()
        written = pl.Series([str(column.write(each)) for each in distinct], dtype=pl.String)
        return values.replace_strict(distinct, written, default=None, return_dtype=pl.String)
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.strftime("%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(values.dtype.time_zone))
    if values.dtype.is_nested() or values.dtype in (pl.Duration, pl.Binary, pl.Object):
        return pl.Series(
            [None if each is None else str(each) for each in values.to_list()], dtype=pl.String
        )
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def _take_edits(key: str, view: _View, asked: object) -> bool:
    """Returns whether a row was clicked. A new question starts from the first page."""
    subject = zlib.crc32(repr(asked).encode(errors="replace"))
    if subject != view.subject:
        view.subject, view.page, view.picked = subject, 1, None
    clicks = []

    def apply(edit: components.Edit) -> None:
        view.order = str(edit.get("order"))
        if edit.get("subject") == subject and isinstance(edit.get("page"), int):
            view.page, view.picked = edit["page"], edit.get("picked")
            clicks.append(view.picked)

    components.take(key, apply)
    return any(clicks)


def _draw(
    label: str,
    key: str,
    view: _View,
    columns: Mapping[str, Column],
    pages: Pages,
    order: Order | None,
    unknown: str,
    identity: Sequence[str],
    is_current: Callable[[Row], bool] | None = None,
) -> Row | None:
    """Send one page. Returns the picked row, if it is on that page."""
    last = max(1, math.ceil(pages.found / pages.size))
    view.page = min(max(view.page, 1), last)
    start = (view.page - 1) * pages.size
    table = pages.rows(start, pages.size)
    texts = {name: _texts(table, name, column).to_list() for name, column in columns.items()}
    rows, picked = [], None
    for place, row in enumerate(table.iter_rows(named=True)):
        # By its values, or a click would pass to whichever row took its place.
        own = repr([row[name] for name in identity]).encode(errors="replace")
        row_id = f"{zlib.crc32(own):x}" if identity else None
        picked = row if row_id and row_id == view.picked else picked
        rows.append(
            {
                "id": row_id,
                "cells": [_cut(each[place]) for each in texts.values()],
                "bars": [_bar(column, row.get(name)) for name, column in columns.items()],
                "picked": is_current(row) if is_current else picked is row,
            }
        )
    direction = order and {order.key: "descending" if order.descending else "ascending"}
    headings = [
        {"key": name, "label": column.label, "help": column.help, "color": column.bar}
        | {"look": _look(column, table.schema.get(name), texts[name])}
        | {"sorted": (direction or {}).get(name)}
        for name, column in columns.items()
    ]
    data = {"label": label, "columns": headings, "rows": rows, "unknown": unknown}
    paging = {"page": view.page, "pages": last, "count": _count(pages, start)}
    components.mount("table", key, data | paging | {"order": view.order, "subject": view.subject})
    return picked


def _count(pages: Pages, start: int) -> str:
    found, searched = pages.found, pages.searched
    if found > pages.size:
        span = f"Rows {start + 1:,} to {min(start + pages.size, found):,} of {found:,}"
        return span + f" found in {searched:,}" * (found < searched)
    return f"{found or 'None'} of {words.count(searched, 'row')} found" * (found < searched)


def _look(column: Column, dtype: pl.DataType | None, texts: list[str | None]) -> str:
    if dtype and dtype.is_numeric():
        return "bar" if column.bar else "figure"
    return "long" * any(len(text or "") >= _WRAPPED_FROM for text in texts)


def _bar(column: Column, value: Any) -> float | None:
    if not column.bar or value is None or not math.isfinite(value) or not column.full:
        return None
    return round(min(100.0, max(0.0, 100 * float(value) / column.full)), 1)


def _cut(text: str | None) -> str | None:
    return text and text[:_LONGEST_CELL] + "…" * (len(text) > _LONGEST_CELL)


def _as_columns(columns: Columns) -> dict[str, Column]:
    return {key: Column(each) if isinstance(each, str) else each for key, each in columns.items()}


def _view_of(label: str) -> _View:
    views: dict[str, _View] = st.session_state.setdefault(_VIEWS, {})
    return views.setdefault(label, _View())


def _slug(label: str) -> str:
    return f"{zlib.crc32(label.encode(errors='replace')):x}"
