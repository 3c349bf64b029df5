import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from clusteruse.cli import options
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.settings import Settings


@click.command("report", cls=options.WithDimensions)
@options.with_settings
@options.window_flags
@click.option("-o", "--output", required=True, metavar="FILE", help="- for standard output.")
def command(settings: Settings, output: str, **flags: Any) -> None:
    """Write a report as one HTML file.

    With no month and no window, it is for the last whole month in the logs. With a filter, it is
    about those jobs alone.
    """
    from clusteruse.questions import usage
    from clusteruse.render.report import render_report
    from clusteruse.render.report.facts import last_whole_month
    from clusteruse.windows import extent

    given = click.get_current_context().get_parameter_source("period") != ParameterSource.DEFAULT
    has_window = given or flags["start"] or flags["end"]
    if flags["month"] is not None and has_window:
        raise InputError("--month cannot be combined with --period, --from or --to")
    if not output or output.lower().endswith(".pdf"):
        raise InputError("-o must name an HTML file; for a PDF, print that from a browser")
    dataset = options.load(settings)
    query = options.query_from(dataset, flags)
    if query.queue and dataset.accounted and not any(name.queue for name in dataset.sampled):
        query = query.but(queue=None, where={**query.where, "queue": query.queue.split(",")})
    timeline = usage.timeline_for(dataset, query)
    if query.month is not None:
        query = query.but(window=query.window_in(timeline))
    elif not has_window:
        query = query.but(window=last_whole_month(usage.timeline_for(dataset, query.but(where={}))))
    page = render_report(dataset, query).encode()
    if output == "-":
        sys.stdout.buffer.write(page)
    else:
        with output_file(Path(output), dataset.files) as out:
            out.write(page)
    answer = usage.ask_timeline(timeline, query.but(metrics=("core_hours",)))
    empty = [f"nothing in that window; {extent(timeline)}"] * (answer.total["first"] is None)
    options.warn_of_losses(dataset, *empty, *answer.notes)
