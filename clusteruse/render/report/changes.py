"""What changed most since the period before. The summary has utilization and the long waits."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from clusteruse import words
from clusteruse.fields import Unit
from clusteruse.query import SHARE
from clusteruse.render.report.facts import FEWEST_WAITS, Breakdowns, Facts, Groups, unnamed
from clusteruse.render.report.subject import Subject
from clusteruse.render.report.wording import group_name, noun_of, quoted, waits, written

_MOST_FIGURES = 2
# Less than this is not worth a director's time.
_LEAST_RATIO, _LEAST_POINTS, _LEAST_SECONDS, _LEAST_COUNT = 1.2, 2, 600, 10
_LEAST_GROWTH = 0.05
_WATCHED = {
    ("jobs", "gpu_hours"): "GPU-hours per day",
    ("jobs", "jobs"): "Jobs finished per day",
    ("jobs", "users"): "The number of users",
    ("jobs", "lost_core_hours"): "Core-hours lost to failures per day",
    ("jobs", "energy_kwh"): "Energy per day, in kWh,",
    ("jobs", "cpu_efficiency_percent"): "CPU efficiency",
    ("capacity", "availability_percent"): "Availability",
    ("use", "jobs_queued"): "The number of jobs waiting, on average,",
}


def what_changed(subject: Subject, facts: Sequence[Facts], breakdowns: Breakdowns) -> list[str]:
    now, then = facts[:2]
    figures = sorted(_figures(now, then), reverse=True)[:_MOST_FIGURES]
    return [
        *_size(now, then),
        *_waits(subject, now, then, breakdowns.waits),
        *(_shares(subject, breakdowns.main) if breakdowns.main else ()),
        *(sentence for _, sentence in figures),
    ]


def _size(now: Facts, then: Facts) -> Iterator[str]:
    """A larger machine explains much else, so far less of a change is worth telling."""
    old, new = (each.value("use", "cpu_total") for each in (then, now))
    if old and new and abs(new / old - 1) >= _LEAST_GROWTH:
        yield (
            f"The number of cores installed {'rose' if new > old else 'fell'} by "
            f"{abs(new / old - 1):,.0%}, from {old:,.0f} to {new:,.0f} on average."
        )


def _figures(now: Facts, then: Facts) -> Iterator[tuple[float, str]]:
    """Each large change, with how many times the least it is. Months differ, so sums go by day."""
    for (source, key), name in _WATCHED.items():
        change, answer = now.change(source, key, then), now.answer(source)
        has_waits = now.value("jobs", "wait_median_s") is not None
        if not answer or not change or not change.size or (key == "jobs_queued" and has_waits):
            continue
        metric, ours, theirs = answer.metrics[key], now.value(source, key), then.value(source, key)
        if not _are_mostly_known(source, now, then):
            continue
        if metric.unit == Unit.PERCENT:
            size, amount = abs(change.size) / _LEAST_POINTS, ""
        elif min(ours, theirs) < _LEAST_COUNT:
            continue
        else:
            if metric.adds_up:
                ours, theirs = (
                    each.value(source, key) / (each.period.window.length / timedelta(days=1))
                    for each in (now, then)
                )
            size = (max(ours, theirs) / min(ours, theirs) - 1) / (_LEAST_RATIO - 1)
            amount = f" by {abs(ours / theirs - 1):,.0%},"
        if size >= 1:
            way, ends = (
                "rose" if ours > theirs else "fell",
                (written(metric, v) for v in (theirs, ours)),
            )
            yield size, f"{name} {way}{amount} from {' to '.join(ends)}."


def _are_mostly_known(source: str, *facts: Facts) -> bool:
    return all((answer := each.answer(source)) and answer.coverage >= 90 for each in facts)


def _waits(subject: Subject, now: Facts, then: Facts, every: Sequence[Groups]) -> Iterator[str]:
    """Whose long waits moved most in the way that those of all jobs did."""
    key = "wait_p95_s"
    if None in (ours := now.value("jobs", key), theirs := then.value("jobs", key)):
        return
    sign, moves = 1 if ours >= theirs else -1, []
    for groups in every:
        by, before = groups.dimension, groups.rows_before
        for row in groups.now.frame.iter_rows(named=True):
            pair = before.get(row[by.key], {}), row
            if row[by.key] in unnamed(subject, by) or any(
                each.get("started_jobs", 0) < FEWEST_WAITS or each[key] is None for each in pair
            ):
                continue
            old, new = (each[key] for each in pair)
            if sign * (new - old) >= _LEAST_SECONDS and max(old, new) >= _LEAST_RATIO * min(
                old, new
            ):
                name = quoted(group_name(by, row[by.key]))
                whose = f"for jobs of {name}" if by.classes else f"in the {name} queue"
                ends = " to ".join(waits(old, new))
                moves.append((sign * (new - old), whose, ends))
    if moves:
        _, whose, ends = max(moves)
        way = "rose" if sign > 0 else "fell"
        yield f"The 95th-percentile wait {way} most {whose}, from {ends}."


def _shares(subject: Subject, groups: Groups) -> Iterator[str]:
    if not groups.before or groups.has_withheld or not groups.before.total["core_hours"]:
        return
    by = groups.dimension
    now = dict(groups.now.ranked().frame[by.key, SHARE].rows())
    before = {name: row[SHARE] for name, row in groups.rows_before.items()}
    ends = {
        name: (before.get(name) or 0, now.get(name) or 0)
        for name in sorted({*now, *before} - unnamed(subject, by))
    }
    for sign, verb in ((1, "rose"), (-1, "fell")):
        name = max(ends, key=lambda name: sign * (ends[name][1] - ends[name][0]))
        old, new = ends[name]
        if sign * words.points(new, old) >= _LEAST_POINTS:
            yield (
                f"The {noun_of(by)} whose share {verb} most was {quoted(group_name(by, name))}, "
                f"from {words.percent(old)} of the core-hours to {words.percent(new)}."
            )
