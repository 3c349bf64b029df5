"""A load-duration curve: for how much of the time a level is reached."""

import json

import numpy as np
import polars as pl
from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, HoverTool, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.labels import Title
from bokeh.plotting import figure

from plots import theme


def duration_document(title: str, curve: pl.DataFrame, target: float | None) -> str:
    """The figure's JSON. `curve` has a falling `percent`, and the `share` that reaches it."""
    percents, shares = curve["percent"].to_numpy(), curve["share"].to_numpy()
    before = np.append(0, shares[:-1])
    steps = ColumnDataSource({"percent": percents, "left": before, "share": shares}, name="curve")
    chart = figure(
        title=Title(text=title, text_font_size="16px"),
        height=340,
        sizing_mode="stretch_width",
        x_range=Range1d(start=0, end=100),
        y_range=Range1d(start=0, end=1.03 * max(100, percents[0])),
        x_axis_label="Share of the time",
        y_axis_label="Cores in use",
        tools="",
        toolbar_location=None,
        min_border_right=24,
        name=theme.PLAIN_FIGURE,
    )
    x, y = np.column_stack([before, shares]).ravel(), percents.repeat(2)
    chart.varea(x=x, y1=0, y2=y, color=theme.BLUE, alpha=0.2)
    chart.line(x=x, y=y, color=theme.BLUE, line_width=2)
    if target:
        chart.add_layout(
            Span(location=target, line_color=theme.ORANGE, line_dash="dashed", line_width=2)
        )
    strips = chart.vstrip(x0="left", x1="share", source=steps, fill_color=None, line_color=None)
    tooltip = theme.tooltip("<b>@percent{0.0}%</b> or more,<br>for @share{0.0}% of the time")
    chart.add_tools(
        HoverTool(
            renderers=[strips],
            tooltips=tooltip,
            point_policy="follow_mouse",
            limit=1,
            show_arrow=False,
        )
    )
    chart.axis.formatter = theme.percent_ticks()
    chart.axis.major_label_text_font_size = theme.TEXT_SIZE
    chart.axis.axis_label_text_font_size = theme.TEXT_SIZE
    return json.dumps(json_item(chart))
