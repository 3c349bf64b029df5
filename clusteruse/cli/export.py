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
    from clusteruse.render.files import export_table, write_table

    target = Path(output) if output and output != "-" else None
    ending = target.suffix[1:].lower() if target else ""
    kind = kind or (ending if ending in _FORMATS else "csv")
    if kind == "parquet" and target is None and sys.stdout.isatty():
        raise InputError("Parquet is not text; name a file with -o")
    step = None if every == "raw" else parse_span(every, "--every")
    dataset = load(settings)
    table = export_table(dataset, query_from(dataset, flags), step)
    if target is None:
        write_table(table, kind, sys.stdout.buffer)
    else:
        with output_file(target, dataset.files) as out:
            write_table(table, kind, out)
    warn_of_losses(dataset)
