import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource
from msgspec.structs import replace

from clusteruse.cli import options, warn
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.mail import Mailer
    from clusteruse.render.report import Report
    from clusteruse.render.report.subject import Subject
    from clusteruse.windows import Window


@click.command("report", cls=options.WithDimensions)
@options.with_settings
@options.period_flags
@click.option("--quarter", metavar="YYYY-Qn", help="A calendar quarter, or `last`.")
@click.option("--year", metavar="YYYY", help="A calendar year, or `last`.")
@click.option("--cluster", "which", metavar="NAME", help="Which, or `all` for the whole centre.")
@options.queue_flag
@options.source_flag
@click.option("--title", metavar="TEXT", help="The heading.  [default: the cluster's name]")
@click.option("--logo", metavar="FILE", help="A PNG, JPEG, GIF, WebP or SVG for the first page.")
@click.option("--note", metavar="TEXT", help="Your own words, to follow the summary.")
@click.option("-o", "--output", metavar="FILE", help="- for standard output.")
@click.option("--mail", multiple=True, metavar="ADDRESS,...", help="Send it, as [mail] says.")
def command(
    settings: Settings, which: str | None, output: str | None, mail: tuple[str, ...], **flags: Any
) -> None:
    """Write a report as one HTML file, or mail it.

    With no month and no window, it is for the last whole month in the logs. With a filter, it is
    about those jobs alone.
    """
    from clusteruse.render.report import make_report
    from clusteruse.render.report.cover import cover_of
    from clusteruse.windows import extent

    if output is None and not mail:
        raise InputError("Missing option: name a file with -o, or an address with --mail")
    if output == "" or (output or "").lower().endswith(".pdf"):
        raise InputError("-o must name an HTML file; for a PDF, print that from a browser")
    _check_window_flags(flags)
    typed = {name: flags.pop(name) for name in ("title", "logo", "note")}
    given = replace(settings.report, **{k: v for k, v in typed.items() if v is not None})
    addresses = _addresses(mail)
    cover, mailer = cover_of(given), _mailer(settings) if addresses else None
    quarter, year = flags.pop("quarter"), flags.pop("year")
    subject = _subject(settings, which, flags)
    window = _window(subject, quarter, year)
    report = make_report(subject, window, cover)
    if output == "-":
        sys.stdout.buffer.write(report.html.encode())
    elif output:
        read = [file for dataset in subject.datasets for file in dataset.files]
        with output_file(Path(output), [*read, given.logo]) as out:
            out.write(report.html.encode())
    for dataset in subject.datasets:
        options.warn_of_losses(dataset)
    facts = report.facts
    for note in dict.fromkeys(n for each in facts.clusters or [facts] for n in each.use.notes):
        warn(note)
    if not facts.has_data:
        nothing = f"nothing in that window; {extent(subject)}"
        if mailer:
            raise InputError(f"no mail was sent: {nothing}")
        warn(nothing)
    if mailer:
        _send(mailer, addresses, report)


def _has_period() -> bool:
    return click.get_current_context().get_parameter_source("period") != ParameterSource.DEFAULT


def _check_window_flags(flags: dict[str, Any]) -> None:
    named = [f"--{name}" for name in ("month", "quarter", "year") if flags[name] is not None]
    if len(named) > 1:
        raise InputError(f"{named[0]} cannot be combined with {named[1]}")
    if named and (_has_period() or flags["start"] or flags["end"]):
        raise InputError(f"{named[0]} cannot be combined with --period, --from or --to")


def _subject(settings: Settings, which: str | None, flags: dict[str, Any]) -> "Subject":
    from clusteruse.query import Query
    from clusteruse.questions.explore import ALL_CLUSTERS, settings_for
    from clusteruse.render.report.subject import subject_of

    datasets = [options.load(each) for each in settings_for(settings, Query(which))]
    is_all = which == ALL_CLUSTERS and which not in (each.cluster for each in settings.clusters)
    cluster = None if is_all else settings.pick(which)[1]
    query = options.query_from(datasets[0], flags | {"cluster": cluster}, *datasets[1:])
    has_own_samples = any(name.queue for each in datasets for name in each.sampled)
    if query.queue and any(each.accounted for each in datasets) and not has_own_samples:
        query = query.but(queue=None, where={**query.where, "queue": query.queue.split(",")})
    return subject_of(datasets, query.but(cluster=ALL_CLUSTERS) if is_all else query)


def _window(subject: "Subject", quarter: str | None, year: str | None) -> "Window":
    from clusteruse.render.report import periods
    from clusteruse.render.report.subject import subject_of

    query = subject.query
    if query.month is not None or _has_period() or query.start or query.end:
        return query.window_in(subject)
    # Whatever the filters, so that all of one day's reports are for the same time.
    whole = subject_of(subject.datasets, query.but(where={}))
    newest = max(whole.clusters, key=lambda cluster: cluster.timeline.end).timeline
    if quarter is not None:
        window = periods.quarter_window(quarter, newest)
    elif year is not None:
        window = periods.year_window(year, newest)
    else:
        window = periods.last_whole_month(newest)
    if window.period and subject.is_centre:
        return query.window_in(subject)
    return periods.on_clock(window, newest.clock, subject.clock)


def _addresses(typed: tuple[str, ...]) -> list[str]:
    if not typed:
        return []
    from clusteruse.mail import is_address

    addresses = list(dict.fromkeys(each.strip() for text in typed for each in text.split(",")))
    for address in addresses:
        if not is_address(address):
            raise InputError(f"--mail: {address[:80]!r} is no address. Write name@example.org.")
    return addresses


def _mailer(settings: Settings) -> "Mailer":
    from clusteruse.mail import Mailer

    return Mailer(settings.mail)


def _send(mailer: "Mailer", addresses: list[str], report: "Report") -> None:
    """One message to each. An address that fails does not keep the report from the rest."""
    from clusteruse.mail import Attachment, MailError

    attached = [Attachment(report.file_name, "text/html", report.html.encode())]
    text = f"{report.text}\n\nThe full report is attached. It opens in any browser.\n"
    faults = []
    for address in addresses:
        try:
            mailer.send(mailer.compose(address, report.title, text, attached))
        except MailError as error:
            faults.append(f"mail to {address}: {error}")
    if faults:
        sent = len(addresses) - len(faults)
        raise InputError("; ".join(faults) + f". It was sent to the other {sent}." * bool(sent))
