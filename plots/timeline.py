"""Charts on one time axis, with a navigator under them.

The figures are built once and hold no data. Each view's rows travel apart, packed by
`plots.packing`, and timeline.js puts them in. So a zoom neither rebuilds nor blanks the charts.
"""

import hashlib
import json
from dataclasses import dataclass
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
    HoverTool,
    LinearAxis,
    PlainText,
    Range1d,
    RangeTool,
    WheelZoomTool,
)
from bokeh.models.annotations.geometry import Span
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import LegendItem
from bokeh.plotting import figure

from plots import theme

_SCRIPT = "\n".join(
    files("plots").joinpath(name).read_text(encoding="utf-8")
    for name in ("timeline.js", "lines.js", "stack.js", "lanes.js", "elapsed.js")
)
_SHADING: dict[str, Any] = {
    "fill_color": theme.GREY,
    "fill_alpha": 0.14,
    "hatch_pattern": "/",
    "hatch_color": "#444a55",
    "hatch_alpha": 0.55,
    "hatch_scale": 9,
    "line_color": theme.GREY,
}


@dataclass(frozen=True)
class Line:
    key: str
    label: str
    color: str
    unit: str = ""
    short_label: str | None = None  # for the legend, where the title says the rest
    dash: str = "solid"
    second_axis: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    lines: tuple[Line, ...]
    height: int = 230
    least_top: float = 1  # the y axis reaches this at least, and further where the data does
    second_axis_label: str = ""
    # Bars, one on another. Its lines are mere places: each view names and colours its layers.
    stacked: bool = False
    area: bool = False  # a stack with no room between its bars
    lanes: bool = False  # a stack on its side: a row for each thing, and a stretch for each layer


def stack_panel(
    title: str, layers: int, height: int, *, area: bool = False, lanes: bool = False
) -> Panel:
    places = (Line(f"layer{n}", "", f"var(--chart-layer{n})") for n in range(layers))
    return Panel(title, tuple(places), height, 0, stacked=True, area=area, lanes=lanes)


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
    """`name` is how the page's script finds these figures, to hand them rows."""
    lines = [line for panel in panels for line in panel.lines]
    stacked, lanes = panels[0].stacked, panels[0].lanes
    each = ("bottom", "top") if stacked else ("mean",)
    fields = ["at", "left", "right", "row", "inner_left", "inner_right"][: 6 if stacked else 4]
    fields += [f"{name}{n}" for n in range(len(lines)) for name in each]
    rows = ColumnDataSource({field: [] for field in fields}, name="rows")
    window = Range1d(start=0, end=1, min_interval=10 if elapsed else 60_000, name="window")
    crosshair = Span(dimension="height", line_color=theme.GREY, line_width=1)
    tooltip = _tooltip(lines, stacked, lanes)
    describe = CustomJSHover(args={"rows": rows}, code="return rows.describe(value, format)")

    shaded = ColumnDataSource({"left": [], "right": []}, name="shaded")
    charts = []
    drawn: list[dict[str, Any]] = []
    for panel in panels:
        chart = theme.time_figure(panel.height, elapsed, x_range=window, title=_title(panel.title))
        chart.y_range = Range1d(start=0, end=panel.least_top or 1)
        chart.yaxis.ticker = theme.value_ticker(whole=panel.least_top >= 1 or lanes)
        drawn += _stack(chart, panel, rows) if stacked else _draw(chart, panel, rows, len(drawn))
        chart.vstrip(x0="left", x1="right", source=shaded, **_SHADING)
        strips: Any = chart.hstrip if lanes else chart.vstrip
        cells = strips("left", "right", source=rows, fill_color=None, line_color=None)
        hover = HoverTool(
            renderers=[cells],
            tooltips=tooltip,
            formatters={"@row": describe},
            point_policy="follow_mouse",
            limit=1,
            show_arrow=False,
        )
        drag = BoxZoomTool(dimensions="width")
        drag.overlay.update(fill_color=theme.BLUE, fill_alpha=0.15, line_color=None)
        wheel = WheelZoomTool(dimensions="width", modifiers={"ctrl": True}, maintain_focus=False)
        chart.add_tools(hover, drag, wheel, CrosshairTool(overlay=crosshair))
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
    models: dict[str, Any] = {
        "root": root,
        "charts": charts,
        "navigator": navigator,
        "handle": handle,
    }
    models |= {"rows": rows, "overview": overview, "shaded": shaded, "range": window}
    models |= {"lines": drawn, "lanes": lanes}
    # The first layout is the earliest moment at which a figure runs a script. Resizing is next.
    navigator.js_on_change("outer_width", CustomJS(args=models, code=_SCRIPT))
    return root


def _title(text: str) -> Title:
    return Title(text=text, text_font_size="16px", standoff=2)


def _draw(chart: figure, panel: Panel, rows: ColumnDataSource, first: int) -> list[dict[str, Any]]:
    if any(line.second_axis for line in panel.lines):
        chart.extra_y_ranges = {"second": Range1d(start=0, end=1)}
        axis = LinearAxis(
            y_range_name="second",
            axis_label=panel.second_axis_label,
            major_label_text_font_size=theme.TEXT_SIZE,
            axis_label_text_font_size=theme.TEXT_SIZE,
        )
        axis.update(formatter=theme.count_ticks(), ticker=theme.value_ticker(whole=True))
        chart.add_layout(axis, "right")
    drawn: list[dict[str, Any]] = []
    # The first line is the one that matters most, so it is drawn last, on top.
    for number, line in reversed(list(enumerate(panel.lines, first))):
        y_range = "second" if line.second_axis else "default"
        band = chart.patch(
            source=ColumnDataSource({"x": [], "y": []}),
            x="x",
            y="y",
            color=line.color,
            fill_alpha=theme.BAND_ALPHA,
            # A pixel of edge keeps a dip visible where its bucket is narrower than one.
            line_alpha=theme.BAND_EDGE_ALPHA,
            line_join="round",
            level="underlay",
            y_range_name=y_range,
        )
        mean = chart.line(
            source=rows,
            x="at",
            y=f"mean{number}",
            color=line.color,
            line_width=1.75,
            line_dash=line.dash,
            line_join="round",
            y_range_name=y_range,
            name=line.key,
        )
        dots = chart.scatter(
            source=ColumnDataSource({"x": [], "y": []}),
            x="x",
            y="y",
            color=line.color,
            size=4,
            y_range_name=y_range,
        )
        axis_range = chart.extra_y_ranges["second"] if line.second_axis else chart.y_range
        parts = {"band": band, "mean": mean, "dots": dots, "axis": axis_range}
        least = 1 if line.second_axis else panel.least_top
        # On an axis of its own size, a count would lie hidden under its percentage.
        scale = {"least": least, "headroom": 2 if line.second_axis else 1}
        drawn.insert(0, parts | scale | {"key": line.key, "unit": line.unit})
    items = [
        LegendItem(label={"value": line.short_label or line.label}, renderers=[parts["mean"]])
        for line, parts in zip(panel.lines, drawn, strict=True)
    ]
    chart.add_layout(theme.legend_above(items), "above")
    return drawn


def _stack(chart: figure, panel: Panel, rows: ColumnDataSource) -> list[dict[str, Any]]:
    drawn = []
    for number, line in enumerate(panel.lines):
        bottom, top = f"bottom{number}", f"top{number}"
        bars: Any
        if panel.area:  # one shape, since bars that touch would show seams
            bars = chart.varea_step("left", bottom, top, step_mode="after", source=rows)
            bars.visible = False  # until it has rows: without any, Bokeh loops for ever
        elif panel.lanes:  # the same columns, with the axes swapped
            bars = chart.quad(
                bottom, top, "inner_left", "inner_right", source=rows, line_color=None
            )
        else:
            bars = chart.quad(
                "inner_left", "inner_right", top, bottom, source=rows, line_color=None
            )
        bars.name = line.key
        drawn.append({"bars": bars, "item": LegendItem(label={"value": ""}, renderers=[bars])})
    chart.add_layout(theme.legend_above([layer["item"] for layer in drawn]), "above")
    chart.xgrid.visible, chart.ygrid.visible = panel.lanes, not panel.lanes
    return drawn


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
    return theme.tooltip(
        f'<b>@row{{time}}</b><div style="opacity: 0.7">@row{{note}}</div><table>{entries}</table>'
    )
