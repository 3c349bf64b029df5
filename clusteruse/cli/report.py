import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from clusteruse.cli import warn
from clusteruse.cli.options import load, select, warn_of_losses, window_flags, with_settings
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.settings import Settings


@click.command("report")
@with_settings
@click.option("--month", metavar="YYYY-MM", help="A calendar month, in place of a window.")
@window_flags
@click.option("-o", "--output", required=True, metavar="FILE", help="- for standard output.")
def command(settings: Settings, month: str | None, output: str, **flags: Any) -> None:
    """Write a report as one HTML file.

    With no month and no window, it is for the last whole month in the logs.
    """
    from clusteruse.questions.figures import figures
    from clusteruse.questions.quality import caveats
    from clusteruse.render.report.periods import last_whole_month, month_window
    from clusteruse.render.report.render import render_report
    from clusteruse.windows import extent

    given = click.get_current_context().get_parameter_source("period") != ParameterSource.DEFAULT
    has_window = given or flags["start"] or flags["end"]
    if month is not None and has_window:
        raise InputError("--month cannot be combined with --period, --from or --to")
    if not output or output.lower().endswith(".pdf"):
        raise InputError("-o must name an HTML file; for a PDF, print that from a browser")
    dataset, series, window = select(load(settings), **flags)
    if month is not None:
        window = month_window(month, series.clock)
    elif not has_window:
        window = last_whole_month(series)
    page = render_report(dataset, series, window).encode()
    if output == "-":
        sys.stdout.buffer.write(page)
    else:
        with output_file(Path(output), dataset.files) as out:
            out.write(page)
    if figures(series, window, ["cpu_used"]).first is None:
        warn(f"nothing in that window; {extent(series)}")
    warn_of_losses(dataset)
    for caveat in caveats(series, window):
        warn(caveat)
