"""An answer as an Excel workbook: its rows on one sheet, and what they are of on another."""

import io
from collections.abc import Sequence
from typing import IO, Any

import polars as pl
from xlsxwriter import Workbook

from clusteruse import words
from clusteruse.fields import Dimension, Field, Metric, Unit
from clusteruse.query import Answer

_WHOLE = (Unit.JOBS, Unit.COUNT)
_WIDTHS = (10, 60)  # in characters


def write_workbook(answer: Answer, filters: Sequence[str], out: IO[bytes]) -> None:
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        sheet = book.add_worksheet("Answer")
        declared = {each.key: each for each in answer.fields}
        for place, key in enumerate(answer.frame.columns):
            field = declared.get(key) or Dimension(key, key, pl.col(key))  # real names
            values = answer.frame[field.key].to_list()
            longest = max(
                len(field.key) + 3, *(len(field.text(v)) + 2 for v in values[:1000]), _WIDTHS[0]
            )
            look = book.add_format({"num_format": _layout(field)})
            sheet.set_column(place, place, min(longest, _WIDTHS[1]), look)
            sheet.write_string(0, place, field.key, bold)
            for row, value in enumerate(values, 1):
                _write(sheet, row, place, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, answer.frame.height, answer.frame.width - 1)

        about = book.add_worksheet("About")
        about.set_column(0, 0, 28, bold)
        about.set_column(1, 1, 40, book.add_format({"align": "left"}))
        facts: list[tuple[Any, ...]] = [("Window", f"{answer.span} ({answer.clock.label})")]
        facts += [("Filter", each) for each in filters]
        facts += [(f"Total {k}", answer.total[k], m.help) for k, m in answer.metrics.items()]
        facts += [("Note", words.printable(note)) for note in answer.notes]
        for row, cells in enumerate(facts):
            for place, value in enumerate(cells):
                _write(about, row, place, value)
    out.write(content.getbuffer())


def _layout(field: Field) -> str:
    if not isinstance(field, Metric):
        return "@"  # text, even once a reader has edited the cell
    return "#,##0" if field.unit in _WHOLE else "#,##0.00"


def _write(sheet: Any, row: int, column: int, value: str | float | None) -> None:
    """Never `write`, which makes formulas and links of text."""
    if isinstance(value, str) and value.startswith("<r>"):  # which would be copied in as XML
        sheet.write_rich_string(row, column, value[:1], value[1:2], value[2:])
    elif isinstance(value, str):
        sheet.write_string(row, column, value)
    elif value is not None:
        sheet.write_number(row, column, value)
