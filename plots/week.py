"""A value for each hour of the week, as a heat map."""

import json
import math
from collections.abc import Sequence

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, FixedTicker, HoverTool, LinearColorMapper, Range1d
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Blues256
from bokeh.plotting import figure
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
    chart = figure(
        title=Title(text=title, text_font_size="16px"),
        height=330,
        sizing_mode="stretch_width",
        x_range=Range1d(start=0, end=24),
        y_range=Range1d(start=6.5, end=-0.5),
        tools="",
        toolbar_location=None,
        min_border_right=20,
        name=theme.PLAIN_FIGURE,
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
    tooltip = theme.tooltip("@label<br><b>@percent{0.0}%</b>")
    chart.add_tools(HoverTool(renderers=[drawn], tooltips=tooltip, show_arrow=False))
    chart.grid.visible = False
    chart.xaxis.ticker = FixedTicker(ticks=list(range(0, 25, 4)))
    chart.xaxis.major_label_overrides = {hour: f"{hour:02}:00" for hour in range(0, 25, 4)}
    chart.yaxis.ticker = FixedTicker(ticks=list(range(7)))
    chart.yaxis.major_label_overrides = {number: day[:3] for number, day in enumerate(days)}
    chart.axis.major_label_text_font_size = theme.TEXT_SIZE
    scale = ColorBar(color_mapper=shades, height=10, width=240, padding=0)
    scale.update(formatter=theme.percent_ticks(), background_fill_alpha=0, location="left")
    scale.update(major_label_text_color=theme.GREY, major_label_text_font_size=theme.TEXT_SIZE)
    scale.update(ticker=theme.value_ticker(whole=True), major_tick_line_color=None)
    chart.add_layout(scale, "below")
    return json.dumps(json_item(chart))
