"""The answers that a report is made of. The rest of it only puts them into words and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from clusteruse.fields import (
    OUTAGES,
    RECORD_METRICS,
    USAGE_METRICS,
    Dimension,
    Metric,
    Unit,
    job_metrics,
)
from clusteruse.query import SHARE, Answer, Change, Query, expressions
from clusteruse.questions import capacity, jobs, usage
from clusteruse.questions.events import listed_events
from clusteruse.render.report.periods import Period, last_months
from clusteruse.render.report.subject import Cluster, Subject
from clusteruse.timeline import ACCOUNTING, MIXED
from clusteruse.timeline.runs import hours
from clusteruse.windows import Window
from clusteruse.words import NOT_RECORDED, percent

COMPLETE_PERCENT = 99.0  # with less coverage, a sentence says how much there is
LEAST_COMPARED_PERCENT = 50
FEWEST_WAITS = 20  # for a 95th percentile to be more than the longest
WAITS = ("started_jobs", "wait_median_s", "wait_p95_s")
EFFICIENCY = (*job_metrics("efficiency"), "lost_core_hours")
ENERGY = ("energy_kwh", "co2_kg")
COSTS = ("charge", *ENERGY)
_JOB_FIGURES = tuple(dict.fromkeys((*job_metrics("use"), *WAITS, *EFFICIENCY, *COSTS)))
_SUMMED = [USAGE_METRICS[key] for key in ("core_hours", "utilization_percent")]
_MONTHS, _WHOLE_PERCENT, _LIKE_POINTS, _MOST_LEVELS = 12, 90, 5, 3


@dataclass(frozen=True)
class Facts:
    period: Period
    use: Answer
    jobs: Answer | None  # None where no record reaches the window
    capacity: Answer | None = None  # None without snapshots or slurmdbd's outages
    events: Sequence[dict[str, Any]] = ()
    runaways: tuple[int, float] = (0, 0)  # the jobs with no end on record, and their core-hours
    clusters: Sequence["Facts"] = ()  # of a centre, in the Subject's order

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
        is_partial = self.capacity.coverage < 0.99 * self.use.total["known_percent"]
        if not self.is_backfilled:
            is_mixed = self.use.total["source"] == MIXED
            return f"{share} that has readings" if is_partial and is_mixed else None
        return f"{share} for which downtime is on record" if is_partial else None

    @property
    def outages(self) -> list[dict[str, Any]] | None:
        if self.capacity is None or self.capacity.total["availability_percent"] is None:
            return None
        return [event for event in self.events if event["kind"] == "outage"]

    def answer(self, source: str) -> Answer | None:
        """`use`, `capacity` or `jobs`."""
        found: Answer | None = getattr(self, source)
        return found

    def value(self, source: str, key: str) -> Any:
        return answer.total.get(key) if (answer := self.answer(source)) else None

    def change(self, source: str, key: str, then: "Facts") -> Change | None:
        """As `Answer.change`, with a wait's in percent, and a centre's only if each part's is."""
        ours, theirs = self.answer(source), then.answer(source)
        if not ours or not theirs or None in (self.value(source, key), then.value(source, key)):
            return None
        metric, (now, before) = ours.metrics[key], (each.total[key] for each in (ours, theirs))
        if metric.unit == Unit.SECONDS:
            if not self.shows_the_same_work_as(then):
                return Change(None)
            return Change(round(100 * (now / before - 1), 1), "%") if before >= 60 else None
        recorded = [each.rests_on.get(key, 100) for each in (ours, theirs)]
        is_sum = metric.adds_up or metric.unit == Unit.COUNT
        if self.unlike_clusters(then, source, for_sums=is_sum):
            return Change(None)
        if metric.key in COSTS and abs(recorded[0] - recorded[1]) > _LIKE_POINTS:
            return Change(None)
        return ours.change(key, theirs)

    def shows_the_same_work_as(self, then: "Facts") -> bool:
        """Whether both have enough job records for their waits and shares to be compared."""
        enough = all(f.jobs and f.jobs.coverage >= LEAST_COMPARED_PERCENT for f in (self, then))
        return enough and not self.unlike_clusters(then, "jobs")

    def unlike_clusters(self, then: "Facts", source: str, *, for_sums: bool = False) -> list[int]:
        """The places of those that one period has too little of to compare the centre's figures.

        A cluster whose logs begin may be new, or only newly logged.
        """

        def is_unlike(*pair: Facts) -> bool:
            logged = [answer for f in pair if (answer := f.answer(source)) and answer.coverage]
            if len(logged) < 2:
                return bool(logged)
            least, most = sorted(logged, key=lambda answer: answer.coverage)
            is_half = 100 * least.coverage >= LEAST_COMPARED_PERCENT * most.coverage
            return not (least.is_as_complete_as(most) if for_sums else is_half)

        pairs = zip(self.clusters, then.clusters, strict=True)
        return [place for place, pair in enumerate(pairs) if is_unlike(*pair)]


def facts_of(subject: Subject, period: Period) -> Facts:
    if not subject.is_centre:
        return _of_cluster(subject, period)
    each = [
        _of_cluster(
            Subject([cluster], subject.query),
            replace(period, window=subject.on_its_clock(cluster, period.window)),
        )
        for cluster in subject.clusters
    ]
    use = _added(subject, period.window, [facts.use for facts in each])
    records = [facts.jobs for facts in each if facts.jobs]
    return Facts(period, use, _jobs(subject, period.window, records), clusters=each)


def _of_cluster(subject: Subject, period: Period) -> Facts:
    (cluster,) = subject.clusters
    window, query, timeline = period.window, Query(window=period.window), cluster.timeline
    use = usage.ask_timeline(timeline, query)
    records = _jobs(subject, window, _extent(cluster, window))
    backfilled, runaways = timeline.backfilled, _runaways(cluster, window)
    if backfilled.snapshots is None or backfilled.source(window) == ACCOUNTING:
        return Facts(period, use, records, runaways=runaways)
    parts = capacity.ask(timeline, query, cluster.dataset.settings)
    events = listed_events(cluster.dataset, backfilled.snapshots, window)
    outages = sum(event["kind"] == "outage" for event in events)
    total = parts.total | {
        OUTAGES.key: None if parts.total["availability_percent"] is None else outages
    }
    parts = replace(parts, fields=(*parts.fields, OUTAGES), totalled=lambda: total)
    return Facts(period, use, records, parts, events, runaways)


def _runaways(cluster: Cluster, window: Window) -> tuple[int, float]:
    if not cluster.runs or cluster.runs.jobs.runaways.is_empty():
        return 0, 0
    rows = cluster.runs.within(window).filter("runaway")
    return rows.select(pl.col("id").n_unique(), hours("cores").sum()).collect().row(0)


def _extent(cluster: Cluster, window: Window) -> list[Answer]:
    """How much of a window its job records span, if any of it."""
    if not cluster.runs or not cluster.has_records_in(window):
        return []
    return [jobs.ask_runs(cluster.runs, Query(window=window, metrics=("jobs", *RECORD_METRICS)))]


def _jobs(subject: Subject, window: Window, extents: Sequence[Answer]) -> Answer | None:
    """The figures of the jobs, which are as complete as the best of the clusters' records."""
    if (answer := subject.ask(window, subject.offered(*_JOB_FIGURES))) is None:
        return None
    best = max(extents, key=lambda each: each.coverage)
    total = answer.total | {key: best.total[key] for key in RECORD_METRICS}
    return replace(answer, totalled=lambda: total, coverage=best.coverage)


def _added(subject: Subject, window: Window, uses: Sequence[Answer]) -> Answer:
    """A centre's use. Its utilization is all the core-hours used over all those installed."""
    rows = (
        each.timeline.rows(use.window, []) for each, use in zip(subject.clusters, uses, strict=True)
    )
    frame = pl.concat(rows, how="vertical_relaxed").select(expressions(_SUMMED, ()))
    best = max(uses, key=lambda each: each.coverage)  # each cluster's own gaps are told apart
    total = dict.fromkeys(best.total) | frame.row(0, named=True)
    total |= {key: best.total[key] for key in ("first", "known_percent", "silent_days")}
    total["samples"] = sum(each.total["samples"] for each in uses)
    total["coverage_percent"] = max(each.total["coverage_percent"] for each in uses)
    return Answer(frame, best.fields, window, subject.clock, lambda: total, best.coverage)


class Month(NamedTuple):
    window: Window
    values: dict[str, float | None]  # by metric
    partial: frozenset[str]  # the metrics that rest on only a part of it


def trend_of(subject: Subject, window: Window) -> list[Month]:
    """The twelve months up to a window's end."""
    months, clock = last_months(window, subject.clock, _MONTHS), subject.clock
    keys = subject.offered("gpu_hours", "started_jobs", "wait_p95_s")
    year = Window(months[0].start, window.end)
    records = subject.ask(year, keys, "month")
    by_name = records.frame.rows_by_key("month", named=True, unique=True) if records else {}
    trend = []
    for month in months:
        known = Window(month.start, min(month.end, window.end))
        own = [(each, subject.on_its_clock(each, known)) for each in subject.clusters]
        uses = [usage.ask_timeline(each.timeline, Query(window=its)) for each, its in own]
        use = _added(subject, known, uses) if subject.is_centre else uses[0]
        of_jobs = dict.fromkeys(keys) | by_name.get(f"{clock.wall(month.start):%Y-%m}", {})
        if (of_jobs.get("started_jobs") or 0) < FEWEST_WAITS:
            of_jobs["wait_p95_s"] = None
        records_in = [_recorded_percent(each, its) for each, its in own]
        values: dict[str, float | None] = {}
        partial: set[str] = set()
        for figures, covered in (
            ({key: use.total[key] for key in USAGE_METRICS}, [each.coverage for each in uses]),
            (of_jobs, records_in),
        ):
            # A month in which no job ended is more likely a missing file than an idle machine.
            if any(covered):
                values |= figures
                share = min(filter(None, covered)) * (known.length / month.length)
                partial |= set(figures if share < _WHOLE_PERCENT else ())
        trend.append(Month(month, values, frozenset(partial)))
    return trend


def _recorded_percent(cluster: Cluster, window: Window) -> float:
    runs = cluster.runs
    if not runs or not (span := window.within(Window(runs.first, runs.end))):
        return 0
    silent, days = runs.silent_days(span)
    return 100 * (span.length / window.length) * (1 - silent / max(days, 1))


class Groups(NamedTuple):
    """The jobs by some dimension, in the report's period and in the one before."""

    now: Answer
    before: Answer | None  # None where the two cannot be compared

    @property
    def dimension(self) -> Dimension:
        return next(iter(self.now.dimensions.values()))

    @property
    def first(self) -> Metric:
        return next(iter(self.now.metrics.values()))

    @property
    def rows_before(self) -> dict[str, dict[str, Any]]:
        """By name, with its SHARE of the first metric."""
        if self.before is None:
            return {}
        first = pl.col(self.first.key)
        rows = self.before.frame.with_columns(
            (100 * first / first.sum()).fill_nan(None).alias(SHARE)
        )
        return {row[self.dimension.key]: row for row in rows.iter_rows(named=True)}

    @property
    def has_withheld(self) -> bool:
        """Whether some of the groups are hidden from the viewer, so that none is known to lead."""
        key, withheld = self.dimension.key, self.dimension.withheld
        return bool(withheld) and any(a and withheld in a.frame[key] for a in self)


def groups_of(
    subject: Subject,
    facts: Sequence[Facts],
    by: str,
    metrics: Sequence[str],
    only: pl.Expr | None = None,
) -> Groups | None:
    """None where the records name no such group."""
    now, then = facts[:2]
    if not now.jobs or not subject.offered(by):
        return None
    metrics = subject.offered(*metrics)
    answer = subject.ask(now.period.window, metrics, by, only)
    if answer is None or not set(answer.frame[by]) - unnamed(subject, answer.dimensions[by]):
        return None
    is_like = now.shows_the_same_work_as(then)
    before = subject.ask(then.period.window, metrics, by, only) if is_like else None
    return Groups(answer.in_words(), before and before.in_words())


def unnamed(subject: Subject, dimension: Dimension) -> set[str | None]:
    """The groups that are nobody in particular."""
    is_level = dimension.key in subject.levels
    elsewhere = [each.organization.elsewhere for each in subject.datasets if is_level]
    return {None, NOT_RECORDED, dimension.withheld, *elsewhere}


def _is_mostly_unrecorded(groups: Groups) -> bool:
    amounts = dict(groups.now.frame[groups.dimension.key, groups.first.key].rows())
    return bool((amounts.get(NOT_RECORDED) or 0) > groups.now.total[groups.first.key] / 2)


class Breakdowns(NamedTuple):
    levels: list[Groups]
    owners: list[Groups]  # accounts and users
    waits: list[Groups]
    gpus: Groups | None
    charges: Groups | None

    @property
    def main(self) -> Groups | None:
        """The departments, or else the accounts, or else the users."""
        return next(iter([*self.levels[-1:], *self.owners]), None)


def breakdowns_of(subject: Subject, facts: Sequence[Facts]) -> Breakdowns:
    def ranked(by: str, *metrics: str) -> Groups | None:
        """Only if there is more than one group to tell apart."""
        if not subject.offered(metrics[0]) or not (found := groups_of(subject, facts, by, metrics)):
            return None
        return found if (found.now.frame[metrics[0]] > 0).sum() > 1 else None

    def sums(groups: Groups) -> list[float]:
        return sorted(groups.now.frame["core_hours"].fill_null(0).round(3))

    owners = [each for by in ("account", "user") if (each := ranked(by, "core_hours"))]
    levels: list[Groups] = []
    for key in subject.levels:
        level = ranked(key, "core_hours", "gpu_hours", "users")
        if level and not any(sums(level) == sums(above) for above in levels):
            levels.append(level)
        if len(levels) == _MOST_LEVELS:
            break
    # An account with no department under it stands for itself, so a level may be the accounts.
    accounts = [
        set(each.now.frame["account"]) for each in owners if each.dimension.key == "account"
    ]
    levels = [each for each in levels if set(each.now.frame[each.dimension.key]) not in accounts]
    has_waits = facts[0].value("jobs", "wait_median_s") is not None
    waits = [each for by in ("size", "queue") if has_waits and (each := ranked(by, *WAITS))]
    gpus = None
    if facts[0].value("jobs", "gpu_hours"):
        metrics = ("gpu_hours", "users", *WAITS * has_waits)
        gpus = groups_of(subject, facts, "gpu_type", metrics, pl.col("gpus") > 0)
    if gpus and _is_mostly_unrecorded(gpus):
        gpus = None
    found = Breakdowns(levels, owners, waits, gpus, None)
    return found._replace(charges=found.main and ranked(found.main.dimension.key, "charge"))
