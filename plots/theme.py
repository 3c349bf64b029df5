"""One palette and one look for every chart.

The colours are Okabe and Ito's colour-blind-safe hues, moved to a lightness that shows on white
and on near-black alike. Text and grid colours come from the page, so they follow its theme.
"""

from typing import Any

from bokeh.models import DatetimeTickFormatter, InlineStyleSheet, Legend, NumeralTickFormatter
from bokeh.plotting import figure

BLUE = "#1f7fd1"
ORANGE = "#d08400"
GREEN = "#009e73"
PURPLE = "#c96fa5"
VERMILION = "#d5500a"
GREY = "#868e9b"

BAND_ALPHA, BAND_EDGE_ALPHA = 0.13, 0.3
TEXT_SIZE = "12px"

_TOOLTIP = """
:host { --tooltip-color: var(--st-background-color, white); --tooltip-border: #8886;
        --tooltip-text: var(--st-text-color, black); opacity: 1; font-family: inherit; }
"""


def time_figure(height: int, **options: Any) -> figure:
    chart = figure(
        height=height,
        sizing_mode="stretch_width",
        x_axis_type="datetime",
        tools="",
        toolbar_location=None,
        min_border_left=52,
        min_border_right=20,
        **options,
    )
    chart.xaxis.formatter = DatetimeTickFormatter(
        seconds="%H:%M:%S",
        minsec="%H:%M:%S",
        minutes="%H:%M",
        hourmin="%H:%M",
        hours="%H:%M",
        days="%e %b",
        months="%b %Y",
        years="%Y",
    )
    chart.yaxis.formatter = count_ticks()
    chart.axis.major_label_text_font_size = TEXT_SIZE
    chart.axis.axis_label_text_font_size = TEXT_SIZE
    chart.axis.axis_label_standoff = 4
    chart.ygrid.ticker.desired_num_ticks = 5
    return chart


def count_ticks() -> NumeralTickFormatter:
    return NumeralTickFormatter(format="0,0.[000]")


def legend_above(items: list[Any]) -> Legend:
    """Outside the data, in a row that wraps on a narrow screen."""
    wrapping = ".bk-grid { display: flex !important; flex-wrap: wrap; gap: 0 14px !important; }"
    return Legend(
        items=items,
        location="left",
        orientation="horizontal",
        click_policy="hide",
        label_text_font_size="13px",
        label_standoff=5,
        glyph_width=20,
        padding=0,
        margin=0,
        background_fill_alpha=0,
        inactive_fill_alpha=0,
        stylesheets=[InlineStyleSheet(css=wrapping + ".bk-inactive { opacity: 0.35; }")],
    )
