"""Lasting changes in the number of cores installed."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from clusteruse.questions.series import SECONDS, Series

_OPENING_SAMPLES = 12


def resizes(series: Series, percent: float, least: float) -> Iterator[tuple[datetime, int, int]]:
    """When each began, the size before, and the size once it had lasted `least` seconds."""
    size = pl.col("cpu_total")
    known = series.samples.select("time", size, SECONDS).filter(size > 0)
    if known.height < 3:
        return
    # A size lasts only while it is seen to, and the median of three passes over a lone odd sample.
    steady = size.rolling_median(3, center=True).forward_fill().backward_fill().cast(pl.Int64)
    known = known.with_columns(steady, seen=pl.col(SECONDS).cum_sum() - pl.col(SECONDS))
    steps = known.filter(size.ne_missing(size.shift()))
    times, sizes = [*steps["seen"], float(known[SECONDS].sum())], steps["cpu_total"].to_list()
    at_first = known.head(_OPENING_SAMPLES).select(size.quantile(0.5, "lower")).item()
    settled, index = int(at_first), 0

    def direction(cores: int) -> int:
        far = 100 * abs(cores - settled) >= percent * settled
        return (1 if cores > settled else -1) if far else 0

    while index < len(sizes):
        first, start, way = index, times[index], direction(sizes[index])
        while way and index + 1 < len(sizes) and times[index + 1] - start < least:
            if direction(sizes[index + 1]) != way:
                break
            index += 1
        if times[index + 1] - start >= least:
            if way:
                yield steps["time"][first], settled, sizes[index]
            settled = sizes[index]
        index += 1
