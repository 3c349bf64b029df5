"""The columns and delimiter of one table of sacct output."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from logparse.jobs.sacct import columns

_FIRST_GAP = re.compile(r"[\ufeff \t]*\"?[A-Za-z][A-Za-z ]*?\"?( *[^\w \"][^\w\"]*)")
_TELLING = {"user", "account", "partition", "state", "submit", "start", "end", "ncpus", "alloccpus"}
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    delimiter: str = "|"
    quotes: bool = False  # whether a spreadsheet may have saved it
    date_order: str | None = None
    written: tuple[str, ...] = ()  # a job table's own names for its columns
    padded: bool = False  # whether values may be cut short

    @property
    def is_jobcomp(self) -> bool:
        return "proccnt" in self.written

    @property
    def is_export(self) -> bool:
        """Whether `clusteruse jobs --list` wrote it."""
        return {"running_core_hours", "run_seconds", "file", "line"} <= set(self.written)

    @cached_property
    def used(self) -> dict[str, int]:
        """The position of each column that is read."""
        return {name: self.names.index(name) for name in columns.used(self.names)}

    @cached_property
    def id(self) -> str:
        return next((name for name in columns.IDS if name in self.names), "jobidraw")

    @cached_property
    def id_pattern(self) -> str:
        """A job's id and what makes it a step's, as two groups."""
        return f"({'[^ ].*?' if self.id == 'id' else columns.ID})({columns.STEP})?"

    @cached_property
    def cell_pattern(self) -> str:
        """One cell, in quotes or not, and its delimiter. For both `re` and Polars."""
        mark = "".join(rf"\x{ord(c):02x}" if c.isascii() else c for c in self.delimiter)
        return rf' *"((?:[^"]|"")*)" *{mark}|((?s:.*?)){mark}'

    def split(self, line: str) -> list[str]:
        if not (self.quotes and '"' in line):
            return line.split(self.delimiter)
        found = re.findall(self.cell_pattern, line + self.delimiter)
        return [(inner + bare).replace('""', '"') for inner, bare in found]


@lru_cache(64)
def from_header(line: str) -> Layout | None:
    """None unless the line names sacct's columns, or those of a job table."""
    own, table = _from_sacct_header(line), _from_table_header(line)
    if own is None or table is None:
        return own or table
    if columns.lacking(own.names):
        return own if columns.lacking(table.names) else table
    # It stays sacct's, and other names only add to it.
    names = (
        new if new != "id" and old not in columns.KNOWN else old
        for old, new in zip(own.names, table.names, strict=False)
    )
    return replace(own, names=tuple(names)) if own.delimiter == table.delimiter else own


def _from_table_header(line: str) -> Layout | None:
    delimiter = max(",;\t|", key=line.count)
    written = tuple(map(columns.plain_name, line.split(delimiter)[: _MOST_COLUMNS + 1]))
    names = columns.in_sacct_words(written) if 3 < len(written) <= _MOST_COLUMNS else ()
    # A bare "id" with a start and an end could be any list of events.
    about_jobs = any("job" in name for name in written) or {"user", "ncpus"} <= set(names)
    if "id" not in names or len(_TELLING.intersection(names)) < 3 or not about_jobs:
        return None
    return Layout(names, delimiter, quotes=True, written=written)


def _from_sacct_header(line: str) -> Layout | None:
    # A spreadsheet's table may start in its second column, and pandas writes an unnamed index.
    gap = _FIRST_GAP.match(line.lstrip(",;\t"))
    if not gap:
        return None
    delimiter = gap[1].strip(" ")
    if len(set(delimiter)) == 1 and delimiter[0] in ",;\t":
        delimiter = delimiter[0]
    names = tuple(map(columns.plain_name, line.split(delimiter)))
    known, named = sum(name in columns.KNOWN for name in names), sum(map(bool, names))
    enough = known > named / 2 if {"jobid", "jobidraw"} & set(names) else known == named > 2
    if known < 2 or not enough or len(names) > _MOST_COLUMNS:
        return None
    return Layout(names, delimiter, quotes=is_saved(line, delimiter))


def is_saved(header: str, delimiter: str) -> bool:
    return delimiter in (",", ";", "\t") or '"' in header or f"{delimiter} " in header
