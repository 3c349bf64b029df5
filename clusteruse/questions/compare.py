"""Several clusters or queues over one window, each by itself."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from clusteruse.questions.capacity.totals import capacity
from clusteruse.questions.figures import figures
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.resample import Resampled, resample
from clusteruse.questions.series import Series
from clusteruse.settings import Settings
from clusteruse.windows import STEPS, Clock, Window, step_edges, steps_within

_POINTS = 400
_MEANS = ["cpu_total", "jobs_running", "jobs_queued"]


def compared(series: Series | Rebuilt, window: Window, settings: Settings) -> dict[str, object]:
    """One row of the side-by-side table."""
    found = figures(series, window, _MEANS)
    sampled = capacity(series, window, settings) if isinstance(series, Series) else None
    return {
        "name": series.name.title,
        "utilization_percent": found.utilization_percent,
        "core_hours": found.core_hours,
        "availability_percent": sampled and sampled.availability_percent,
        **found.mean,
        "coverage_percent": found.coverage_percent,
        "newest": f"{series.clock.wall(series.newest):%Y-%m-%d %H:%M} ({series.clock.label})",
    }


def together(every: dict[str, Series | Rebuilt], window: Window, clock: Clock) -> Resampled:
    """Each one's CPU % under its key, in the same buckets of one clock."""
    intervals = [s.interval for s in every.values() if isinstance(s, Series)]
    least = max(intervals, default=timedelta())
    step = next((step for step in steps_within(window, _POINTS) if step >= least), STEPS[-1])
    edges = step_edges(window, step, clock).unique(maintain_order=True)
    rows = edges[:-1].to_frame("time")
    for key, series in every.items():
        if isinstance(series, Series):
            own = resample(replace(series, clock=clock), window, step, ["cpu_percent"]).rows
        else:
            own = series.over(edges.clip(window.start, window.end), ["cpu_percent"])
            own = own.with_columns(time=edges[:-1])
        own = own.select("time", pl.col("cpu_percent").alias(key)).unique("time", keep="last")
        rows = rows.join(own, on="time", how="left", maintain_order="left")
    known = pl.any_horizontal(pl.col(list(every)).is_not_null()).cast(pl.UInt32)
    return Resampled(rows.with_columns(samples=known), step, {})
