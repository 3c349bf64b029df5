from typing import Any

import click

from clusteruse.cli import printable
from clusteruse.cli.options import load, select, window_flags, with_settings
from clusteruse.errors import InputError
from clusteruse.settings import Settings


@click.command("check")
@with_settings
@window_flags
def command(settings: Settings, **flags: Any) -> int:
    """List each rejected, conflicting or doubtful line. Exits 1 if any was rejected.

    With a window, only the files that have a sample in it, or none at all, are listed.
    """
    import polars as pl

    from clusteruse.analysis.quality import accounting

    dataset = load(settings)
    snapshots = dataset.snapshots
    if not snapshots.counts["lines"]:
        raise InputError(dataset.why_empty())
    listed = snapshots.problems
    narrowed = flags["period"] != "all" or any(v for k, v in flags.items() if k != "period")
    if narrowed and not dataset.is_empty:
        _, series, window = select(dataset, **flags)
        inside, anywhere = (
            snapshots.files.gather(samples["file"].unique()).implode()
            for samples in (window.samples(series), snapshots.samples)
        )
        listed = listed.filter(pl.col("file").is_in(inside) | ~pl.col("file").is_in(anywhere))
    for file, line, kind, reason, text in listed.iter_rows():
        shown = f": {text}" if kind == "rejected" and text and text not in reason else ""
        click.echo(printable(f"{file}:{line}: {kind}: {reason}{shown}"))
    for file, reason in dataset.skipped:
        click.echo(printable(f"{file}: skipped: {reason}"))
    click.echo(("In all the logs, " if narrowed else "") + accounting(dataset))
    return int((listed["kind"] == "rejected").any())
