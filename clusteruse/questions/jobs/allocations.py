"""Each account's use against what it was granted."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.runs import Runs, hours
from clusteruse.questions.sources import runs_of
from clusteruse.settings import Allocation
from clusteruse.windows import Window, clipped, step_edges

RATE_DAYS = 30  # the present rate is that of the last so many days
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Standing:
    allocation: Allocation
    used: float | None  # core-hours, running jobs included; None if the records miss its dates
    daily: float | None  # the present rate, while the allocation is open
    runs_out: date | None  # None if it lasts
    is_complete: bool  # whether the records reach back to its start

    @property
    def is_spent(self) -> bool:
        return self.used is not None and self.used >= self.allocation.core_hours


def spending(dataset: Dataset, cluster: str) -> list[tuple[Allocation, Runs]]:
    """The allocations that hold on a cluster, each with the runs that it may be spent by."""
    own, every = runs_of(dataset, cluster), runs_of(dataset)
    return [
        (allocation, own if allocation.cluster else every)
        for allocation in dataset.settings.allocations
        if allocation.cluster in (None, cluster, *own.clusters)
    ]


def standing(runs: Runs, allocation: Allocation) -> Standing:
    clock, granted = runs.clock, allocation.core_hours
    start, end = (
        clock.instant(datetime.combine(day, time()))
        for day in (allocation.start, allocation.end + _DAY)
    )
    so_far = Window(max(start, runs.first), min(end, runs.newest))
    is_complete = runs.first < start + _DAY
    if so_far.length <= timedelta() or "cores" not in runs.jobs.recorded:
        return Standing(allocation, None, None, None, is_complete)
    own = runs.filtered({"account": [allocation.account]})
    edges = clipped(step_edges(so_far, _DAY, clock), so_far)
    days = (
        own.cut(edges).group_by("bucket").agg(hours=hours("cores").sum()).sort("bucket").collect()
    )
    used = float(days["hours"].sum())
    daily = runs_out = None
    if so_far.end < end:
        lately = Window(max(so_far.start, so_far.end - RATE_DAYS * _DAY), so_far.end)
        daily = own.within(lately).select(hours("cores").sum()).collect().item()
        daily /= lately.length / _DAY
        if used < granted and daily * ((end - so_far.end) / _DAY) > granted - used:
            runs_out = clock.wall(so_far.end + (granted - used) / daily * _DAY).date()
    if (over := days.filter(pl.col("hours").cum_sum() >= granted)).height:
        runs_out = clock.wall(edges[over["bucket"][0]]).date()
    return Standing(allocation, used, daily, runs_out, is_complete)
