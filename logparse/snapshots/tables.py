"""Exports, read back: CSV as a spreadsheet may have saved it, and Parquet.

Rows are spelled out as log lines, so that one set of rules reads and accounts for both.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from logparse import limits
from logparse.problems import REJECTED, problems
from logparse.snapshots import columns, stamps
from logparse.unfinished import MARK, looks_finished

_TIME_NAMES = ("time", "timestamp", "datetime", "date")
_MENTIONS_TIME = re.compile(rb"time|date")


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str

    @property
    def means(self) -> bool:
        """Whether the rows are means over time, as `export --every 1h` writes them."""
        # An export of accounting has no samples to count, and a raw one names each row's file.
        of_accounting = "jobs_running_min" in self.names and "file" not in self.names
        sampled = "samples" in self.names and any(f"{n}_min" in self.names for n in self.names)
        return sampled or of_accounting

    def holds_values(self, name: str) -> bool:
        extreme = re.fullmatch(r"(.+)_(?:min|max)_*", name)
        if self.means and extreme and extreme[1] in self.names:
            return False
        return bool(name) and name not in (*columns.RESERVED, "date")


def headers_in(block: bytes) -> Iterator[tuple[Header, int, int]]:
    """Each header line, with where it starts and ends."""
    end = 0
    for found in _MENTIONS_TIME.finditer(block.lower()):
        if found.start() < end:
            continue
        start = block.rfind(b"\n", 0, found.start()) + 1
        end = block.find(b"\n", start) % (len(block) + 1)
        if b"=" in (line := block[start:end]) or len(line) > limits.LINE_BYTES:
            continue
        for delimiter in ",;\t|":
            cells = next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
            if header := header_of(cells, delimiter):
                yield header, start, end
                break


def row_looks_finished(row: str, before: str, header: Header) -> bool:
    """The rule for a log's last line, applied to the last cell."""
    if row.endswith(('"', "%")) or not header.holds_values(header.names[-1]):
        return True
    cell, earlier = (line.rpartition(header.delimiter)[2] for line in (row, before))
    return bool(before) and looks_finished(f"last={cell}", f"last={earlier}")


def header_of(cells: list[str], delimiter: str) -> Header | None:
    names = [re.sub(r"[\s,;|=\"']+", "_", cell.strip().lower()) for cell in cells]
    while names and not names[-1]:
        names.pop()
    time = next((name for name in _TIME_NAMES if name in names), None)
    if time is None or not any(name in columns.METRICS for name in names):
        return None
    if len(names) > 3 * limits.KEYS + len(columns.RESERVED):
        raise limits.Refused(f"more than {limits.KEYS} distinct keys")
    names[names.index(time)] = "time"
    return Header(tuple(names), delimiter)


def as_log_lines(lines: pl.DataFrame, header: Header) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of `line` and `text` as log lines, and those that do not fit the header."""
    text, cells = pl.col("text"), pl.col("cells")
    mark, width = re.escape(header.delimiter).replace("\\\t", r"\t"), len(header.names)
    if lines["text"].str.contains('"', literal=True).any():
        cell_pattern = rf' *"(?:[^"]|"")*" *{mark}|[^{mark}]*{mark}'
        split = (text + header.delimiter).str.extract_all(cell_pattern)
        split = split.list.eval(pl.element().str.strip_suffix(header.delimiter))
    else:
        split = text.str.split(header.delimiter)
    lines = lines.with_columns(cells=split)

    def cell(index: int) -> pl.Expr:
        written = cells.list.get(index, null_on_oob=True).fill_null("")
        return written.str.strip_chars().str.strip_chars('"').str.strip_chars()

    time = cell(header.names.index("time"))
    if "date" in header.names:
        dated = pl.format("{} {}", cell(header.names.index("date")), time).str.strip_chars()
        time = pl.when(time.str.contains(r"^[0-9]{1,2}:")).then(dated).otherwise(time)
    passed_over, unfinished = text.str.contains(r'^[\s,;|"]*(?:#|$)'), text.str.ends_with(MARK)
    if header.means and "samples" in header.names:
        passed_over |= cell(header.names.index("samples")) == "0"
    # Spreadsheets may add empty cells to a row. Any other misfit could be shifted.
    surplus = cells.list.slice(width).list.join("").str.contains(r'[^\s"]')
    lines = lines.with_columns(
        passed_over=passed_over,
        ragged=~passed_over & ~unfinished & (surplus | (cells.list.len() < width)),
    )
    # A spreadsheet shows midnight as a bare date.
    parts = [time.str.replace(f"^({stamps.DATE_PATTERN})$", "$1 00:00")]
    for index, name in enumerate(header.names):
        if header.holds_values(name):
            parts += [pl.lit(f", {name}="), _value(name, cell(index), header)]
    spelled = pl.when(unfinished).then(text).otherwise(pl.concat_str(parts))
    spelled = pl.when("passed_over").then(pl.lit("")).otherwise(spelled)
    reason = pl.format(f"{{}} cells, where the header has {width}", cells.list.len())
    return (
        lines.filter(~pl.col("ragged")).select("line", text=spelled),
        problems(lines.filter("ragged"), REJECTED, reason),
    )


def _value(name: str, cell: pl.Expr, header: Header) -> pl.Expr:
    if name in columns.SERIES_KEYS:
        # Undo the apostrophe that keeps a spreadsheet from running the text.
        cell = cell.str.replace(r"^'([-+=@])", "$1")
    elif header.delimiter == ";":
        # Semicolons mean that the comma is the decimal mark, and so a count's dot groups digits.
        if name in columns.COUNTS and not header.means:
            grouped = cell.str.contains(r"^[1-9][0-9]{0,2}\.[0-9]{3}$") & ~cell.str.ends_with("000")
            cell = pl.when(grouped).then(cell.str.replace(".", "", literal=True)).otherwise(cell)
        cell = cell.str.replace(r"^([0-9]+),([0-9]+)$", "$1.$2")
    plain = cell.str.contains(r"^[\w.+%-]*$")
    return pl.when(plain).then(cell).otherwise('"' + cell.str.replace_all('"+', "'") + '"')
