"""The report's charts."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from clusteruse import words
from clusteruse.fields import OVER, PARTS
from clusteruse.query import Answer
from clusteruse.questions.capacity import NO_DATA, mean_cores
from clusteruse.render.report.facts import Month
from clusteruse.render.report.subject import Subject
from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import longest_interval, resample
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.windows import STEPS, Clock, Window, bar_edges, month_edges, step_edges
from plots import svg, theme

_MOST_STEPS, _MOST_TICKS, _FEWEST_MONTHS, _MOST_TRENDS = 60, 7, 3, 4
_EARLIER = "#a9c6e0"
_TRENDS = {
    "utilization_percent": "Utilization",
    "wait_p95_s": "95th-percentile wait",
    "core_hours": "Core-hours",
    "gpu_hours": "GPU-hours",
    "jobs_queued": "Jobs waiting, on average",
    "started_jobs": "Jobs started",
}
# For each unit, the largest first: from which value on it is used, its size and its name.
_SECONDS = ((4 * 86_400, 86_400, "days"), (7200, 3600, "hours"), (0, 60, "minutes"))
_AMOUNTS = ((1e9, 1e9, "billions"), (1e6, 1e6, "millions"), (1e3, 1e3, "thousands"), (0, 1, ""))


class Chart(NamedTuple):
    drawing: Markup
    caption: str


class Trend(NamedTuple):
    last: str  # the month
    charts: dict[str, Chart]  # by metric
    note: str


def trend_charts(subject: Subject, months: Sequence[Month], window: Window) -> Trend | None:
    """Columns by month for each figure that has a few. The report's own months stand out."""
    walls = [subject.clock.wall(month.window.start) for month in months]
    inside = [bool(month.window.within(window)) for month in months]
    charts: dict[str, Chart] = {}
    has_partial, target = False, None
    for key, label in _TRENDS.items():
        values = [month.values.get(key) for month in months]
        known = [value for value in values if value is not None]
        is_repeat = key == "jobs_queued" and ("wait_p95_s" in charts or subject.chosen)
        if (
            len(known) < _FEWEST_MONTHS
            or not any(known)
            or is_repeat
            or len(charts) == _MOST_TRENDS
        ):
            continue
        is_share, scales = (
            key == "utilization_percent",
            _SECONDS if key == "wait_p95_s" else _AMOUNTS,
        )
        size, unit = next(((size, name) for least, size, name in scales if max(known) >= least))
        places, columns = int(max(known) / size < (10 if scales is _SECONDS else 20)), []
        for month, wall, value, is_inside in zip(months, walls, values, inside, strict=True):
            is_partial = value is not None and key in month.partial
            has_partial |= is_partial
            shown = None if value is None else value / size
            text = "" if shown is None else f"{shown:.{places}f}"
            text = "<1" if shown and text == "0" else text
            year = str(wall.year) * (wall.month == 1 or wall == walls[0])
            color = theme.BLUE if is_inside else _EARLIER
            columns.append(svg.Column(shown, text, f"{wall:%b}", year, color, is_partial))
        mark = subject.target if is_share else None
        target = target or mark
        caption = ", ".join(filter(None, [label, "%" if is_share else unit and f"in {unit}"]))
        drawing = svg.column_chart(caption, columns, 100 * is_share, mark)
        charts[key] = Chart(Markup(drawing), caption)
    notes = [f"The dashed line is the target of {target:g}%."] if target else []
    notes += ["A hollow column is a month with only part of its records."] * has_partial
    notes += _joining(subject, months)
    return Trend(f"{walls[-1]:%B %Y}", charts, " ".join(notes)) if charts else None


def _joining(subject: Subject, months: Sequence[Month]) -> Iterator[str]:
    """A cluster that joins a centre makes a step in its trend."""
    for cluster in subject.clusters:
        for start, end in (month.window.ends for month in months[1:]):
            if subject.first < start <= cluster.timeline.first < end:
                yield f"The records of {cluster.name} begin in {subject.clock.wall(start):%B %Y}."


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
