"""Tables and JSON for a terminal."""

import json
import sys
from datetime import datetime
from typing import Any

import click

from clusteruse.words import NOT_RECORDED, printable


def print_columns(rows: list[Any], unknown: str = NOT_RECORDED) -> None:
    """Columns that hold a number are set to the right."""
    encoding = sys.stdout.encoding or "utf-8"

    def shown(value: Any) -> str:
        if isinstance(value, datetime):
            return f"{value:%Y-%m-%d %H:%M}"
        if isinstance(value, int | float):
            return f"{value:,.1f}" if isinstance(value, float) else f"{value:,}"
        text = unknown if value is None else printable(value)
        # What the locale lacks is spelled out here already, so that the columns line up.
        return text.encode(encoding, "backslashreplace").decode(encoding)

    columns = []
    for values in zip(*rows, strict=True):
        cells = [shown(value) for value in values]
        numeric = any(isinstance(value, int | float) for value in values)
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    click.echo("\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True)))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=1))


def minute(time: str) -> str:
    """A time from the JSON, as a table shows it."""
    return time[:16].replace("T", " ")
