"""The report's two charts."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from clusteruse import words
from clusteruse.fields import OVER, PARTS
from clusteruse.query import Answer
from clusteruse.questions.capacity import NO_DATA, mean_cores
from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import longest_interval, resample
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.windows import STEPS, Clock, Window, bar_edges, month_edges, step_edges
from plots import svg, theme

_MOST_STEPS, _MOST_TICKS = 400, 7


class Chart(NamedTuple):
    drawing: Markup
    caption: str


def use_chart(series: Timeline, use: Answer, target: float | None) -> Chart | None:
    window, total = use.window, use.total
    if total["core_hours"] is None:
        return None
    # Percentages would leave out the time for which accounting knows no capacity.
    is_share = total["utilization_percent"] is not None and (
        total["source"] == "snapshots" or total["coverage_percent"] > 0.99 * total["known_percent"]
    )
    key, step = "cpu_percent" if is_share else "cpu_used", _step(series, window)
    rows = resample(series, window, step, [key]).rows.filter(pl.col("time") < window.end)
    values, edges = rows[key].to_list(), [*rows["time"], window.end]
    what = "Share of the installed cores in use" if is_share else "Cores in use"
    each = (
        words.length(step).removeprefix(f"1{words.SPACE}").replace(f"24{words.SPACE}hours", "day")
    )
    caption = f"{what}, averaged over each {each}."
    caption += " Grey bands mark time without data." * (None in values)
    target = target if is_share else None
    caption += " The dashed line is the target." * (target is not None)
    frame = frame_of(what, edges, window, series.clock)._replace(unit="%" * is_share)
    colors = theme.BLUE, theme.PART_COLORS[NO_DATA]
    return Chart(Markup(svg.area_chart(frame, values, colors, 100 * is_share, target)), caption)


def parts_chart(series: SnapshotTimeline, window: Window) -> Chart:
    edges, bucket = bar_edges(window, series.clock)
    cores = mean_cores(series, edges)
    layers = [
        svg.Layer(theme.PART_COLORS[p], cores[p].to_list()) for p in (*PARTS, OVER.key, NO_DATA)
    ]
    caption = f"Cores, averaged over each {bucket}. The table below is the key."
    caption += " Pale bars mark time without data." * bool((cores[NO_DATA] > 0).any())
    frame = frame_of("Cores by what they were doing", edges.to_list(), window, series.clock)
    return Chart(Markup(svg.stacked_chart(frame, layers)), caption)


def _step(series: Timeline, window: Window) -> timedelta:
    """A step well over the logging interval, or a late sample would be drawn as a gap."""
    interval = longest_interval(series.sampled(window))
    least = max(window.length / _MOST_STEPS, timedelta(minutes=1), 1.5 * interval)
    return next((step for step in STEPS if step >= least), STEPS[-1])


def frame_of(description: str, edges: list[datetime], window: Window, clock: Clock) -> svg.Frame:
    def share(time: datetime) -> float:
        return min(1.0, max(0.0, (time - window.start) / window.length))

    ticks = [(share(time), label) for time, label in _ticks(window, clock)]
    return svg.Frame(description, [share(time) for time in edges], ticks)


def _ticks(window: Window, clock: Clock) -> Iterator[tuple[datetime, str]]:
    step = next((s for s in STEPS if window.length / s <= _MOST_TICKS), STEPS[-1])
    if step <= timedelta(days=14):
        times = step_edges(window, max(step, timedelta(minutes=1)), clock)
        for time in times.filter(times.is_between(window.start, window.end, closed="left")):
            wall = clock.wall(time)
            yield time, f"{wall:%H:%M}" if wall.hour or wall.minute else f"{wall.day} {wall:%b}"
        return
    walls = {time: clock.wall(time) for time in month_edges(window, clock)[:-1]}
    spacings = (1, 2, 3, 6, 12, 24, 60, 120, 600)
    every = next(months for months in spacings if len(walls) <= months * _MOST_TICKS)
    for time, wall in walls.items():
        if wall.day == 1 and (12 * wall.year + wall.month - 1) % every == 0:
            yield time, f"{wall:%b %Y}" if every < 12 else str(wall.year)
