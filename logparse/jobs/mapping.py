"""The `[fields]` setting: a site's own PBS keys or columns, in place of the usual ones.

A reader puts the text of each in a column such as `own.qos`.
"""

import polars as pl

from logparse.jobs import field_values
from logparse.jobs.records import OWN, SCHEMA
from logparse.lines import LineBatch

Fields = tuple[tuple[str, str], ...]  # each field, and the site's key or column for it


def _mapped(rows: pl.DataFrame) -> dict[str, str]:
    """The columns that hold a site's values, and the field of each."""
    names = (name for name in rows.columns if name.startswith(OWN))
    return {name: name.removeprefix(OWN) for name in names if rows[name].dtype != pl.Boolean}


def typed(rows: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    return field_values.typed(rows, lines, _mapped(rows))


def preferred(rows: pl.DataFrame) -> pl.DataFrame:
    """Put the typed values first. A record that has none keeps what its format gave it."""
    return rows.with_columns(
        pl.coalesce(name, pl.col(f"^{field}$").cast(SCHEMA[field])).alias(field)
        for name, field in _mapped(rows).items()
    )
