from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.cli import options
from clusteruse.errors import InputError
from clusteruse.render import terminal
from clusteruse.settings import Settings

if TYPE_CHECKING:
    import polars as pl

    from clusteruse.query import Answer
    from clusteruse.questions.node_use import Survey

_MOST_LISTED = 20
_JOB_COLUMNS = ("id", "user", "state", "exit_code", "start", "end", "name")


@click.command("nodes")
@options.with_settings
@options.time_flags
@click.option("--node", metavar="NAME", help="Only this node, or a host list, as n[01-16].")
@options.json_flag
def command(settings: Settings, node: str | None, as_json: bool, **flags: Any) -> None:
    """Print each node's use, outages and failed jobs, and which nodes are suspect."""
    from clusteruse.questions import node_use
    from clusteruse.render.helpdesk import nodes_document

    dataset = options.load(settings)
    query = options.query_from(dataset, flags)
    if not node_use.knows_nodes(dataset, name := dataset.choose(query.cluster)):
        raise InputError(node_use.NOTHING)
    timeline = dataset.timeline(name)
    window = query.window_in(timeline)
    found, failed = node_use.survey(dataset, timeline, window), None
    if node is not None:
        found = found.of(node)
        failed = node_use.failed_jobs(dataset, name, found)
    if as_json:
        terminal.print_json(nodes_document(name, found, failed))
    else:
        terminal.print_heading(name.title, found.answer)
        _print_suspects(found)
        _print_nodes(found.answer, every=node is not None)
        if node is not None:
            _print_outages(found)
        if failed is not None and failed.height:
            click.echo("\nJobs that failed, the latest first")
            rows = failed.head(_MOST_LISTED).select(_JOB_COLUMNS).iter_rows()
            terminal.print_table([_JOB_COLUMNS, *rows], unknown="-")
            _print_rest(failed)
    options.warn_of_losses(dataset, *found.answer.notes)


def _print_suspects(found: "Survey") -> None:
    from clusteruse.questions.suspects import described

    if found.suspects is None:
        return
    for suspect in found.suspects.head(_MOST_LISTED).to_dicts():
        terminal.print_prose(f"Suspect: {described(suspect, found.answer.clock)}")
    _print_rest(found.suspects)
    click.echo("" if found.suspects.height else "No node is suspect.\n")


def _print_nodes(answer: "Answer", *, every: bool) -> None:
    from clusteruse.questions.node_use import worst_first

    if answer.frame.is_empty():
        click.echo("No node had a job or an outage in this window.")
        return
    frame, metrics = worst_first(answer.frame), answer.metrics
    rows = [
        [row["node"], *(each.text(row[key]) for key, each in metrics.items()), row["last_reason"]]
        for row in frame.head(frame.height if every else _MOST_LISTED).to_dicts()
    ]
    labels = ["Node", *(each.label for each in metrics.values()), "Last reason"]
    terminal.print_table([labels, *rows], unknown="")
    if not every:
        _print_rest(frame)


def _print_outages(found: "Survey") -> None:
    if found.outages is None or found.outages.is_empty():
        return
    click.echo("\nOutages, the latest first")
    wall = found.answer.clock.wall
    rows = [
        [
            row["node"],
            words.minute(wall(row["since"])),
            "still down" if row["lasts"] else words.minute(wall(row["until"])),
            row["reason"] or ("maintenance" if row["planned"] else None),
        ]
        for row in found.outages.reverse().head(_MOST_LISTED).to_dicts()
    ]
    terminal.print_table([["Node", "From", "To", "Reason"], *rows], unknown="")
    _print_rest(found.outages)


def _print_rest(rows: "pl.DataFrame") -> None:
    if rows.height > _MOST_LISTED:
        click.echo(f"and {rows.height - _MOST_LISTED:,} more; --json lists them all")
