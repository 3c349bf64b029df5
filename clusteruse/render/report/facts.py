"""The answers that a report is made of. The rest of it only puts them into words and tables."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from clusteruse import windows
from clusteruse.dataset import Dataset
from clusteruse.fields import OUTAGES, RECORD_METRICS, job_metrics
from clusteruse.query import Answer, Query
from clusteruse.questions import capacity, jobs, usage
from clusteruse.questions.events import listed_events
from clusteruse.timeline import ACCOUNTING, MIXED, Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.windows import Clock, Window, months_later, title_of
from clusteruse.words import NOT_RECORDED, percent

COMPLETE_PERCENT = 99.0  # with less coverage, a sentence says how much there is
JOB_FIGURES = (*job_metrics("use"), "cpu_efficiency_percent", *RECORD_METRICS)
_RANKED = 10
_SLACK = timedelta(hours=1)  # a month's logs may begin at 00:05, and its last job end at 23:40


@dataclass(frozen=True)
class Period:
    window: Window
    heading: str  # over a column
    phrase: str  # after "in"
    dates: str | None = None  # where the phrase does not give them


@dataclass(frozen=True)
class Facts:
    period: Period
    use: Answer
    capacity: Answer | None  # None without snapshots or slurmdbd's outages
    events: list[dict[str, Any]]
    jobs: Answer | None  # None where no record reaches the window

    @property
    def has_data(self) -> bool:
        return self.use.total["first"] is not None or self.jobs is not None

    @property
    def is_backfilled(self) -> bool:
        return self.capacity is not None and self.capacity.total["hours_from_slurmdbd"] > 0

    @property
    def partial_parts(self) -> str | None:
        """The time that the parts rest on, in words, if use is known for more."""
        if self.capacity is None:
            return None
        share = f"{percent(self.capacity.coverage)} of the time"
        if not self.is_backfilled:
            return f"{share} that has readings" if self.use.total["source"] == MIXED else None
        is_partial = self.capacity.coverage < 0.99 * self.use.total["known_percent"]
        return f"{share} for which downtime is on record" if is_partial else None

    @property
    def outages(self) -> list[dict[str, Any]] | None:
        if self.capacity is None or self.capacity.total["availability_percent"] is None:
            return None
        return [event for event in self.events if event["kind"] == "outage"]


def runs_for(dataset: Dataset, timeline: Timeline, query: Query) -> Runs | None:
    """The runs that go with a report: those of its cluster or queue that pass its filters."""
    cluster, queue = timeline.name
    if cluster not in dataset.accounted:
        return None
    runs = jobs.filtered(dataset.runs(cluster), query)
    if queue is None:
        return runs
    is_known = queue in jobs.values_of(runs, "queue")
    return jobs.filtered(runs, Query(where={"queue": [queue]})) if is_known else None


def facts_of(dataset: Dataset, timeline: Timeline, runs: Runs | None, period: Period) -> Facts:
    window, query = period.window, Query(window=period.window)
    use, records = usage.ask_timeline(timeline, query), None
    if runs and runs.first < window.end and runs.end > window.start:
        records = jobs.ask_runs(runs, query.but(metrics=JOB_FIGURES))
    backfilled = timeline.backfilled
    if backfilled.snapshots is None or backfilled.source(window) == ACCOUNTING:
        return Facts(period, use, None, [], records)
    parts = capacity.ask(timeline, query, dataset.settings)
    events = listed_events(dataset, backfilled.snapshots, window)
    outages = sum(event["kind"] == "outage" for event in events)
    total = parts.total | {
        OUTAGES.key: None if parts.total["availability_percent"] is None else outages
    }
    parts = replace(parts, fields=(*parts.fields, OUTAGES), totalled=lambda: total)
    return Facts(period, use, parts, events, records)


def rankings_of(runs: Runs, window: Window) -> list[Answer]:
    """The accounts and the users with the most core-hours, where the records name any."""
    query = Query(window=window, metrics=("core_hours",), top=_RANKED)
    answers = (jobs.ask_runs(runs, query.but(by=(by,))) for by in ("account", "user"))
    return [answer for answer in answers if set(answer.frame.to_series()) - {NOT_RECORDED}]


def last_whole_month(timeline: Timeline) -> Window:
    """The last one that has data, or all of the data where it spans none."""
    start = timeline.clock.wall(timeline.end + _SLACK)
    start = datetime(start.year, start.month, 1)
    while True:
        start = months_later(start, -1)
        window = windows.month_from(start, timeline.clock)
        if window.start < timeline.first - _SLACK:
            return windows.period_window(timeline, "all")
        ended = Query(window=window, metrics=("jobs",))
        if timeline.taken_in(window, []).height or (
            timeline.accounting and jobs.ask_runs(timeline.accounting.runs, ended).total["jobs"]
        ):
            return window


def periods_of(window: Window, clock: Clock) -> list[Period]:
    """This period, the one before, and the same a year earlier unless those two would overlap."""
    before = windows.window_before(window, clock)
    first, last = (clock.instant(months_later(clock.wall(t), -12)) for t in window.ends)
    year_ago = Window(first, last, window.period)
    if windows.months_in(window, clock) == 1:
        return [
            Period(each, f"{clock.wall(each.start):%b %Y}", title_of(each, clock))
            for each in (window, before, year_ago)
        ]
    periods = [
        Period(window, "This period", "this period"),
        Period(before, "Period before", "the period before", title_of(before, clock)),
    ]
    if first < last < window.start:
        periods.append(Period(year_ago, "A year earlier", "the same period a year earlier"))
    return periods
