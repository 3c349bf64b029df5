from typing import Any

import click

from clusteruse.cli.options import load, query_from, window_flags, with_settings
from clusteruse.errors import InputError
from clusteruse.settings import Settings
from clusteruse.words import printable


@click.command("check")
@with_settings
@window_flags
def command(settings: Settings, **flags: Any) -> int:
    """List each rejected, conflicting or doubtful line. Exits 1 if any was rejected.

    With a window, only the files that have a sample or a run in it, or none at all, are listed.
    """
    import polars as pl

    from clusteruse.questions.jobs import runaway_notes
    from clusteruse.questions.quality import balance, files_outside, is_balanced, kept_job_lines
    from clusteruse.questions.unassigned import unassigned

    dataset = load(settings)
    if not dataset.counts["lines"]:
        raise InputError(dataset.why_empty())
    listed = dataset.problems
    narrowed = flags["period"] != "all" or any(v for k, v in flags.items() if k != "period")
    if narrowed and not dataset.is_empty:
        listed = listed.filter(
            ~pl.col("file").is_in(files_outside(dataset, query_from(dataset, flags)))
        )
    for file, line, kind, reason, text in listed.iter_rows():
        shown = f": {text}" if kind == "rejected" and text and text not in reason else ""
        click.echo(printable(f"{file}:{line}: {kind}: {reason}{shown}"))
    for file, reason in dataset.skipped:
        click.echo(printable(f"{file}: skipped: {reason}"))
    for notice in runaway_notes(dataset.runs()) if dataset.accounted else []:
        click.echo(printable(notice))
    for remark in dataset.organization.remarks:
        click.echo(printable(remark))
    for line in unassigned(dataset):
        click.echo(printable(f"unassigned: {line}"))
    for note in kept_job_lines(dataset):
        click.echo(note, err=True)
    click.echo(("In all the logs, " if narrowed else "") + balance(dataset.counts))
    return int((listed["kind"] == "rejected").any() or not is_balanced(dataset))
