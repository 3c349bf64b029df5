"""`clusteruse ranks --export`: files that are whole or absent, and never among the inputs."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from clusteruse.cli.saving import output_file
from clusteruse.collect.stopping import stop_on_signals, stop_postponed
from clusteruse.errors import InputError
from clusteruse.recipes import Job, Result
from clusteruse.recipes.exports import (
    DATABASE,
    NOTEBOOK,
    database_bytes,
    for_csv,
    notebook,
    write_tables,
)


def check_outside(folder: Path, paths: tuple[str, ...], job: Job) -> None:
    inputs = {Path(path).expanduser().resolve() for path in paths}
    inputs |= {Path(source.path).resolve() for source in job.sources}
    target = folder.resolve()
    if inputs & {target, *target.parents}:
        raise InputError(f"{folder} is inside the input, which is never written to; use -o DIR")


def export_result(result: Result, kind: str, folder: Path) -> Path:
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


def _write_database(result: Result, target: Path) -> None:
    if not target.exists():
        with output_file(target) as out:
            out.write(database_bytes(result.tables))
        return
    with closing(sqlite3.connect(target.absolute(), timeout=2)) as connection:
        write_tables(connection, result.tables)


def _write_folder(result: Result, target: Path, with_notebook: bool) -> None:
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
