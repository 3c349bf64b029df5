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

_NOTHING = (None, NOT_RECORDED)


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


def print_table(rows: Iterable[Iterable[Any]], unknown: str = NOT_RECORDED, keep: int = 1) -> None:
    """A heading and its rows. Past the first `keep`, a column with nothing recorded is left out."""
    columns = zip(*rows, strict=True)
    known = (
        column
        for place, column in enumerate(columns)
        if place < keep or not column[1:] or any(cell not in _NOTHING for cell in column[1:])
    )
    print_columns(zip(*known, strict=True), unknown)


def print_heading(title: str, answer: "Answer") -> None:
    click.echo(printable(f"{title}: {answer.span} ({answer.clock.label})") + "\n")


def print_prose(text: str, *, apart: bool = False) -> None:
    """On one line, so that it can be pasted."""
    click.echo("\n" * apart + printable(text))


def print_groups(answer: "Answer", keys: Iterable[str]) -> None:
    """A row for each group, with these of its metrics."""
    declared = {each.key: each for each in answer.fields}
    fields = [declared[key] for key in (*answer.dimensions, *keys)]
    rows = answer.frame.iter_rows(named=True)
    cells = ([each.text(row[each.key]) for each in fields] for row in rows)
    print_table([[each.label for each in fields], *cells])


def print_total(answer: "Answer", keys: Iterable[str]) -> None:
    """Those of these totals that are recorded."""
    known = (key for key in keys if answer.total[key] is not None)
    print_columns([answer.metrics[key].label, answer.text(key)] for key in known)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1))


def minute(time: str) -> str:
    """A time from the JSON, as a table shows it."""
    return time[:16].replace("T", " ")
