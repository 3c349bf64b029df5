"""Charts for planning: demand against capacity, its trend, and waits against added capacity."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
from bokeh.models import ColumnDataSource, DataRange1d, FixedTicker, Range1d
from bokeh.models.annotations.labels import Title
from bokeh.plotting import figure

from plots import theme

_HEIGHT = 320
_LEGEND_COLUMNS = 3  # which fit on a phone
_MOST_OVER_CAPACITY = 10  # the axis ends there, or one flood of jobs would flatten the rest


class Curve(NamedTuple):
    label: str
    values: Sequence[float]
    texts: Sequence[str]  # the values in words
    recorded: float


def _over_time(title: str, top: float) -> figure:
    chart = theme.time_figure(
        _HEIGHT,
        title=Title(text=title, text_font_size=theme.TITLE_SIZE),
        name=theme.PLAIN_FIGURE,
        x_range=DataRange1d(range_padding=0.01),
        y_range=Range1d(start=0, end=1.05 * top or 1),
    )
    chart.yaxis.ticker = theme.value_ticker(whole=False)
    return chart


def _source(rows: pl.DataFrame, name: str = "rows") -> ColumnDataSource:
    """Bokeh takes a time in milliseconds, and draws a gap for NaN."""
    rows = rows.with_columns(pl.selectors.datetime().dt.epoch("ms"))
    rows = rows.with_columns(pl.selectors.numeric().cast(pl.Float64))
    columns = {c.name: c.to_list() if c.dtype == pl.String else c.to_numpy() for c in rows}
    return ColumnDataSource(columns, name=name)


def _largest(rows: pl.DataFrame, *values: pl.Expr | str) -> float:
    return float(rows.select(pl.max_horizontal(values).max()).item() or 0)


def _with_legend(chart: figure, drawn: Mapping[str, Sequence[Any]]) -> str:
    legend = theme.legend_above([(label, list(each)) for label, each in drawn.items() if each])
    legend.update(ncols=_LEGEND_COLUMNS, click_policy="none")
    chart.add_layout(legend, "above")
    return theme.document(chart)


def demand_document(title: str, buckets: pl.DataFrame) -> str:
    """The figure's JSON. `buckets` has `start`, `end`, `in_use`, `waiting` and `capacity`.

    It also has the three lines of each one's tooltip: `when`, `use` and `rest`.
    """
    buckets = buckets.with_columns(demand=pl.col("in_use") + pl.col("waiting").fill_null(0))
    capacity, peak = _largest(buckets, "capacity"), _largest(buckets, "demand", "capacity")
    most = max(_MOST_OVER_CAPACITY * capacity, _largest(buckets, "in_use")) if capacity else peak
    title += " (peaks cut off)" * (peak > 1.05 * most)
    chart, source = _over_time(title, min(peak, most)), _source(buckets)
    sides: dict[str, Any] = {"left": "start", "right": "end", "source": source, "line_color": None}
    used = chart.quad(bottom=0, top="in_use", fill_color=theme.BLUE, **sides)
    waiting = chart.quad(
        bottom="in_use", top="demand", fill_color=theme.ORANGE, fill_alpha=0.55, **sides
    )
    steps = buckets.select(time=pl.concat_list("start", "end"), size="capacity").explode("time")
    size = chart.line(
        "time", "size", source=_source(steps, "steps"), color=theme.GREY, line_width=2
    )
    strips = chart.vstrip(x0="start", x1="end", source=source, fill_color=None, line_color=None)
    theme.add_hover(chart, strips, "@when<br><b>@use</b><br>@rest")
    drawn = {"In use": [used], "Waited for": [waiting] * bool(buckets["waiting"].count())}
    return _with_legend(chart, drawn | {"Installed": [size] * bool(capacity)})


def outlook_document(title: str, months: pl.DataFrame) -> str:
    """The figure's JSON. `months` has `month`, `in_use`, `capacity`, `trend`, `low` and `high`.

    It also has the two lines of each one's tooltip: `when` and `use`.
    """
    months = months.with_columns(
        start=pl.col("month").dt.offset_by("-15d"), end=pl.col("month").dt.offset_by("15d")
    )
    chart = _over_time(title, _largest(months, "in_use", "capacity", "high"))
    source, ahead = _source(months), _source(months.drop_nulls("high"), "ahead")
    band = chart.varea("month", "low", "high", source=ahead, color=theme.GREEN, alpha=0.18)
    trend = chart.line("month", "trend", source=source, color=theme.GREEN, line_width=2)
    trend.glyph.line_dash = "dashed"
    size = chart.step("month", "capacity", source=source, color=theme.GREY, line_width=2)
    size.glyph.mode = "center"
    used = [
        chart.line("month", "in_use", source=source, color=theme.BLUE, line_width=2),
        chart.scatter("month", "in_use", source=source, color=theme.BLUE, size=5),
    ]
    strips = chart.vstrip(x0="start", x1="end", source=source, fill_color=None, line_color=None)
    theme.add_hover(chart, strips, "@when<br><b>@use</b>")
    drawn = {"In use": used, "Trend": [band, trend] * bool(months["trend"].count())}
    return _with_legend(chart, drawn | {"Installed": [size] * bool(months["capacity"].count())})


def waits_document(
    title: str, x_label: str, unit: str, percents: Sequence[int], curves: Sequence[Curve]
) -> str:
    """The figure's JSON. The recorded waits stand at no change, as rings."""
    top = max(max(*curve.values, curve.recorded) for curve in curves)
    chart = theme.plain_figure(
        title,
        _HEIGHT + 30,
        y_range=Range1d(start=0, end=1.08 * top or 1),
        x_axis_label=x_label,
        y_axis_label=unit,
        min_border_right=20,
    )
    labels = {percent: f"{percent:+}%" if percent else "0" for percent in percents}
    drawn: dict[str, list[Any]] = {}
    for curve, color in zip(curves, (theme.BLUE, theme.ORANGE), strict=True):
        columns = {"x": percents, "y": curve.values, "text": curve.texts, "added": labels.values()}
        source = ColumnDataSource({k: list(v) for k, v in columns.items()}, name=curve.label)
        line = chart.line("x", "y", source=source, color=color, line_width=2)
        points = chart.scatter("x", "y", source=source, color=color, size=8)
        chart.scatter(
            [0], [curve.recorded], size=12, fill_color=None, line_color=color, line_width=2
        )
        theme.add_hover(chart, points, f"{curve.label}, at @added<br><b>@text</b>")
        drawn[curve.label] = [line, points]
    key = chart.scatter(
        [0], [math.nan], size=12, fill_color=None, line_color=theme.GREY, line_width=2
    )
    chart.xaxis.ticker = FixedTicker(ticks=list(percents))
    chart.xaxis.update(major_label_overrides=labels)
    chart.yaxis.formatter = theme.count_ticks()
    return _with_legend(chart, drawn | {"Recorded": [key]})
