import sys
from typing import Any

import click

from clusteruse.cli import options
from clusteruse.errors import InputError
from clusteruse.render import terminal
from clusteruse.settings import Settings

_LISTED = ("id", "user", "account", "queue", "state", "start", "end", "cores", "core_hours", "name")
_BESIDE_HOURS = ("running_core_hours", "cpu_efficiency_percent", "memory_efficiency_percent")


@click.command("jobs", cls=options.WithDimensions)
@options.with_settings
@options.time_flags
@click.option("--by", metavar="D", help="Give the figures for each user, account or the like.")
@click.option("--list", "as_list", is_flag=True, help="One row for each run.")
@options.json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
def command(
    settings: Settings, by: str | None, as_list: bool, as_json: bool, as_csv: bool, **flags: Any
) -> None:
    """Print who used the cluster, from job accounting.

    The hours are those of finished jobs. Those of running jobs stand beside them.
    """
    from clusteruse.fields import MEASURES, job_metrics
    from clusteruse.questions import job_list, jobs, spelling
    from clusteruse.questions.quality import balance
    from clusteruse.render.documents import jobs_document
    from clusteruse.render.files import answer_table, write_parts, write_table

    if as_json and as_csv:
        raise InputError("--json cannot be combined with --csv")
    if as_list and by:
        raise InputError("--list cannot be combined with --by")
    dataset = options.load(settings)
    query = options.query_from(dataset, flags).but(by=(by,) if by else (), running=False)
    spelling.check_dimensions(query, dataset.dimensions)
    runs = jobs.runs_for(dataset, query)
    if as_list:
        tables = job_list.in_parts(runs, query.window_in(runs))
        if as_json or as_csv:
            write_parts(tables, "json" if as_json else "csv", sys.stdout.buffer)
        else:
            rows = (row for table in tables for row in table.select(_LISTED).iter_rows())
            terminal.print_table([_LISTED, *rows], unknown="-")
    elif as_csv:
        write_table(answer_table(jobs.ask_runs(runs, query)), "csv", sys.stdout.buffer)
    elif as_json:
        terminal.print_json(jobs_document(runs, jobs.ask_runs(runs, query)))
    else:
        answer = jobs.ask_runs(runs, query)
        terminal.print_heading("Finished jobs", answer)
        if by:
            keys = ["jobs", *(each.key for each in MEASURES.values()), *_BESIDE_HOURS]
            terminal.print_groups(answer, jobs.offered(runs, keys))
            click.echo()
        terminal.print_total(
            answer, jobs.offered(runs, (*job_metrics("use"), *job_metrics("efficiency")))
        )
        click.echo(f"\n{balance(runs.jobs.counts)}")
    options.warn_of_losses(dataset, *jobs.notes_on(dataset, runs))
