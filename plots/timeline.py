"""Charts on one time axis, with a navigator under them.

The figures are built once and hold no data. Each view's rows travel apart, packed by
`plots.packing`, and timeline.js puts them in. So a zoom neither rebuilds nor blanks the charts.
"""

import hashlib
import json
from functools import lru_cache
from html import escape
from importlib.resources import files
from typing import Any

from bokeh.embed import json_item
from bokeh.layouts import column
from bokeh.models import (
    BoxZoomTool,
    Column,
    ColumnDataSource,
    CrosshairTool,
    CustomJS,
    CustomJSHover,
    DataRange1d,
    PlainText,
    Range1d,
    RangeTool,
    WheelZoomTool,
)
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.labels import Title
from bokeh.plotting import figure

from plots import theme
from plots.panels import Line, Panel, draw_lines, draw_stack

_SCRIPT = "\n".join(
    files("plots").joinpath(name).read_text(encoding="utf-8")
    for name in ("timeline.js", "lines.js", "stack.js", "lanes.js", "node_map.js", "elapsed.js")
)
_ROW_AND_LAYER = """
const { data } = rows;
if (rows.nameAt) return [Math.floor(y)];
const row = data.left.findIndex((left, i) => left <= x && x < data.right[i]);
const tops = Object.keys(data).filter((name) => name.startsWith("top"));
return row >= 0 && [row, tops.findIndex((name) => y < data[name][row])];
"""
_SHADING: dict[str, Any] = {
    "fill_color": theme.GREY,
    "fill_alpha": 0.14,
    "hatch_pattern": "/",
    "hatch_color": "#444a55",
    "hatch_alpha": 0.55,
    "hatch_scale": 9,
    "line_color": theme.GREY,
}


@lru_cache(maxsize=64)
def timeline_document(
    panels: tuple[Panel, ...], axis_label: str, *, elapsed: bool = False
) -> tuple[str, str]:
    """The figures' name and JSON. While that stays the same, the browser leaves them standing.

    With `elapsed`, times are milliseconds since some start, and no dates.
    """
    name = hashlib.sha256(repr((panels, axis_label, elapsed)).encode()).hexdigest()[:16]
    return name, json.dumps(json_item(_timeline(name, panels, axis_label, elapsed)))


def _timeline(name: str, panels: tuple[Panel, ...], axis_label: str, elapsed: bool) -> Column:
    """Build the figures. The page's script finds them by `name`, to hand them rows."""
    lines = [line for panel in panels for line in panel.lines]
    stacked, lanes = panels[0].stacked, panels[0].lanes
    each = ("bottom", "top") if stacked else ("mean",)
    fields = ["at", "left", "right", "row", "inner_left", "inner_right"][: 6 if stacked else 4]
    fields += [f"{name}{n}" for n in range(len(lines)) for name in each]
    rows = ColumnDataSource({field: [] for field in fields}, name="rows")
    window = Range1d(start=0, end=1, min_interval=10 if elapsed else 60_000, name="window")
    crosshair = Span(dimension="height", line_color=theme.GREY, line_width=1)
    tooltip = _tooltip(lines, stacked, lanes)
    described = "return rows.describe(value, format, special_vars)"
    describe = CustomJSHover(args={"rows": rows}, code=described)

    shaded = ColumnDataSource({"left": [], "right": []}, name="shaded")
    charts = []
    drawn: list[dict[str, Any]] = []
    for panel in panels:
        title = Title(text=panel.title, text_font_size=theme.TITLE_SIZE, standoff=2)
        chart = theme.time_figure(panel.height, elapsed, x_range=window, title=title)
        chart.y_range = Range1d(start=0, end=panel.least_top or 1)
        chart.yaxis.ticker = theme.value_ticker(whole=panel.least_top >= 1 or lanes)
        drawn += (
            draw_stack(chart, panel, rows)
            if stacked
            else draw_lines(chart, panel, rows, len(drawn))
        )
        chart.vstrip(x0="left", x1="right", source=shaded, **_SHADING)
        strips: Any = chart.hstrip if lanes else chart.vstrip
        cells = strips("left", "right", source=rows, fill_color=None, line_color=None)
        theme.add_hover(chart, cells, tooltip, formatters={"@row": describe})
        theme.report_clicks(chart, _ROW_AND_LAYER, rows=rows)
        drag = BoxZoomTool(dimensions="width")
        drag.overlay.update(fill_color=theme.BLUE, fill_alpha=0.15, line_color=None)
        wheel = WheelZoomTool(dimensions="width", modifiers={"ctrl": True}, maintain_focus=False)
        chart.add_tools(drag, wheel, CrosshairTool(overlay=crosshair))
        chart.toolbar.active_drag, chart.toolbar.active_scroll = drag, wheel
        charts.append(chart)

    overview = ColumnDataSource({"at": [], "value": []}, name="overview")
    navigator, handle = _navigator(overview, window, axis_label, elapsed)
    root = column(
        *charts,
        navigator,
        sizing_mode="stretch_width",
        spacing=10,
        height=sum(panel.height + 10 for panel in panels) + (navigator.height or 0),
        name=name,
    )
    models: dict[str, Any] = {"root": root, "charts": charts, "navigator": navigator}
    models |= {"handle": handle, "rows": rows, "overview": overview, "shaded": shaded}
    models |= {"range": window, "lines": drawn, "lanes": lanes, "cells": panels[0].cells}
    # The first layout is the earliest moment at which a figure runs a script. Resizing is next.
    navigator.js_on_change("outer_width", CustomJS(args=models, code=_SCRIPT))
    return root


def _navigator(
    overview: ColumnDataSource, window: Range1d, axis_label: str, elapsed: bool
) -> tuple[figure, RangeTool]:
    navigator = theme.time_figure(
        116,
        elapsed,
        x_range=Range1d(start=0, end=1),
        y_range=DataRange1d(start=0),
        name="navigator",
    )
    navigator.line(x="at", y="value", source=overview, color=theme.GREY, line_width=1)
    navigator.min_border_bottom = 50
    navigator.yaxis.visible = navigator.ygrid.visible = False
    navigator.xaxis.axis_label = PlainText(text=axis_label)
    handle = RangeTool(x_range=window, start_gesture="pan")
    handle.overlay.update(
        fill_color=theme.BLUE,
        fill_alpha=0.16,
        line_color=theme.BLUE,
        line_alpha=1,
        line_dash="solid",
        line_width=1.5,
    )
    navigator.add_tools(handle)
    return navigator, handle


def _tooltip(lines: list[Line], stacked: bool, lanes: bool) -> str:
    def inert(text: str) -> str:
        return escape(text).replace("@", "&#64;").replace("$", "&#36;")

    entries = "".join(
        f'<tr style="display: var(--chart-row{number}, table-row)">'
        f'<td><span style="color: {line.color}">■</span> '
        f"{f'@row{{label{number}}}' if stacked else inert(line.label)}</td>"
        f'<td style="text-align: right; padding-left: 12px"><b>@row{{mean{number}}}</b></td>'
        f'<td style="opacity: 0.7; padding-left: 8px">@row{{range{number}}}</td></tr>'
        for number, line in list(enumerate(lines))[:: -1 if stacked and not lanes else 1]
    )
    return (
        f'<b>@row{{time}}</b><div style="opacity: 0.7">@row{{note}}</div><table>{entries}</table>'
    )
