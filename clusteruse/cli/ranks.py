"""`clusteruse ranks`: run a recipe over the profiles of one training job."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from clusteruse.anonymize.files import file_names
from clusteruse.cli import warn
from clusteruse.cli.options import config_flag, json_flag, progress_bar
from clusteruse.errors import InputError
from clusteruse.render.terminal import print_columns, print_json
from clusteruse.settings import load_settings
from clusteruse.words import count, printable

if TYPE_CHECKING:
    import polars as pl

    from clusteruse.recipes import Job, Result

_OUTPUT = Path("cluster_analysis_output")
_MOST_ROWS, _WIDEST, _MOST_JOBS = 20, 48, 10
_SIZE = click.IntRange(1, 1_000_000)
# JSON leaves these as they are, and a terminal would obey them.
_CONTROLS = re.compile("[\x7f-\x9f]")


@click.command("ranks")
@click.argument("recipe", required=False)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--rank-list", default="all", metavar="LIST", help="As 0,2,8-15.  [default: all]")
@click.option("--step-id", "step", type=click.IntRange(-1), metavar="N", help="One step only.")
@click.option("--tp", type=_SIZE, metavar="N", help="Tensor parallel size.")
@click.option("--pp", type=_SIZE, metavar="N", help="Pipeline parallel size.")
@click.option("--dp", type=_SIZE, metavar="N", help="Data parallel size. Give all three or none.")
@click.option("--option", "options", multiple=True, metavar="NAME=VALUE", help="Of the recipe.")
@click.option("--export", type=click.Choice(["db", "csv", "notebook"]), help="Write the tables.")
@click.option("-o", "--output", metavar="DIR", help=f"For --export.  [default: ./{_OUTPUT}]")
@click.option("--dask", metavar="ADDRESS", help="Read the ranks on this Dask cluster.")
@config_flag
@json_flag
def command(
    recipe: str | None,
    paths: tuple[str, ...],
    rank_list: str,
    options: tuple[str, ...],
    export: str | None,
    output: str | None,
    config: str | None,
    as_json: bool,
    **choices: Any,
) -> None:
    """Run a recipe over a training job's per-rank profiles. Alone, list the recipes."""
    if recipe is None:
        _list_recipes(as_json)
        return
    from clusteruse.cli.ranks_export import check_outside, export_result
    from clusteruse.recipes import run_recipe
    from clusteruse.recipes.installed import load_recipe
    from clusteruse.recipes.ranklist import parse_rank_list

    if wrong := [option for option in options if "=" not in option]:
        raise InputError(f"--option {wrong[0]}: write NAME=VALUE")
    own = dict(option.split("=", 1) for option in options)
    ranks, file_name = parse_rank_list(rank_list), file_names(load_settings(config=config))
    folder, export = Path(output or _OUTPUT).expanduser(), export or ("db" if output else None)
    with redirect_stdout(sys.stderr):  # what a plug-in prints must not spoil the JSON
        load_recipe(recipe, own)
        job = _one_job(paths, file_name)
    if export:
        check_outside(folder, paths, job)
    with progress_bar("Reading ranks") as progress, redirect_stdout(sys.stderr):
        choices |= {"ranks": ranks, "progress": progress, "file_name": file_name}
        result = run_recipe(recipe, job, options=own, **choices)
    written = export_result(result, export, folder) if export else None
    if as_json:
        _print_json(result)
    elif written:
        click.echo(printable(f"Wrote {written}"))
    else:
        _print_tables(result)
    for note in result.notes:
        warn(note)


def _list_recipes(as_json: bool) -> None:
    from clusteruse.recipes import installed_recipes

    with redirect_stdout(sys.stderr):
        recipes = installed_recipes()
    working = [recipe for recipe in recipes if not recipe.fault]
    if as_json:
        listed = {r.name: {"summary": r.summary, "options": r.options} for r in working}
        print_json(msgspec.to_builtins(listed, enc_hook=str))
    else:
        rows = [["recipe", "what it gives", "options"]]
        for name, summary, options, _ in working:
            rows.append([name, summary, " ".join(f"{k}={v}" for k, v in options.items())])
        print_columns(rows)
    for recipe in recipes:
        if recipe.fault:
            warn(recipe.fault)


def _one_job(paths: tuple[str, ...], file_name: Callable[[str], str]) -> "Job":
    from clusteruse.recipes import find_jobs
    from clusteruse.recipes.ranklist import named

    if not paths or "" in paths:
        raise InputError("name the PATH of the job's profiles")
    roots = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    for root in roots:
        os.stat(root)  # a figure that silently lacks one of the paths would be a wrong one
    jobs = find_jobs(roots)
    if not jobs:
        raise InputError(f"no Ascend profile or Kineto trace can be read in {', '.join(paths)}")
    if len(jobs) == 1:
        return jobs[0]
    top = os.path.commonpath(roots)
    names = [f"{file_name(os.path.relpath(job.path, top))} ({named(job.ranks)})" for job in jobs]
    more = ", ..." * (len(jobs) > _MOST_JOBS)
    raise InputError(
        f"there are {len(jobs):,} jobs; name the folder or the files of one: "
        f"{', '.join(names[:_MOST_JOBS])}{more}"
    )


def _print_json(result: "Result") -> None:
    """A row to a line, straight from Polars: a thousand ranks can give a million rows."""
    from clusteruse.recipes.exports import plain

    click.echo("{", nl=False)
    for number, (name, table) in enumerate(result.tables.items()):
        click.echo(f"{',' * bool(number)}\n {json.dumps(name)}: [", nl=False)
        for piece, rows in enumerate(plain(table).iter_slices()):
            lines = rows.write_ndjson().rstrip("\n").replace("\n", ",\n  ")
            lines = _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", lines)
            click.echo(f"{',' * bool(piece)}\n  {lines}", nl=False)
        click.echo("]", nl=False)
    click.echo("\n}")


def _print_tables(result: "Result") -> None:
    from clusteruse.recipes.exports import for_csv

    for number, (name, table) in enumerate(result.tables.items()):
        shown = f", the first {_MOST_ROWS}; --json gives all" * (table.height > _MOST_ROWS)
        click.echo("\n" * bool(number) + f"{name}: {count(table.height, 'row')}{shown}")
        if table.height:
            print_columns(_cells(for_csv(table.head(_MOST_ROWS))), unknown="-")


def _cells(table: "pl.DataFrame") -> list[list[Any]]:
    def cell(value: Any) -> Any:
        if isinstance(value, float) and 0 < abs(value) < 0.05:
            return f"{value:.1e}"  # as a p-value, which must not read 0.0
        if isinstance(value, str) and len(value) > _WIDEST:
            return f"{value[: _WIDEST - 3]}..."
        return str(value) if isinstance(value, bool) else value

    return [table.columns, *([cell(value) for value in row] for row in table.iter_rows())]
