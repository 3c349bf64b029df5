"""One palette and one look for every chart.

The colours are Okabe and Ito's colour-blind-safe hues, moved to a lightness that shows on white
and on near-black alike. Text and grid colours come from the page, so they follow its theme.
"""

import colorsys
import json
from importlib.resources import files
from typing import Any

from bokeh.embed import json_item
from bokeh.models import (
    BasicTicker,
    CustomJS,
    CustomJSTicker,
    CustomJSTickFormatter,
    HoverTool,
    InlineStyleSheet,
    LinearColorMapper,
    NumeralTickFormatter,
    PrintfTickFormatter,
)
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar, Legend
from bokeh.plotting import figure

BLUE = "#1f7fd1"
ORANGE = "#d08400"
GREEN = "#009e73"
PURPLE = "#c96fa5"
SKY = "#56b4e9"
RED = "#d55e00"
YELLOW = "#d6c53a"
GREY = "#868e9b"
PALE = "#868e9b59"
LAYERS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, YELLOW)
_MORE = ("#7a5bd0", "#8fc74a", "#a6324f", "#0e6f7c", "#f2a9b8", "#8a5a2b", "#63d6c0", "#3b4ba8")
PART_COLORS = {
    "used": BLUE,
    "offline": RED,
    "reserved": PURPLE,
    "stranded": SKY,
    "idle_with_queue": YELLOW,
    "idle": GREY,
    "over_capacity": GREEN,
    "no_data": PALE,
}

BAND_ALPHA, BAND_EDGE_ALPHA = 0.13, 0.3
TEXT_SIZE, TITLE_SIZE = "12px", "16px"
PLAIN_FIGURE = "plain"  # the name by which the page knows which figures to free

_LEGEND_STYLE = """
.bk-grid { gap: 0 10px; }
.bk-inactive { opacity: 0.45; }
.bk-inactive .bk-label { text-decoration: line-through; }
"""
_TIME_TICKS = files("plots").joinpath("time_ticks.js").read_text(encoding="utf-8")
_ELAPSED_TEXT = files("plots").joinpath("elapsed.js").read_text(encoding="utf-8")
_TIME_LABEL = """
const date = new Date(tick);
if (tick % 864e5) return date.toISOString().slice(11, tick % 6e4 ? 19 : 16);
const [, day, month, year] = date.toUTCString().split(" ");
const all = (test) => ticks.length > 1 && ticks.every((t) => t % 864e5 == 0 && test(new Date(t)));
if (!all((d) => d.getUTCDate() == 1)) return `${Number(day)} ${month}`;
return all((d) => d.getUTCMonth() == 0) ? year : `${month} ${year}`;
"""
_ELAPSED_LABEL = f"""
{_ELAPSED_TEXT}
return elapsedText(tick, ticks[1] - ticks[0] || 1, ticks.at(-1));
"""


def nth_color(number: int) -> str:
    """The colour of a series. Past the palette's end, hues follow a golden angle apart."""
    if number < len(named := LAYERS + _MORE):
        return named[number]
    rgb = colorsys.hls_to_rgb(number * 0.381966 % 1, (0.4, 0.56, 0.7)[number % 3], 0.55)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def _figure(height: int, **options: Any) -> figure:
    chart = figure(
        height=height, sizing_mode="stretch_width", tools="", toolbar_location=None, **options
    )
    chart.axis.major_label_text_font_size = TEXT_SIZE
    chart.axis.axis_label_text_font_size = TEXT_SIZE
    return chart


def time_figure(height: int, elapsed: bool = False, **options: Any) -> figure:
    chart = _figure(height, x_axis_type="datetime", **options)
    chart.update(min_border_left=52, min_border_right=20, min_border_bottom=26)
    chart.xaxis.formatter = CustomJSTickFormatter(code=_ELAPSED_LABEL if elapsed else _TIME_LABEL)
    chart.yaxis.formatter = count_ticks()
    chart.axis.axis_label_standoff = 4
    chart.xaxis.ticker = CustomJSTicker(major_code=_TIME_TICKS, args={"elapsed": elapsed})
    return chart


def value_ticker(*, whole: bool) -> BasicTicker:
    return BasicTicker(desired_num_ticks=5, min_interval=int(whole))


def count_ticks() -> NumeralTickFormatter:
    return NumeralTickFormatter(format="0,0.[000]")


def percent_ticks() -> PrintfTickFormatter:
    return PrintfTickFormatter(format="%d%%")


def legend_above(items: list[Any]) -> Legend:
    """A legend outside the data, in which a click hides a series."""
    legend = Legend(
        items=items,
        location="left",
        orientation="horizontal",
        click_policy="hide",
        label_text_font_size="13px",
        label_standoff=5,
        glyph_width=20,
        margin=0,
        background_fill_alpha=0,
        inactive_fill_alpha=0,
        stylesheets=[InlineStyleSheet(css=_LEGEND_STYLE)],
    )
    legend.update(padding=(4, 0))
    return legend


def plain_figure(title: str, height: int, **options: Any) -> figure:
    """A figure that holds its own data, and does not zoom."""
    heading = Title(text=title, text_font_size=TITLE_SIZE)
    return _figure(height, title=heading, name=PLAIN_FIGURE, **options)


def add_hover(chart: figure, renderer: Any, content: str, **options: Any) -> None:
    """Add a tooltip that covers Bokeh's white with the page's colours, which timeline.js sets."""
    tooltip = (
        '<div style="font: 14px var(--chart-font); white-space: nowrap; margin: -6px; '
        'padding: 8px 10px; color: var(--chart-text); background: var(--chart-background)">'
        f"{content}</div>"
    )
    hover = HoverTool(renderers=[renderer], tooltips=tooltip, show_arrow=False)
    hover.update(point_policy="follow_mouse", limit=1, **options)
    chart.add_tools(hover)


def report_clicks(chart: figure, places: str, **args: Any) -> None:
    """Tell the page of a click. `places` is a script that makes a list of `x` and `y`, or null."""
    code = f"""
    const {{ x, y }} = cb_obj;
    const within = (value, {{ start, end }}) => (value - start) * (value - end) <= 0;
    const detail = within(x, xs) && within(y, ys) && (() => {{ {places} }})();
    if (detail) window.dispatchEvent(new CustomEvent("clusteruse-click", {{ detail }}));
    """
    ranges = {"xs": chart.x_range, "ys": chart.y_range}
    chart.js_on_event("tap", CustomJS(args=args | ranges, code=code))


def add_scale(chart: figure, shades: LinearColorMapper, percent: bool = True) -> None:
    """Add a key to colours that stand for percentages, or for other numbers."""
    scale = ColorBar(color_mapper=shades, height=10, width=240, padding=0)
    scale.update(formatter=percent_ticks() if percent else NumeralTickFormatter(format="0,0.[00]a"))
    scale.update(background_fill_alpha=0, location="left")
    scale.update(major_label_text_color=GREY, major_label_text_font_size=TEXT_SIZE)
    scale.update(ticker=value_ticker(whole=percent), major_tick_line_color=None)
    chart.add_layout(scale, "below")


def document(chart: figure) -> str:
    return json.dumps(json_item(chart))
