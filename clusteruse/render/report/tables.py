"""The report's tables: figures against earlier periods, groups, clusters, parts and events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from clusteruse import words
from clusteruse.fields import Metric, Unit, job_metrics
from clusteruse.query import IS_REST, SHARE, Answer, Change
from clusteruse.questions.events import KINDS, cost, described
from clusteruse.questions.jobs import FOLDED
from clusteruse.render.report.facts import (
    COMPLETE_PERCENT,
    COSTS,
    EFFICIENCY,
    ENERGY,
    FEWEST_WAITS,
    Facts,
    Groups,
    unnamed,
)
from clusteruse.render.report.subject import Subject
from clusteruse.render.report.wording import UNKNOWN, group_name, noun_of, written
from clusteruse.timeline import MIXED
from clusteruse.windows import Clock

Events = Sequence[dict[str, Any]]
Figures = Iterable[tuple[str, str]]  # which of a period's answers each comes from, and its key

UNLIKE = "*"
_MOST_EVENTS, _MOST_QUEUES = 5, 7
_TOO_FEW = f"A dash marks a group of under {FEWEST_WAITS} jobs, too few for a 95th percentile."
_OUTSIDE_MAINTENANCE = "availability_outside_maintenance_percent"
_OF_CLUSTERS = (
    *(("use", key) for key in ("core_hours", "utilization_percent")),
    *(("capacity", key) for key in ("availability_percent", _OUTSIDE_MAINTENANCE, "outages")),
)
_OF_A_CENTRE = (*_OF_CLUSTERS[1:3], ("jobs", "gpu_hours"), ("jobs", "jobs"), ("jobs", "wait_p95_s"))


class Row(NamedTuple):
    metric: Metric
    source: str
    value: str
    earlier: list[tuple[str, str]]  # each period's value, and the change since

    @property
    def key(self) -> str:
        return "jobs." * (self.source == "jobs") + self.metric.key


class Comparison(NamedTuple):
    headings: list[str]
    rows: list[Row]
    notes: list[str]


def comparisons(subject: Subject, facts: Sequence[Facts]) -> dict[str, Comparison]:
    """By section. No figure is in two of them."""
    now, *before = facts

    def is_worth_showing(then: Facts, source: str) -> bool:
        """Not a period that holds only the first hours of jobs that began before the logs."""
        ours, theirs = (a.coverage if (a := f.answer(source)) else 0 for f in (now, then))
        return theirs > ours / 2 or bool(then.value(source, "samples"))

    earlier = [
        each for each in before if is_worth_showing(each, "jobs" if subject.chosen else "use")
    ]
    shown = [now, *earlier]
    figures = _comparison(shown, _key_figures(subject, shown))
    figures.notes.extend(_notes_on_periods(now, earlier))
    of_jobs = [now, *(each for each in before if is_worth_showing(each, "jobs"))]
    sections = {"waits": ("wait_median_s", "wait_p95_s"), "efficiency": EFFICIENCY}
    sections |= {"charges": ("charge",), "energy": ENERGY}
    return {"figures": figures} | {
        name: _comparison(of_jobs, (("jobs", k) for k in keys if now.value("jobs", k) is not None))
        for name, keys in sections.items()
    }


def _key_figures(subject: Subject, shown: Sequence[Facts]) -> Iterator[tuple[str, str]]:
    def of(source: str, key: str) -> list[Any]:
        return [each.value(source, key) for each in shown]

    has_hours = not subject.chosen and any(of("use", "core_hours"))
    if not subject.chosen:
        has_maintenance = any(of("capacity", "planned_offline_core_hours"))
        yield from (f for f in _OF_CLUSTERS if has_maintenance or f[1] != _OUTSIDE_MAINTENANCE)
        if not shown[0].jobs:
            yield "use", "jobs_running"
        if shown[0].value("jobs", "wait_median_s") is None and any(of("use", "jobs_queued")):
            yield "use", "jobs_queued"
    elsewhere = {*EFFICIENCY, "running_core_hours", *["core_hours"] * has_hours}
    if of("jobs", "node_hours") == of("jobs", "core_hours"):
        elsewhere.add("node_hours")
    if subject.query.where.get("user"):
        elsewhere.add("users")
    keys = [key for key in job_metrics("use") if key not in elsewhere]
    yield from (("jobs", key) for key in sorted(keys, key=lambda key: key != "core_hours"))


def _comparison(shown: Sequence[Facts], figures: Figures) -> Comparison:
    (now, *earlier), rows, notes = shown, [], []
    for source, key in figures:
        values = [each.value(source, key) for each in shown]
        known = (
            each.answer(source) for each, v in zip(shown, values, strict=True) if v is not None
        )
        if not (answer := next(known, None)):
            continue
        metric = answer.metrics[key]
        if (metric.unless_zero or key in COSTS) and not any(values):
            continue
        ours, *theirs = (written(metric, value) for value in values)
        changes = (_in_words(now.change(source, key, then)) for then in earlier)
        rows.append(Row(metric, source, ours, list(zip(theirs, changes, strict=True))))
    if now.jobs:
        notes += _notes_on_records(now.jobs, [row.metric for row in rows if row.source == "jobs"])
    if any(change == UNLIKE for row in rows for _, change in row.earlier):
        notes.append(f"{UNLIKE} Not compared, since the two periods are not equally well recorded.")
    if any(UNKNOWN in (row.value, *(value for value, _ in row.earlier)) for row in rows):
        notes.append("A dash means that the figure is not recorded.")
    return Comparison([each.period.heading for each in shown], rows, notes)


def _in_words(change: Change | None) -> str:
    return "" if change is None else UNLIKE if change.size is None else change.text or "none"


def _notes_on_records(jobs: Answer, metrics: Sequence[Metric]) -> list[str]:
    """Which figures only some of the jobs record."""
    labels: dict[str, list[str]] = {}
    for metric in metrics:
        if 0 < (share := jobs.rests_on.get(metric.key, 100)) < COMPLETE_PERCENT:
            labels.setdefault(words.percent(100 - share), []).append(
                words.within_prose(metric.label)
            )
    notes = []
    for lacking, each in labels.items():
        what = f"a record for {words.joined(each)}"
        what = "a price" if metrics[0].key == "charge" else what
        what = "their energy on record" if metrics[0].key in ENERGY else what
        notes.append(f"This leaves out the {lacking} of the jobs that do not have {what}.")
    return notes


def _notes_on_periods(now: Facts, earlier: list[Facts]) -> list[str]:
    notes = []
    if time := now.partial_parts:
        notes.append(f"Availability and outages rest on the {time}.")
    for then in earlier:
        if then.period.dates:
            notes.append(f"{words.capital(then.period.phrase)} is {then.period.dates}.")
        ours, theirs = now.period.window.length, then.period.window.length
        if abs(ours / theirs - 1) > 0.025:
            days = [round(length / timedelta(days=1)) for length in (ours, theirs)]
            notes.append(
                f"{words.capital(now.period.phrase)} has {days[0]:,} days and "
                f"{then.period.phrase} has {days[1]:,}, which affects the totals."
            )
    return notes


class Line(NamedTuple):
    name: str
    cells: list[str]
    bar: float | None = None  # in percent of the longest; it follows the second cell
    kind: str = ""  # `rest` or `sum`


class Table(NamedTuple):
    key: str
    headings: list[str]
    lines: list[Line]
    notes: list[str]


def ranking(subject: Subject, groups: Groups, before: Facts, most: int = 10) -> Table:
    """The largest groups with their shares, now and in the period before."""
    by, first, rows = groups.dimension, groups.first, groups.now.ranked(most).frame
    others = [
        metric
        for metric in list(groups.now.metrics.values())[1:]
        if metric.key != "started_jobs" and (rows[metric.key].max() or metric.unit == Unit.SECONDS)
    ]
    earlier = {name: row[SHARE] for name, row in groups.rows_before.items() if row[SHARE]}
    listed = set(rows.filter(~rows[IS_REST])[by.key])
    longest, lines = max(rows[SHARE].drop_nulls(), default=0), []

    def cell(metric: Metric, row: dict[str, Any]) -> str:
        if row[metric.key] is None or (metric.key == "wait_p95_s" and _has_few_waits(row)):
            return "" if row[IS_REST] else UNKNOWN
        if metric.unit != Unit.HOURS:
            return written(metric, row[metric.key])
        return words.beside(row[metric.key], max(rows[metric.key].drop_nulls()))

    for row in rows.iter_rows(named=True):
        name, share = row[by.key], row[SHARE]
        was = [v for k, v in earlier.items() if (k not in listed if row[IS_REST] else k == name)]
        cells = [cell(first, row), UNKNOWN if share is None else words.percent(share)]
        cells += [words.percent(sum(was))] * bool(earlier) + [cell(each, row) for each in others]
        kind = "rest" * (row[IS_REST] or name in unnamed(subject, by))
        lines.append(Line(group_name(by, name), cells, 100 * (share or 0) / (longest or 1), kind))
    headings = [words.capital(noun_of(by)), first.label, "Share"]
    headings += [f"Share, {before.period.heading.replace('Period before', 'before')}"] * bool(
        earlier
    )
    notes = [_TOO_FEW] * ("wait_p95_s" in rows and any(UNKNOWN in line.cells for line in lines))
    if by.withheld and by.withheld in rows[by.key]:
        notes.append(f"“{by.withheld}” stands for everyone else together.")
        is_pi = any(each.viewer and each.viewer.leads for each in subject.datasets)
        if by.key == "user" and is_pi and "account" not in subject.query.where:
            notes.append("It also has what those named here ran under other people's accounts.")
    is_folded = any(each.viewer and each.viewer.has_unseen_below for each in subject.datasets)
    notes += [FOLDED] * (is_folded and by.key == "account")
    return Table(by.key, headings + [each.label for each in others], lines, notes)


def waits(subject: Subject, groups: Groups) -> Table:
    """Sizes in their order, and the busiest queues."""
    by, metrics = groups.dimension, list(groups.now.metrics.values())
    rows = groups.now.frame.filter(groups.now.frame["started_jobs"] > 0)
    shown, lines = rows if by.classes else rows.head(_MOST_QUEUES), []
    for row in shown.iter_rows(named=True):
        values = row | ({"wait_p95_s": None} if _has_few_waits(row) else {})
        cells = [written(metric, values[metric.key]) for metric in metrics]
        kind = "rest" * (row[by.key] in unnamed(subject, by))
        lines.append(Line(group_name(by, row[by.key]), cells, kind=kind))
    notes = [_TOO_FEW] * any(_has_few_waits(row) for row in shown.iter_rows(named=True))
    if shown.height < rows.height:
        notes.append(f"These are the {shown.height} busiest of {rows.height:,} queues.")
    headings = [words.capital(noun_of(by)), "Jobs", "Median", "95th percentile"]
    return Table(by.key, headings, lines, notes)


def _has_few_waits(row: dict[str, Any]) -> bool:
    return bool((row["started_jobs"] or 0) < FEWEST_WAITS)


def clusters(subject: Subject, now: Facts) -> Table:
    """Each cluster, the largest first, and the centre's total."""
    source = "jobs" if subject.chosen else "use"
    named = zip((each.name for each in subject.clusters), now.clusters, strict=True)
    every = sorted(named, key=lambda pair: -(pair[1].value(source, "core_hours") or 0))
    figures = []
    for origin, key in ((source, "core_hours"), *_OF_A_CENTRE):
        answers = (own.answer(origin) for _, own in every if own.value(origin, key))
        if (answer := next(answers, None)) and (origin == "jobs" or not subject.chosen):
            figures.append((origin, key, answer.metrics[key]))
    lines = [
        Line(name, [written(metric, own.value(source, key)) for source, key, metric in figures])
        for name, own in every
    ]
    totals = [written(metric, now.value(source, key)) for source, key, metric in figures]
    total = Line("Total", [each * (each != UNKNOWN) for each in totals], kind="sum")
    notes = ["A dash means that the figure is not recorded."]
    notes *= any(UNKNOWN in line.cells for line in lines)
    return Table("cluster", ["Cluster", *(m.label for *_, m in figures)], [*lines, total], notes)


def part_notes(parts: Answer, use: Answer) -> list[str]:
    notes = ["† Estimated from counts of nodes or jobs."] * bool(parts.total["estimated"])
    if "offline" in parts.total["not_recorded"]:
        notes.append("The logs do not say which cores were offline, so those count as idle.")
    if use.total["source"] == MIXED and parts.coverage < use.total["known_percent"] - 1e-6:
        notes.append(
            "This table leaves out the time for which there are only job records, so its "
            "core-hours are fewer than those of the key figures."
        )
    return notes


class Event(NamedTuple):
    kind: str
    start: str
    length: str
    cost: str
    detail: str


def notable(events: Events) -> tuple[Events, Events]:
    """The events to list, costliest first, and the others. No kind crowds out another."""
    ranked = sorted(events, key=lambda event: -(event["core_hours_lost_in_window"] or 0))
    seen: Counter[str] = Counter()
    places = []
    for index, event in enumerate(ranked):
        seen[event["kind"]] += 1
        places.append((seen[event["kind"]], index))
    order = [index for _, index in sorted(places)]
    listed, others = sorted(order[:_MOST_EVENTS]), order[_MOST_EVENTS:]
    return [ranked[index] for index in listed], [ranked[index] for index in others]


def event_rows(events: Events, clock: Clock) -> list[Event]:
    rows = []
    for event in events:
        lost, whole = event["core_hours_lost_in_window"], event["core_hours_lost"]
        detail = described(event | {"nodes": None})  # their names tell a director nothing
        if lost != whole:
            detail += f"; {cost(event)} core-hours over its whole length"
        length = event["end"] - event["start"]
        rows.append(
            Event(
                KINDS[event["kind"]],
                words.moment(clock.wall(event["start"]), "%b"),
                words.length(length) if length else "",
                cost(event, "core_hours_lost_in_window"),
                words.capital(detail),
            )
        )
    return rows


def event_notes(unlisted: Events) -> list[str]:
    kinds = Counter(KINDS[event["kind"]].lower() for event in unlisted)
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.most_common())
    return [f"Further events, not listed: {listed}."] if kinds else []
