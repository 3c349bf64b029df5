from typing import Any

import click

from clusteruse.cli.options import View, load, select, window_flags, with_settings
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

    from clusteruse.questions.quality import balance, is_balanced, kept_job_lines, runaways

    dataset = load(settings)
    if not dataset.counts["lines"]:
        raise InputError(dataset.why_empty())
    listed = dataset.problems
    narrowed = flags["period"] != "all" or any(v for k, v in flags.items() if k != "period")
    if narrowed and not dataset.is_empty:
        listed = listed.filter(~pl.col("file").is_in(_files_outside(select(dataset, **flags))))
    for file, line, kind, reason, text in listed.iter_rows():
        shown = f": {text}" if kind == "rejected" and text and text not in reason else ""
        click.echo(printable(f"{file}:{line}: {kind}: {reason}{shown}"))
    for file, reason in dataset.skipped:
        click.echo(printable(f"{file}: skipped: {reason}"))
    for notice in runaways(dataset):
        click.echo(printable(notice))
    for note in kept_job_lines(dataset):
        click.echo(note, err=True)
    click.echo(("In all the logs, " if narrowed else "") + balance(dataset.counts))
    return int((listed["kind"] == "rejected").any() or not is_balanced(dataset))


def _files_outside(view: View) -> set[str]:
    """Those that have rows, but none in the window."""
    from clusteruse.questions.series import Series
    from clusteruse.questions.sources import job_clusters, runs_of

    dataset, series, window = view
    samples, outside = dataset.snapshots.samples.lazy(), set()
    inside = window.samples(series).lazy() if isinstance(series, Series) else samples.clear()
    kinds = [(dataset.snapshots.files, samples, inside)]
    if dataset.jobs and series.name.cluster in job_clusters(dataset):
        runs = runs_of(dataset, series.name.cluster).within(window)
        kinds.append((dataset.jobs.files, dataset.jobs.runs, runs))
    for names, *frames in kinds:
        anywhere, within = (set(f.select("file").unique().collect()["file"]) for f in frames)
        outside |= {names[file] for file in anywhere - within}
    return outside
