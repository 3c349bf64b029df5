"""A window as rows to draw or export: its samples, or means over buckets of the clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from clusteruse import windows
from clusteruse.timeline import Timeline
from clusteruse.timeline.snapshots import ACCOUNTED, ENDS, GAP_AFTER, SECONDS
from clusteruse.windows import HOUR, TICK, Clock, Window, finest_step, step_edges
from clusteruse.words import format_step

MAX_POINTS = 3500
_MOST_ACCOUNTED = 1500  # every bucket of these has a band, which doubles its size


@dataclass(frozen=True)
class Resampled:
    """`rows` has `time`, `samples` and each key; with a step, each key's extremes too.

    Where accounting is used, ACCOUNTED says for each row whether it is. A row with neither source
    stands for an empty bucket or a gap, and breaks the line.
    """

    rows: pl.DataFrame
    step: timedelta | None
    extremes: dict[str, tuple[str, str]]

    @property
    def resolution(self) -> str:
        return f"{format_step(self.step)} means" if self.step else "single samples"


def step_for(timeline: Timeline, window: Window, points: int = MAX_POINTS) -> timedelta | None:
    """The period's own step where it suits, else the finest that fits. None for samples."""
    samples, filled = timeline.sampled(window), timeline.filled(window)
    is_accounted = timeline.snapshots is None or filled.height > 0
    step = windows.PERIODS[window.period].step if window.period else None
    interval = longest_interval(samples)
    # Buckets shorter than the interval would draw steady logging as gaps, and a few make no line.
    longest = window.length / (100 if is_accounted else 2)
    if step and step in windows.steps_within(window, points) and interval <= step <= longest:
        return step
    finest = finest_step(window, min(points, _MOST_ACCOUNTED) if is_accounted else points, interval)
    if timeline.snapshots is None or (is_accounted and samples.is_empty()):
        return finest
    pieces = sum((end - start) / finest + 1 for start, end in filled.iter_rows())
    fits = samples.height <= points and samples.height + samples[GAP_AFTER].sum() + pieces <= points
    return None if fits else finest


def longest_interval(samples: pl.DataFrame) -> timedelta:
    return timedelta(seconds=samples.select(pl.col(SECONDS).max()).item() or 0)


def resample(
    timeline: Timeline,
    window: Window,
    step: timedelta | None,
    keys: Sequence[str] | None = None,
    clock: Clock | None = None,
) -> Resampled:
    """`clock` aligns the buckets, if another than the timeline's own should."""
    keys, clock = timeline.keys if keys is None else keys, clock or timeline.clock
    samples = timeline.taken_in(window, keys)
    if step is None:
        step = finest_step(window, _MOST_ACCOUNTED, longest_interval(samples))
        accounted = timeline.accounted(window, keys, step_edges(window, step, clock))
        return Resampled(_with_gaps(samples, accounted, keys), None, {})
    extremes = {key: _extreme_names(key, timeline.keys) for key in keys}
    edges = step_edges(window, step, clock).unique(maintain_order=True)
    accounted = timeline.accounted(window, keys, edges)
    statistics = [pl.len().alias("samples")]
    for key, (low, high) in extremes.items():
        value = pl.col(key)
        statistics += [value.mean(), value.min().alias(low), value.max().alias(high)]
    if accounted is not None:
        weights = ((pl.col(SECONDS) * pl.col(key).is_not_null()).sum() for key in keys)
        statistics += [each.alias(f"{key} weight") for key, each in zip(keys, weights, strict=True)]
    # A period holds the sample at its end, and not one at its start.
    lag = TICK * (window.includes_end and timeline.snapshots is not None)
    rows = _buckets(samples, Window(window.start + lag, window.end + lag), step, clock, statistics)
    rows = rows if accounted is None else _joined(rows, accounted, extremes)
    return Resampled(rows, step, extremes)


def _joined(
    buckets: pl.DataFrame, pieces: pl.DataFrame, extremes: dict[str, tuple[str, str]]
) -> pl.DataFrame:
    """Put the pieces of accounting into the buckets of samples, each weighed by its time."""
    places = buckets["time"].search_sorted(pieces["time"], side="right").cast(pl.Int64) - 1
    pieces = pieces.with_columns(time=buckets["time"].gather(places.clip(0)), samples=0)
    statistics = [pl.col("samples").sum().cast(pl.UInt32)]
    for key, (low, high) in extremes.items():
        pieces = pieces.rename({f"{key} min": low, f"{key} max": high})
        value, weight = pl.col(key), pl.col(f"{key} weight")
        mean = (value * weight).sum() / weight.filter(value.is_not_null()).sum()
        # Rounding must not take the mean of equal values outside them.
        mean = mean.fill_nan(None).clip(pl.col(low).min(), pl.col(high).max())
        statistics += [mean, pl.col(low).min(), pl.col(high).max()]
    both = pl.concat([buckets, pieces], how="diagonal_relaxed")
    rows = both.group_by("time").agg(*statistics, pl.col(ACCOUNTED).any()).sort("time")
    counts = (c.name for c in buckets if c.dtype.is_integer() and not (rows[c.name] % 1).sum())
    return rows.cast({name: buckets[name].dtype for name in counts})


def _extreme_names(key: str, keys: Sequence[str]) -> tuple[str, str]:
    low, high = f"{key}_min", f"{key}_max"
    while low in keys or high in keys:  # the log has a key of that name itself
        low, high = f"{low}_", f"{high}_"
    return low, high


def _with_gaps(
    samples: pl.DataFrame, accounted: pl.DataFrame | None, keys: Sequence[str]
) -> pl.DataFrame:
    rows = samples.select("time", pl.lit(1, pl.UInt32).alias("samples"), *keys, SECONDS)
    if accounted is not None:
        pieces = accounted.select("time", *keys, SECONDS, ACCOUNTED, samples=pl.lit(0, pl.UInt32))
        rows = pl.concat([rows, pieces], how="diagonal_relaxed").sort("time")
    before_gap = pl.col("time").shift(-1) > ENDS + timedelta(milliseconds=1)
    gaps = rows.filter(before_gap).select(time=ENDS, samples=pl.lit(0, pl.UInt32))
    return pl.concat([rows.drop(SECONDS), gaps], how="diagonal").sort("time")


def _buckets(
    samples: pl.DataFrame, window: Window, step: timedelta, clock: Clock, statistics: list[pl.Expr]
) -> pl.DataFrame:
    time = pl.col("time")
    if step > HOUR:
        samples = samples.with_columns(time=clock.walls(samples["time"]))
        if not samples["time"].is_sorted():
            samples = samples.sort("time")
    # On whole numbers from the first bucket, so that only `grid` aligns anything.
    start, count = windows.grid(window.start, window.end - TICK, step, clock)
    every = step // TICK
    filled = (
        samples.with_columns(time=(time - start).dt.total_microseconds())
        .set_sorted("time")
        .group_by_dynamic("time", every=f"{every}i")
        .agg(statistics)
    )
    every_bucket = pl.int_range(0, count * every, every, eager=True).to_frame("time")
    rows = every_bucket.join(filled, on="time", how="full", coalesce=True).sort("time")
    rows = rows.with_columns(
        pl.col("samples").fill_null(0), time=pl.lit(start) + time.cast(pl.Duration("us"))
    )
    return rows if step <= HOUR else rows.with_columns(time=clock.instants(time))
