"""The chart that suits an answer: stacks or lines over time, ranked bars, or a heat map."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import streamlit as st

from clusteruse import words
from clusteruse.fields import DIMENSIONS, Dimension, Metric, Unit
from clusteruse.query import Answer
from clusteruse.questions.grouping import cut
from clusteruse.render.charts import bucket_lines_view, stack_view
from clusteruse.web import charts, state
from clusteruse.windows import Window
from clusteruse.words import NOT_RECORDED
from plots import theme
from plots.groups import Mark, bars_document, heat_document
from plots.panels import Line, Panel, stack_panel

Group = Mapping[str, str | None]  # its value of each dimension
_LAYERS, _BARS, _ROWS, _COLUMNS, _BUCKETS = len(theme.LAYERS), 15, 16, 12, 5000
_LENGTHS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_NAME = "_name"  # a group's values, joined


def show_chart(
    scope: state.Scope, answer: Answer, key: str, span: Window, narrow: Callable[[Group], None]
) -> None:
    """Chart one of an answer's metrics. `span` is the part of its window that has records."""
    metric, by = answer.metrics[key], list(answer.dimensions.values())
    times, others = [each for each in by if each.edges], [each for each in by if not each.edges]
    title = f"{metric.label} by {words.joined([words.within_prose(each.label) for each in by])}"
    if not answer.frame[key].count():
        st.markdown(f"**{metric.label}**: nothing to draw.")
    elif times:
        _over_time(scope, answer, metric, title, span, narrow)
    elif len(others) == 1:
        _bars(answer, metric, title, narrow)
    else:
        _heat_map(answer, metric, title, narrow)


def _named(keys: Sequence[str]) -> pl.Expr:
    return pl.concat_str(pl.col(keys).fill_null(NOT_RECORDED), separator=" · ")


def _shown(answer: Answer, keys: Sequence[str]) -> pl.Expr:
    """As `_named`, with real names where there are any."""
    names = (pl.col(key).replace(answer.dimensions[key].real_names) for key in keys)
    return pl.concat_str((each.fill_null(NOT_RECORDED) for each in names), separator=" · ")


def _unit(metric: Metric, values: pl.Series) -> tuple[str, float]:
    """What to say after a title, and what to divide by, so that an axis has no 86,400 s."""
    if metric.unit != Unit.SECONDS:
        return ", in %" * (metric.unit == Unit.PERCENT), 1
    longest: Any = values.max()
    name, size = next((each for each in _LENGTHS if longest >= 5 * each[1]), _LENGTHS[-1])
    return f", in {name}", size


def _leading(
    answer: Answer, metric: Metric, keys: Sequence[str], most: int
) -> tuple[pl.DataFrame, int]:
    """The groups to draw, classes in their order, and how many there are with a value."""
    known = replace(answer, frame=answer.frame.drop_nulls(metric.key), fields=(metric,))
    groups = known.leaders(*keys)
    kept = groups.head(most)
    if classes := answer.dimensions[keys[0]].classes:
        kept = kept.sort(
            pl.col(keys[0]).cast(pl.Enum(classes)), nulls_last=True, maintain_order=True
        )
    return kept, groups.height


def _on_click(groups: list[Group], narrow: Callable[[Group], None]) -> None:
    def picked(places: list[int]) -> None:
        if places and 0 <= places[0] < len(groups):
            narrow(groups[places[0]])

    charts.on_click(picked)


def _bars(answer: Answer, metric: Metric, title: str, narrow: Callable[[Group], None]) -> None:
    (by,) = answer.dimensions.values()
    kept, count = _leading(answer, metric, [by.key], _BARS)
    rows = kept.join(answer.frame, by.key, nulls_equal=True, maintain_order="left")
    marks = [
        Mark(words.name(by.text(name)), value, metric.text(value), place)
        for place, (name, value) in enumerate(rows.select(by.key, metric.key).rows())
    ]
    with st.container(gap=None, key="graph_groups"):
        charts.show_figure(bars_document(title, marks), "graph_bars")
        _on_click([*kept.to_dicts()], narrow)
    first = f"These are the first {_BARS} of {count:,}. " * (count > _BARS)
    st.caption(f"{first}Click a bar to narrow to it.")


def _heat_map(answer: Answer, metric: Metric, title: str, narrow: Callable[[Group], None]) -> None:
    *down, across = answer.dimensions
    rows, row_count = _leading(answer, metric, down, _ROWS)
    columns, column_count = _leading(answer, metric, [across], _COLUMNS)
    cells = (
        answer.frame.drop_nulls(metric.key)
        .join(rows.with_row_index("_row"), down, nulls_equal=True)
        .join(columns.with_row_index("_column"), across, nulls_equal=True)
    )
    unit, size = _unit(metric, cells[metric.key])
    table = cells.select(_shown(answer, [*down, across]), metric.key, "_row", "_column")
    marks = [
        Mark(words.printable(name), value / size, metric.text(value), row, column)
        for name, value, row, column in table.rows()
    ]
    labels = (
        list(map(words.name, frame.select(_shown(answer, frame.columns)).to_series()))
        for frame in (rows, columns)
    )
    with st.container(gap=None, key="graph_groups"):
        charts.show_figure(heat_document(title + unit, marks, *labels), "graph_heat")
        _on_click([*cells.select(*down, across).to_dicts()], narrow)
    is_cut = row_count > _ROWS or column_count > _COLUMNS
    first = f"These are {rows.height} of {row_count:,} rows, "
    first += f"and {columns.height} of {column_count:,} columns. "
    st.caption(f"{first * is_cut}Click a cell to narrow to it.")


def _over_time(
    scope: state.Scope,
    answer: Answer,
    metric: Metric,
    title: str,
    span: Window,
    narrow: Callable[[Group], None],
) -> None:
    edges, names = cut(span, answer.clock, list(answer.dimensions.values()))
    others = [key for key in answer.dimensions if key not in names]
    if (count := len(edges) - 1) > _BUCKETS:
        st.markdown(f"A chart takes {_BUCKETS:,} steps, and this has {count:,}. Group by **Time**.")
        return
    buckets = pl.DataFrame(names)
    rows = answer.frame.join(buckets.with_row_index("bar"), list(names), maintain_order="left")
    rows = rows.with_columns((_named(others) if others else pl.lit(metric.label)).alias(_NAME))
    series = (
        answer.dimensions[others[0]] if len(others) == 1 else Dimension(_NAME, "", pl.col(_NAME))
    )
    groups = {
        name: dict(zip(others, own, strict=True))
        for name, *own in rows.select(_NAME, *others).unique().rows()
    }
    frame = rows.select("bar", pl.col(_NAME).alias(series.key), metric.key)
    drawn = replace(answer, frame=frame, fields=(DIMENSIONS["bar"], series, metric))
    labels: list[str] = []
    said = ""
    if metric.adds_up:
        layers = charts.layers_of(drawn.ranked(_LAYERS), count)
        labels = [layer["key"] for layer in layers]
        panel = stack_panel(title, _LAYERS + 1, 360)
        message = stack_view(scope.timeline, answer.window, edges, layers)
    else:
        # Those that have a value most often, so that one odd job gets no line of its own.
        often = (
            frame.drop_nulls()
            .group_by(series.key)
            .len()
            .sort("len", series.key, descending=[True, False])
        )
        shown = sorted(
            often[series.key][:_LAYERS], key=lambda name: (*series.classes, name).index(name)
        )
        values = [frame.filter(pl.col(series.key) == name) for name in shown]
        unit, size = _unit(metric, pl.concat(values)[metric.key])
        lines = (
            Line(
                f"line{n}",
                words.name(series.text(name)),
                color,
                unit.removeprefix(", in").replace(" %", "%"),
            )
            for n, (name, color) in enumerate(
                zip(shown, charts.colors_of(series.key, shown), strict=True)
            )
        )
        panel = Panel(title + unit, tuple(lines), 360, 0)
        # A group that is absent from a bucket has no users there, but no mean either.
        absent = 0 if metric.key in ("users", "accounts") else None
        points = [
            pl.repeat(absent, count, dtype=pl.Float64, eager=True).scatter(
                own["bar"], own[metric.key] / size
            )
            for own in values
        ]
        message = bucket_lines_view(scope.timeline, answer.window, edges, points)
        message["series"] = shown
        if often.height > _LAYERS:
            said = f"These are the {_LAYERS} of {often.height:,} that have a value most often. "
    hint = f"{said}Click {'a bar' if labels else 'a time'} to narrow to it. "
    charts.show_timeline(scope, (panel,), message | {"hint": hint})

    def picked(places: list[int]) -> None:
        match places:
            case [place, layer] if 0 <= place < count:
                own = groups.get(labels[layer], {}) if 0 <= layer < len(labels) else {}
                narrow(buckets.row(place, named=True) | own)

    charts.on_click(picked)
