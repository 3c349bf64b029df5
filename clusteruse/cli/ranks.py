"""`clusteruse ranks`: run a recipe over the profiles of one training job."""

import json
import re
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from clusteruse.cli import warn
from clusteruse.cli.options import config_flag, json_flag, progress_bar
from clusteruse.collect.stopping import stop_on_signals, stop_postponed
from clusteruse.errors import InputError
from clusteruse.render.terminal import print_columns, print_json, print_table
from clusteruse.settings import load_settings
from clusteruse.words import count, printable

if TYPE_CHECKING:
    import polars as pl

    from clusteruse.recipes import Result

_OUTPUT = Path("cluster_analysis_output")
_MOST_ROWS, _WIDEST = 20, 48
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
    from clusteruse.dataset import Dataset
    from clusteruse.recipes.ranklist import parse_rank_list
    from clusteruse.recipes.recipe import load_recipe

    if wrong := [option for option in options if "=" not in option]:
        raise InputError(f"--option {wrong[0]}: write NAME=VALUE")
    own, ranks = dict(option.split("=", 1) for option in options), parse_rank_list(rank_list)
    profiles = Dataset.of_profiles(load_settings(paths, config=config)).profiles
    folder, export = Path(output or _OUTPUT).expanduser(), export or ("db" if output else None)
    with redirect_stdout(sys.stderr):  # what a plug-in prints must not spoil the JSON
        load_recipe(recipe, own)
    if not paths or "" in paths:
        raise InputError("name the PATH of the job's profiles")
    job = profiles.only_rank_job()
    if export and profiles.is_input(folder, job):
        raise InputError(f"{folder} is inside the input, which is never written to; use -o DIR")
    with progress_bar("Reading ranks") as progress, redirect_stdout(sys.stderr):
        result = profiles.run_recipes({recipe: own}, job, progress, ranks=ranks, **choices)[recipe]
    if result.fault:
        raise InputError(result.fault)
    written = _export(result, export, folder) if export else None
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


def _print_json(result: "Result") -> None:
    """Print a row to a line, straight from Polars: a thousand ranks can give a million rows."""
    from clusteruse.recipes.exports import plain

    click.echo("{", nl=False)
    for number, (name, table) in enumerate(result.tables.items()):
        click.echo(f"{',' * bool(number)}\n {json.dumps(name)}: [", nl=False)
        for piece, rows in enumerate(plain(table).iter_slices()):
            lines = rows.write_ndjson().rstrip("\n").replace("\n", ",\n  ")
            lines = _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", lines)
            click.echo(f"{',' * bool(piece)}\n  {lines}", nl=False)
        click.echo("]", nl=False)
    click.echo("\n}")


def _print_tables(result: "Result") -> None:
    from clusteruse.recipes.exports import for_csv

    for number, (name, table) in enumerate(result.tables.items()):
        shown = f", the first {_MOST_ROWS}; --json gives all" * (table.height > _MOST_ROWS)
        click.echo("\n" * bool(number) + f"{name}: {count(table.height, 'row')}{shown}")
        if table.height:
            print_table(_cells(for_csv(table.head(_MOST_ROWS))), unknown="-")


def _cells(table: "pl.DataFrame") -> list[list[Any]]:
    def cell(value: Any) -> Any:
        if isinstance(value, float) and 0 < abs(value) < 0.05:
            return f"{value:.1e}"  # as a p-value, which must not read 0.0
        if isinstance(value, str) and len(value) > _WIDEST:
            return f"{value[: _WIDEST - 3]}..."
        return str(value) if isinstance(value, bool) else value

    return [table.columns, *([cell(value) for value in row] for row in table.iter_rows())]


def _export(result: "Result", kind: str, folder: Path) -> Path:
    """Write a result's files, each of which is whole or absent."""
    import sqlite3

    from clusteruse.recipes.exports import DATABASE

    target = folder / (DATABASE if kind == "db" else result.recipe)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if kind == "db":
            _write_database(result, target)
        else:
            with stop_on_signals():
                _write_folder(result, target, with_notebook=kind == "notebook")
    except (OSError, OverflowError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot write {target}: {reason}") from error
    return target


def _write_database(result: "Result", target: Path) -> None:
    import sqlite3

    from clusteruse.cli.saving import output_file
    from clusteruse.recipes.exports import database_bytes, write_tables

    if not target.exists():
        with output_file(target) as out:
            out.write(database_bytes(result.tables))
        return
    with closing(sqlite3.connect(target.absolute(), timeout=2)) as connection:
        write_tables(connection, result.tables)


def _write_folder(result: "Result", target: Path, with_notebook: bool) -> None:
    import tempfile

    from clusteruse.recipes.exports import NOTEBOOK, for_csv, notebook
    from clusteruse.render.files import write_table

    with tempfile.TemporaryDirectory(prefix=".part-", dir=target.parent) as scratch:
        for name, table in result.tables.items():
            if not table.is_empty():
                with Path(scratch, f"{name}.csv").open("wb") as out:
                    write_table(for_csv(table), "csv", out)
        if with_notebook:
            Path(scratch, NOTEBOOK).write_bytes(notebook(result))
        with stop_postponed():  # or the folder would mix two runs
            target.mkdir(exist_ok=True)
            for name, table in result.tables.items():
                if table.is_empty():  # or an earlier run's rows would pass for this one's
                    (target / f"{name}.csv").unlink(missing_ok=True)
            for file in Path(scratch).iterdir():
                file.replace(target / file.name)
