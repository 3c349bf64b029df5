from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.cli import options
from clusteruse.errors import InputError
from clusteruse.render.terminal import print_columns, print_heading, print_json, print_total
from clusteruse.settings import Settings
from clusteruse.words import Figure

if TYPE_CHECKING:
    from clusteruse.query import Answer

_MOST_EVENTS = 20
_SHOWN = (
    *("utilization_percent", "utilization_of_up_percent", "availability_percent"),
    *("availability_outside_maintenance_percent", "coverage_percent", "hours_without_data"),
)


@click.command("capacity")
@options.with_settings
@options.time_flags
@options.queue_flag
@options.json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print where the capacity went, and the outages and other events."""
    from clusteruse.questions import capacity
    from clusteruse.questions.events import listed_events
    from clusteruse.render.documents import capacity_document
    from clusteruse.timeline import SNAPSHOTS
    from clusteruse.windows import extent

    dataset = options.load(settings)
    query = options.query_from(dataset, flags)
    name = dataset.choose(query.cluster, query.queue)
    # Without slurmdbd's outages, the jobs have nothing to add and need not be opened.
    source = SNAPSHOTS if name in dataset.sampled and dataset.events is None else None
    timeline = dataset.timeline(name, source).of_parts
    if timeline is None or timeline.snapshots is None:
        raise InputError(
            "accounting does not say where capacity went; `clusteruse collect` records that"
        )
    answer = capacity.ask(timeline, query, dataset.settings)
    events = listed_events(dataset, timeline.snapshots, answer.window)
    if as_json:
        print_json(capacity_document(dataset, timeline, answer, events))
    else:
        print_heading(name.title, answer)
        if answer.total["used"] is None:
            click.echo(f"No cores installed were counted in this window; {extent(timeline)}.")
        else:
            _print_parts(answer)
        _print_events(events, answer)
    options.warn_of_losses(dataset, *answer.notes)


def _print_parts(answer: "Answer") -> None:
    rows = [["", "Core-hours", "Share", ""]]
    for key, hours, estimated, share in answer.frame.iter_rows():
        part, percent = answer.metrics[key], Figure("" if share is None else words.percent(share))
        rows.append([part.label, part.text(hours), percent, "estimate" * estimated])
    print_columns(row for row in rows if row[1] != words.NOT_RECORDED)
    if unknown := [answer.metrics[part].label.lower() for part in answer.total["not_recorded"]]:
        click.echo(f"Not recorded, and so counted in another row: {', '.join(unknown)}.")
    click.echo()
    print_total(answer, _SHOWN)


def _print_events(events: list[dict[str, Any]], answer: "Answer") -> None:
    from clusteruse.questions.events import KINDS, cost, described

    click.echo("" if events else "\nNo events.")
    if not events:
        return
    rows = [["Event", "Start", "End", "Core-hours lost", ""]]
    for event in events[:_MOST_EVENTS]:
        times = (words.minute(answer.clock.wall(event[key])) for key in ("start", "end"))
        rows.append([KINDS[event["kind"]], *times, Figure(cost(event)), described(event)])
    print_columns(rows)
    if more := events[_MOST_EVENTS:]:
        click.echo(f"and {len(more):,} more; --json lists them all")
