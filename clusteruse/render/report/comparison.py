"""The table of figures, against the periods before."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

from clusteruse.questions.figures import alike
from clusteruse.render.report import words
from clusteruse.render.report.facts import Facts

UNKNOWN, UNLIKE = "–", "*"
_UNLESS_ZERO = {"jobs.gpu_hours", "jobs.running_core_hours", "jobs.silent_days"}
# These are about the records, and not about the cluster.
_NO_CHANGE = {
    "coverage_percent",
    "jobs.span_percent",
    "jobs.silent_days",
    "jobs.running_core_hours",
}
Kind = Literal["total", "count", "percent", "mean"]


class _Figure(NamedTuple):
    key: str
    label: str
    kind: Kind
    value: Callable[[Facts], float | None]
    of_jobs: bool = False


class Row(NamedTuple):
    key: str
    label: str
    value: str
    earlier: list[tuple[str, str]]  # each period's value, and the change since
    of_jobs: bool


class Comparison(NamedTuple):
    headings: list[str]
    rows: list[Row]
    notes: list[str]


def _capacity(key: str, label: str) -> _Figure:
    return _Figure(key, label, "percent", lambda facts: getattr(facts.capacity, key, None))


def _jobs(key: str, label: str, kind: Kind) -> _Figure:
    def value(facts: Facts) -> float | None:
        found: float | None = facts.accounting.totals[key] if facts.accounting else None
        return found

    return _Figure(f"jobs.{key}", label, kind, value, of_jobs=True)


def _coverage(facts: Facts) -> float | None:
    return facts.use.coverage_percent if facts.sampled and facts.use.measured else None


_FIGURES = (
    _Figure("core_hours", "Core-hours delivered", "total", lambda f: f.use.core_hours),
    _Figure("utilization_percent", "Utilization", "percent", lambda f: f.use.utilization_percent),
    _capacity("utilization_of_up_percent", "Utilization of cores in service"),
    _capacity("availability_percent", "Availability"),
    _capacity("availability_outside_maintenance_percent", "Availability, maintenance aside"),
    _Figure(
        "outages", "Major outages", "count", lambda f: None if f.outages is None else len(f.outages)
    ),
    _Figure(
        "jobs_running", "Jobs running, on average", "mean", lambda f: f.use.mean["jobs_running"]
    ),
    _Figure("jobs_queued", "Jobs waiting, on average", "mean", lambda f: f.use.mean["jobs_queued"]),
    _Figure("coverage_percent", "Time covered by the logs", "percent", _coverage),
    _jobs("jobs", "Jobs finished", "total"),
    _jobs("users", "Users", "count"),
    _jobs("core_hours", "Core-hours of finished jobs", "total"),
    _jobs("lost_core_hours", "Of which failed or timed out", "total"),
    _jobs("running_core_hours", "Core-hours of unfinished jobs", "total"),
    _jobs("gpu_hours", "GPU-hours", "total"),
    _jobs("cpu_efficiency_percent", "Processor efficiency", "percent"),
    _Figure(
        "jobs.span_percent",
        "Time spanned by job records",
        "percent",
        lambda f: f.accounting.span_percent if f.accounting else None,
        of_jobs=True,
    ),
    _Figure(
        "jobs.silent_days",
        "Days on which no job ended",
        "count",
        lambda f: f.accounting.silent_days if f.accounting else None,
        of_jobs=True,
    ),
)


def comparison(facts: Sequence[Facts]) -> Comparison:
    now, *before = facts
    earlier = [each for each in before if each.has_data]
    shown = [now, *earlier]
    idle = {f.key for f in _FIGURES if f.key in _UNLESS_ZERO and not any(map(f.value, shown))}
    if not any(f.capacity and f.capacity.planned_offline_core_hours for f in shown):
        idle.add("availability_outside_maintenance_percent")
    rows = [
        Row(
            figure.key,
            figure.label,
            _shown(figure, now),
            [(_shown(figure, then), _change(figure, now, then)) for then in earlier],
            figure.of_jobs,
        )
        for figure in _FIGURES
        if figure.key not in idle and any(figure.value(each) is not None for each in shown)
    ]
    notes = []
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
    if earlier and (absent := [each.period.phrase for each in before if not each.has_data]):
        notes.append(f"There are no records for {words.joined(absent, 'or')}.")
    return Comparison([each.period.heading for each in shown], rows, notes)


def _shown(figure: _Figure, facts: Facts) -> str:
    if (value := figure.value(facts)) is None:
        return UNKNOWN
    return words.percent(value) if figure.kind == "percent" else words.number(value)


def _change(figure: _Figure, now: Facts, then: Facts) -> str:
    ours, theirs = figure.value(now), figure.value(then)
    if ours is None or theirs is None or figure.key in _NO_CHANGE:
        return ""
    covered = [
        each.accounting.coverage_percent
        if figure.of_jobs and each.accounting
        else each.coverage_percent
        for each in (now, then)
    ]
    # Accounting cannot tell a gap from idle time, so there even shares and means depend on it.
    depends = figure.kind in ("total", "count") or not (now.sampled or figure.of_jobs)
    if depends and not alike(*covered):
        return UNLIKE
    if figure.kind == "count":
        change, text = ours - theirs, f"{abs(ours - theirs):,.0f}"
    elif figure.kind == "percent":
        change = words.points(ours, theirs)
        text = f"{abs(change):,.1f}{words.SPACE}pts"
    elif theirs:
        change = round(100 * (ours / theirs - 1), 1)
        text = f"{abs(change):,.1f}%"
    else:
        return "" if ours else "none"
    return words.signed(change, text) if change else "none"
