"""Excel workbooks: of an answer, and of a month's charges."""

import io
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import polars as pl
from xlsxwriter import Workbook

from clusteruse import words
from clusteruse.fields import Dimension, Field, Metric, Unit
from clusteruse.query import Answer
from clusteruse.render.files import with_text_times

if TYPE_CHECKING:
    from clusteruse.questions.charges import Bill
    from clusteruse.render.statements import Record

_MOST_UNPRICED = 10_000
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

        facts: list[tuple[Any, ...]] = [("Window", f"{answer.span} ({answer.clock.label})")]
        facts += [("Filter", each) for each in filters]
        facts += [(f"Total {k}", answer.total[k], m.help) for k, m in answer.metrics.items()]
        facts += [("Note", words.printable(note)) for note in answer.notes]
        _about(book, facts)
    out.write(content.getbuffer())


def write_bill(bill: "Bill", out: IO[bytes], revised: Sequence["Record"] = ()) -> None:
    """The workbook for a finance office. The same bill gives the same bytes."""
    from clusteruse.questions.allocations import table_of

    charging, total = bill.charging, bill.total
    money = "#,##0" + ("." + "0" * charging.decimals) * bool(charging.decimals)
    layouts = dict.fromkeys(("billed", "earlier_billed", "difference"), money)
    layouts |= dict.fromkeys(("price", "qos_factor"), "General")
    figures = ("runs", *bill.hours, "billed")
    changes = [
        (r.account, r.revision, r.earlier_billed, r.billed, " ".join(r.changes)) for r in revised
    ]
    schema = {"account": pl.String, "revision": pl.Int64, "earlier_billed": pl.Float64}
    schema |= {"billed": pl.Float64, "changes": pl.String}
    difference = pl.col("billed").fill_null(0) - pl.col("earlier_billed").fill_null(0)
    sheets = {
        "Accounts": bill.accounts.select(pl.selectors.string(), *figures, "unpriced_runs"),
        "Users": bill.users.select(pl.selectors.string(), *figures),
        "Rates applied": bill.lines.drop("charge"),
        "Balances": table_of(bill.balances).drop("place"),
        "Unpriced": with_text_times(bill.unpriced(_MOST_UNPRICED), " "),
        "Changes": pl.DataFrame(changes, schema, orient="row").insert_column(
            4, difference.alias("difference")
        ),
    }
    facts: list[tuple[Any, ...]] = [("Month", f"{bill.month} ({bill.clock.label})")]
    facts += [("Cluster", name) for name in bill.clusters]
    facts += [
        ("Unit", charging.unit),
        ("Total billed", total["billed"], "The sum of the statements, each rounded by itself."),
        ("Total before rounding", total["charge"] and round(total["charge"], 6)),
    ]
    notes = [*bill.notes] or ["The job records span the whole month, and every run is priced."]
    if total["unpriced_runs"] > _MOST_UNPRICED:
        notes.append(f"The sheet Unpriced has the largest {_MOST_UNPRICED:,} of those runs.")
    facts += [("Note", words.printable(note)) for note in notes]
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": bill.window.start})  # or it would be the present
        for name, table in sheets.items():
            if table.height or name == "Accounts":
                _table(book, name, table, layouts)
        _about(book, facts)
    out.write(content.getbuffer())


def _table(book: Any, name: str, table: pl.DataFrame, layouts: Mapping[str, str]) -> None:
    """A sheet, with a row of totals if it has money. A text that no row has gets no column."""
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
    table = table.with_columns(pl.col(pl.Float64).round(6 if "price" not in table else 10))
    columns = [c for c in table if c.count() or c.name in ("account", "billed")]
    for place, column in enumerate(columns):
        usual = "@" if column.dtype == pl.String else "#,##0" + ".00" * column.dtype.is_float()
        layout: dict[str, Any] = {"num_format": layouts.get(column.name, usual)}
        longest: Any = column.str.len_chars().max() if column.dtype == pl.String else 14
        width = min(max(len(column.name) + 4, (longest or 0) + 2, _WIDTHS[0]), _WIDTHS[1])
        sheet.set_column(place, place, width, book.add_format(layout))
        sheet.write_string(0, place, column.name, bold)
        for row, value in enumerate(column, 1):
            _write(sheet, row, place, value)
        if column.name == "billed" and name != "Changes" and column.count():
            # A row apart, so that sorting and filtering leave it alone.
            sheet.write_string(table.height + 2, 0, "Total", bold)
            look = book.add_format(layout | {"bold": True})
            sheet.write_number(table.height + 2, place, round(column.sum(), 4), look)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, table.height, len(columns) - 1)


def _about(book: Any, facts: Sequence[tuple[Any, ...]]) -> None:
    about = book.add_worksheet("About")
    about.set_column(0, 0, 28, book.add_format({"bold": True}))
    about.set_column(1, 1, 40, book.add_format({"align": "left"}))
    for row, cells in enumerate(facts):
        for place, value in enumerate(cells):
            _write(about, row, place, value)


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
