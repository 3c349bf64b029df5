"""Lasting changes in the number of cores installed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from clusteruse.analysis.series import Series


def resizes(
    series: Series, percent: float, least: timedelta
) -> Iterator[tuple[datetime, int, int]]:
    """When each began, the size before, and the size once it had lasted."""
    size = pl.col("cpu_total")
    known = series.samples.select("time", size).filter(size > 0)
    if known.is_empty():
        return
    # The median of three passes over a lone odd sample.
    steady = size.rolling_median(3, center=True).fill_null(size).cast(pl.Int64)
    steps = known.with_columns(steady).filter(size.ne_missing(size.shift()))
    times, sizes = [*steps["time"], known["time"][-1]], steps["cpu_total"].to_list()
    settled, index = sizes[0], 0

    def direction(cores: int) -> int:
        far = 100 * abs(cores - settled) >= percent * settled
        return (1 if cores > settled else -1) if far else 0

    while index < len(sizes):
        start, way = times[index], direction(sizes[index])
        while way and index + 1 < len(sizes) and times[index + 1] - start < least:
            if direction(sizes[index + 1]) != way:
                break
            index += 1
        if times[index + 1] - start >= least:
            if way:
                yield start, settled, sizes[index]
            settled = sizes[index]
        index += 1
