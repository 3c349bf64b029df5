"""Charts of groups that a click narrows to: ranked bars, and a heat map for two groupings."""

from collections.abc import Sequence
from typing import NamedTuple

from bokeh.models import (
    Axis,
    CategoricalColorMapper,
    ColumnDataSource,
    CustomJS,
    FixedTicker,
    InlineStyleSheet,
    LinearColorMapper,
    PlainText,
    Range1d,
)
from bokeh.palettes import Blues256
from bokeh.plotting import figure
from bokeh.transform import transform

from plots import theme

_LONGEST_LABEL = 20
_ROW_PIXELS = 30
_LEVEL_LABELS = 24  # characters in all, which fit side by side on a phone


class Mark(NamedTuple):
    """A bar or a cell. A click on it reports its place among the marks."""

    label: str
    value: float
    text: str  # the value in words
    row: int
    column: int = 0


def bars_document(title: str, marks: Sequence[Mark]) -> str:
    """The figure's JSON. Bars lie on their side, where long labels fit any width."""
    longest = max(mark.value for mark in marks) or 1
    chart, source = _chart(title, marks, [mark.label for mark in marks], 60)
    chart.x_range = Range1d(start=0, end=1.25 * longest)
    chart.xaxis.visible = False
    chart.hbar(y="row", right="value", height=0.72, source=source, color=theme.BLUE)
    chart.text(
        x="value",
        y="row",
        text="text",
        source=source,
        x_offset=5,
        text_baseline="middle",
        text_font_size=theme.TEXT_SIZE,
        text_color=theme.GREY,
    )
    theme.report_clicks(chart, "return [Math.round(y)];")
    return theme.document(chart)


def heat_document(
    title: str, marks: Sequence[Mark], rows: Sequence[str], columns: Sequence[str]
) -> str:
    """The figure's JSON. A pair with no mark stays empty."""
    is_level = sum(map(len, columns)) <= _LEVEL_LABELS
    slanted = 5 * min(max(map(len, columns)), _LONGEST_LABEL)
    chart, source = _chart(title, marks, rows, 130 + (0 if is_level else slanted))
    chart.x_range = Range1d(start=-0.5, end=len(columns) - 0.5)
    _label(chart.xaxis[0], columns)
    chart.xaxis.major_label_orientation = 0 if is_level else 0.7
    high = max(mark.value for mark in marks) or 1
    shades = LinearColorMapper(palette=Blues256[225:15:-1], low=0, high=high)
    shade = transform("value", shades)
    cells = chart.rect("column", "row", 0.96, 0.9, source=source, fill_color=shade, line_color=None)
    dark = CategoricalColorMapper(factors=["pale", "deep"], palette=["#1d2430", "#ffffff"])
    source.data["ground"] = ["deep" if mark.value > 0.55 * high else "pale" for mark in marks]
    texts = chart.text(
        "column", "row", "text", source=source, anchor="center", text_font_size=theme.TEXT_SIZE
    )
    texts.glyph.text_color = transform("ground", dark)
    needs = len(columns) * (8 * max(len(mark.text) for mark in marks) + 8)
    fit = CustomJS(args={"texts": texts}, code=f"texts.visible = cb_obj.inner_width >= {needs}")
    chart.js_on_change("inner_width", fit)
    theme.add_hover(chart, cells, "@label<br><b>@text</b>")
    theme.add_scale(chart, shades, percent=False)
    place = """
    const { row, column } = cells.data;
    const place = row.findIndex((own, i) => own === Math.round(y) && column[i] === Math.round(x));
    return place >= 0 && [place];
    """
    theme.report_clicks(chart, place, cells=source)
    return theme.document(chart)


def _chart(
    title: str, marks: Sequence[Mark], rows: Sequence[str], margins: int
) -> tuple[figure, ColumnDataSource]:
    chart = theme.plain_figure(
        title,
        margins + _ROW_PIXELS * len(rows),
        y_range=Range1d(start=len(rows) - 0.5, end=-0.5),
        min_border_right=20,
        stylesheets=[InlineStyleSheet(css=":host { cursor: pointer; }")],
    )
    _label(chart.yaxis[0], rows)
    chart.grid.visible = False
    columns = dict(zip(Mark._fields, map(list, zip(*marks, strict=True)), strict=True))
    return chart, ColumnDataSource(columns, name="marks")


def _label(axis: Axis, names: Sequence[str]) -> None:
    """As plain text, since Bokeh would set a name with $$ in it as a formula."""
    short = (n if len(n) <= _LONGEST_LABEL else f"{n[: _LONGEST_LABEL - 1]}…" for n in names)
    axis.ticker = FixedTicker(ticks=list(range(len(names))))
    axis.major_label_overrides = {place: PlainText(text=name) for place, name in enumerate(short)}
    axis.major_tick_line_color = None
