"""A window as rows to draw or export: its samples, or means over buckets of the clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.series import GAP_AFTER, SECONDS, Series
from clusteruse.analysis.windows import EPOCH, PERIODS, Window
from clusteruse.spans import format_step

MAX_POINTS = 3500
_HOUR, _TICK = timedelta(hours=1), timedelta(microseconds=1)
_STEPS = [
    *(timedelta(seconds=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 4, 6, 12)),
    *(timedelta(days=n) for n in (1, 2, 7, 14, 28, 56, 112, 364)),
]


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


def step_for(series: Series, window: Window, points: int = MAX_POINTS) -> timedelta | None:
    """The period's own step where it suits, else the finest that fits. None for samples."""
    samples = window.samples(series)
    fitting = [step for step in _STEPS if window.length / step + 2 <= points]
    interval = timedelta(seconds=samples[SECONDS][samples.height // 2] if samples.height else 0)
    step = PERIODS[window.period].step if window.period else None
    # Buckets shorter than the interval would draw steady logging as gaps, and one or two
    # buckets make no line.
    if step is not None and step in fitting and interval <= step <= window.length / 2:
        return step
    if samples.height <= points and samples.height + samples[GAP_AFTER].sum() <= points:
        return None
    return next((step for step in fitting if step >= interval), _STEPS[-1])


def resample(
    series: Series, window: Window, step: timedelta | None, keys: list[str] | None = None
) -> Resampled:
    samples = window.samples(series)
    keys = series.keys if keys is None else keys
    if step is None:
        return Resampled(_with_gaps(samples, keys), None, {})
    extremes = {key: _extreme_names(key, series.keys) for key in keys}
    statistics = [pl.len().alias("samples")]
    for key, (low, high) in extremes.items():
        value = pl.col(key)
        statistics += [value.mean(), value.min().alias(low), value.max().alias(high)]
    rows = _buckets(samples.select("time", *keys), window, step, series.clock, statistics)
    return Resampled(rows, step, extremes)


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
    """Up to an hour, buckets follow elapsed time, so that a repeated hour stays two.

    Longer ones follow the wall clock, so that a day runs from midnight to midnight.
    """
    time = pl.col("time")
    first, last = (
        (window.start + _TICK, window.end)
        if window.includes_end
        else (window.start, window.end - _TICK)
    )
    # Weeks start on a Monday; the epoch was a Thursday.
    origin = EPOCH + timedelta(days=4 if step % timedelta(days=7) == timedelta() else 0)
    if step <= _HOUR:
        origin -= clock.offset(last) % _HOUR
    else:
        first, last = clock.wall(first), clock.wall(last)
        samples = samples.with_columns(time=clock.walls(samples["time"]))
        if not samples["time"].is_sorted():
            samples = samples.sort("time")

    def floor(moment: datetime) -> datetime:
        return origin + (moment - origin) // step * step

    # On whole numbers from the first bucket, so that only this function aligns anything.
    start = floor(min(first, last))
    every = step // _TICK
    found = (
        samples.with_columns(time=(time - start).dt.total_microseconds())
        .set_sorted("time")
        .group_by_dynamic("time", every=f"{every}i")
        .agg(statistics)
    )
    count = (floor(max(first, last)) - start) // step + 1
    grid = pl.int_range(0, count * every, every, eager=True).to_frame("time")
    rows = grid.join(found, on="time", how="full", coalesce=True).sort("time")
    rows = rows.with_columns(
        pl.col("samples").fill_null(0), time=pl.lit(start) + time.cast(pl.Duration("us"))
    )
    return rows if step <= _HOUR else rows.with_columns(time=clock.instants(time))
