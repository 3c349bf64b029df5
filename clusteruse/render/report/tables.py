"""The report's tables: the key figures against earlier periods, the parts and the events."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from clusteruse import words
from clusteruse.fields import PARTS, Metric
from clusteruse.query import Answer
from clusteruse.questions.events import KINDS, cost, described
from clusteruse.render.report.facts import JOB_FIGURES, Facts
from clusteruse.windows import Clock

Events = list[dict[str, Any]]

UNKNOWN, UNLIKE = "–", "*"
_MOST_EVENTS, _LONGEST_DETAIL = 8, 110
_OUTSIDE_MAINTENANCE = "availability_outside_maintenance_percent"
# Which of a period's answers each row comes from.
_CLUSTER_FIGURES = (
    *(("use", key) for key in ("core_hours", "utilization_percent")),
    *(("capacity", key) for key in ("utilization_of_up_percent", "availability_percent")),
    *(("capacity", key) for key in (_OUTSIDE_MAINTENANCE, "outages")),
    *(("use", key) for key in ("jobs_running", "jobs_queued", "coverage_percent")),
)


class Row(NamedTuple):
    metric: Metric
    of_jobs: bool
    value: str
    earlier: list[tuple[str, str]]  # each period's value, and the change since

    @property
    def key(self) -> str:
        return "jobs." * self.of_jobs + self.metric.key


class Comparison(NamedTuple):
    headings: list[str]
    rows: list[Row]
    notes: list[str]


def comparison(facts: Sequence[Facts], jobs_only: bool) -> Comparison:
    now, *before = facts
    earlier = [each for each in before if (each.jobs if jobs_only else each.has_data)]
    shown = [now, *earlier]
    planned = (f.capacity.total["planned_offline_core_hours"] for f in shown if f.capacity)
    has_maintenance = any(planned)
    rows = []
    for source, key in [
        *(() if jobs_only else _CLUSTER_FIGURES),
        *(("jobs", k) for k in JOB_FIGURES),
    ]:
        answers: list[Answer | None] = [getattr(each, source) for each in shown]
        if key == "coverage_percent":  # that of accounting is among the job figures
            answers = [each.use if each.use.total["measured"] else None for each in shown]
        known = [each for each in answers if each and each.total[key] is not None]
        if not known or (key == _OUTSIDE_MAINTENANCE and not has_maintenance):
            continue
        metric = known[0].metrics[key]
        if metric.unless_zero and not any(each.total[key] for each in known):
            continue
        ours, *theirs = (each if each in known else None for each in answers)
        texts = [(t.text(key) if t else UNKNOWN, _change(metric, ours, t)) for t in theirs]
        rows.append(Row(metric, source == "jobs", ours.text(key) if ours else UNKNOWN, texts))
    return Comparison(
        [each.period.heading for each in shown], rows, _notes(rows, now, before, earlier)
    )


def _change(metric: Metric, now: Answer | None, then: Answer | None) -> str:
    # These are about the records, and not about the cluster.
    if not now or not then or metric.topic == "records" or metric.key == "running_core_hours":
        return ""
    if (change := now.change(metric.key, then)) is None:
        return ""
    return UNLIKE if change.size is None else change.text or "none"


def _notes(rows: list[Row], now: Facts, before: list[Facts], earlier: list[Facts]) -> list[str]:
    notes = []
    if time := now.partial_parts:
        notes.append(f"Availability, outages and the utilization of cores up rest on the {time}.")
    if any(change == UNLIKE for row in rows for _, change in row.earlier):
        notes.append(f"{UNLIKE} Not compared, since the two periods are not equally well recorded.")
    if any(UNKNOWN in (row.value, *(value for value, _ in row.earlier)) for row in rows):
        notes.append("A dash means that the figure is not recorded.")
    for then in earlier:
        if then.period.dates:
            notes.append(f"{words.capital(then.period.phrase)} is {then.period.dates}.")
        ours, theirs = now.period.window.length, then.period.window.length
        if abs(ours - theirs) > timedelta(hours=12):
            days = [round(length / timedelta(days=1)) for length in (ours, theirs)]
            notes.append(
                f"{words.capital(now.period.phrase)} has {days[0]:,} days and "
                f"{then.period.phrase} has {days[1]:,}, which affects the totals."
            )
    if earlier and (absent := [each.period.phrase for each in before if each not in earlier]):
        notes.append(f"There are no records for {words.joined(absent, 'or')}.")
    return notes


def part_notes(parts: Answer) -> list[str]:
    notes = ["† Estimated from counts of nodes or jobs."] * bool(parts.total["estimated"])
    if unknown := [PARTS[part].label.lower() for part in parts.total["not_recorded"]]:
        said = words.joined(unknown, "or")
        notes.append(f"The logs do not say which cores were {said}; those count in another row.")
    elif parts.total["hours_from_slurmdbd"]:
        notes.append("In time without readings, cores that were free for any reason count as idle.")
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
        detail = described(event)
        if len(detail) > _LONGEST_DETAIL:
            detail = detail[:_LONGEST_DETAIL].rpartition(",")[0] + ", …"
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
