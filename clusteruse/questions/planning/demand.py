"""Cores and GPUs in use and waited for, against capacity, and which of them are scarce."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.fields import time_mean
from clusteruse.fields.planning import DEMAND_METRICS, WAIT_KEYS
from clusteruse.query import Answer, Query, expressions
from clusteruse.questions import jobs
from clusteruse.questions.planning.subject import PREFIXES, Subject
from clusteruse.timeline.levels import Level, levels_of
from clusteruse.timeline.runs import IS_WAITING, QUEUED_SINCE, TASKS, Runs
from clusteruse.timeline.snapshots import SECONDS
from clusteruse.windows import HOUR, Window, bar_edges, clipped, finest_step, micros, step_edges

GROUPINGS = ("month", "queue", "size", "gpu_type")
SCARCE_FROM = 25  # percent of the time
_MOST_STEPS = 10_000
_MOST_SILENT = 0.1  # the share of days on which no job may end, and no note be made
# For a group to be named as waiting longest: its jobs, and its mean wait over that of all.
_FEWEST_WAITS, _STANDS_OUT = 30, 1.5
_MEANS = ("in_use", "waiting", "capacity")


@dataclass(frozen=True, eq=False)
class Demand:
    """Of one resource."""

    total: dict[str, Any]  # by the keys of DEMAND_METRICS
    buckets: pl.DataFrame  # `start` and `end` on the wall clock, and the mean of each of _MEANS
    bucket: str  # what one is called
    silent_percent: float  # of the days, whose records may be missing

    @property
    def is_scarce(self) -> bool:
        return bool((self.total["short_percent"] or 0) >= SCARCE_FROM)

    @property
    def may_be_scarce(self) -> bool:
        """Whether it is not on the records, but could be on those that seem to be missing."""
        most = (self.total["short_percent"] or 0) + self.silent_percent
        return not self.is_scarce and most >= SCARCE_FROM

    @property
    def is_blocked(self) -> bool:
        """Whether jobs often waited for more than there is, with much of it standing free."""
        return not self.is_scarce and (self.total["over_percent"] or 0) >= SCARCE_FROM


def ask(subject: Subject) -> dict[str, Demand]:
    """By resource. One that has no data in the window is left out."""
    return subject.kept("demand", 16, None, lambda: _demand(subject))


def _demand(subject: Subject) -> dict[str, Demand]:
    timeline = subject.timeline
    logged = Window(timeline.first, timeline.end)
    if (window := subject.window.within(logged)) is None:
        return {}
    clock, (bars, bucket) = timeline.clock, bar_edges(window, timeline.clock)
    steps = step_edges(window, finest_step(window, _MOST_STEPS, HOUR), clock)
    edges = clipped(pl.concat([steps.alias(bars.name), bars]).sort(), window)
    runs = subject.runs
    queued = _queued(runs, window, subject.resources) if runs and runs.knows_waits else {}
    demands, (silent, _) = {}, _silent_days(subject)
    silent_percent = min(100.0, 100 * timedelta(days=silent) / window.length)
    for resource in subject.resources:
        rows = means_between(replace(subject, window=window), resource, edges)
        if runs and resource in queued:
            means = pl.Series(queued[resource].over(edges.dt.epoch("us").to_numpy())[0])
            time = pl.lit(edges).gather(pl.col("place"))
            is_recorded = time.is_between(runs.first - HOUR, runs.end, closed="left")
            own = pl.when(is_recorded).then(pl.lit(means).gather(pl.col("place")))
            rows = rows.with_columns(waiting=pl.coalesce(own, "waiting"))
        if not rows["in_use"].count():
            continue
        total = rows.select(expressions(list(DEMAND_METRICS.values()), ())).row(0, named=True)
        rows = rows.with_columns(place=_places(bars, edges.gather(rows["place"])))
        buckets = _by_place(rows, {name: name for name in _MEANS})
        walls, places = clock.walls(bars), buckets["place"]
        buckets = buckets.select(*_MEANS, start=walls.gather(places), end=walls.gather(places + 1))
        demands[resource] = Demand(total, buckets, bucket, silent_percent)
    return demands


def means_between(subject: Subject, resource: str, edges: pl.Series) -> pl.DataFrame:
    """For the `place` of each bucket with data: its SECONDS with a use, and each of _MEANS."""
    keys = [f"{PREFIXES[resource]}_{key}" for key in ("used", "queued", "total")]
    rows = subject.timeline.rows(subject.window, keys, edges).drop_nulls(keys[0])
    rows = rows.with_columns(pl.when(pl.col(keys[2]) > 0).then(keys[2]))
    rows = rows.with_columns(place=_places(edges, rows["time"]))
    return _by_place(rows, dict(zip(_MEANS, keys, strict=True)))


def _places(edges: pl.Series, times: pl.Series) -> pl.Series:
    return (edges.search_sorted(times, side="right").cast(pl.Int64) - 1).clip(0, len(edges) - 2)


def _by_place(rows: pl.DataFrame, columns: dict[str, str]) -> pl.DataFrame:
    means = (time_mean(pl.col(column)).alias(name) for name, column in columns.items())
    return rows.group_by("place").agg(pl.col(SECONDS).sum(), *means).sort("place")


def _queued(runs: Runs, window: Window, resources: list[str]) -> dict[str, Level]:
    """What the queued jobs asked for, over time. They are those that Usage counts as queued."""
    start, end = map(micros, window.ends)
    known = [each for each in resources if each in runs.recorded]
    if not known:
        return {}
    since, until = pl.col("since"), pl.col("until")
    rows = runs.rows_of(runs.touching(start, end, queued=True)).filter("opens")
    asked = {each: pl.col(each).cast(pl.Int64).fill_null(0) for each in known}
    started = pl.col("start").is_not_null()
    intervals = pl.concat(
        rows.filter(chosen).select(
            since=QUEUED_SINCE.dt.epoch("us").clip(start),
            until=pl.when(IS_WAITING).then(until).otherwise(since).clip(upper_bound=end),
            **{each: amount * tasks for each, amount in asked.items()},
        )
        for chosen, tasks in ((started, pl.lit(1)), (~started, TASKS))
    )
    columns = {each.name: each.to_numpy() for each in intervals.filter(since < until).collect()}
    return levels_of(columns.pop("since"), columns.pop("until"), columns)


def _silent_days(subject: Subject) -> tuple[int, int]:
    """Those on which no job ended, unless they are few, and all that rest on accounting."""
    if (runs := subject.cluster_runs) is None:
        return 0, 0
    spans = subject.timeline.filled(subject.window).rows()
    days = [runs.silent_days(Window(*span)) for span in spans]
    silent, whole = sum(each for each, _ in days), sum(each for _, each in days)
    return silent * (silent > _MOST_SILENT * whole), whole


def notes(subject: Subject) -> list[str]:
    """What keeps the figures from being sound."""
    if (runs := subject.cluster_runs) is None:
        return []
    silent, whole = _silent_days(subject)
    missing = (
        f"No job is recorded as ending on {silent:,} of {words.count(whole, 'day')}, so records "
        "may be missing and demand too low."
    )
    return [missing] * bool(silent) + jobs.runaway_notes(runs)


def groupings(subject: Subject) -> tuple[str, ...]:
    """Those that waits can be shown by. None where no wait is recorded."""
    runs = subject.cluster_runs
    if runs is None or not runs.knows_waits:
        return ()
    return jobs.offered(runs, (g for g in GROUPINGS if g != "queue" or not subject.name.queue))


def waits(subject: Subject, by: str) -> Answer:
    def answer() -> Answer:
        runs = subject.runs
        assert runs is not None
        runs = runs.where(pl.col("gpus") > 0) if by == "gpu_type" else runs
        found = jobs.ask_runs(
            runs, Query(window=subject.window, metrics=("waits", *WAIT_KEYS), by=(by,))
        )
        return replace(found, frame=found.frame.filter(pl.col("waits") > 0))

    return subject.kept("waits", 16, by, answer)


def longest_waits(subject: Subject) -> dict[str, tuple[str, float]]:
    """For each grouping in which one stands out, the group with the longest mean wait, and that."""
    longest = {}
    for by in (each for each in groupings(subject) if each != "month"):
        mean, count = pl.col("wait_mean_s"), pl.col("waits")
        usual = (mean * count).sum() / count.sum()
        groups = waits(subject, by).frame.filter(
            count >= _FEWEST_WAITS, mean >= 60, mean >= _STANDS_OUT * usual
        )
        if groups.height:
            longest[by] = groups.sort(mean, by).select(by, mean).row(-1)
    return longest
