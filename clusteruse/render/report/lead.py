"""The sentences that the report opens with."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from clusteruse.questions.figures import alike
from clusteruse.render.report import words
from clusteruse.render.report.facts import COMPLETE_PERCENT, Facts
from clusteruse.render.report.rankings import Ranking
from clusteruse.windows import Clock

_FATES = {
    "offline": "cores that were offline",
    "reserved": "cores held in reservations",
    "stranded": "free cores on partly used nodes",
    "idle_with_queue": "cores that stood idle while jobs were waiting",
    "idle": "cores that stood idle",
}
_LEAST_COMPARED_PERCENT = 50


def lead(
    subject: str,
    facts: Sequence[Facts],
    rankings: Sequence[Ranking],
    clock: Clock,
    target: float | None,
) -> list[str]:
    """Paragraphs. `facts` are of the report's period, then of those before."""
    now, *earlier = facts
    paragraphs = [
        [*_delivered(subject, now, target), *_gaps(now), *_compared(now, earlier)],
        [*_unused(now), *_availability(now, clock)],
        [*_users(now, rankings)],
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _delivered(subject: str, now: Facts, target: float | None) -> Iterator[str]:
    when, hours, share = now.period.phrase, now.use.core_hours, now.use.utilization_percent
    if hours is None:
        yield f"The logs do not say how much computing {subject} delivered in {when}."
        return
    amount = f"{words.roughly(hours)} core-hours of computing"
    if not now.sampled and now.accounting and now.accounting.silent_days:
        yield f"In {when}, the records of {subject} account for {amount}."
    else:
        yield f"In {when}, {subject} delivered {amount}."
    if share is None:
        yield "Its size is not on record, so this cannot be given as a share of its capacity."
        return
    against = ""
    if target is not None:
        gap, goal = words.points(share, target), f"the target of {target:g}%"
        way = "above" if gap > 0 else "below"
        against = (
            f", {abs(gap):.1f}{words.SPACE}points {way} {goal}" if gap else f", which meets {goal}"
        )
    yield f"It ran at {words.percent(share)} of its capacity{against}."
    if share > 100:
        yield "That is over 100%, so the size on record may be too low, or jobs shared cores."


def _gaps(now: Facts) -> Iterator[str]:
    if now.use.core_hours is None:
        return
    covered = now.use.coverage_percent
    if now.use.measured or not now.sampled:
        span = now.accounting.span_percent if now.accounting and not now.sampled else covered
        if now.capacity and now.capacity.unsized_core_hours:
            known = words.percent(now.capacity.coverage_percent)
            yield f"Its size is on record for {known} of the time, and that share is for this part."
        elif span < COMPLETE_PERCENT:
            yield (
                f"The logs cover {words.percent(span)} of the time, and these figures are for "
                "that part alone."
            )
        if covered < span - (100 - COMPLETE_PERCENT):
            yield f"Its size is on record for {words.percent(covered)} of the time."
    if not now.sampled:
        yield from _silence(now)


def _silence(now: Facts) -> Iterator[str]:
    if now.accounting and (silent := now.accounting.silent_days):
        yield (
            f"No job is recorded as ending on {silent:,} of {words.number(now.accounting.days)} "
            f"day{'s' * (now.accounting.days > 1)}, so records may be missing and these "
            "figures too low."
        )


def _compared(now: Facts, earlier: list[Facts]) -> Iterator[str]:
    if now.use.core_hours is None:
        return
    known = [each for each in earlier if each.use.core_hours is not None]
    by_share = now.use.utilization_percent is not None
    changes = [said for each in known if (said := _change(now, each, by_share))]
    if changes:
        yield f"{'Utilization' if by_share else 'Use per day'} was {words.joined(changes)}."
    elif known:
        yield "The records are too incomplete for a comparison with earlier periods."
    else:
        yield "There are no earlier records to compare with."


def _change(now: Facts, then: Facts, by_share: bool) -> str | None:
    covered = now.coverage_percent, then.coverage_percent
    # A gap in snapshots is left out of a share. One in accounting passes for idle time.
    if min(covered) < _LEAST_COMPARED_PERCENT or not (now.sampled or alike(*covered)):
        return None
    ours, theirs = (
        each.use.utilization_percent if by_share else each.use.mean["cpu_used"]
        for each in (now, then)
    )
    if ours is None or theirs is None or not (by_share or theirs):
        return None
    change = words.points(ours, theirs) if by_share else round(100 * (ours / theirs - 1), 1)
    size = f"{abs(change):,.1f}" + (f"{words.SPACE}points" if by_share else "%")
    said = f"{size} {'higher' if change > 0 else 'lower'} than" if change else "the same as"
    partial = f" (whose logs cover {words.percent(covered[1])} of the time)"
    return f"{said} in {then.period.phrase}{partial * (covered[1] < 90)}"


def _unused(now: Facts) -> Iterator[str]:
    found = now.capacity
    if not found or not found.installed_core_hours:
        return
    shares = {
        part: 100 * (found.core_hours[part] or 0) / found.installed_core_hours for part in _FATES
    }
    largest = [p for p in sorted(shares, key=lambda p: -shares[p])[:2] if shares[p] >= 0.5]
    if not largest or set(found.not_recorded) >= set(_FATES) - {"idle"}:
        return

    def share(part: str) -> str:
        return "an estimated " * (part in found.estimated) + words.percent(shares[part])

    first, *second = largest
    said = [f"{_FATES[first]} ({share(first)} of capacity)"]
    fates = _FATES | ({"idle": "other idle cores"} if first == "idle_with_queue" else {})
    said += [f"{fates[part]} ({share(part)})" for part in second]
    yield f"The largest unused {'parts were' if second else 'part was'} {words.joined(said)}."


def _availability(now: Facts, clock: Clock) -> Iterator[str]:
    found, outages = now.capacity, now.outages
    if found is None or outages is None or found.availability_percent is None:
        return
    said = "an estimated " * ("offline" in found.estimated)
    said += words.percent(found.availability_percent)
    aside = found.availability_outside_maintenance_percent
    if found.planned_offline_core_hours and aside is not None:
        said += f", or {words.percent(aside)} with planned maintenance set aside"
    yield f"Availability was {said}."
    if (known := found.availability_coverage_percent) < 0.99 * found.coverage_percent:
        yield f"That rests on the {words.percent(known)} of the time for which it is on record."
    yield from _unanswered(now)
    if not outages:
        yield "The logs show no major outage."
        return
    worst = max(outages, key=lambda event: event["core_hours_lost_in_window"])
    lost, whole = worst["core_hours_lost_in_window"], worst["core_hours_lost"]
    story = (
        f"began on {words.day(clock.wall(worst['start']))}, "
        f"lasted {words.length(worst['end'] - worst['start'])} and cost {words.roughly(lost)} "
        f"core-hours{f' in {now.period.phrase}' * (lost != whole)}"
    )
    share = round(worst["planned_percent"])
    planned = f", {share}% of it planned maintenance" if share else ""
    planned = ", for planned maintenance" if share == 100 else planned
    if len(outages) == 1:
        yield f"There was one major outage{planned}. It {story}."
    else:
        yield f"There were {words.counted(len(outages), 'major outage')}."
        yield f"The costliest{planned and planned + ','} {story}."


def _unanswered(now: Facts) -> Iterator[str]:
    window = now.period.window
    silent = sum(
        (
            min(event["end"], window.end) - max(event["start"], window.start)
            for event in now.events
            if event["kind"] == "no_answer"
        ),
        timedelta(),
    )
    if silent > timedelta():
        yield (
            f"For {words.length(silent)} the scheduler did not answer, so whether the cluster "
            "was up then is not known."
        )


def _users(now: Facts, rankings: Sequence[Ranking]) -> Iterator[str]:
    if now.accounting is None:
        return
    jobs, users = (now.accounting.totals[key] for key in ("jobs", "users"))
    by = f", run by {words.counted(users, 'user')}" if users and jobs else ""
    yield f"The job records show {words.counted(jobs, 'finished job')}{by}."
    for ranking in rankings[:1]:
        if (top := ranking.leader) and len(ranking.rows) > 1:
            yield (
                f"The largest {ranking.by}, {top.name}, took {words.percent(top.percent)} of their "
                "core-hours."
            )
    if now.sampled:
        if (span := now.accounting.span_percent) < COMPLETE_PERCENT:
            yield f"These records cover {words.percent(span)} of the time."
        yield from _silence(now)
