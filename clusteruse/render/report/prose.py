"""The report's sentences: its executive summary, and how complete the logs behind it are."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.query import SHARE, Answer
from clusteruse.questions.events import cost
from clusteruse.questions.quality import asides, unread_files, warnings, without_example
from clusteruse.questions.usage import OTHER_CLOCKS, sources_in_words
from clusteruse.render.report.facts import COMPLETE_PERCENT, Facts
from clusteruse.timeline import Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.windows import Timed

_FATES = {
    "offline": "cores that were offline",
    "reserved": "cores held in reservations",
    "stranded": "free cores on partly used nodes",
    "idle_with_queue": "cores that stood idle while jobs were waiting",
    "idle": "cores that stood idle",
}
_SET_ASIDE = {"duplicates": "repeated another", "conflicts": "contradicted another"}
_SET_ASIDE |= {"rejected": "could not be read"}
_LEAST_COMPARED_PERCENT = 50


def executive_summary(
    subject: str, facts: Sequence[Facts], rankings: Sequence[Answer], target: float | None
) -> list[str]:
    """The opening paragraphs. `facts` are of the report's period, then of those before."""
    now, *earlier = facts
    return _paragraphs(
        [*_delivered(subject, now, target), *_gaps(now), *_compared(now, earlier)],
        [*_sampled_part(now), *_unused(now), *_availability(now)],
        _users(now, rankings),
    )


def filtered_summary(subject: str, now: Facts, rankings: Sequence[Answer]) -> list[str]:
    """The same for a report on some of the jobs, which says nothing of the cluster as a whole."""
    hours, when = now.jobs.total["core_hours"] if now.jobs else None, now.period.phrase
    if hours is None:
        return [f"The logs do not say how much computing {subject} used in {when}."]
    used = f"In {when}, {subject} used {words.roughly(hours)} core-hours of computing."
    return _paragraphs([used, *_users(now, rankings), *_records_missing(now)])


def _paragraphs(*sentences: Iterable[str]) -> list[str]:
    return list(filter(None, map(" ".join, sentences)))


def _delivered(subject: str, now: Facts, target: float | None) -> Iterator[str]:
    hours, share = now.use.total["core_hours"], now.use.total["utilization_percent"]
    when = now.period.phrase
    if hours is None:
        yield f"The logs do not say how much computing {subject} delivered in {when}."
        return
    amount = f"{words.roughly(hours)} core-hours of computing"
    if now.use.total["silent_days"]:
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
    use = now.use.total
    if use["core_hours"] is None:
        return
    known, sized = use["known_percent"], use["coverage_percent"]
    if known < COMPLETE_PERCENT:
        yield (
            f"The logs cover {words.percent(known)} of the time, and these figures are for "
            "that part alone."
        )
    if use["utilization_percent"] is not None and sized < known - (100 - COMPLETE_PERCENT):
        share = words.percent(sized)
        yield f"Its size is on record for {share} of the time, and that share is for this part."
    yield from _silence(now.use)


def _silence(answer: Answer) -> Iterator[str]:
    if silent := answer.total["silent_days"]:
        days = words.count(round(answer.window.length / timedelta(days=1)), "day")
        yield (
            f"No job is recorded as ending on {silent:,} of {days}, so records may be missing and "
            "these figures too low."
        )


def _compared(now: Facts, earlier: list[Facts]) -> Iterator[str]:
    if now.use.total["core_hours"] is None:
        return
    known = [each for each in earlier if each.use.total["core_hours"] is not None]
    by_share = now.use.total["utilization_percent"] is not None
    changes = [said for each in known if (said := _change(now, each, by_share))]
    if changes:
        yield f"{'Utilization' if by_share else 'Use per day'} was {words.joined(changes)}."
    elif known:
        yield "The records are too incomplete for a comparison with earlier periods."
    else:
        yield "There are no earlier records to compare with."


def _change(now: Facts, then: Facts, by_share: bool) -> str | None:
    key = "utilization_percent" if by_share else "cpu_used"
    basis = "coverage_percent" if by_share else "known_percent"
    covered = [min(each.use.coverage, each.use.total[basis]) for each in (now, then)]
    ours, theirs, change = now.use.total[key], then.use.total[key], now.use.change(key, then.use)
    if (
        min(covered) < _LEAST_COMPARED_PERCENT
        or change is None
        or change.size is None
        or not (by_share or theirs)
    ):
        return None
    difference = change.size if by_share else round(100 * (ours / theirs - 1), 1)
    size = f"{abs(difference):,.1f}" + (f"{words.SPACE}points" if by_share else "%")
    said = f"{size} {'higher' if difference > 0 else 'lower'} than" if difference else "the same as"
    partial = f" (whose logs cover {words.percent(covered[1])} of the time)"
    return f"{said} in {then.period.phrase}{partial * (covered[1] < 90)}"


def _sampled_part(now: Facts) -> Iterator[str]:
    if now.capacity and now.partial_parts and now.capacity.coverage:
        yield f"What follows is known only for the {now.partial_parts}."


def _unused(now: Facts) -> Iterator[str]:
    if not now.capacity or not (parts := now.capacity.total)["installed_core_hours"]:
        return
    known = dict(now.capacity.frame["part", "share"].rows())
    shares = {part: known[part] or 0 for part in _FATES}
    largest = [p for p in sorted(shares, key=lambda p: -shares[p])[:2] if shares[p] >= 0.5]
    if not largest or set(parts["not_recorded"]) >= set(_FATES) - {"idle"}:
        return

    def share(part: str) -> str:
        return "an estimated " * (part in parts["estimated"]) + words.percent(shares[part])

    first, *second = largest
    said = [f"{_FATES[first]} ({share(first)} of capacity)"]
    fates = _FATES | ({"idle": "other idle cores"} if first == "idle_with_queue" else {})
    said += [f"{fates[part]} ({share(part)})" for part in second]
    yield f"The largest unused {'parts were' if second else 'part was'} {words.joined(said)}."


def _availability(now: Facts) -> Iterator[str]:
    if now.capacity is None or (outages := now.outages) is None:
        return
    total, clock = now.capacity.total, now.capacity.clock
    said = "an estimated " * ("offline" in total["estimated"])
    said += words.percent(total["availability_percent"])
    aside = total["availability_outside_maintenance_percent"]
    if total["planned_offline_core_hours"] and aside is not None:
        said += f", or {words.percent(aside)} with planned maintenance set aside"
    yield f"Availability was {said}."
    if (known := total["availability_coverage_percent"]) < 0.99 * total["coverage_percent"]:
        yield f"That rests on the {words.percent(known)} of the time for which it is on record."
    yield from _unanswered(now)
    if not outages:
        yield "The logs show no major outage."
        return
    worst = max(outages, key=lambda event: event["core_hours_lost_in_window"])
    lost, whole = worst["core_hours_lost_in_window"], worst["core_hours_lost"]
    spent = cost(worst, "core_hours_lost_in_window", words.roughly)
    story = (
        f"began on {words.day(clock.wall(worst['start']))}, "
        f"lasted {words.length(worst['end'] - worst['start'])} and cost {spent} "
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
    events = (event for event in now.events if event["kind"] == "no_answer")
    spans = (min(each["end"], window.end) - max(each["start"], window.start) for each in events)
    silent = sum(spans, timedelta())
    if silent > timedelta():
        yield (
            f"For {words.length(silent)} the scheduler did not answer, so whether the cluster "
            "was up then is not known."
        )


def _users(now: Facts, rankings: Sequence[Answer]) -> Iterator[str]:
    if now.jobs is None:
        return
    jobs, users = (now.jobs.total[key] for key in ("jobs", "users"))
    # Someone whose job is still running is a user too.
    link = "and" if now.jobs.total["running_core_hours"] else "run by"
    who = f", {link} {words.counted(users, 'user')}" if users and (jobs or link == "and") else ""
    yield f"The job records show {words.counted(jobs, 'finished job')}{who}."
    for ranking in rankings[:1]:
        (by,), top = ranking.dimensions, ranking.frame.row(0, named=True)
        is_whole = ranking.dimensions[by].withheld not in ranking.frame[by]
        if top[by] != words.NOT_RECORDED and ranking.frame.height > 1 and is_whole:
            name, share = words.name(ranking.dimensions[by].text(top[by])), top[SHARE]
            yield f"The largest {by}, {name}, took {words.percent(share)} of the core-hours."
    if now.capacity:
        yield from _records_missing(now)


def _records_missing(now: Facts) -> Iterator[str]:
    if now.jobs and (span := now.jobs.total["span_percent"]) < COMPLETE_PERCENT:
        yield f"These records cover {words.percent(span)} of the time."
    if now.jobs and (not now.capacity or not now.use.total["silent_days"]):
        yield from _silence(now.jobs)


def completeness(dataset: Dataset, timeline: Timeline, runs: Runs | None, now: Facts) -> list[str]:
    records = _records(runs, now) if runs else []
    return _paragraphs(_samples(timeline, now), records, _lines(dataset))


def _extent(data: Timed) -> str:
    first, newest = (words.day(data.clock.wall(time)) for time in (data.first, data.newest))
    return f"are all from {first}" if first == newest else f"run from {first} to {newest}"


def _samples(timeline: Timeline, now: Facts) -> Iterator[str]:
    if timeline.snapshots is None:
        return
    use, when = now.use.total, now.period.phrase
    yield f"Readings of the cluster’s state {_extent(timeline.snapshots)}."
    if not use["measured"] or not now.capacity:
        yield f"None in {when} gives both the cores in use and the cores installed."
        return
    rebuilt = timedelta(hours=now.capacity.total["hours_from_slurmdbd"]) / now.period.window.length
    yield (
        f"{words.capital(when)} has {words.count(use['measured'], 'usable reading')}, covering "
        f"{words.percent(max(now.capacity.coverage - 100 * rebuilt, 0))} of the time."
    )
    if sources := sources_in_words(timeline, now.period.window):
        yield f"{sources}."
        yield from [OTHER_CLOCKS] * (OTHER_CLOCKS in now.use.notes)
    if (missing := now.period.window.length * (1 - use["known_percent"] / 100)) >= timedelta(
        minutes=1
    ):
        length = words.length(missing)
        yield f"Time without data, {length} in all, is left out and not counted as idle."
    if use["above_100"]:
        yield f"Readings above 100% ({use['above_100']:,}) are counted as logged."


def _records(runs: Runs, now: Facts) -> Iterator[str]:
    yield f"Job records {_extent(runs)}."
    if now.jobs is None:
        yield f"They do not reach {now.period.phrase}."
        return
    if running := now.jobs.total["running_core_hours"]:
        yield (
            f"Jobs that had not finished by then used {words.roughly(running)} core-hours in "
            f"{now.period.phrase}, which the hours include."
        )
    elif runs.newest < now.period.window.end + timedelta(days=1):
        yield "Jobs that were still running then may be missing, so the last days may read low."
    if now.is_backfilled:
        yield "For time without readings, downtime is from the scheduler’s own record of outages."
    elif now.capacity:
        yield "Readings and job records are kept separately, so their core-hours can differ."
    else:
        yield "Job records do not show downtime, so availability and outages cannot be reported."
    if runaways := runs.within(now.period.window).filter("runaway").select("id").collect().height:
        yield (
            f"Jobs with no end on record long after their time limit ({runaways:,}) are counted up "
            "to that limit."
        )


def _lines(dataset: Dataset) -> Iterator[str]:
    counts = dataset.counts
    aside = [f"{counts[key]:,} {why}" for key, why in _SET_ASIDE.items() if counts[key]]
    whole = f"The logs hold {words.count(counts['lines'], 'line')} in all"
    yield f"{whole}; {words.joined(aside)}, and these are left out." if aside else f"{whole}."
    if unread := unread_files(dataset):
        yield f"{words.capital(words.counted(len(unread), 'file'))} could not be read in full."
    yield from map(without_example, warnings(dataset) + asides(dataset))
