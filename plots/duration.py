"""A load-duration curve: for how much of the time a level is reached."""

import numpy as np
import polars as pl
from bokeh.models import ColumnDataSource, Range1d
from bokeh.models.annotations.geometry import Span

from plots import theme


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
