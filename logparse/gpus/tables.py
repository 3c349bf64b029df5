"""What the board's tables and nvidia-smi's CSV share: a header, and rows cut into cells."""

import csv
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from logparse.batch import Text
from logparse.jobs.logfile import Lines, sound_lines

_DELIMITERS = ",;\t|"
_TITLE_LINES = 12
_UNIT = re.compile(r"\s*\[[^\]]*\]$")


class Header(NamedTuple):
    names: tuple[str, ...]  # in lower case, without units
    delimiter: str

    def split(self, line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        except csv.Error:
            return []


Wanted = Callable[[set[str]], object]


def header_of(line: str, wanted: Wanted) -> Header | None:
    for delimiter in _DELIMITERS:
        cells = Header((), delimiter).split(line.lstrip("\ufeff"))
        names = tuple(_UNIT.sub("", cell.strip().lower()).replace(" ", "_") for cell in cells)
        if wanted(set(names)):
            return Header(names, delimiter)
    return None


def find_header(start: bytes, wanted: Wanted) -> tuple[Header, int] | None:
    """The header, and where it starts: a title may come before it."""
    at = 0
    for line in start.split(b"\n", _TITLE_LINES)[:_TITLE_LINES]:
        if header := header_of(line[:65_536].decode(errors="replace"), wanted):
            return header, at
        at += len(line) + 1
    return None


def sections(
    header: Header, title_end: int, blocks: Iterator[bytes], sign: re.Pattern[bytes], wanted: Wanted
) -> Iterator[tuple[Header, bytes]]:
    """Files joined with `cat` have a header each, which holds `sign`. Headers are left blank."""
    for block in blocks:
        if title_end:
            block, title_end = b"\n" * block.count(b"\n", 0, title_end) + block[title_end:], 0
        taken = end = 0
        while found := sign.search(block, end):
            start, end = block.rfind(b"\n", 0, found.start()) + 1, block.index(b"\n", found.end())
            if following := header_of(block[start:end].decode(errors="replace"), wanted):
                yield header, block[taken:start]
                header, taken = following, end
        yield header, block[taken:]


def cut(text: Text, header: Header, wanted: dict[str, tuple[str, ...]]) -> Lines:
    """Each wanted cell, from the first of its columns that the header has."""
    # Comments are told here, since a row may open with a spreadsheet's #N/A or #REF!.
    lines = sound_lines(text, comments="\x1a")
    mark, width = re.escape(header.delimiter), len(header.names)
    line, cells = pl.col("text"), pl.col("cells").list
    is_empty = lines.rows["text"].str.contains(rf'^[\s"{mark}]*$')
    is_error = lines.rows["text"].str.contains(r"^#(?:N/A|[A-Z/0]+[!?])")
    is_empty |= lines.rows["text"].str.starts_with("#") & ~is_error
    lines = lines._replace(blank=pl.concat([lines.blank, lines.rows["line"].filter(is_empty)]))
    field = rf' *(?:"(?:[^"]|"")*"|\[[^\]]*\]) *{mark}|[^{mark}]*{mark}'
    values = {}
    for name, columns in wanted.items():
        if column := next((c for c in columns if c in header.names), None):
            cell = cells.get(header.names.index(column)).str.strip_suffix(header.delimiter)
            cell = cell.str.strip_chars('" \t\xa0')
            values[name] = pl.when(cell != "").then(cell)
    ragged = pl.format(f"{{}} cells, and the header has {width}", cells.len())
    fault = (
        pl.when(line.str.count_matches('"', literal=True) % 2 == 1)
        .then(pl.lit("a quote is not closed"))
        .when(cells.len() != width)
        .then(ragged)
    )
    rows = lines.rows.filter(~is_empty)
    # In slices, since the cells take many times the memory of their lines.
    parts = [
        lines.reject(
            part.with_columns(cells=(line + header.delimiter).str.extract_all(field)), fault
        ).select("line", "piece", **values)
        for part in list(rows.iter_slices(max(1, 1_000_000 // width))) or [rows]
    ]
    return lines._replace(rows=pl.concat(parts))
