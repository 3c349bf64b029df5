"""Counts in named classes, as bars."""

import json

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, DataRange1d, FactorRange
from bokeh.models.annotations.labels import Title
from bokeh.plotting import figure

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
    chart = figure(
        title=Title(text=title, text_font_size="16px"),
        height=270,
        sizing_mode="stretch_width",
        x_range=DataRange1d(start=0, end=1.3 * max(1, *counts.values())),
        y_range=FactorRange(factors=list(reversed(counts))),
        x_axis_location=None,
        tools="",
        toolbar_location=None,
        name=theme.PLAIN_FIGURE,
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
    chart.yaxis.major_label_text_font_size = theme.TEXT_SIZE
    return json.dumps(json_item(chart))
