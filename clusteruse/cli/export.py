import sys
from pathlib import Path
from typing import Any

import click

from clusteruse.cli.options import load, query_from, warn_of_losses, window_flags, with_settings
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.settings import Settings
from clusteruse.words import parse_span

_FORMATS = ("csv", "json", "parquet")
_MOST_BUCKETS = 5_000_000


@click.command("export", short_help="Write samples or means as CSV, JSON or Parquet.")
@with_settings
@window_flags
@click.option(
    "--every",
    default="raw",
    show_default=True,
    metavar="raw|5m|1h|1d|...",
    help="Samples, or mean, min and max over this step.",
)
@click.option(
    "--format", "kind", type=click.Choice(_FORMATS), help="[default: by FILE's ending, else csv]"
)
@click.option("-o", "--output", metavar="FILE", help="[default: standard output]")
def command(
    settings: Settings, every: str, kind: str | None, output: str | None, **flags: Any
) -> None:
    """Write a window's samples, or means of them, as CSV, JSON or Parquet."""
    from clusteruse.questions.usage import timeline_for
    from clusteruse.render.files import raw_table, resampled_table, write_table
    from clusteruse.timeline.resample import resample

    target = Path(output) if output and output != "-" else None
    ending = target.suffix[1:].lower() if target else ""
    kind = kind or (ending if ending in _FORMATS else "csv")
    if kind == "parquet" and target is None and sys.stdout.isatty():
        raise InputError("Parquet is not text; name a file with -o")
    step = None if every == "raw" else parse_span(every, "--every")
    dataset = load(settings)
    query = query_from(dataset, flags)
    has_samples = dataset.choose(query.cluster, query.queue) in dataset.sampled
    if step is None and query.source is None and has_samples:
        query = query.but(source="snapshots")  # so that a period counts back from a sample
    timeline = timeline_for(dataset, query)
    window = query.window_in(timeline)
    if step is None:
        if timeline.snapshots is None:
            raise InputError(
                "accounting has no samples; give a step, as --every 1h, or use `jobs --list`"
            )
        table = raw_table(timeline.snapshots, window)
    elif window.length / step > _MOST_BUCKETS:
        raise InputError(f"--every {every} would give over {_MOST_BUCKETS:,} rows")
    else:
        table = resampled_table(timeline, resample(timeline, window, step))
    if target is None:
        write_table(table, kind, sys.stdout.buffer)
    else:
        with output_file(target, dataset.files) as out:
            write_table(table, kind, out)
    warn_of_losses(dataset)
