"""A value for each hour of the week, as a heat map."""

import math
from collections.abc import Sequence

from bokeh.models import ColumnDataSource, FixedTicker, LinearColorMapper, Range1d
from bokeh.palettes import Blues256
from bokeh.transform import transform

from plots import theme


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
