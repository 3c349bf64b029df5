"""A window as rows to draw or export: its samples, or means over buckets of the clock."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import polars as pl

from clusteruse.questions.series import GAP_AFTER, SECONDS, Series
from clusteruse.windows import (
    HOUR,
    PERIODS,
    STEPS,
    TICK,
    Clock,
    Window,
    grid,
    step_edges,
    steps_within,
)
from clusteruse.words import format_step

if TYPE_CHECKING:
    from clusteruse.questions.jobs.rebuilt import Rebuilt

MAX_POINTS = 3500
_MOST_REBUILT = 1500  # every bucket of these has a band, which doubles its size


@dataclass(frozen=True)
class Resampled:
    """`rows` has `time`, `samples` and each key; with a step, each key's extremes too.

    A row with no samples stands for an empty bucket or a gap, and breaks the line.
    """

    rows: pl.DataFrame
    step: timedelta | None
    extremes: dict[str, tuple[str, str]]

    @property
    def resolution(self) -> str:
        return f"{format_step(self.step)} means" if self.step else "single samples"


def step_for(
    series: "Series | Rebuilt", window: Window, points: int = MAX_POINTS
) -> timedelta | None:
    """The period's own step where it suits, else the finest that fits. None for samples."""
    fitting = steps_within(window, points)
    step = PERIODS[window.period].step if window.period else None
    if not isinstance(series, Series):
        if step is not None and step in fitting and step <= window.length / 100:
            return step
        return next(iter(steps_within(window, min(points, _MOST_REBUILT))), STEPS[-1])
    samples = window.samples(series)
    interval = timedelta(seconds=samples[SECONDS][samples.height // 2] if samples.height else 0)
    # Buckets shorter than the interval would draw steady logging as gaps, and one or two
    # buckets make no line.
    if step is not None and step in fitting and interval <= step <= window.length / 2:
        return step
    if samples.height <= points and samples.height + samples[GAP_AFTER].sum() <= points:
        return None
    return next((step for step in fitting if step >= interval), STEPS[-1])


def resample(
    series: "Series | Rebuilt",
    window: Window,
    step: timedelta | None,
    keys: list[str] | None = None,
) -> Resampled:
    keys = series.keys if keys is None else keys
    if not isinstance(series, Series):
        return _rebuilt(series, window, step or STEPS[0], keys)
    samples = window.samples(series)
    if step is None:
        return Resampled(_with_gaps(samples, keys), None, {})
    extremes = {key: _extreme_names(key, series.keys) for key in keys}
    statistics = [pl.len().alias("samples")]
    for key, (low, high) in extremes.items():
        value = pl.col(key)
        statistics += [value.mean(), value.min().alias(low), value.max().alias(high)]
    rows = _buckets(samples.select("time", *keys), window, step, series.clock, statistics)
    return Resampled(rows, step, extremes)


def _rebuilt(series: "Rebuilt", window: Window, step: timedelta, keys: list[str]) -> Resampled:
    edges = step_edges(window, step, series.clock).unique(maintain_order=True)
    inside = edges.clip(window.start, window.end)
    covered = (inside[1:] > series.first) & (inside[:-1] < series.end)
    rows = series.over(inside, keys).drop(f"{key}_seconds" for key in keys)
    rows = rows.select(edges[:-1].alias("time"), covered.cast(pl.UInt32).alias("samples"), pl.all())
    return Resampled(rows, step, {key: (f"{key}_min", f"{key}_max") for key in keys})


def _extreme_names(key: str, keys: list[str]) -> tuple[str, str]:
    low, high = f"{key}_min", f"{key}_max"
    while low in keys or high in keys:  # the log has a key of that name itself
        low, high = f"{low}_", f"{high}_"
    return low, high


def _with_gaps(samples: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    rows = samples.select("time", pl.lit(1, pl.UInt32).alias("samples"), *keys)
    gaps = (
        samples.head(-1)
        .filter(GAP_AFTER)
        .select(
            time=pl.col("time") + (pl.col(SECONDS) * 1e6).cast(pl.Duration("us")),
            samples=pl.lit(0, pl.UInt32),
        )
    )
    return pl.concat([rows.head(samples.height), gaps], how="diagonal").sort("time")


def _buckets(
    samples: pl.DataFrame, window: Window, step: timedelta, clock: Clock, statistics: list[pl.Expr]
) -> pl.DataFrame:
    time = pl.col("time")
    first, last = (
        (window.start + TICK, window.end)
        if window.includes_end
        else (window.start, window.end - TICK)
    )
    if step > HOUR:
        samples = samples.with_columns(time=clock.walls(samples["time"]))
        if not samples["time"].is_sorted():
            samples = samples.sort("time")
    # On whole numbers from the first bucket, so that only `grid` aligns anything.
    start, count = grid(first, last, step, clock)
    every = step // TICK
    found = (
        samples.with_columns(time=(time - start).dt.total_microseconds())
        .set_sorted("time")
        .group_by_dynamic("time", every=f"{every}i")
        .agg(statistics)
    )
    every_bucket = pl.int_range(0, count * every, every, eager=True).to_frame("time")
    rows = every_bucket.join(found, on="time", how="full", coalesce=True).sort("time")
    rows = rows.with_columns(
        pl.col("samples").fill_null(0), time=pl.lit(start) + time.cast(pl.Duration("us"))
    )
    return rows if step <= HOUR else rows.with_columns(time=clock.instants(time))
