"""Charts with a training job's ranks along the x axis, in the order of their stages."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
from bokeh.models import (
    ColumnDataSource,
    CustomJSTickFormatter,
    FixedTicker,
    LinearAxis,
    LinearColorMapper,
    NoOverlap,
    Range1d,
)
from bokeh.models.annotations.legends import LegendItem
from bokeh.plotting import figure
from bokeh.transform import transform

from plots import theme

_COLORS = (theme.BLUE, theme.ORANGE, theme.GREY)
_MAX_BARS = 128  # more have no room between them
_MIN_SCALE = 5  # percent, so that noise stays pale
# See-through in the middle, which suits a light page and a dark one.
_SHADES = [
    f"{theme.BLUE if step < 0 else theme.RED}{255 * abs(step) // 20:02x}" for step in range(-20, 21)
]


def split_document(
    title: str, ranks: pl.DataFrame, parts: Mapping[str, str], suspects: Collection[int]
) -> str:
    """The JSON of a chart that stacks each rank's time by part.

    `ranks` has `rank`, `stage`, `total` and a column for each of `parts`, in milliseconds.
    """
    top = float(ranks["total"].to_numpy().max()) or 1
    chart = _across_ranks(title, 340, ranks, Range1d(start=0, end=1.09 * top))
    chart.yaxis.update(axis_label="ms", formatter=theme.count_ticks())
    places = np.arange(ranks.height, dtype=np.float64)
    columns = {name: ranks[name].to_numpy() for name in ("rank", "total", *parts)}
    source = ColumnDataSource(columns | {"left": places - 0.5, "right": places + 0.5}, name="split")
    drawn: Any
    items, below = [], np.zeros(ranks.height)
    for (part, label), color in zip(parts.items(), _COLORS, strict=True):
        above = below + np.nan_to_num(columns[part])
        if ranks.height <= _MAX_BARS:
            drawn = chart.vbar(places, 0.8, above, below, fill_color=color, line_color=None)
        else:  # one shape, since bars that touch would show seams
            x = np.column_stack([places - 0.5, places + 0.5]).ravel()
            drawn = chart.varea(x, below.repeat(2), above.repeat(2), color=color)
        items.append(LegendItem(label=label, renderers=[drawn]))
        below = above
    if (slow := np.isin(columns["rank"], list(suspects))).any():
        marks: Any = chart.scatter(places[slow], below[slow] + 0.045 * top, name="suspects")
        marks.glyph.update(
            marker="inverted_triangle", size=13, fill_color=theme.RED, line_color=None
        )
    legend = theme.legend_above(items)
    legend.click_policy = "none"
    chart.add_layout(legend, "above")
    strips = chart.vstrip("left", "right", source=source, fill_color=None, line_color=None)
    known = [(part, label) for part, label in parts.items() if ranks[part].count()]
    lines = "".join(f"<br>{label} <b>@{part}{{0,0.0[0]}} ms</b>" for part, label in known)
    theme.add_hover(chart, strips, f"Rank <b>@rank{{0}}</b>{lines}")
    return theme.document(chart)


def heat_document(title: str, ranks: pl.DataFrame, steps: list[str], cells: pl.DataFrame) -> str:
    """The JSON of a heat map of ranks by step.

    Each cell has its four edges as positions, and a `rank`, `step`, `time` and `percent`.
    """
    height = 170 + min(max(22 * cells["top"].n_unique(), 60), 320)
    chart = _across_ranks(title, height, ranks, Range1d(start=len(steps) - 0.5, end=-0.5))
    chart.yaxis.update(axis_label="Step", ticker=theme.value_ticker(whole=True))
    chart.yaxis.formatter = _labels(steps)
    chart.yaxis.minor_tick_line_color = None
    edges = pl.col("left", "right", "top", "bottom") - 0.5
    table = cells.with_columns(edges).select(pl.all().cast(pl.Float64))
    source = ColumnDataSource({column.name: column.to_numpy() for column in table}, name="heat")
    limit = max(_MIN_SCALE, math.ceil(np.abs(cells["percent"].to_numpy()).max()))
    shades = LinearColorMapper(palette=_SHADES, low=-limit, high=limit)
    # Under each cell, so that no deviation does not look like no data.
    ground = chart.quad("left", "right", "top", "bottom", source=source)
    ground.glyph.update(fill_color=theme.GREY, fill_alpha=0.1, line_color=None)
    drawn = chart.quad("left", "right", "top", "bottom", source=source)
    drawn.glyph.update(fill_color=transform("percent", shades), line_color=theme.GREY)
    drawn.glyph.update(line_alpha=0.14 if ranks.height <= _MAX_BARS / 2 else 0)
    heading = "Rank <b>@rank{0}</b>" + (", step <b>@step{0}</b>" if cells["step"].count() else "")
    theme.add_hover(
        chart, drawn, f"{heading}<br>@time{{0,0.0[0]}} ms, <b>@percent{{+0.0}}%</b> of the step"
    )
    chart.ygrid.visible = False
    theme.add_scale(chart, shades)
    return theme.document(chart)


def _across_ranks(title: str, height: int, ranks: pl.DataFrame, y_range: Range1d) -> figure:
    spare = max(0, 8 - ranks.height) / 2  # or two ranks would be two walls
    chart = theme.plain_figure(
        title,
        height,
        x_range=Range1d(start=-0.5 - spare, end=ranks.height - 0.5 + spare),
        y_range=y_range,
        x_axis_label="Rank",
        min_border_left=68,
        min_border_right=20,
    )
    chart.xaxis.ticker = theme.value_ticker(whole=True)
    chart.xaxis.ticker.update(base=2, mantissas=[1], desired_num_ticks=8, num_minor_ticks=0)
    chart.xaxis.formatter = _labels(ranks["rank"].cast(pl.String).to_list())
    chart.xgrid.visible = False
    stages = ranks.select(pl.col("stage").rle().struct.unnest())
    if stages.height > 1:
        ends = stages["len"].cum_sum().to_numpy() - 0.5
        middles = (ends - stages["len"].to_numpy() / 2).tolist()
        names = ["No stage" if stage is None else f"Stage {stage}" for stage in stages["value"]]
        axis = LinearAxis(major_label_policy=NoOverlap())
        axis.update(ticker=FixedTicker(ticks=middles))
        axis.update(major_label_overrides=dict(zip(middles, names, strict=True)))
        axis.update(major_label_text_font_size=theme.TEXT_SIZE, major_tick_out=0, major_tick_in=0)
        chart.add_layout(axis, "above")
        chart.vspan(x=ends[:-1], line_color=theme.GREY, line_width=1.5, level="annotation")
    return chart


def _labels(texts: list[str]) -> CustomJSTickFormatter:
    return CustomJSTickFormatter(args={"texts": texts}, code='return texts[tick] ?? ""')
