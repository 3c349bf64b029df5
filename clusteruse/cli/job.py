from typing import TYPE_CHECKING

import click

from clusteruse import words
from clusteruse.cli import options
from clusteruse.render import terminal
from clusteruse.settings import Settings
from clusteruse.words import Figure

if TYPE_CHECKING:
    from clusteruse.questions.job.explain import Job

_MOST_LISTED = 20
_PARTS = ("id", "state", "exit_code", "start", "end", "hosts")


@click.command("job")
@click.argument("id")
@options.with_settings
@click.option("--cluster", metavar="NAME", help="Which, if several have a job with that id.")
@options.json_flag
def command(settings: Settings, id: str, cluster: str | None, as_json: bool) -> None:
    """Explain one job: its wait, its use, its nodes, and what to ask for next time.

    ID is as any scheduler writes it: 123, 123_4, '123[4].server' or 123.4.
    """
    from clusteruse.questions.job.explain import explain
    from clusteruse.questions.job.ticket import sentences
    from clusteruse.render.helpdesk import job_document

    dataset = options.load(settings)
    job = explain(dataset, id, cluster)
    if as_json:
        terminal.print_json(job_document(job))
    else:
        for sentence in sentences(job):
            terminal.print_prose(sentence)
        _print_run(job)
        _print_context(job)
        _print_source(job)
    options.warn_of_losses(dataset)


def _print_run(job: "Job") -> None:
    run, metrics = job.run, job.figures.metrics
    figures = {
        metrics[key].label: metrics[key].text(run[key]).strip() for key in job.recorded_figures
    }
    click.echo()
    terminal.print_columns((job.facts | figures).items())
    rows = [
        [label, given, used, None if share is None else Figure(words.percent(share))]
        for label, given, used, share in job.resources
    ]
    if rows:
        click.echo()
        labels = ["", "Allocated" if run["start"] else "Asked for", "Used", "Efficiency"]
        terminal.print_table([labels, *rows], unknown="")
    if job.table.height > 1:
        click.echo()
        parts = job.table.head(_MOST_LISTED).select(_PARTS).iter_rows()
        terminal.print_table([_PARTS, *parts], unknown="-")
        if (more := job.table.height - _MOST_LISTED) > 0:
            click.echo(f"and {more:,} more; --json lists them all")


def _print_context(job: "Job") -> None:
    if job.wait and job.wait.is_notable:
        if (ran := job.wait.ran) and ran.frame.height:
            click.echo("\nWhat ran in its queue while it waited")
            terminal.print_groups(ran, ran.metrics)
        if (events := job.wait.events) is not None and events.height:
            click.echo("\nOutages and reservations while it waited")
            rows = [
                [kind, job.clock.wall(since), until and job.clock.wall(until), hosts, reason]
                for kind, since, until, hosts, _, reason in events.head(_MOST_LISTED).rows()
            ]
            terminal.print_table([["Kind", "From", "To", "Nodes", "Reason"], *rows], unknown="")
    if job.gpus is not None:
        click.echo()
        rows = [
            [node, gpu, model, *(Figure(f"{each:.0f}%") for each in (mean, peak)), readings]
            for node, gpu, model, mean, peak, _, readings, _ in job.gpus.head(_MOST_LISTED).rows()
        ]
        terminal.print_table([["Node", "GPU", "Model", "Mean load", "Peak", "Readings"], *rows])


def _print_source(job: "Job") -> None:
    listed = job.table.row(job.place, named=True)
    terminal.print_prose(f"{listed['file']}:{listed['line']}", apart=True)
    for line in (job.source or "").splitlines():
        terminal.print_prose(line)
