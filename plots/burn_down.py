"""An allocation's burn-down: what was left on each day, and where the present rate leads."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from bokeh.models import ColumnDataSource, Range1d
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.legends import LegendItem

from plots import theme

Point = tuple[datetime, float]


def burn_down_document(
    left: Sequence[Point], texts: Sequence[str], even: Sequence[Point], ahead: Sequence[Point]
) -> str:
    """The figure's JSON. `even` spans the allocation, and `ahead` is empty once it is over."""
    (start, granted), (end, _) = even
    lowest = min(0, *(value for _, value in left))
    margin = 0.04 * (granted - lowest)
    chart = theme.time_figure(
        320,
        name=theme.PLAIN_FIGURE,
        x_range=Range1d(start=start, end=end),
        y_range=Range1d(start=lowest - margin * bool(lowest), end=granted + margin),
    )

    def source(name: str, points: Sequence[Point]) -> ColumnDataSource:
        columns = {"time": [time for time, _ in points], "left": [value for _, value in points]}
        return ColumnDataSource(columns, name=name)

    past = source("left", left)
    past.data["text"] = list(texts)
    chart.varea("time", 0, "left", source=past, color=theme.BLUE, alpha=theme.BAND_ALPHA)
    line = chart.line("time", "left", source=past, color=theme.BLUE, line_width=2.5)
    lines: dict[str, Any] = {"Left": line}
    for label, points, color, dash in (
        ("At the present rate", ahead, theme.ORANGE, "dashed"),
        ("Even pace", even, theme.GREY, "dotted"),
    ):
        if points:
            own = source(label, points)
            lines[label] = chart.line(
                "time", "left", source=own, color=color, line_dash=dash, line_width=2
            )
    if lowest:
        chart.add_layout(Span(location=0, line_color=theme.RED))
    items = [LegendItem(label=label, renderers=[each]) for label, each in lines.items()]
    chart.add_layout(theme.legend_above(items), "above")
    theme.add_hover(chart, line, "@text", mode="vline")
    return theme.document(chart)
