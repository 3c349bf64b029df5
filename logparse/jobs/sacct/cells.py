"""A batch of sacct's lines to a table of text, with `line` and the columns that are used.

sacct escapes no delimiter or line break in a name, so a few rows must be repaired one by one.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import accumulate

import polars as pl

from logparse import limits, problems
from logparse.batch import MERGED, Text, piece_of
from logparse.jobs.records import OWN
from logparse.jobs.sacct import columns
from logparse.jobs.sacct.columns import CUT_SHORT, Layout
from logparse.lines import LineBatch
from logparse.problems import REJECTED, WARNING
from logparse.unfinished import MARK

_UNIT = "\x1f"  # stands in for a delimiter that Polars cannot split on
_MOST_STRAYS = 1000  # lines in a row that give no row, after which the rest of them are not tried
_LAST_LINE = f"{MARK}\n".encode()

Reading = list[str | None]  # the cells at a layout's `places`; None for one that is in doubt

_MOST_SURPLUS = 200  # cells, in one row
_MOST_LINES = 1000
_SACCT_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}|1[0-9]{9}")
_NAME_LINES = 5  # after a job's row, that may be the rest of its name
_ANY_TIME = re.compile(
    r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}[T ][0-9]{1,2}:[0-9]{2}|\b1[0-9]{9}\b"
)
BLANK = '[\\s,;|"\0\x1a\ufeff]*'
_BLANK = re.compile(BLANK)
_AMBIGUOUS = (
    "ambiguous: more than one text column could hold the extra {!r}; export with another "
    "--delimiter, or with one text column"
)


@dataclass
class OddLine:
    number: int
    text: str
    piece: int
    after_row: bool  # whether the line before it is a whole row of the same piece


@dataclass
class Repaired:
    rows: dict[int, Reading] = field(default_factory=dict)  # the cells that are used
    tails: dict[int, str] = field(default_factory=dict)  # the rest of a row's last cell
    continued: list[int] = field(default_factory=list)  # the later lines of rows and tails
    blank: list[int] = field(default_factory=list)
    problems: list[tuple[int, str, str, str]] = field(default_factory=list)


def cells_of(text: Text, layout: Layout) -> LineBatch:
    return fast_path(text, layout) or general_path(text, layout)


def fast_path(text: Text, layout: Layout) -> LineBatch | None:
    """Cut a batch in one go. None unless every line is a whole row, or a header's empty cells."""
    content, mark = text.content, layout.delimiter.encode()
    if (
        len(mark) > 1
        or layout.quotes
        or any(content.endswith(_LAST_LINE, 0, e + 1) for e in text.ends)
    ):
        return None
    try:
        table = _read(content, layout.delimiter, len(layout.names))
    except (pl.exceptions.ComputeError, pl.exceptions.SchemaError):
        return None
    # Polars raised if a line has too many cells. The sum of the lengths shows one with too few.
    lengths = table.select(pl.sum_horizontal(pl.all().str.len_bytes())).to_series()
    line_ends = (lengths + table.width).cum_sum()
    if line_ends[-1] != text.size or (lengths + table.width - 1 > limits.LINE_BYTES).any():
        return None
    table, blank = _used(table.with_row_index("line"), layout), lengths == 0
    if not (table[layout.id].str.contains(f"^{layout.id_pattern}$").fill_null(False) | blank).all():
        return None
    ends = line_ends.search_sorted(pl.Series(text.ends, dtype=pl.UInt32), side="right").to_list()
    return LineBatch(
        _trimmed(table.filter(~blank), layout, but=layout.id), [], blank.arg_true(), ends, []
    )


def general_path(text: Text, layout: Layout) -> LineBatch:
    lines, ends = text.lines()
    written, mark, width = pl.col("text"), layout.delimiter, len(layout.names)
    plain = (written.str.len_bytes() <= limits.LINE_BYTES) & ~written.str.ends_with(MARK)
    if layout.quotes or len(mark.encode()) > 1:
        plain &= ~written.str.contains(_UNIT, literal=True)
        split, mark = _with_units(lines, layout).filter(lines.select(plain).to_series()), _UNIT
    else:
        split = lines.filter(plain)
    split = split.filter(written.str.count_matches(mark, literal=True) == width - 1)
    content = f"\n{split['text'].str.join(chr(10)).item()}\n".encode()
    table = _read(content, mark, width) if split.height else _schema(width).to_frame()
    table = _used(table.with_columns(split["line"]), layout)
    table = table.filter(pl.col(layout.id).str.contains(rf"^[ \t]*{layout.id_pattern}[ \t]*$"))
    is_row = pl.zeros(lines.height, pl.Boolean, eager=True).scatter(table["line"], True)
    odd = lines.with_columns(after=is_row.shift(fill_value=False)).filter(~is_row)
    junk = _junk(odd, ends, layout)
    repaired = repair_rows(odd.filter(~junk), ends, layout)
    is_blank = written.str.replace_all(layout.delimiter, "", literal=True).str.contains(
        f"^{BLANK}$"
    )
    reason = f"one of over {_MOST_STRAYS:,} lines together that are no rows"
    rejected = problems.problems(odd.filter(junk, ~is_blank), problems.REJECTED, reason)
    blank = pl.concat(
        [pl.Series(repaired.blank, dtype=pl.UInt32), odd.filter(junk, is_blank)["line"]]
    )
    if repaired.rows:
        rows = [(n, *(cell or None for cell in row)) for n, row in repaired.rows.items()]
        table = pl.concat([table, pl.DataFrame(rows, table.schema, orient="row")]).sort("line")
    if repaired.tails and layout.used.get("jobname") == width - 1:
        tail = pl.col("line").replace_strict(repaired.tails, default=None, return_dtype=pl.String)
        name = pl.col("jobname")
        table = table.with_columns(jobname=pl.coalesce(name.fill_null("") + tail, name))
    listed = [problems.listing(repaired.problems), rejected]
    continued = (MERGED, pl.Series(repaired.continued, dtype=pl.UInt32))
    return LineBatch(_trimmed(table, layout), listed, blank, ends, [continued])


def _junk(odd: pl.DataFrame, ends: list[int], layout: Layout) -> pl.Series:
    """Which lines are not worth repairing one by one, which takes a thousand times as long."""
    if odd.height <= _MOST_STRAYS:
        return pl.zeros(odd.height, pl.Boolean, eager=True)
    piece = piece_of(odd["line"], ends)
    passage = (pl.col("after") | (piece != piece.shift()).fill_null(True)).cum_sum()
    odd = odd.with_columns(passage=passage).with_columns(nth=pl.int_range(pl.len()).over("passage"))
    late = pl.col("nth") >= _MOST_STRAYS
    long = odd.filter(late)["passage"].unique().implode()
    tried = odd.filter(~late, pl.col("passage").is_in(long))
    rows = pl.Series(list(repair_rows(tried, ends, layout).rows), dtype=pl.UInt32).implode()
    sound = tried.filter(pl.col("line").is_in(rows))["passage"].implode()
    return odd.select(late & ~pl.col("passage").is_in(sound)).to_series()


def _schema(width: int) -> pl.Schema:
    return pl.Schema({str(position): pl.String for position in range(width)})


def _read(content: bytes, delimiter: str, width: int) -> pl.DataFrame:
    # A batch is small, and threads run several at once.
    return pl.scan_csv(
        content,
        has_header=False,
        separator=delimiter,
        quote_char=None,
        schema=_schema(width),
        skip_lines=1,
    ).collect(engine="in-memory")


def _used(table: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    cells = (table[str(position)].alias(name) for name, position in layout.places.items())
    return pl.DataFrame([table["line"], *cells])


def _with_units(lines: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The lines with _UNIT between their cells, and without a spreadsheet's quotes."""
    text = pl.col("text")
    simple = text.str.replace_all(layout.delimiter, _UNIT, literal=True)
    if not layout.quotes:
        return lines.with_columns(simple)
    unquoted = (
        (pl.when(text.str.contains('"', literal=True)).then(text) + layout.delimiter)
        .str.replace_all(layout.cell_pattern, "${1}${2}" + _UNIT)
        .str.replace_all('""', '"', literal=True)
        .str.strip_suffix(_UNIT)
    )
    return lines.with_columns(text=pl.coalesce(unquoted, simple))


def _trimmed(table: pl.DataFrame, layout: Layout, but: str = "") -> pl.DataFrame:
    """Strip the spaces that an editor may add at a line's ends, and a person anywhere."""
    outer = (0, len(layout.names) - 1)
    names = [
        name
        for name, position in layout.places.items()
        if layout.quotes or (position in outer and name not in ("jobname", but))
    ]
    trimmed = pl.col(names).str.strip_chars(" \t")
    return table.with_columns(pl.when(trimmed != "").then(trimmed))


def repair_rows(odd: pl.DataFrame, ends: list[int], layout: Layout) -> Repaired:
    starts = {0, *ends}
    lines = [
        OddLine(n, text, bisect_right(ends, n), after and n not in starts)
        for n, text, after in odd.select("line", "text", "after").iter_rows()
    ]
    repaired, index = Repaired(), 0
    row = None  # the one that a stray line here would continue
    while index < len(lines):
        line, taken = lines[index], 1
        if line.after_row:
            row = line.number - 1
        elif not _follows(lines, index):
            row = None
        if _is_blank(line.text, layout):
            repaired.blank.append(line.number)
        elif fault := _unusable(line.text):
            repaired.problems.append((line.number, REJECTED, fault, line.text))
            row = None
        else:
            cells = layout.split(line.text)
            fitting = readings(cells, layout)
            if not fitting and layout.written and line.text.count('"') % 2:
                fitting, taken = _with_quoted_breaks(lines, index, layout)
            if not fitting and len(cells) < len(layout.names) and _breaks_in_text(cells, layout):
                fitting, taken = _with_next_lines(lines, index, layout)
            if len(fitting) == 1:
                repaired.rows[row := line.number] = fitting[0]
                repaired.continued += range(row + 1, row + taken)
                if doubts := [
                    n for n, c in zip(layout.places, fitting[0], strict=True) if c is None
                ]:
                    named = " and ".join(name.removeprefix(OWN) for name in doubts)
                    reason = f"an extra {layout.delimiter!r} puts the {named} in doubt; left out"
                    repaired.problems.append((row, WARNING, reason, line.text))
                if taken > 1:
                    reason = f"a line break in a name; the row was read with {taken - 1} more line"
                    repaired.problems.append((row, WARNING, reason + "s" * (taken > 2), line.text))
            elif (
                not fitting
                and row is not None
                and _could_continue(line.text, cells, layout)
                and (row in repaired.tails or _ends_soon(lines, index, layout))
            ):
                repaired.continued.append(line.number)
                if row not in repaired.tails:
                    reason = "not a row; taken as the rest of a name on the row before"
                    repaired.problems.append((line.number, WARNING, reason, line.text))
                repaired.tails[row] = f"{repaired.tails.get(row, '')}\n{line.text}"[
                    : limits.LINE_BYTES
                ]
            else:
                reason = _AMBIGUOUS.format(layout.delimiter) if fitting else _misfit(cells, layout)
                rejected = lines[index : index + taken]
                repaired.problems += [(x.number, REJECTED, reason, x.text) for x in rejected]
                row = None
        index += taken
    return repaired


def readings(cells: list[str], layout: Layout) -> list[Reading]:
    """The ways that the row fits its columns: none, the one, or two of many."""
    ways, needed = _ways(cells, layout, set(layout.places.values())), set(layout.used.values())
    if len(ways) > 1 and len(_ways(cells, layout, needed)) == 1:
        sure = {at for at in ways[0] if at in needed or len(_ways(cells, layout, {at})) == 1}
        ways = [{at: ways[0][at] for at in sure}]
    return [[way.get(at) for at in layout.places.values()] for way in ways]


def _ways(cells: list[str], layout: Layout, wanted: set[int]) -> list[dict[int, str]]:
    """What the columns at these positions could hold, in two ways at most."""
    names = layout.names
    # Spreadsheets pad rows to the widest.
    while layout.quotes and names[-1] and len(cells) > len(names) and not cells[-1]:
        cells = cells[:-1]
    if not 0 <= len(cells) - len(names) <= _MOST_SURPLUS:
        return []
    times = [0, *accumulate(bool(_SACCT_TIME.fullmatch(cell)) for cell in cells)]
    # For each count of cells taken so far, what the columns so far could hold.
    reached: dict[int, set[tuple[str, ...]]] = {0: {()}}
    for position, name in enumerate(names):
        last = len(cells) - (len(names) - position - 1)
        spans = columns.is_free(name) or (layout.delimiter == "," and columns.is_list(name))
        used = position in wanted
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
    return [dict(zip(sorted(wanted), way, strict=True)) for way in reached.get(len(cells), ())][:2]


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


def _follows(lines: list[OddLine], index: int) -> bool:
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


def _with_next_lines(lines: list[OddLine], index: int, layout: Layout) -> tuple[list[Reading], int]:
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
            if fitting := readings(cells, layout):
                return fitting, after - index + 1
            if _starts_a_row(own, layout) or len(cells) > len(layout.names) + _MOST_SURPLUS:
                break
    return [], 1


def _with_quoted_breaks(
    lines: list[OddLine], index: int, layout: Layout
) -> tuple[list[Reading], int]:
    """The reading of a job table's row with line breaks in a quoted cell, and its lines."""
    text = lines[index].text
    for after in range(index + 1, index + _MOST_LINES):
        if not _follows(lines, after) or _unusable(text := f"{text}\n{lines[after].text}"):
            break
        if text.count('"') % 2 == 0:
            if len(cells := layout.split(text)) != len(layout.names):
                break
            return [[cells[place] for place in layout.places.values()]], after - index + 1
    return [], 1


def _could_continue(text: str, cells: list[str], layout: Layout) -> bool:
    """Whether the row before ends in free text, and this line is no part of a damaged row."""
    return (
        columns.is_free(layout.names[-1])
        and len(cells) < len(layout.names)
        and not _starts_a_row(cells, layout)
        and not (len(cells) > 1 and _SACCT_TIME.search(text))
        # Two times are another export's row, and one at the start is another log's line.
        and len(_ANY_TIME.findall(text)) < 2
        and not _ANY_TIME.match(text)
    )


def _ends_soon(lines: list[OddLine], index: int, layout: Layout) -> bool:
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
