"""Who is due a notice, and what followed those that were sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from clusteruse import words
from clusteruse.memo import Memo
from clusteruse.notice_record import Entry
from clusteruse.organization import Person
from clusteruse.questions.waste.findings import Evidence, Finding, Whose
from clusteruse.questions.waste.rules import RULES, Rule
from clusteruse.windows import Clock, Window
from logparse.files.text import decode

DUE, NO_ADDRESS, COOLDOWN = "due", "no_address", "cooldown"
SENT, IN_DOUBT, REFUSED = "sent", "in_doubt", "refused"
STATUSES = {
    DUE: "Due",
    NO_ADDRESS: "No address",
    COOLDOWN: "Told lately",
    SENT: "Sent",
    IN_DOUBT: "In doubt",
    REFUSED: "Refused",
}
OUTCOMES = {
    "fell": "Fell",
    "same": "About the same",
    "rose": "Rose",
    "too_early": "Too few jobs since",
    "unknown": "Not in the logs",
}
_CHANGE = 0.25  # of the share before. Less is about the same
_ENOUGH = 0.1  # of the hours that were of use before, which must have been judged since
_FOLLOWED = timedelta(days=365)


@dataclass(frozen=True)
class Notice:
    user: str
    person: Person
    status: str
    window: Window  # less what an earlier message was about
    findings: list[Finding]
    last_sent: datetime | None  # on the logs' clock, as all times here


class Message(NamedTuple):
    """A line of the record, with the names that the Dataset may show."""

    time: datetime
    user: str
    email: str | None
    status: str
    window: Window
    rules: tuple[str, ...]
    message_id: str
    reason: str | None
    is_cooling: bool  # whether it keeps its user from another message
    is_here: bool  # whether it was about this cluster


class FollowUp(NamedTuple):
    """The share of a user's hours that a rule found wasted, before a message and after it."""

    message: Message
    rule: Rule
    before_percent: float | None
    after_percent: float | None
    outcome: str


def cluster_of(evidence: Evidence) -> str | None:
    """Its name in the record. None where the logs are taken whole, and are the site's only ones."""
    settings = evidence.dataset.settings
    if evidence.is_one_of_several and evidence.cluster:
        return settings.full_name(evidence.cluster)
    return settings.cluster if settings.is_named else None


def usual_window(evidence: Evidence) -> Window:
    newest = evidence.timed.newest
    return Window(newest - timedelta(days=evidence.dataset.settings.notices.days), newest)


def messages(evidence: Evidence, entries: Sequence[Entry]) -> list[Message]:
    settings, clock, now = evidence.dataset.settings, evidence.timed.clock, datetime.now(UTC)
    cooldown, here = timedelta(days=settings.notices.cooldown_days), cluster_of(evidence)
    return [
        Message(
            _instant(entry.time, clock),
            evidence.shown("user", entry.user),
            None if settings.anonymize else entry.email,
            IN_DOUBT if entry.status == "sending" else entry.status,
            Window(clock.instant(entry.start), clock.instant(entry.end)),
            tuple(key for key in entry.rules if key in RULES),
            entry.message_id,
            None if settings.anonymize else entry.reason,  # a server quotes the address
            is_cooling=entry.status != "refused" and now < entry.time + cooldown,
            is_here=None in (here, entry.cluster) or here == entry.cluster,
        )
        for entry in entries
    ]


def _instant(time: datetime, clock: Clock) -> datetime:
    """With no zone, this host is taken to share the logs' wall clock."""
    return clock.instant(time) if clock.zone else time.astimezone().replace(tzinfo=None)


def notices(evidence: Evidence, window: Window, record: Sequence[Message]) -> list[Notice]:
    """One for each user whose waste reaches a rule's thresholds, by login."""
    told = [each for each in record if each.status != REFUSED]
    last, own = {each.user: each for each in told}, dict[str, Window]()
    for each in told:
        # No job is mailed about twice. While nothing can be mailed, all of them are shown.
        if each.is_here and not last[each.user].is_cooling and each.window.within(window):
            start = max(each.window.end, own.get(each.user, window).start)
            own[each.user] = Window(min(start, window.end), window.end)
    listed = []
    for user, by_rule in sorted(_findings(evidence, Whose(own, window)).items()):
        if findings := [f for f in by_rule.values() if f.reaches(evidence.limits(f.rule))]:
            person = evidence.dataset.organization.people.get(user, Person())
            status = DUE if person.email or evidence.dataset.settings.anonymize else NO_ADDRESS
            if (earlier := last.get(user)) and earlier.is_cooling:
                status = IN_DOUBT if earlier.status == IN_DOUBT else COOLDOWN
            sent = earlier.time if earlier else None
            listed.append(Notice(user, person, status, own.get(user, window), findings, sent))
    return listed


def _findings(evidence: Evidence, whose: Whose) -> dict[str, dict[str, Finding]]:
    key = evidence.cluster, tuple(whose.windows.items()), whose.others, whose.by_submission
    return evidence.dataset.memo("waste", lambda: Memo(8))(key, lambda: evidence.findings(whose))


def follow_ups(evidence: Evidence, record: Sequence[Message]) -> list[FollowUp]:
    """For each user's latest message, newest first. Both shares are by today's rules."""
    oldest = evidence.timed.newest - _FOLLOWED
    sent = {m.user: m for m in record if m.status == SENT and m.is_here and m.time > oldest}
    days = timedelta(days=evidence.dataset.settings.notices.days)
    before = _findings(evidence, Whose({user: each.window for user, each in sent.items()}))
    since = {user: Window(each.time, each.time + days) for user, each in sent.items()}
    after = _findings(evidence, Whose(since, by_submission=True))
    return [
        _follow_up(each, key, *(side.get(each.user, {}).get(key) for side in (before, after)))
        for each in sorted(sent.values(), key=lambda each: each.time, reverse=True)
        for key in each.rules
    ]


def _follow_up(
    message: Message, key: str, before: Finding | None = None, after: Finding | None = None
) -> FollowUp:
    if before is None or not before.wasted:
        return FollowUp(message, RULES[key], None, after.percent if after else None, "unknown")
    # Someone who has stopped running jobs has not got better at it.
    if after is None or after.whole < _ENOUGH * (before.whole - before.wasted):
        return FollowUp(message, RULES[key], before.percent, None, "too_early")
    change = after.percent / before.percent - 1
    outcome = "same" if abs(change) < _CHANGE else "fell" if change < 0 else "rose"
    return FollowUp(message, RULES[key], before.percent, after.percent, outcome)


def doubts(record: Sequence[Message], clock: Clock) -> list[str]:
    return [
        f"The message to {words.name(each.user)} of {words.minute(clock.wall(each.time))} is in "
        "doubt: it may have been delivered, so it is not sent again. Look for "
        f"{words.printable(each.message_id)} in the mail server's log."
        for each in record
        if each.status == IN_DOUBT and each.is_cooling
    ]


def template_text(path: Path, most_bytes: int) -> str:
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ValueError(f"a template may have {most_bytes:,} bytes")
    return decode(content)
