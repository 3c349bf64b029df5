"""Export a recipe's result: as SQLite, as tables ready for CSV, and as a notebook."""

import json
import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing

import polars as pl

from clusteruse.recipes.running import Result

DATABASE, NOTEBOOK = "cluster_analysis.db", "stats.ipynb"


def plain(table: pl.DataFrame) -> pl.DataFrame:
    """Cast a table to what JSON and SQLite hold: integers, finite floats, booleans and text."""

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        values = table[name]
        if dtype.is_float() or dtype.is_decimal():
            values = values.cast(pl.Float64)
            return values.set(~values.is_finite().fill_null(True), None)
        return values if dtype.is_integer() or dtype == pl.Boolean else values.cast(pl.String)

    return pl.DataFrame([column(name, dtype) for name, dtype in table.schema.items()])


def write_tables(connection: sqlite3.Connection, tables: Mapping[str, pl.DataFrame]) -> None:
    """Replace tables in one transaction. An empty one is only dropped, and others stay."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for name, table in tables.items():
            connection.execute(f"DROP TABLE IF EXISTS {_quoted(name)}")
            if table.is_empty():
                continue
            table = plain(table)
            columns = ", ".join(f"{_quoted(c)} {_affinity(t)}" for c, t in table.schema.items())
            connection.execute(f"CREATE TABLE {_quoted(name)} ({columns})")
            insert = f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' * table.width)})"
            connection.executemany(insert, table.iter_rows())


def database_bytes(tables: Mapping[str, pl.DataFrame]) -> bytes:
    with closing(sqlite3.connect(":memory:")) as connection:
        write_tables(connection, tables)
        return connection.serialize()


def for_csv(table: pl.DataFrame) -> pl.DataFrame:
    """Turn nanoseconds into microseconds, and rename them. `write_table` guards the cells."""
    columns = []
    for values in plain(table):
        name = values.name
        # `stdev` is cann_api_sum's, whose name does not tell its unit.
        is_time = name.endswith("Ns") or (name == "stdev" and "averageNs" in table.columns)
        if is_time and values.dtype.is_numeric():
            name, values = f"{name.removesuffix('Ns')}Us", (values / 1000).round(6)
        columns.append(values.alias(re.sub(r"(^|[;\t])(?=[\s\"]*[-+=@])", r"\1'", name)))
    return pl.DataFrame(columns)


def notebook(result: Result) -> bytes:
    """A notebook that reads the CSV files beside it. Profiles' text is only ever in literals."""
    intro = f"# {result.recipe}\n\nTimes are in microseconds. The cells need Polars."
    code = ["import polars as pl\n\npl.Config.set_tbl_rows(40)\ntables = {}"]
    if result.notes:
        notes = "".join(f"    {note!r},\n" for note in result.notes)
        code.append(f'notes = [\n{notes}]\nprint(*notes, sep="\\n")')
    code += [
        f'tables["{name}"] = pl.read_csv("{name}.csv", infer_schema_length=None)\ntables["{name}"]'
        for name, table in result.tables.items()
        if not table.is_empty()
    ]
    blank: dict[str, object] = {"cell_type": "code", "execution_count": None, "outputs": []}
    cells: list[dict[str, object]] = [{"cell_type": "markdown", "source": intro}]
    cells += [blank | {"source": source} for source in code]
    document = {
        "cells": [cell | {"id": f"cell-{n}", "metadata": {}} for n, cell in enumerate(cells)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, indent=1).encode()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _affinity(dtype: pl.DataType) -> str:
    return "TEXT" if dtype == pl.String else "REAL" if dtype.is_float() else "INTEGER"
