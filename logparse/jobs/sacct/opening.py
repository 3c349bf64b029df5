"""What the first lines of a stream show: a header of sacct's, its rows without one, or neither."""

import re
from collections.abc import Iterator

from logparse.batch import NotALog
from logparse.jobs.sacct import columns
from logparse.jobs.sacct.layout import Layout, from_header, is_saved
from logparse.jobs.sacct.mend import readings
from logparse.jobs.sacct.values import STATES

_BYTES, _LINES = 65_536, 30
_DELIMITERS = "|,;\t"
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}|Unknown")
_XDMOD = [tuple(names.lower().split("|")) for names in columns.XDMOD_LAYOUTS]


def opening(start: bytes, given: tuple[str, ...]) -> tuple[Layout, int] | None:
    """The layout, and how many lines of titles come before its header."""
    lines = start[:_BYTES].decode(errors="replace").split("\n", _LINES)[:_LINES]
    names, first_row = tuple(map(columns.plain_name, given)), None
    for number, line in enumerate(lines):
        if header := from_header(line):
            if first_row is None:
                return header, number
            break
        if layout := _fitting(line, names, exactly=True):
            return layout, 0
        if first_row is None and _is_a_row(line):
            first_row = line
    if first_row is None:
        return None
    if layout := _fitting(first_row, names, exactly=False):
        return layout, 0
    width = first_row.count("|") + 1
    if given:
        raise NotALog(
            f"sacct output that does not fit the {len(given)} names in --columns; "
            f'a row has {width} cells: "{first_row[:100]}"'
        )
    raise NotALog(
        f"sacct output without a header; name its {width} columns with --columns 'JobID|User|...'"
    )


def _fitting(line: str, names: tuple[str, ...], exactly: bool) -> Layout | None:
    for layout in _candidates(line, names):
        cells = layout.split(line)
        fits = (len(cells) == len(layout.names) or not exactly) and readings(cells, layout)
        # Names that say little would fit any table.
        if fits and (not columns.lacking(layout.names) or _is_a_row(line)):
            return layout
    return None


def _candidates(line: str, given: tuple[str, ...]) -> Iterator[Layout]:
    for names in filter(None, (given, *_XDMOD)):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            quotes = is_saved("", delimiter)
            if line.endswith(delimiter) and not quotes:
                yield Layout((*names, ""), delimiter)
            yield Layout(names, delimiter, quotes)


def _is_a_row(line: str) -> bool:
    cells = line.split("|")
    if len(cells) < 3 or not any(map(columns.pattern("jobid").fullmatch, cells)):
        return False
    stamps = sum(bool(_TIME.fullmatch(cell)) for cell in cells)
    stated = any(cell.split(" ")[0] in STATES for cell in cells)
    return stamps > 1 or (
        stated and (stamps > 0 or any(map(re.compile("1[0-9]{9}").fullmatch, cells)))
    )
