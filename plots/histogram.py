"""Counts in named classes, as bars."""

from bokeh.models import ColumnDataSource, DataRange1d, FactorRange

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
    chart = theme.plain_figure(
        title,
        270,
        x_range=DataRange1d(start=0, end=1.3 * max(1, *counts.values())),
        y_range=FactorRange(factors=list(reversed(counts))),
        x_axis_location=None,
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
    return theme.document(chart)
