"""Charts as inline SVG, which needs no script and prints as it shows.

Across, everything is in percent, so a chart fits any width while its text keeps its size.
"""

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

HEIGHT = 160
_ABOVE, _BELOW = 10, 24
_BAR_GAP = 0.12
_OVER_COLUMNS, _COLUMN_HEIGHT = 16, 64


class Frame(NamedTuple):
    description: str
    edges: Sequence[float]  # of the buckets, from 0 to 1
    ticks: Sequence[tuple[float, str]]
    unit: str = ""


class Layer(NamedTuple):
    color: str
    values: Sequence[float]


class Column(NamedTuple):
    value: float | None
    text: str  # over it
    label: str  # under it
    group: str  # under that, where a group of columns begins
    color: str
    is_hollow: bool = False


def column_chart(
    description: str, columns: Sequence[Column], least_top: float = 0, mark: float | None = None
) -> str:
    """A small chart with each value written on it, and so without a scale."""
    top = max([least_top, mark or 0, *(column.value or 0 for column in columns)]) or 1
    width, base, parts = 100 / len(columns), _OVER_COLUMNS + _COLUMN_HEIGHT, []

    def text(kind: str, index: int, y: float, said: str) -> str:
        place = f'x="{(index + 0.5) * width:.2f}%" y="{y:.1f}" text-anchor="middle"'
        return f'<text class="{kind}" {place}>{escape(said)}</text>' * bool(said)

    values = []
    for index, (value, said, label, group, color, is_hollow) in enumerate(columns):
        parts += [text("under", index, base + 12, label), text("under", index, base + 24, group)]
        if value is not None:
            height = _COLUMN_HEIGHT * value / top
            parts.append(
                f'<rect x="{(index + 0.14) * width:.2f}%" width="{0.72 * width:.2f}%" '
                f'y="{base - height:.1f}" height="{height:.1f}" stroke="{color}" '
                f'fill="{"none" if is_hollow else color}"/>'
            )
            values.append(text("value", index, base - height - 4, said))
    parts.append(f'<line x2="100%" y1="{base}" y2="{base}"/>')
    if mark is not None:
        y = f"{base - _COLUMN_HEIGHT * mark / top:.1f}"
        parts.append(f'<line class="mark" x2="100%" y1="{y}" y2="{y}"/>')
    told = ", ".join(f"{each.label} {each.text}" for each in columns if each.text)
    return (
        f'<svg class="chart columns" role="img" aria-label="{escape(f"{description}: {told}")}" '
        f'height="{base + 27}">{"".join(parts + values)}</svg>'
    )


def area_chart(
    frame: Frame,
    values: Sequence[float | None],
    colors: tuple[str, str],
    least_top: float = 0,
    mark: float | None = None,
) -> str:
    """Draw each bucket's value as a step. None is a gap, shaded in the second colour."""
    levels = _levels(max([least_top, mark or 0, *(value or 0 for value in values)]))
    shapes = _area(frame, values, colors, levels[-1])
    if mark is not None:
        shapes.append(f'<path class="mark" d="M0 {_y(mark, levels[-1])}H{_x(1)}"/>')
    return _chart(frame, levels, shapes)


def wall_chart(frame: Frame, values: Sequence[float | None], color: str, least_top: float) -> str:
    """An area chart that fills its box both ways, with few labels, which lie outside the box.

    Gaps are blank, since from afar a shaded one looks like full use.
    """
    highest = max([least_top, *(value or 0 for value in values)])
    top = _levels(highest)[-1]
    parts = [
        f'<line x2="100%" y1="{y}%" y2="{y}%"/><text x="-.4em" y="{y}%" dy=".33em" '
        f'text-anchor="end">{level:,.12g}{escape(frame.unit)}</text>'
        for y, level in ((100, 0), (0, top))
    ]
    parts += [
        f'<text x="{100 * share:.2f}%" y="100%" dy="1.3em" text-anchor="middle">'
        f"{escape(label)}</text>"
        for share, label in frame.ticks
        if 0.03 < share < 0.97
    ]
    return (
        f'<svg class="chart" role="img" aria-label="{escape(frame.description)}">{"".join(parts)}'
        f'<svg viewBox="0 0 1000 {HEIGHT}" preserveAspectRatio="none">'
        f"{''.join(_area(frame, values, (color, 'none'), top))}</svg></svg>"
    )


def _area(
    frame: Frame, values: Sequence[float | None], colors: tuple[str, str], top: float
) -> list[str]:
    (color, gap), shapes = colors, []
    buckets = zip(frame.edges, frame.edges[1:], values, strict=False)
    for is_gap, group in groupby(buckets, lambda bucket: bucket[2] is None):
        run = list(group)
        left, right = run[0][0], run[-1][1]
        if is_gap:
            shapes.append(f'<path fill="{gap}" d="{_box(left, right, 0, HEIGHT)}"/>')
            continue
        steps = "".join(f"V{_y(value or 0, top)}H{_x(end)}" for _, end, value in run)
        start = f"M{_x(left)} {_y(run[0][2] or 0, top)}{steps}"
        shapes += [
            f'<path fill="{color}" fill-opacity=".22" d="{start}V{HEIGHT}H{_x(left)}Z"/>',
            f'<path class="line" fill="none" stroke="{color}" d="{start}"/>',
        ]
    return shapes


def stacked_chart(frame: Frame, layers: Sequence[Layer]) -> str:
    """Draw one bar for each bucket, with the first layer lowest."""
    heights = [sum(bar) for bar in zip(*(layer.values for layer in layers), strict=True)]
    levels = _levels(max(heights))
    reached, shapes = [0.0] * len(heights), []
    for color, values in layers:
        boxes = []
        for index, value in enumerate(values):
            left, right = frame.edges[index : index + 2]
            gap = (right - left) * _BAR_GAP / 2
            low, reached[index] = reached[index], reached[index] + value
            upper, lower = (_y(level, levels[-1]) for level in (reached[index], low))
            boxes += [_box(left + gap, right - gap, upper, lower)] if upper < lower else []
        shapes.append(f'<path fill="{color}" d="{"".join(boxes)}"/>')
    return _chart(frame, levels, shapes)


def _levels(highest: float) -> list[float]:
    """Round values for the grid, from 0 to the first that is high enough."""
    highest = round(highest, 6) or 1
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * n for n in (1, 2, 2.5, 5, 10) if 5 * power * n >= highest)
    return [step * n for n in range(math.ceil(round(highest / step, 9)) + 1)]


def _x(share: float) -> float:
    return round(1000 * share, 2)


def _y(value: float, top: float) -> float:
    return round(HEIGHT * (1 - value / top), 2)


def _box(left: float, right: float, upper: float, lower: float) -> str:
    return f"M{_x(left)} {upper}H{_x(right)}V{lower}H{_x(left)}Z"


def _chart(frame: Frame, levels: list[float], shapes: list[str]) -> str:
    return (
        f'<svg class="chart" role="img" aria-label="{escape(frame.description)}" '
        f'height="{_ABOVE + HEIGHT + _BELOW}"><g transform="translate(0 {_ABOVE})">'
        f"{''.join(_axes(frame, levels))}"
        f'<svg width="100%" height="{HEIGHT}" viewBox="0 0 1000 {HEIGHT}" '
        f'preserveAspectRatio="none">{"".join(shapes)}</svg></g></svg>'
    )


def _axes(frame: Frame, levels: list[float]) -> Iterator[str]:
    for level in levels:
        y, label = _y(level, levels[-1]), f"{level:,.4f}".rstrip("0").rstrip(".")
        yield f'<line x2="100%" y1="{y}" y2="{y}"/>'
        label += escape(frame.unit)
        yield f'<text x="-7" y="{y}" dy=".33em" text-anchor="end">{label}</text>'
    for share, label in frame.ticks:
        x = f"{100 * share:.2f}%"
        yield f'<line x1="{x}" x2="{x}" y1="{HEIGHT}" y2="{HEIGHT + 5}"/>'
        if share < 0.97:  # or the page's edge would cut it
            place = f'x="{x}" y="{HEIGHT + 18}" text-anchor="middle"'
            yield f'<text class="tick" {place}>{escape(label)}</text>'
