"""Charts of how use is spread: histograms, the load-duration curve and the week's heat map."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from bokeh.models import (
    ColumnDataSource,
    DataRange1d,
    FactorRange,
    FixedTicker,
    LinearColorMapper,
    Range1d,
)
from bokeh.models.annotations.geometry import Span
from bokeh.palettes import Blues256
from bokeh.transform import transform

from plots import theme


def histogram_document(title: str, counts: dict[str, int]) -> str:
    """The figure's JSON. Bars lie on their side, where long labels fit any width."""
    bars = ColumnDataSource(
        {
            "label": list(counts),
            "count": list(counts.values()),
            "text": [f"{count:,}" for count in counts.values()],
        },
        name="bars",
    )
    chart = theme.plain_figure(
        title,
        270,
        x_range=DataRange1d(start=0, end=1.3 * max(1, *counts.values())),
        y_range=FactorRange(factors=list(reversed(counts))),
        x_axis_location=None,
    )
    chart.hbar(y="label", right="count", height=0.72, source=bars, color=theme.BLUE)
    chart.text(
        x="count",
        y="label",
        text="text",
        source=bars,
        x_offset=5,
        text_baseline="middle",
        text_font_size=theme.TEXT_SIZE,
        text_color=theme.GREY,
    )
    chart.grid.visible = False
    return theme.document(chart)


def duration_document(title: str, curve: pl.DataFrame, target: float | None) -> str:
    """The figure's JSON. `curve` has a falling `percent`, and the `share` that reaches it."""
    percents, shares = curve["percent"].to_numpy(), curve["share"].to_numpy()
    before = np.append(0, shares[:-1])
    steps = ColumnDataSource({"percent": percents, "left": before, "share": shares}, name="curve")
    chart = theme.plain_figure(
        title,
        340,
        x_range=Range1d(start=0, end=100),
        y_range=Range1d(start=0, end=1.03 * max(100, percents[0])),
        x_axis_label="Share of the time",
        y_axis_label="Cores in use",
        min_border_right=24,
    )
    x, y = np.column_stack([before, shares]).ravel(), percents.repeat(2)
    chart.varea(x=x, y1=0, y2=y, color=theme.BLUE, alpha=0.2)
    chart.line(x=x, y=y, color=theme.BLUE, line_width=2)
    if target:
        chart.add_layout(
            Span(location=target, line_color=theme.ORANGE, line_dash="dashed", line_width=2)
        )
    strips = chart.vstrip(x0="left", x1="share", source=steps, fill_color=None, line_color=None)
    theme.add_hover(chart, strips, "<b>@percent{0.0}%</b> or more,<br>for @share{0.0}% of the time")
    chart.axis.formatter = theme.percent_ticks()
    return theme.document(chart)


def week_document(
    title: str, days: Sequence[str], percents: Sequence[float], marked: Sequence[int]
) -> str:
    """The figure's JSON. Hours count from the first day's midnight, and NaN is unknown."""
    hours = [hour for hour, percent in enumerate(percents) if not math.isnan(percent)]
    values = [percents[hour] for hour in hours]
    cells = ColumnDataSource(
        {
            "x": [hour % 24 + 0.5 for hour in hours],
            "y": [hour // 24 for hour in hours],
            "percent": values,
            "label": [f"{days[h // 24]} {h % 24:02}:00 – {h % 24 + 1:02}:00" for h in hours],
        },
        name="cells",
    )
    chart = theme.plain_figure(
        title,
        330,
        x_range=Range1d(start=0, end=24),
        y_range=Range1d(start=6.5, end=-0.5),
        min_border_right=20,
    )
    low, high = math.floor(min(values)), math.floor(max(values)) + 1
    shades = LinearColorMapper(palette=Blues256[225:15:-1], low=low, high=high)
    shade = transform("percent", shades)
    drawn = chart.rect(
        x="x", y="y", width=0.94, height=0.92, source=cells, fill_color=shade, line_color=None
    )
    for day in {hour // 24 for hour in marked}:
        own = [hour % 24 for hour in marked if hour // 24 == day]
        box = chart.quad(left=min(own), right=max(own) + 1, top=day - 0.48, bottom=day + 0.48)
        box.glyph.update(fill_color=None, line_color=theme.ORANGE, line_width=3)
    theme.add_hover(chart, drawn, "@label<br><b>@percent{0.0}%</b>")
    chart.grid.visible = False
    chart.xaxis.ticker = FixedTicker(ticks=list(range(0, 25, 4)))
    chart.xaxis.major_label_overrides = {hour: f"{hour:02}:00" for hour in range(0, 25, 4)}
    chart.yaxis.ticker = FixedTicker(ticks=list(range(7)))
    chart.yaxis.major_label_overrides = {number: day[:3] for number, day in enumerate(days)}
    theme.add_scale(chart, shades)
    return theme.document(chart)
