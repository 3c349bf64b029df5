"""A window as the charts take it: on the wall clock, which is the only time Bokeh can draw."""

from datetime import datetime, timedelta
from typing import Any

import polars as pl

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.resample import Resampled, resample, step_for
from clusteruse.analysis.series import Series
from clusteruse.analysis.windows import EARLIEST, EPOCH, LATEST, Window, widened

_NAVIGATOR_SPAN = 8  # windows
_NAVIGATOR_POINTS = 900
_MILLISECOND = timedelta(milliseconds=1)


def chart_view(series: Series, window: Window, drawn: Resampled, keys: list[str]) -> dict[str, Any]:
    """The message for plots/timeline.js, with a line for each of `keys`."""
    rows = _on_wall_clock(series, drawn.rows)
    around = widened(window, series, _NAVIGATOR_SPAN)
    overview = resample(series, around, step_for(series, around, _NAVIGATOR_POINTS), keys[:1])
    overview_rows = _on_wall_clock(series, overview.rows)

    def line(key: str) -> dict[str, pl.Series]:
        low, high = drawn.extremes.get(key, (None, None))
        return {"mean": rows[key]} | (
            {"low": rows[low], "high": rows[high]} if low and high else {}
        )

    start, end = _axis_range(series, window, rows["time"] if drawn.step is None else None)
    return {
        "start": start,
        "end": end,
        "around": _axis_range(series, around, None),
        "step": drawn.step / _MILLISECOND if drawn.step else None,
        "zone": series.clock.label,
        "time": rows["time"],
        "samples": rows["samples"],
        "offset": rows["Offset"] if rows["Offset"].n_unique() > 1 else None,
        "lines": [line(key) for key in keys],
        "overview": {
            "at": overview_rows["time"] + (overview.step or timedelta()) / 2,
            "value": overview_rows[keys[0]],
        },
    }


def _on_wall_clock(series: Series, rows: pl.DataFrame) -> pl.DataFrame:
    """Where the clocks went back, an empty row breaks the line so that it never runs backwards."""
    wall = series.clock.walls(rows["time"])
    rows = rows.with_columns(time=wall, Offset=(wall - rows["time"]).dt.total_minutes())
    rows = rows.with_row_index("Row")
    falls = pl.col("time").shift(-1) <= pl.col("time")
    breaks = rows.filter(falls).select("Row", "time", "Offset", samples=pl.lit(None, pl.UInt32))
    return pl.concat([rows, breaks], how="diagonal").sort("Row", maintain_order=True)


def _axis_range(series: Series, window: Window, times: pl.Series | None) -> list[float]:
    ends = [series.clock.wall(window.start), series.clock.wall(window.end)]
    if series.clock.offset(window.start) > series.clock.offset(window.end) and times is not None:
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
