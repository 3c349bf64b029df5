"""A window as the charts take it: on the wall clock, which is the only time Bokeh can draw."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import Resampled, resample, step_for
from clusteruse.timeline.snapshots import ACCOUNTED
from clusteruse.windows import EARLIEST, EPOCH, LATEST, TICK, Clock, Timed, Window, widened

_NAVIGATOR_SPAN = 8  # windows
_NAVIGATOR_POINTS = 900
_MILLISECOND = timedelta(milliseconds=1)


def chart_view(
    timeline: Timeline,
    window: Window,
    drawn: Resampled,
    keys: list[str],
    overview: str | None = None,
) -> dict[str, Any]:
    """The message for plots/timeline.js, with a line for each of `keys`."""
    rows = _on_wall_clock(timeline.clock, drawn.rows)
    accounted = rows[ACCOUNTED].fill_null(False).cast(pl.UInt32) if ACCOUNTED in rows else None

    def line(key: str) -> dict[str, pl.Series]:
        low, high = drawn.extremes.get(key, (None, None))
        bands = {"low": rows[low], "high": rows[high]} if low and high else {}
        return {"mean": rows[key], **bands}

    return _axes(timeline, window, overview or keys[0], None if drawn.step else rows["time"]) | {
        "step": drawn.step / _MILLISECOND if drawn.step else None,
        "sampled": timeline.snapshots is not None,
        "accounted": accounted,
        "time": rows["time"],
        "samples": rows["samples"].clip(0 if accounted is None else accounted),
        "offset": rows["Offset"] if rows["Offset"].n_unique() > 1 else None,
        "lines": [line(key) for key in keys],
    }


def stack_view(
    timeline: Timeline, window: Window, edges: pl.Series, layers: list[dict[str, Any]]
) -> dict[str, Any]:
    """The message for a stack of bars. Each layer has a `label`, a `color` and its `values`."""
    starts = timeline.clock.walls(edges[:-1])
    ends = timeline.clock.walls(edges[1:] - TICK) + TICK
    overview = "cpu_used" if "cpu_used" in timeline.logged else "jobs_running"
    bars = {"time": starts, "ends": ends, "layers": layers}
    return _axes(timeline, window, overview, None) | bars


def bucket_lines_view(
    timeline: Timeline, window: Window, edges: pl.Series, lines: list[pl.Series]
) -> dict[str, Any]:
    """The message for lines with a value in each bucket between these edges."""
    view = stack_view(timeline, window, edges, [])
    rows = {"step": 1, "samples": pl.ones(len(edges) - 1, eager=True), "sampled": None}
    return view | rows | {"hidden": [], "lines": [{"mean": values} for values in lines]}


def area_view(
    data: Timed,
    window: Window,
    edges: pl.Series,
    layers: list[dict[str, Any]],
    overview: Callable[[Window], tuple[pl.Series, pl.Series]],
) -> dict[str, Any]:
    """As `stack_view`, for areas. `overview` gives the navigator's edges and values."""
    clock, around = data.clock, widened(window, data, _NAVIGATOR_SPAN)
    bounds, values = overview(around)
    # An area cannot run backwards, so the second pass through a repeated hour has no width.
    walls = clock.walls(edges).cum_max()
    start, end = _axis_range(clock, window, None)
    return {
        "start": start,
        "end": end,
        "around": _axis_range(clock, around, None),
        "zone": clock.label,
        "overview": {"at": clock.walls(bounds[:-1] + bounds.diff()[1:] / 2), "value": values},
        # A last row without width or values closes the last step.
        "time": walls,
        "ends": walls.shift(-1).fill_null(walls[-1]),
        "layers": [each | {"values": each["values"].extend_constant(None, 1)} for each in layers],
    }


def shading(clock: Clock, spans: list[Window], window: Window) -> dict[str, pl.Series]:
    """The spans that touch the window."""
    shown = [span for span in spans if span.start < window.end and span.end > window.start]
    return {
        "left": pl.Series([clock.wall(span.start) for span in shown], dtype=pl.Datetime("us")),
        "right": pl.Series([clock.wall(span.end) for span in shown], dtype=pl.Datetime("us")),
    }


def _axes(timeline: Timeline, window: Window, key: str, times: pl.Series | None) -> dict[str, Any]:
    """The time axis, and the navigator with its line of `key`."""
    around = widened(window, timeline, _NAVIGATOR_SPAN)
    overview = resample(timeline, around, step_for(timeline, around, _NAVIGATOR_POINTS), [key])
    rows = _on_wall_clock(timeline.clock, overview.rows)
    start, end = _axis_range(timeline.clock, window, times)
    return {
        "start": start,
        "end": end,
        "around": _axis_range(timeline.clock, around, None),
        "zone": timeline.clock.label,
        "overview": {"at": rows["time"] + (overview.step or timedelta()) / 2, "value": rows[key]},
    }


def _on_wall_clock(clock: Clock, rows: pl.DataFrame) -> pl.DataFrame:
    """Where the clocks went back, an empty row breaks the line so that it never runs backwards."""
    wall = clock.walls(rows["time"])
    rows = rows.with_columns(time=wall, Offset=(wall - rows["time"]).dt.total_minutes())
    rows = rows.with_row_index("Row")
    falls = pl.col("time").shift(-1) <= pl.col("time")
    breaks = rows.filter(falls).select("Row", "time", "Offset", samples=pl.lit(None, pl.UInt32))
    return pl.concat([rows, breaks], how="diagonal").sort("Row", maintain_order=True)


def _axis_range(clock: Clock, window: Window, times: pl.Series | None) -> list[float]:
    ends = [clock.wall(window.start), clock.wall(window.end)]
    if clock.offset(window.start) > clock.offset(window.end) and times is not None:
        # In a repeated hour, a sample may lie outside the wall-clock times of the window's ends.
        ends += [time for time in (times.min(), times.max()) if isinstance(time, datetime)]
    start, end = ((time - EPOCH) / _MILLISECOND for time in (min(ends), max(ends)))
    return [start, max(end, start + 60_000)]


def zoomed_window(clock: Clock, start: float, end: float) -> Window:
    """The window for a range of the chart's axis, rounded to times that a person would type."""
    least, most = ((limit - EPOCH) / _MILLISECOND for limit in (EARLIEST, LATEST))
    first, last = sorted(EPOCH + min(max(least, x), most) * _MILLISECOND for x in (start, end))
    grains = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=5))
    grain = next((g for g in grains if last - first >= 100 * g), timedelta(minutes=1))
    first, last = (EPOCH + round((time - EPOCH) / grain) * grain for time in (first, last))
    last = max(last, first + grain)
    return Window(clock.instant(first), clock.instant(last.replace(fold=1)))
