"""The report's sentences: its executive summary, and what the logs behind it lack."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from clusteruse import words
from clusteruse.query import SHARE, Answer
from clusteruse.questions.events import cost
from clusteruse.questions.quality import unread_files, warnings
from clusteruse.questions.usage import OTHER_CLOCKS
from clusteruse.render.report.facts import (
    COMPLETE_PERCENT,
    FEWEST_WAITS,
    LEAST_COMPARED_PERCENT,
    Breakdowns,
    Facts,
    unnamed,
)
from clusteruse.render.report.subject import Cluster, Subject
from clusteruse.render.report.wording import group_name, noun_of, quoted, waits
from clusteruse.timeline import ACCOUNTING

_MUCH = 0.05
_FATES = {
    "offline": "cores that were offline",
    "reserved": "cores held in reservations",
    "stranded": "free cores on partly used nodes",
    "idle_with_queue": "cores that stood idle while jobs were waiting",
    "idle": "cores that stood idle",
}


def executive_summary(subject: Subject, facts: Sequence[Facts], groups: Breakdowns) -> list[str]:
    """The opening paragraphs. `facts` are of the report's period, then of those before."""
    now, *earlier = facts
    waited, people = _waits(now, earlier[0]), _users(subject, now, groups)
    if subject.chosen:  # of some of the jobs, so nothing is said of the cluster as a whole
        return _paragraphs([*_used(subject, now, earlier), *waited], people)
    delivered = [*_delivered(subject.place, now, subject.target), *_gaps(now), *_assumed(now)]
    return _paragraphs(
        [*delivered, *_unsized(subject, now), *_compared(subject, now, earlier), *waited],
        [*_sampled_part(now), *_unused(now), *_availability(now), *_clusters(subject, now)],
        people,
    )


def _used(subject: Subject, now: Facts, earlier: list[Facts]) -> Iterator[str]:
    hours, when = now.value("jobs", "core_hours"), now.period.phrase
    who = f"the jobs of {subject.chosen} on {subject.place}"
    if hours is None:
        yield f"The logs do not say how much computing {who} used in {when}."
        return
    yield f"In {when}, {who} used {words.roughly(hours)} core-hours of computing."
    yield from ["That includes the accounts under it."] * subject.has_accounts_below
    if subject.may_hide_jobs:
        yield (
            "That may be only a part: jobs go by name only if they are the reader's own, or of an "
            "account that the reader leads."
        )
    yield from _records_missing(now)
    yield from _assumed(now)
    yield from _compared(subject, now, earlier)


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
        its = "Their" if now.clusters else "Its"
        yield f"{its} size is not on record, so this cannot be given as a share of capacity."
        return
    against = ""
    if target is not None:
        gap, goal = words.points(share, target), f"the target of {target:g}%"
        way = "above" if gap > 0 else "below"
        against = (
            f", {abs(gap):.1f}{words.SPACE}points {way} {goal}" if gap else f", which meets {goal}"
        )
    it, its = ("Together they", "their") if now.clusters else ("It", "its")
    yield f"{it} ran at {words.percent(share)} of {its} capacity{against}."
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


def _assumed(now: Facts) -> Iterator[str]:
    """Say so at once if much of the total is a guess."""
    of_jobs = (each for each in now.clusters or [now] if each.use.total["source"] == ACCOUNTING)
    hours = sum(each.runaways[1] for each in of_jobs)
    if hours > _MUCH * (now.use.total["core_hours"] or math.inf):
        yield (
            f"Of the core-hours, {words.roughly(hours)} are an estimate: jobs with no end on "
            "record are taken to have run to their time limit."
        )


def _unsized(subject: Subject, now: Facts) -> Iterator[str]:
    names = [
        cluster.name
        for cluster, own in zip(subject.clusters, now.clusters, strict=False)
        if own.use.total["core_hours"] and own.use.total["utilization_percent"] is None
    ]
    if names and now.use.total["utilization_percent"] is not None:
        yield f"That share leaves out {words.joined(names)}, whose size is not on record."


def _silence(answer: Answer) -> Iterator[str]:
    if silent := answer.total["silent_days"]:
        days = words.count(round(answer.window.length / timedelta(days=1)), "day")
        yield (
            f"No job is recorded as ending on {silent:,} of {days}, so records may be missing and "
            "these figures too low."
        )


def _compared(subject: Subject, now: Facts, earlier: list[Facts]) -> Iterator[str]:
    if now.use.total["core_hours"] is None:
        return
    known = [each for each in earlier if each.use.total["core_hours"] is not None]
    by_share = now.use.total["utilization_percent"] is not None
    changes = [said for each in known if (said := _change(now, each, by_share))]
    if changes:
        yield f"{'Utilization' if by_share else 'Use per day'} was {words.joined(changes)}."
    elif known and (unlike := now.unlike_clusters(known[0], "use")):
        names = words.joined([subject.clusters[place].name for place in unlike])
        yield (
            f"There is no comparison with {known[0].period.phrase}, since one of the two periods "
            f"has few or no records of {names}."
        )
    elif any(each.use.total["core_hours"] for each in known):
        yield "The records are too incomplete for a comparison with earlier periods."
    elif not known:
        yield "There are no earlier records to compare with."


def _change(now: Facts, then: Facts, by_share: bool) -> str | None:
    key = "utilization_percent" if by_share else "core_hours" if now.clusters else "cpu_used"
    basis = "coverage_percent" if by_share else "known_percent"
    covered = [min(each.use.coverage, each.use.total[basis]) for each in (now, then)]
    ours, theirs, change = now.use.total[key], then.use.total[key], now.change("use", key, then)
    if (
        min(covered) < LEAST_COMPARED_PERCENT
        or change is None
        or change.size is None
        or not (by_share or theirs)
    ):
        return None
    if key == "core_hours":
        theirs *= now.period.window.length / then.period.window.length
    difference = change.size if by_share else round(100 * (ours / theirs - 1), 1)
    size = f"{abs(difference):,.1f}" + (f"{words.SPACE}points" if by_share else "%")
    said = f"{size} {'higher' if difference > 0 else 'lower'} than" if difference else "the same as"
    partial = f" (whose logs cover {words.percent(covered[1])} of the time)"
    return f"{said} in {then.period.phrase}{partial * (covered[1] < 90)}"


def _waits(now: Facts, then: Facts) -> Iterator[str]:
    median, longest = (now.value("jobs", key) for key in ("wait_median_s", "wait_p95_s"))
    if now.jobs is None or median is None:
        return
    started = [each.value("jobs", "started_jobs") or 0 for each in (now, then)]
    if started[0] > 1 and (longest >= 60 or started[0] < FEWEST_WAITS):
        yield f"Half of the jobs started within {waits(max(median, 60))[0]}."
    if started[0] < FEWEST_WAITS:
        return
    said = "The 95th-percentile wait" + ", which one job in twenty exceeded," * (longest >= 60)
    before = then.value("jobs", "wait_p95_s")
    if before is None or started[1] < FEWEST_WAITS or not now.shows_the_same_work_as(then):
        yield f"{said} was {waits(longest)[0]}."
        return
    new, old = waits(longest, before)
    size = f" {abs(longest / before - 1):,.0%}" if min(longest, before) >= 60 else ""
    change = "as" if new == old else f"{'up' if longest > before else 'down'}{size} from {old}"
    yield f"{said} was {new}, {change} in {then.period.phrase}."


def _clusters(subject: Subject, now: Facts) -> Iterator[str]:
    """A centre's largest cluster, and its outages."""
    named = list(zip((each.name for each in subject.clusters), now.clusters, strict=False))
    if not named or not (whole := now.use.total["core_hours"]):
        return
    name, largest = max(named, key=lambda pair: pair[1].use.total["core_hours"] or 0)
    share = words.percent(100 * largest.use.total["core_hours"] / whole)
    yield f"The largest part came from {name}, with {share} of the core-hours."
    outages = [
        f"{words.counted(len(own.outages), 'major outage')} on {name}"
        for name, own in named
        if own.outages
    ]
    if outages:
        yield f"The logs show {words.joined(outages)}."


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


def _users(subject: Subject, now: Facts, groups: Breakdowns) -> Iterator[str]:
    if now.jobs is None:
        return
    jobs, users = now.jobs.total["jobs"], now.value("jobs", "users")
    finished = words.counted(jobs, "job")
    if not users or subject.query.where.get("user"):
        yield f"{words.capital(finished)} finished."
    elif now.value("jobs", "running_core_hours"):  # someone whose job has not ended is a user too
        yield f"{words.capital(words.counted(users, 'user'))} ran jobs, and {finished} finished."
    else:
        yield f"{words.capital(words.counted(users, 'user'))} ran {finished}."
    if ranking := groups.main:
        by, top = ranking.dimension, ranking.now.ranked().frame.row(0, named=True)
        if top[by.key] not in unnamed(subject, by) and not ranking.has_withheld:
            name, share = quoted(group_name(by, top[by.key])), words.percent(top[SHARE])
            yield f"The largest {noun_of(by)}, {name}, took {share} of the core-hours."
    if charge := now.value("jobs", "charge"):
        amount = f"{words.roughly(charge)}{words.SPACE}{words.name(subject.settings.charging.unit)}"
        unpriced = ", not counting some jobs that have no price" * ("charge" in now.jobs.rests_on)
        yield f"Charges came to {amount}{unpriced}."
    if now.capacity:
        yield from _records_missing(now)
    own = zip(subject.clusters, now.clusters, strict=False)
    if without := [cluster.name for cluster, its in own if its.has_data and not its.jobs]:
        yield (
            f"There are no job records for {words.joined(without, 'or')}, so all figures of jobs, "
            "waits and users are for the rest of the centre."
        )


def _records_missing(now: Facts) -> Iterator[str]:
    if now.jobs and (span := now.jobs.total["span_percent"]) < COMPLETE_PERCENT:
        yield f"The job records cover {words.percent(span)} of the time."
    if now.jobs and (not now.capacity or not now.use.total["silent_days"]):
        yield from _silence(now.jobs)


def failures(now: Facts) -> str | None:
    if not (lost := now.value("jobs", "lost_core_hours")):
        return None
    running = now.value("jobs", "running_core_hours") or 0
    share = words.percent(100 * lost / (now.value("jobs", "core_hours") - running))
    whole = "the core-hours" + " of finished jobs" * bool(running)
    return f"Jobs that failed or ran out of time took {share} of {whole}."


def completeness(subject: Subject, now: Facts) -> list[str]:
    """Only what bears on the figures. The command tells its operator the details."""
    said = []
    if subject.left_out:
        names = words.joined([words.name(each) for each in subject.left_out])
        said.append(f"The report leaves out {names}, for lack of records.")
    for cluster, own in zip(subject.clusters, now.clusters or [now], strict=True):
        notes = list(_of_cluster(cluster, own))
        if subject.is_centre:
            notes = [*_in_a_centre(own, now), *notes]
        said += [f"{cluster.name}: " * subject.is_centre + " ".join(notes)] * bool(notes)
    if any(unread_files(each) for each in subject.datasets):
        said.append("Some files among the logs could not be read, so figures may be too low.")
    if any(warnings(each) for each in subject.datasets):
        said.append("The logs have faults that may affect these figures. Staff can see which.")
    return said


def _in_a_centre(own: Facts, centre: Facts) -> Iterator[str]:
    if not own.has_data:
        yield f"There are no records for {own.period.phrase}."
        return
    if own.use.coverage < centre.use.coverage:
        yield from _gaps(own)


def _of_cluster(cluster: Cluster, now: Facts) -> Iterator[str]:
    use, runs, window = now.use.total, cluster.runs, now.period.window
    missing = window.length * (1 - use["known_percent"] / 100)
    if use["core_hours"] is not None and missing >= max(timedelta(minutes=1), window.length / 1000):
        length = words.length(missing)
        yield f"Time without data, {length} in all, is left out and not counted as idle."
    if OTHER_CLOCKS in now.use.notes:
        yield "Its two kinds of log keep different clocks, so they may be hours apart."
    if use["above_100"]:
        yield f"Readings above 100% ({use['above_100']:,}) are counted as logged."
    if runs is None or now.jobs is None:
        return
    if not now.value("jobs", "running_core_hours") and runs.newest < window.end + timedelta(days=1):
        yield "Jobs still running as the records end may be missing, so the last days may read low."
    ours, theirs = use["core_hours"], now.value("jobs", "core_hours")
    if ours and theirs and abs(theirs / ours - 1) > 0.01:
        yield (
            f"The job records hold {words.roughly(theirs)} core-hours, against the "
            f"{words.roughly(ours)} measured on the machine. Shares of users and accounts are of "
            "the former."
        )
    if runaways := now.runaways[0]:
        yield (
            f"Jobs with no end on record long after their time limit ({runaways:,}) are counted up "
            "to that limit."
        )
