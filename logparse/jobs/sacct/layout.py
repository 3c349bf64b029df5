"""The columns and delimiter of one table of sacct output."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from logparse.jobs.sacct import columns

_FIRST_GAP = re.compile(r"[\ufeff \t]*\"?[A-Za-z][A-Za-z ]*?\"?( *[^\w \"][^\w\"]*)")
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    delimiter: str = "|"
    quotes: bool = False  # whether a spreadsheet may have saved it
    date_order: str | None = None

    @cached_property
    def used(self) -> dict[str, int]:
        """The position of each column that is read."""
        return {name: self.names.index(name) for name in columns.used(self.names)}

    @cached_property
    def id(self) -> str:
        return "jobid" if "jobid" in self.names else "jobidraw"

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
    """None unless most of the line's cells name sacct's columns."""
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
