"""A figure that holds its own data, and does not zoom."""

import json
from typing import Any

from bokeh.embed import json_item
from bokeh.models import HoverTool, LinearColorMapper
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar
from bokeh.plotting import figure

from plots import theme


def plain_figure(title: str, height: int, **options: Any) -> figure:
    chart = figure(
        title=Title(text=title, text_font_size="16px"),
        height=height,
        sizing_mode="stretch_width",
        tools="",
        toolbar_location=None,
        name=theme.PLAIN_FIGURE,
        **options,
    )
    chart.axis.major_label_text_font_size = theme.TEXT_SIZE
    chart.axis.axis_label_text_font_size = theme.TEXT_SIZE
    return chart


def add_hover(chart: figure, drawn: Any, content: str) -> None:
    hover = HoverTool(renderers=[drawn], tooltips=theme.tooltip(content), show_arrow=False)
    hover.update(point_policy="follow_mouse", limit=1)
    chart.add_tools(hover)


def add_scale(chart: figure, shades: LinearColorMapper) -> None:
    """A key to colours that stand for percentages."""
    scale = ColorBar(color_mapper=shades, height=10, width=240, padding=0)
    scale.update(formatter=theme.percent_ticks(), background_fill_alpha=0, location="left")
    scale.update(major_label_text_color=theme.GREY, major_label_text_font_size=theme.TEXT_SIZE)
    scale.update(ticker=theme.value_ticker(whole=True), major_tick_line_color=None)
    chart.add_layout(scale, "below")


def document(chart: figure) -> str:
    return json.dumps(json_item(chart))
