"""Each account's use against what it was granted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.fields import DIMENSIONS, JOB_METRICS, Metric, Unit
from clusteruse.query import Answer, Query
from clusteruse.questions.jobs import filtered, values_of
from clusteruse.settings import Allocation
from clusteruse.timeline.runs import Runs, hours
from clusteruse.windows import Window, clipped, step_edges

RATE_DAYS = 30  # the present rate is that of the last so many days
_DAY = timedelta(days=1)
_FIELDS = (
    DIMENSIONS["account"],
    Metric("spent_percent", "Spent", Unit.PERCENT, "Core-hours used over those granted."),
    JOB_METRICS["core_hours"],
    Metric("filtered", "Of which, filtered", Unit.HOURS, "Those that pass the filters."),
    Metric("granted", "Granted", Unit.HOURS, "The core-hours in the settings."),
    Metric("daily", "A day", Unit.HOURS, f"Core-hours a day, over the last {RATE_DAYS}."),
)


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

    @property
    def outlook(self) -> str:
        if self.used is None:
            return "No records in its dates"
        if self.runs_out:
            said = f"{'Ran' if self.is_spent else 'Runs'} out on {self.runs_out}"
        else:
            said = "Ended unspent" if self.daily is None else "Lasts to its end"
        return said if self.is_complete else f"{said} (its first days have no records)"


def ask(dataset: Dataset, query: Query, others: Sequence[Dataset] = ()) -> Answer:
    """A row for each allocation, over its own dates, with its `outlook` and `dates` in words.

    `others` hold the other named clusters, on which one that names no cluster is spent too.
    """
    own, accounts = dataset.runs(query.cluster), query.where.get("account")
    narrowed = any(values for key, values in query.where.items() if key != "account")
    rows, shared = [], False
    for allocation, spenders in spending(dataset, query.cluster, others):
        if accounts and allocation.account not in accounts:
            continue
        now = standing(spenders, allocation)
        shared |= sum(len(runs.clusters) for runs in spenders) > 1
        is_known = any(allocation.account in values_of(runs, "account") for runs in spenders)
        part = standing([filtered(r, query) for r in spenders], allocation) if narrowed else None
        rows.append(
            {
                "account": allocation.account,
                "spent_percent": now.used and 100 * now.used / allocation.core_hours,
                "outlook": now.outlook if is_known else "No job has this account",
                "core_hours": now.used,
                "filtered": part and part.used,
                "granted": allocation.core_hours,
                "daily": now.daily,
                "dates": f"{allocation.start} to {allocation.end}",
            }
        )
    frame = pl.DataFrame(rows, infer_schema_length=None)
    frame = frame.sort("spent_percent", descending=True, nulls_last=True) if rows else frame
    fields = tuple(each for each in _FIELDS if narrowed or each.key != "filtered")
    notes = ("One that names no cluster is spent on all of them.",) * shared
    return Answer(frame, fields, Window(own.first, own.end), own.clock, dict, notes=notes)


def spending(
    dataset: Dataset, cluster: str | None, others: Sequence[Dataset] = ()
) -> list[tuple[Allocation, list[Runs]]]:
    """The allocations that hold on a cluster, each with the runs that it may be spent by."""
    own = dataset.runs(cluster)
    # In one order, so that its dates are on the same clock on every cluster's page.
    datasets = sorted((dataset, *others), key=lambda each: each.settings.cluster or "")
    every = [each.runs() for each in datasets if each.accounted]
    return [
        (allocation, [own] if allocation.cluster else every)
        for allocation in dataset.settings.allocations
        if allocation.cluster in (None, cluster, *own.clusters)
    ]


def standing(spenders: Sequence[Runs], allocation: Allocation) -> Standing:
    """Its dates are on the clock of the first of the `spenders`."""
    clock, granted = spenders[0].clock, allocation.core_hours
    start, end = (
        clock.instant(datetime.combine(day, time()))
        for day in (allocation.start, allocation.end + _DAY)
    )
    first, newest = min(runs.first for runs in spenders), max(runs.newest for runs in spenders)
    so_far = Window(max(start, first), min(end, newest))
    is_complete = all(runs.first < start + _DAY for runs in spenders)
    own = [
        runs.where(runs.organization.under([allocation.account]))
        for runs in spenders
        if "cores" in runs.jobs.recorded
    ]
    if so_far.length <= timedelta() or not own:
        return Standing(allocation, None, None, None, is_complete)
    edges = clipped(step_edges(so_far, _DAY, clock), so_far)
    pieces = pl.concat(runs.cut(edges).select("bucket", hours=hours("cores")) for runs in own)
    days = pieces.group_by("bucket").sum().sort("bucket").collect()
    used = float(days["hours"].sum())
    daily = runs_out = None
    if so_far.end < end:
        lately = Window(max(so_far.start, so_far.end - RATE_DAYS * _DAY), so_far.end)
        spent = pl.concat(runs.within(lately).select(hours("cores")) for runs in own)
        daily = spent.sum().collect().item() / (lately.length / _DAY)
        if used < granted and daily * ((end - so_far.end) / _DAY) > granted - used:
            runs_out = clock.wall(so_far.end + (granted - used) / daily * _DAY).date()
    if (over := days.filter(pl.col("hours").cum_sum() >= granted)).height:
        runs_out = clock.wall(edges[over["bucket"][0]]).date()
    return Standing(allocation, used, daily, runs_out, is_complete)
