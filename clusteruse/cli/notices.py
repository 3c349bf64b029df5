from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.cli import options, warn
from clusteruse.errors import InputError
from clusteruse.notice_settings import RECORD_FILE
from clusteruse.render import terminal
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.questions.waste.notices import Notice
    from clusteruse.render.notices import Letter


@click.command("notices")
@options.with_settings
@click.option(
    "--period",
    type=click.Choice(["1d", "1w", "1m", "1y", "all"], case_sensitive=False),
    help="Counted back from the newest job.  [default: 30 days, or [notices] days]",
)
@options.range_flags
@options.cluster_flag
@click.option("--show", metavar="LOGIN", help="Print one user's message.")
@click.option("--send", is_flag=True, help="Mail the notices that are due.")
@options.json_flag
def command(settings: Settings, show: str | None, send: bool, as_json: bool, **flags: Any) -> int:
    """List who wastes cores, memory, time or GPUs.

    Each gets one message, with their worst jobs and what to change. Nothing is mailed without
    --send.
    """
    from clusteruse.notice_record import open_record, read_record
    from clusteruse.notify import mailer_for, send_due
    from clusteruse.questions.waste import notices
    from clusteruse.questions.waste.findings import Evidence
    from clusteruse.render.notices import Template, notices_document
    from clusteruse.windows import find_window, span_of

    if show is not None and (send or as_json):
        raise InputError("--show cannot be combined with --send or --json")
    mailer, path = mailer_for(settings) if send else None, settings.notices.record or RECORD_FILE
    dataset = options.load(settings)
    evidence = Evidence(dataset, flags.pop("cluster"))
    window, clock = notices.usual_window(evidence), evidence.timed.clock
    if any(value is not None for value in flags.values()):
        window = find_window(evidence.timed, flags.pop("period") or "all", **flags)
    template, faults = Template(evidence), []
    with open_record(path) if mailer else nullcontext() as record:
        earlier = notices.messages(evidence, record.entries if record else read_record(path))
        # All are written first, so that a fault in the template leaves everyone unmailed.
        letters = [(n, template.letter(n)) for n in notices.notices(evidence, window, earlier)]
        if mailer and record:
            outcomes = list(send_due(mailer, record, evidence, letters))
            faults = [fault for _, fault in outcomes if fault]
            letters = [(new, old[1]) for (new, _), old in zip(outcomes, letters, strict=True)]
    sent = notices.messages(evidence, read_record(path)) if mailer else earlier
    for note in (*faults, *notices.doubts(sent, clock)):
        warn(note)
    if show is not None:
        _print_letter(letters, show)
    elif as_json:
        follow_ups = notices.follow_ups(evidence, sent)
        terminal.print_json(notices_document(evidence, window, letters, sent, follow_ups))
    else:
        click.echo(f"Waste: {span_of(window, clock)} ({clock.label})\n")
        _print_notices([notice for notice, _ in letters], bool(evidence.rules), send)
        if evidence.unrecorded:
            lacking = words.joined([words.within_prose(r.label) for r in evidence.unrecorded])
            click.echo(f"The logs do not record enough to look for: {lacking}.")
    options.warn_of_losses(dataset)
    return int(bool(faults))


def _print_letter(letters: Sequence[tuple["Notice", "Letter"]], login: str) -> None:
    by_user = {notice.user: letter for notice, letter in letters}
    if login not in by_user:
        raise InputError(f"there is no notice for {login!r}.{words.nearest(login, by_user)}")
    for line in (f"Subject: {by_user[login].subject}", "", *by_user[login].text.splitlines()):
        click.echo(words.printable(line.expandtabs()))


def _print_notices(listed: Sequence["Notice"], has_rules: bool, is_sent: bool) -> None:
    from clusteruse.questions.waste.notices import STATUSES

    if not listed:
        click.echo("Nobody reaches the thresholds." if has_rules else "No rule can be applied.")
        return
    rows: list[list[Any]] = [["User", "Address", "Status", "Rule", "Jobs", "Wasted", ""]]
    for notice in listed:
        who: list[Any] = [notice.user, notice.person.email, STATUSES[notice.status]]
        for each in notice.findings:
            wasted = words.Figure(words.number(each.wasted))
            rows.append([*who, each.rule.label, each.jobs, wasted, each.rule.unit])
            who = [None] * 3
    terminal.print_table(rows, unknown="")
    statuses = [notice.status for notice in listed]
    counts = (
        f"{label}: {statuses.count(key):,}." for key, label in STATUSES.items() if key in statuses
    )
    click.echo("\n" + " ".join(counts))
    if not is_sent:
        click.echo("Nothing was sent. --show LOGIN prints a message, and --send mails those due.")
