from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.cli.options import (
    json_flag,
    load,
    query_from,
    queue_flag,
    time_flags,
    warn_of_losses,
    with_settings,
)
from clusteruse.errors import InputError
from clusteruse.render.terminal import Figure, print_columns, print_json, print_total
from clusteruse.settings import Settings

if TYPE_CHECKING:
    from clusteruse.query import Answer

_MOST_EVENTS = 20
_SHOWN = (
    *("utilization_percent", "utilization_of_up_percent", "availability_percent"),
    *("availability_outside_maintenance_percent", "coverage_percent", "hours_without_data"),
)


@click.command("capacity")
@with_settings
@time_flags
@queue_flag
@json_flag
def command(settings: Settings, as_json: bool, **flags: Any) -> None:
    """Print where the capacity went, and the outages and other events."""
    from clusteruse.questions import capacity
    from clusteruse.questions.events import listed_events
    from clusteruse.render.documents import capacity_document
    from clusteruse.timeline import SNAPSHOTS
    from clusteruse.windows import extent, span_of

    dataset = load(settings)
    query = query_from(dataset, flags)
    if (name := dataset.choose(query.cluster, query.queue)) not in dataset.sampled:
        raise InputError(
            "accounting does not say where capacity went; `clusteruse collect` records that"
        )
    timeline = dataset.timeline(name, SNAPSHOTS)
    answer = capacity.ask(timeline, query, dataset.settings)
    events = listed_events(dataset, dataset.sampled[name], answer.window)
    if as_json:
        print_json(capacity_document(dataset, timeline, answer, events))
    else:
        click.echo(
            words.printable(
                f"{name.title}: {span_of(answer.window, answer.clock)} ({answer.clock.label})"
            )
            + "\n"
        )
        if answer.total["used"] is None:
            click.echo(f"No cores installed were counted in this window; {extent(timeline)}.")
        else:
            _print_parts(answer)
        _print_events(events, answer)
    warn_of_losses(dataset, *answer.notes)


def _print_parts(answer: "Answer") -> None:
    rows = (
        [
            answer.metrics[part].label,
            Figure(answer.metrics[part].text(hours)),
            "" if share is None else Figure(words.percent(share)),
            "estimate" * estimated,
        ]
        for part, hours, estimated, share in answer.frame.iter_rows()
    )
    print_columns([["", "Core-hours", "Share", ""], *rows])
    click.echo()
    print_total(answer, _SHOWN)


def _print_events(events: list[dict[str, Any]], answer: "Answer") -> None:
    from clusteruse.questions.events import KINDS, cost, described

    click.echo("" if events else "\nNo events.")
    if not events:
        return
    rows = (
        [
            KINDS[event["kind"]],
            *(answer.clock.wall(event[key]) for key in ("start", "end")),
            Figure(cost(event)),
            described(event),
        ]
        for event in events[:_MOST_EVENTS]
    )
    print_columns([["Event", "Start", "End", "Core-hours lost", ""], *rows])
    if more := events[_MOST_EVENTS:]:
        click.echo(f"and {len(more):,} more; --json lists them all")
