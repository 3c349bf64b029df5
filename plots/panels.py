"""One chart of a timeline: what it shows, and the glyphs that draw it."""

from dataclasses import dataclass, replace
from typing import Any

from bokeh.models import ColumnDataSource, CustomJSTickFormatter, FixedTicker, LinearAxis, Range1d
from bokeh.models.annotations.legends import LegendItem
from bokeh.plotting import figure

from plots import theme

_ROW_NAME = "return rows.nameAt?.(tick) ?? ''"
_MAP_HEIGHTS = ((1, 135), (4, 200), (16, 340), (60, 480))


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
    # Bars, one on another. Its lines are placeholders: each view names and colours its layers.
    stacked: bool = False
    area: bool = False  # a stack with no room between its bars
    lanes: bool = False  # a stack on its side: a row for each thing, and an interval for each layer
    cells: bool = False  # lanes of cells, each as strong as its layer's share there


def stack_panel(
    title: str, layers: int, height: int, *, area: bool = False, lanes: bool = False
) -> Panel:
    places = (Line(f"layer{n}", "", f"var(--chart-layer{n})") for n in range(layers))
    return Panel(title, tuple(places), height, 0, stacked=True, area=area, lanes=lanes)


def map_panel(title: str, layers: int, rows: int) -> Panel:
    """As tall as its rows need, in a few steps, since a new height means new figures."""
    height = next((each for most, each in _MAP_HEIGHTS if rows <= most), 600)
    return replace(stack_panel(title, layers, height, lanes=True), cells=True)


def draw_lines(
    chart: figure, panel: Panel, rows: ColumnDataSource, first: int
) -> list[dict[str, Any]]:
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
        drawn.insert(0, parts | scale | {"unit": line.unit})
    items = [
        LegendItem(label={"value": line.short_label or line.label}, renderers=[parts["mean"]])
        for line, parts in zip(panel.lines, drawn, strict=True)
    ]
    chart.add_layout(theme.legend_above(items), "above")
    return drawn


def draw_stack(chart: figure, panel: Panel, rows: ColumnDataSource) -> list[dict[str, Any]]:
    drawn = []
    for number, line in enumerate(panel.lines):
        bottom, top = f"bottom{number}", f"top{number}"
        bars: Any
        if panel.area:  # one shape, since bars that touch would show seams
            bars = chart.varea_step("left", bottom, top, step_mode="after", source=rows)
            bars.visible = False  # until it has rows: without any, Bokeh loops for ever
        elif panel.cells:
            names = ("left", "right", "top", "bottom")
            cells = ColumnDataSource({name: [] for name in (*names, "alpha")})
            bars = chart.quad(*names, fill_alpha="alpha", source=cells, line_color=None)
        else:
            sides = "inner_left", "inner_right"
            # Lanes have the same columns, with the axes swapped.
            edges = (bottom, top, *sides) if panel.lanes else (*sides, top, bottom)
            bars = chart.quad(*edges, source=rows, line_color=None)
        bars.name = line.key
        drawn.append({"bars": bars, "item": LegendItem(label={"value": ""}, renderers=[bars])})
    chart.add_layout(theme.legend_above([layer["item"] for layer in drawn]), "above")
    chart.xgrid.visible, chart.ygrid.visible = panel.lanes, not panel.lanes
    if panel.cells:
        chart.yaxis.formatter = CustomJSTickFormatter(args={"rows": rows}, code=_ROW_NAME)
        chart.yaxis.ticker = FixedTicker(ticks=[])
    return drawn
