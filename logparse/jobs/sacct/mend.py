"""The few lines that are not one whole row. sacct escapes no delimiter or line break in a name."""

import re
from dataclasses import dataclass, field
from itertools import accumulate

from logparse import limits
from logparse.jobs.sacct import columns
from logparse.jobs.sacct.layout import Layout
from logparse.problems import REJECTED, WARNING
from logparse.unfinished import MARK

_MOST_SURPLUS = 200  # cells, in one row
_MOST_LINES = 1000
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}|1[0-9]{9}")
_NAME_LINES = 5  # after a job's row, that may be the rest of its name
_ANY_TIME = re.compile(
    r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}[T ][0-9]{1,2}:[0-9]{2}|\b1[0-9]{9}\b"
)
BLANK = '[\\s,;|"\0\x1a\ufeff]*'
_BLANK = re.compile(BLANK)
CUT_SHORT = ", which sacct cut short; use sacct -P"
_AMBIGUOUS = (
    "ambiguous: more than one text column could hold the extra {!r}; export with another "
    "--delimiter, or with one text column"
)


@dataclass
class Line:
    number: int
    text: str
    piece: int
    after_row: bool  # whether the line before it is a whole row of the same piece


@dataclass
class Mended:
    rows: dict[int, list[str]] = field(default_factory=dict)  # the cells that are used
    tails: dict[int, str] = field(default_factory=dict)  # the rest of a row's last cell
    continued: list[int] = field(default_factory=list)  # the later lines of rows and tails
    blank: list[int] = field(default_factory=list)
    problems: list[tuple[int, str, str, str]] = field(default_factory=list)


def mend(lines: list[Line], layout: Layout) -> Mended:
    mended, index = Mended(), 0
    row = None  # the one that a stray line here would continue
    while index < len(lines):
        line, taken = lines[index], 1
        if line.after_row:
            row = line.number - 1
        elif not _follows(lines, index):
            row = None
        if _is_blank(line.text, layout):
            mended.blank.append(line.number)
        elif fault := _unusable(line.text):
            mended.problems.append((line.number, REJECTED, fault, line.text))
            row = None
        else:
            cells = layout.split(line.text)
            found = readings(cells, layout)
            if not found and layout.written and line.text.count('"') % 2:
                found, taken = _with_quoted_breaks(lines, index, layout)
            if not found and len(cells) < len(layout.names) and _breaks_in_text(cells, layout):
                found, taken = _with_next_lines(lines, index, layout)
            if len(found) == 1:
                mended.rows[row := line.number] = found[0]
                mended.continued += range(row + 1, row + taken)
                if taken > 1:
                    reason = f"a line break in a name; the row was read with {taken - 1} more line"
                    mended.problems.append((row, WARNING, reason + "s" * (taken > 2), line.text))
            elif (
                not found
                and row is not None
                and _could_continue(line.text, cells, layout)
                and (row in mended.tails or _ends_soon(lines, index, layout))
            ):
                mended.continued.append(line.number)
                if row not in mended.tails:
                    reason = "not a row; taken as the rest of a name on the row before"
                    mended.problems.append((line.number, WARNING, reason, line.text))
                mended.tails[row] = f"{mended.tails.get(row, '')}\n{line.text}"[: limits.LINE_BYTES]
            else:
                reason = _AMBIGUOUS.format(layout.delimiter) if found else _misfit(cells, layout)
                rejected = lines[index : index + taken]
                mended.problems += [(x.number, REJECTED, reason, x.text) for x in rejected]
                row = None
        index += taken
    return mended


def readings(cells: list[str], layout: Layout) -> list[list[str]]:
    """The used cells, in the ways that the row fits its columns: none, the one, or two of many."""
    names = layout.names
    # Spreadsheets pad rows to the widest.
    while layout.quotes and names[-1] and len(cells) > len(names) and not cells[-1]:
        cells = cells[:-1]
    if not 0 <= len(cells) - len(names) <= _MOST_SURPLUS:
        return []
    times = [0, *accumulate(bool(_TIME.fullmatch(cell)) for cell in cells)]
    # For each count of cells taken so far, what the columns so far could hold.
    reached: dict[int, set[tuple[str, ...]]] = {0: {()}}
    for position, name in enumerate(names):
        last = len(cells) - (len(names) - position - 1)
        spans = columns.is_free(name) or (layout.delimiter == "," and columns.is_list(name))
        used = layout.used.get(name) == position
        following: dict[int, set[tuple[str, ...]]] = {}
        for start, earlier in reached.items():
            for end in range(start + 1, (last if spans else start + 1) + 1):
                # Two times in one name are a second row, joined on where a newline was lost.
                if end - start > 2 and times[end] - times[start + 1] > 1:
                    break
                value = layout.delimiter.join(cells[start:end])
                if columns.pattern(name).fullmatch(value.strip(" \t")):
                    ways = following.setdefault(end, set())
                    if len(ways) < 2:
                        ways.update((*way, value) if used else way for way in list(earlier)[:2])
        if not (reached := following):
            return []
    return [list(way) for way in reached.get(len(cells), ())][:2]


def _is_blank(text: str, layout: Layout) -> bool:
    could_be_named_so = columns.is_free(layout.names[0]) and layout.delimiter in text
    is_comment = text.startswith("#") and not could_be_named_so
    return is_comment or bool(_BLANK.fullmatch(text.replace(layout.delimiter, "")))


def _unusable(text: str) -> str | None:
    if text.endswith(MARK):
        return "the last line has no newline yet, and may be half written"
    if len(text.encode()) > limits.LINE_BYTES:
        return f"longer than {limits.LINE_BYTES:,} bytes"
    return "a message from sacct, not a row" if text.startswith("sacct: ") else None


def _follows(lines: list[Line], index: int) -> bool:
    if not 0 < index < len(lines):
        return False
    before, line = lines[index - 1], lines[index]
    return (before.number + 1, before.piece) == (line.number, line.piece)


def _fits(cells: list[str], names: tuple[str, ...]) -> bool:
    pairs = zip(names, cells, strict=False)
    return all(columns.pattern(name).fullmatch(cell.strip(" \t")) for name, cell in pairs)


def _breaks_in_text(cells: list[str], layout: Layout) -> bool:
    """Whether these could be the start of a row, up to somewhere in a free text."""
    first = next((at for at, name in enumerate(layout.names) if columns.is_free(name)), len(cells))
    return len(cells) > max(first, 1) and _fits(cells[:first], layout.names)


def _starts_a_row(cells: list[str], layout: Layout) -> bool:
    at = layout.used[layout.id]
    return len(cells) > at and _fits(cells[: at + 1], layout.names)


def _with_next_lines(lines: list[Line], index: int, layout: Layout) -> tuple[list[list[str]], int]:
    """The readings of a row that goes on over several lines, and how many."""
    text = lines[index].text
    for after in range(index + 1, index + _MOST_LINES):
        if not _follows(lines, after) or _unusable(more := lines[after].text):
            break
        text += f"\n{more}"
        if layout.delimiter in more:
            own = layout.split(more)
            if len(text) > limits.LINE_BYTES or readings(own, layout):
                break
            cells = layout.split(text)
            if found := readings(cells, layout):
                return found, after - index + 1
            if _starts_a_row(own, layout) or len(cells) > len(layout.names) + _MOST_SURPLUS:
                break
    return [], 1


def _with_quoted_breaks(
    lines: list[Line], index: int, layout: Layout
) -> tuple[list[list[str]], int]:
    """The reading of a job table's row with line breaks in a quoted cell, and its lines."""
    text = lines[index].text
    for after in range(index + 1, index + _MOST_LINES):
        if not _follows(lines, after) or _unusable(text := f"{text}\n{lines[after].text}"):
            break
        if text.count('"') % 2 == 0:
            if len(cells := layout.split(text)) != len(layout.names):
                break
            return [[cells[place] for place in layout.used.values()]], after - index + 1
    return [], 1


def _could_continue(text: str, cells: list[str], layout: Layout) -> bool:
    """Whether the row before ends in free text, and this line is no part of a damaged row."""
    return (
        columns.is_free(layout.names[-1])
        and len(cells) < len(layout.names)
        and not _starts_a_row(cells, layout)
        and not (len(cells) > 1 and _TIME.search(text))
        # Two times are another export's row, and one at the start is another log's line.
        and len(_ANY_TIME.findall(text)) < 2
        and not _ANY_TIME.match(text)
    )


def _ends_soon(lines: list[Line], index: int, layout: Layout) -> bool:
    """Whether the stray lines from here on are few enough for the last column to hold."""
    most = _NAME_LINES if layout.names[-1] == "jobname" else _MOST_LINES - 1
    strays = 0
    for at in range(index, len(lines)):
        text = lines[at].text
        if (at > index and not _follows(lines, at)) or _starts_a_row(layout.split(text), layout):
            break
        if (strays := strays + (not _is_blank(text, layout))) > most:
            return False
    return True


def _misfit(cells: list[str], layout: Layout) -> str:
    width = len(layout.names)
    if len(cells) == width:
        for name, cell in zip(layout.names, cells, strict=True):
            if not _fits([cell], (name,)):
                named = f'{name or "the cell after the last column"} "{cell[:60]}"'
                return f"cannot read {named}{CUT_SHORT * cell.endswith('+')}"
    counted = f"{len(cells)} cell{'s' * (len(cells) > 1)}, where there are {width} columns"
    return f"{counted}: cut short, or not a row" if len(cells) < width else counted
