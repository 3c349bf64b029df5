"""How far snapshots and accounting tell the same story."""

from typing import NamedTuple

import polars as pl

from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.series import SECONDS, Series
from clusteruse.windows import Window


class Agreement(NamedTuple):
    """Core-hours over the samples that both kinds cover."""

    samples: int
    sampled: float
    accounted: float
    apart: float  # the differences at each sample, added up without their signs


def agreement(series: Series, rebuilt: Rebuilt, window: Window) -> Agreement | None:
    """Accounting is read at each sample's time, so what sampling misses is no disagreement."""
    covered = pl.col("time").is_between(rebuilt.first, rebuilt.end, closed="left")
    samples = (
        window.samples(series).select("time", "cpu_used", SECONDS).filter(covered).drop_nulls()
    )
    if samples.is_empty() or "cpu_used" not in rebuilt.levels:
        return None
    sampled, hours = samples["cpu_used"].to_numpy(), samples[SECONDS].to_numpy() / 3600
    accounted = rebuilt.levels["cpu_used"].at(samples["time"].dt.epoch("us").to_numpy())
    sums = (float(values @ hours) for values in (sampled, accounted, abs(sampled - accounted)))
    return Agreement(samples.height, *sums)
