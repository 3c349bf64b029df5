"""Mail the notices that are due. Wherever this is killed, nobody gets a message twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from msgspec import structs

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.mail import InDoubt, Mailer, MailError, Refused
from clusteruse.notice_record import Entry, Record
from clusteruse.questions.waste.findings import Evidence
from clusteruse.questions.waste.notices import DUE, IN_DOUBT, REFUSED, SENT, Notice, cluster_of
from clusteruse.render.notices import Letter
from clusteruse.settings import Settings


def mailer_for(settings: Settings) -> Mailer:
    if settings.anonymize:
        raise InputError(
            "--send cannot be used with anonymize, which withholds names and addresses; "
            "name settings without it with --config"
        )
    return Mailer(settings.mail)


def send_due(
    mailer: Mailer, record: Record, evidence: Evidence, letters: Sequence[tuple[Notice, Letter]]
) -> Iterator[tuple[Notice, str | None]]:
    """Yields each notice with what became of it, and what went wrong, if anything.

    The first fault of the server ends the sending, or a server that hangs would put every message
    in doubt. The rest stay due.
    """
    is_up = True
    for notice, letter in letters:
        if notice.status != DUE or not is_up:
            yield notice, None
            continue
        status, fault, who = SENT, None, words.name(notice.user)
        try:
            _send(mailer, record, evidence, notice, letter)
        except Refused as error:
            status, fault = REFUSED, f"nothing was sent to {who}: {error}"
        except InDoubt as error:
            status, fault, is_up = IN_DOUBT, f"sending stopped at {who}: {error}", False
        except MailError as error:
            status, fault, is_up = DUE, f"sending stopped before {who}: {error}", False
        yield replace(notice, status=status), fault


def _send(
    mailer: Mailer, record: Record, evidence: Evidence, notice: Notice, letter: Letter
) -> None:
    message = mailer.compose(notice.person.email or "", *letter)
    zone = UTC if evidence.timed.clock.zone else None
    entry = Entry(
        time=datetime.now(UTC).replace(microsecond=0),
        status="sending",
        user=notice.user,
        email=notice.person.email,
        message_id=str(message["Message-ID"]),
        cluster=cluster_of(evidence),
        start=notice.window.start.replace(tzinfo=zone),
        end=notice.window.end.replace(tzinfo=zone),
        rules=tuple(each.rule.key for each in notice.findings),
    )
    try:
        mailer.send(message, before_data=partial(record.add, entry))
    except Refused as error:
        record.add(structs.replace(entry, status="refused", reason=str(error)))
        raise
    record.add(structs.replace(entry, status="sent"))
