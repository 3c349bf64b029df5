import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from clusteruse.cli import options, warn
from clusteruse.cli.saving import output_file
from clusteruse.errors import InputError
from clusteruse.render import terminal
from clusteruse.settings import Settings

_FORMATS = ("csv", "json", "parquet", "xlsx")
_MOST_PRINTED = 20_000  # rows of a table


@click.command("query", short_help="Print any figure of the jobs, by any dimension.")
@options.with_settings
@click.option("--metric", multiple=True, metavar="M,...", help="[default: core_hours,jobs]")
@click.option("--by", multiple=True, metavar="D,...", help="Up to three groupings.")
@click.option("--where", multiple=True, metavar="D=V,...", help="A filter; 'D!=V' leaves out.")
@click.option("--top", type=int, metavar="N", help="Only the groups with most of the first metric.")
@options.period_flags
@click.option("--cluster", "which", metavar="NAME", help="Which, or `all` for them together.")
@options.json_flag
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, not a table.")
@click.option("-o", "--output", metavar="FILE", help="Write .csv, .json, .parquet or .xlsx.")
@click.option("--fields", "lists_fields", is_flag=True, help="List the metrics and dimensions.")
def command(
    settings: Settings,
    metric: tuple[str, ...],
    by: tuple[str, ...],
    where: tuple[str, ...],
    which: str | None,
    as_json: bool,
    as_csv: bool,
    output: str | None,
    lists_fields: bool,
    **flags: Any,
) -> None:
    """Print any figure of the jobs, by any dimension. Hours include running jobs.

    \b
    clusteruse query logs --metric node_hours --by qos --month 2026-01
    clusteruse query logs --metric wait_p95_s --by gpu_type,month --where queue=gpu
    """
    from clusteruse.query import Query
    from clusteruse.questions import explore, spelling
    from clusteruse.render.documents import query_json
    from clusteruse.render.files import write_table

    if lists_fields:
        return _print_fields(settings, as_json)
    target = None if output in (None, "-") else Path(output)
    kind = _format(as_json, as_csv, target)
    query = spelling.question(metric, by, *spelling.read_filters(where), Query(which, **flags))
    datasets = [options.load(each) for each in explore.settings_for(settings, query)]
    answer = explore.ask(datasets, query)
    read = [file for dataset in datasets for file in dataset.files]
    with output_file(target, read) if target else nullcontext(sys.stdout.buffer) as out:
        if kind == "json":
            out.write(query_json(datasets, answer).encode())
        elif kind == "xlsx":
            from clusteruse.render.workbook import write_workbook

            write_workbook(answer, spelling.written_filters(query), out)
        elif kind:
            write_table(answer.frame, kind, out)
        else:
            terminal.print_heading(", ".join(["Jobs", *spelling.written_filters(query)]), answer)
            named = len(answer.fields if metric else query.by)
            terminal.print_table(answer.texts(_MOST_PRINTED), keep=named)
            if answer.frame.height > _MOST_PRINTED:
                warn(f"a table stops at {_MOST_PRINTED:,} rows; for all, use --csv or -o FILE")
    for note in answer.notes:
        warn(note)
    return None


def _format(as_json: bool, as_csv: bool, target: Path | None) -> str | None:
    """None for a table."""
    ending = target.suffix[1:].lower() if target else None
    asked = {"json" if as_json else None, "csv" if as_csv else None} - {None}
    if len(asked) > 1:
        raise InputError("--json cannot be combined with --csv")
    if ending in _FORMATS and asked - {ending}:
        raise InputError(f"--{asked.pop()} cannot be written to a .{ending} file")
    if target and ending not in _FORMATS and not asked:
        raise InputError(f"-o {target}: the name must end in .{', .'.join(_FORMATS)}")
    return asked.pop() if asked else ending


def _print_fields(settings: Settings, as_json: bool) -> None:
    from clusteruse.render.documents import fields_document

    # Slurm's tree of accounts is among the logs.
    own = [each for each in settings.each_store if each.logs or each.organization.paths]
    document = fields_document([options.load(each) for each in own])
    if as_json:
        return terminal.print_json(document)
    for (title, fields), flags in zip(
        document.items(), ("--metric", "--by and --where"), strict=True
    ):
        click.echo(f"{title.capitalize()}, for {flags}:")
        formatter = click.HelpFormatter()
        with formatter.indentation():
            formatter.write_dl([(each["key"], each["help"].replace("`", "")) for each in fields])
        click.echo(formatter.getvalue())
    return None
