"""Tables and JSON for a terminal."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from clusteruse import words
from clusteruse.words import NOT_RECORDED, Figure, printable

if TYPE_CHECKING:
    from clusteruse.query import Answer


def print_columns(rows: Iterable[Iterable[Any]], unknown: str = NOT_RECORDED) -> None:
    """Columns that hold a number are set to the right."""
    from tabulate import tabulate

    encoding = sys.stdout.encoding or "utf-8"

    def shown(value: Any) -> str:
        if isinstance(value, datetime):
            return words.minute(value)
        if isinstance(value, int | float):
            return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}"
        text = unknown if value is None else printable(value)
        # What the locale lacks is spelled out here already, so that the columns line up.
        return text.encode(encoding, "backslashreplace").decode(encoding)

    table = [list(row) for row in rows]
    columns, numeric = zip(*table, strict=True), int | float | Figure
    sides = ["right" if any(isinstance(v, numeric) for v in c) else "left" for c in columns]
    cells = [[shown(value) for value in row] for row in table]
    click.echo(tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True))


def print_heading(title: str, answer: "Answer") -> None:
    click.echo(printable(f"{title}: {answer.span} ({answer.clock.label})") + "\n")


def print_groups(answer: "Answer", keys: Iterable[str]) -> None:
    """A row for each group, with these of its metrics."""
    declared = {each.key: each for each in answer.fields}
    fields = [declared[key] for key in (*answer.dimensions, *keys)]
    rows = answer.frame.iter_rows(named=True)
    cells = ([each.text(row[each.key]) for each in fields] for row in rows)
    print_columns([[each.label for each in fields], *cells])


def print_total(answer: "Answer", keys: Iterable[str]) -> None:
    print_columns([answer.metrics[key].label, answer.text(key)] for key in keys)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1))


def minute(time: str) -> str:
    """A time from the JSON, as a table shows it."""
    return time[:16].replace("T", " ")
