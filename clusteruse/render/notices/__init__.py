"""Notices in words: each user's message from the site's template, and the JSON of them all."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.questions.waste.findings import Evidence, Finding
from clusteruse.questions.waste.notices import FollowUp, Message, Notice, cluster_of, template_text
from clusteruse.questions.waste.rules import IDLE_GPUS, Row
from clusteruse.windows import Clock, Window

BUILT_IN = Path(__file__).with_name("notice.txt")
_LONGEST = 100_000  # of a template, and of a message


class Letter(NamedTuple):
    subject: str
    text: str


class Template:
    """The site's, or the built-in one. It runs in a sandbox, and is given only text and numbers."""

    def __init__(self, evidence: Evidence) -> None:
        settings, accounted = evidence.dataset.settings, evidence.dataset.accounted
        self._path, self._clock = Path(settings.notices.template or BUILT_IN), evidence.timed.clock
        recorded = list(filter(None, evidence.runs.clusters if evidence.runs else ()))
        named = cluster_of(evidence) or (settings.cluster if len(accounted) < 2 else None)
        self._cluster = words.name(
            named or words.listed(recorded or ["the cluster"], in_prose=True)
        )
        sandbox = ImmutableSandboxedEnvironment(
            undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        with self._explained():
            self._template = sandbox.from_string(template_text(self._path, _LONGEST))

    def letter(self, notice: Notice) -> Letter:
        ends = notice.window.start, notice.window.end - timedelta(seconds=1)
        start, end = (_spaced(words.day(self._clock.wall(each))) for each in ends)
        values = {
            "user": words.name(notice.user),
            "name": words.name(notice.person.name or notice.user),
            "cluster": self._cluster,
            "start": start,
            "end": end,
            "findings": [_finding(each, self._clock) for each in notice.findings],
        }
        with self._explained():
            whole = ""
            for piece in self._template.generate(values):
                if len(whole := whole + piece) > _LONGEST:
                    raise ValueError(f"a message may have {_LONGEST:,} characters")
            first, _, text = whole.strip().partition("\n")
            label, _, subject = first.partition(":")
            if label.lower() != "subject" or not subject.strip() or not text.strip():
                raise ValueError(
                    "it must have a first line such as `Subject: Your jobs`, and then text"
                )
        return Letter(subject.strip(), text.lstrip("\n") + "\n")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a template can raise anything
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
            line = error.lineno if isinstance(error, TemplateSyntaxError) else lines and lines[-1]
            cause = getattr(error, "strerror", None) or getattr(error, "message", None) or error
            where = f"{self._path}, line {line}" if line else self._path
            raise InputError(f"{where}: {str(cause) or type(error).__name__}") from error


def summary(finding: Finding) -> str:
    noun = "time" if finding.rule is IDLE_GPUS else "job"
    where = f"{'' if finding.rule is IDLE_GPUS else 'in '}{words.count(finding.jobs, noun)}"
    return f"{words.number(finding.wasted)} {finding.rule.unit} {finding.rule.verb}, {where}"


def _finding(finding: Finding, clock: Clock) -> dict[str, Any]:
    rule = finding.rule
    return {
        "rule": rule.key,
        "label": rule.label,
        "unit": rule.unit,
        "wasted": round(finding.wasted, 2),
        "percent": round(finding.percent, 2),
        "jobs": finding.jobs,
        "summary": summary(finding),
        "advice": rule.advice,
        "worst": [_job(row, rule.describe(row), clock) for row in finding.worst],
        "more": finding.jobs - len(finding.worst),
    }


def _job(row: Row, what: str, clock: Clock) -> dict[str, Any]:
    job, name = (row[key] and words.name(row[key]) for key in ("id", "name"))
    day = _spaced(words.day(clock.wall(row["end"]), "%b"))
    who = f"Job {job} ({f'{name}, ' if name else ''}{day})" if job else f"On {day}, you"
    known = {"id": job, "name": name, "end": _time(row["end"], clock)}
    return known | {"wasted": round(row["wasted"], 2), "text": f"{who} {what}"}


def _spaced(text: str) -> str:
    return text.replace(words.SPACE, " ")


def _time(instant: datetime | None, clock: Clock) -> str | None:
    return clock.wall(instant).isoformat(timespec="seconds") if instant else None


def notices_document(
    evidence: Evidence,
    window: Window,
    letters: Sequence[tuple[Notice, Letter]],
    record: Sequence[Message],
    follow_ups: Sequence[FollowUp],
) -> dict[str, Any]:
    clock = evidence.timed.clock
    return {
        "timezone": clock.zone,
        "from": _time(window.start, clock),
        "to": _time(window.end, clock),
        "rules": [rule.key for rule in evidence.rules],
        "not_recorded": [rule.key for rule in evidence.unrecorded],
        "notices": [
            {
                "user": notice.user,
                "name": notice.person.name,
                "email": notice.person.email,
                "status": notice.status,
                "last_sent": _time(notice.last_sent, clock),
                "findings": [_finding(each, clock) for each in notice.findings],
                "subject": letter.subject,
                "message": letter.text,
            }
            for notice, letter in letters
        ],
        "in_doubt": [m.user for m in record if m.status == "in_doubt" and m.is_cooling],
        "follow_ups": [
            {
                "user": each.message.user,
                "sent": _time(each.message.time, clock),
                "rule": each.rule.key,
                "before_percent": each.before_percent,
                "after_percent": each.after_percent,
                "outcome": each.outcome,
            }
            for each in follow_ups
        ],
    }
