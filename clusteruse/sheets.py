"""Small CSV files that people keep in a spreadsheet, and edit while the server runs."""

import csv
import io
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from clusteruse import words
from clusteruse.errors import InputError
from logparse.files.text import decode

MOST_BYTES, MOST_COLUMNS = 50_000_000, 100
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 20
_MOST_FAULTS = 10
_LAST_LINE = "#\0"  # a comment, which ends up in a cell only if a quote is left open
Contents = TypeVar("Contents")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by the key of each column; empty where the cell is


class Sheet(NamedTuple):
    path: Path
    headings: dict[str, str]  # each column's as written, by its key
    rows: list[Row]

    def at(self, line: int, cause: str) -> str:
        return f"{self.path}, line {line}: {cause}"


def key_of(heading: str) -> str:
    """`Cost centre` is `cost_centre`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_sheet(
    path: Path, needed: Sequence[str], synonyms: Mapping[str, str] | None = None
) -> Sheet:
    """A table whose header has the `needed` columns. A title above it is passed over."""
    text, names = _text(path), synonyms or {}

    def keys(header: list[str]) -> list[str]:
        written = list(map(key_of, header))
        return [key if names.get(key) in written else names.get(key, key) for key in written]

    for delimiter in _DELIMITERS:
        top = _records(path, text, delimiter, strict=False)
        for _, (line, header) in zip(range(_ROWS_ABOVE_HEADER), top, strict=False):
            if set(needed) <= set(keys(header)):
                below = (each for each in _records(path, text, delimiter) if each[0] > line)
                return _table(path, line, list(zip(keys(header), header, strict=True)), below)
    raise InputError(f"{path}, line 1: the header must name the columns {words.joined(needed)}")


def read_headless(path: Path, columns: Sequence[str], least: int) -> Sheet:
    """A table that has no header, and `least` cells or more in a row. Further ones are ignored."""
    text = _text(path)
    sheet = Sheet(path, dict(zip(columns, columns, strict=True)), [])
    first = text.lstrip().partition("\n")[0]
    delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", first).count)
    for line, cells in _records(path, text, delimiter):
        if len(cells) < least:
            raise InputError(sheet.at(line, f"a row must have {least} cells or more"))
        sheet.rows.append(Row(line, dict(zip(columns, cells + [""] * len(columns), strict=False))))
    return sheet


def refuse(faults: Sequence[str]) -> None:
    """Raise one error that has the first few of them, if there are any."""
    if faults:
        more = [f"and {len(faults) - _MOST_FAULTS:,} more"] * (len(faults) > _MOST_FAULTS)
        raise InputError("; ".join([*faults[:_MOST_FAULTS], *more]))


def _table(
    path: Path, line: int, header: list[tuple[str, str]], records: Iterator[tuple[int, list[str]]]
) -> Sheet:
    keys = [key for key, _ in header]
    sheet = Sheet(path, {key: heading for key, heading in header if key}, [])
    if len(sheet.headings) > MOST_COLUMNS:
        raise InputError(sheet.at(line, f"more than {MOST_COLUMNS} columns"))
    if repeated := [key for key in sheet.headings if keys.count(key) > 1]:
        raise InputError(sheet.at(line, f"two columns are named {repeated[0]!r}"))
    for number, cells in records:
        if any(cells[len(keys) :]):
            cause = "more cells than the header has. Put a text with a comma in quotes"
            raise InputError(sheet.at(number, cause))
        if cells != [heading for _, heading in header]:  # as where two files were joined
            named = zip(keys, cells + [""] * len(keys), strict=False)
            sheet.rows.append(Row(number, {key: cell for key, cell in named if key}))
    return sheet


def _records(
    path: Path, text: str, delimiter: str, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The line and cells of each row that is neither blank nor a comment."""
    lines = io.StringIO(f"{text}\n{_LAST_LINE}", newline=None)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for written in reader:
            cells = [" ".join(cell.replace("\ufeff", "").split()) for cell in written]
            if written and written[-1].endswith(f"\n{_LAST_LINE}"):
                raise csv.Error("a quote is never closed")
            if any(cells) and not cells[0].startswith("#"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line}: {error}") from error


def _text(path: Path) -> str:
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise InputError(f"{path}: not a file")
        if status.st_size > MOST_BYTES:
            raise InputError(f"{path}: larger than {MOST_BYTES // 10**6} MB")
        if (raw := path.read_bytes()).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path}: this is a workbook. Save it as CSV")
        return decode(raw)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text") from error


class Watched(Generic[Contents]):
    """What some files hold, read again when one changes. A bad edit leaves the last good."""

    def __init__(self, paths: Sequence[Path], read: Callable[[], Contents]) -> None:
        self.paths, self._read = paths, read
        self.fault: str | None = None  # why the files as they are now were refused
        self._seen: object = None
        self._good: list[Contents] = []

    @property
    def contents(self) -> Contents:
        return self._good[0]

    def update(self) -> bool:
        """Returns whether anything changed. Raises InputError until the files have been good."""
        if is_new := (now := list(map(_fingerprint, self.paths))) != self._seen:
            try:
                self._good, self.fault = [self._read()], None
            except InputError as error:
                self.fault = str(error)
            self._seen = now
        if not self._good:
            raise InputError(self.fault)
        return is_new


def _fingerprint(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
