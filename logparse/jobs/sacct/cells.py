"""A batch of sacct's lines to a table of text: `line`, and the columns that are used."""

from bisect import bisect_right
from typing import NamedTuple

import polars as pl

from logparse import limits, problems
from logparse.batch import Text
from logparse.jobs.sacct.layout import Layout
from logparse.jobs.sacct.mend import BLANK, Line, Mended, mend
from logparse.unfinished import MARK

_UNIT = "\x1f"  # stands in for a delimiter that Polars cannot split on
_MOST_STRAYS = 1000  # lines in a row that give no row, after which the rest of them are not tried
_LAST_LINE = f"{MARK}\n".encode()


class Cells(NamedTuple):
    table: pl.DataFrame
    problems: list[pl.DataFrame]
    blank: pl.Series
    ends: list[int]
    continued: tuple[int, ...] = ()  # the lines that hold the rest of a row's text


def cells_of(text: Text, layout: Layout) -> Cells:
    return quickly(text, layout) or carefully(text, layout)


def quickly(text: Text, layout: Layout) -> Cells | None:
    """None unless every line is a whole row, or a row of empty cells as a header is left."""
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
    return Cells(_trimmed(table.filter(~blank), layout, but=layout.id), [], blank.arg_true(), ends)


def carefully(text: Text, layout: Layout) -> Cells:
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
    table = table.filter(_is_row(table, layout))
    is_row = pl.zeros(lines.height, pl.Boolean, eager=True).scatter(table["line"], True)
    odd = lines.with_columns(after=is_row.shift(fill_value=False)).filter(~is_row)
    junk = _junk(odd, ends, layout)
    mended = _mended(odd.filter(~junk), ends, layout)
    is_blank = written.str.replace_all(layout.delimiter, "", literal=True).str.contains(
        f"^{BLANK}$"
    )
    reason = f"one of over {_MOST_STRAYS:,} lines together that are no rows"
    rejected = problems.problems(odd.filter(junk, ~is_blank), problems.REJECTED, reason)
    blank = pl.concat(
        [pl.Series(mended.blank, dtype=pl.UInt32), odd.filter(junk, is_blank)["line"]]
    )
    if mended.rows:
        rows = [(n, *(cell or None for cell in row)) for n, row in mended.rows.items()]
        table = pl.concat([table, pl.DataFrame(rows, table.schema, orient="row")]).sort("line")
    if mended.tails and layout.used.get("jobname") == width - 1:
        tail = pl.col("line").replace_strict(mended.tails, default=None, return_dtype=pl.String)
        name = pl.col("jobname")
        table = table.with_columns(jobname=pl.coalesce(name.fill_null("") + tail, name))
    shown = [(*problem[:3], problem[3][:300]) for problem in mended.problems]
    listed = pl.DataFrame(shown, problems.SCHEMA, orient="row")
    return Cells(_trimmed(table, layout), [listed, rejected], blank, ends, tuple(mended.continued))


def _mended(odd: pl.DataFrame, ends: list[int], layout: Layout) -> Mended:
    starts, rows = {0, *ends}, odd.select("line", "text", "after").iter_rows()
    return mend(
        [
            Line(n, line, bisect_right(ends, n), after and n not in starts)
            for n, line, after in rows
        ],
        layout,
    )


def _junk(odd: pl.DataFrame, ends: list[int], layout: Layout) -> pl.Series:
    """Which lines are not worth mending one by one, which takes a thousand times as long."""
    if odd.height <= _MOST_STRAYS:
        return pl.zeros(odd.height, pl.Boolean, eager=True)
    piece = pl.Series(ends, dtype=pl.UInt32).search_sorted(odd["line"], side="right")
    stretch = (pl.col("after") | (piece != piece.shift()).fill_null(True)).cum_sum()
    odd = odd.with_columns(stretch=stretch).with_columns(nth=pl.int_range(pl.len()).over("stretch"))
    late = pl.col("nth") >= _MOST_STRAYS
    long = odd.filter(late)["stretch"].unique().implode()
    tried = odd.filter(~late, pl.col("stretch").is_in(long))
    rows = pl.Series(list(_mended(tried, ends, layout).rows), dtype=pl.UInt32).implode()
    sound = tried.filter(pl.col("line").is_in(rows))["stretch"].implode()
    return odd.select(late & ~pl.col("stretch").is_in(sound)).to_series()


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
    names = {str(position): name for name, position in layout.used.items()}
    return table[["line", *names]].rename(names)


def _is_row(table: pl.DataFrame, layout: Layout) -> pl.Series:
    return table[layout.id].str.contains(rf"^[ \t]*{layout.id_pattern}[ \t]*$").fill_null(False)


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
    """sacct pads nothing, but an editor may at a line's ends, and a person anywhere."""
    outer = (0, len(layout.names) - 1)
    names = [
        name
        for name, position in layout.used.items()
        if layout.quotes or (position in outer and name not in ("jobname", but))
    ]
    trimmed = pl.col(names).str.strip_chars(" \t")
    return table.with_columns(pl.when(trimmed != "").then(trimmed))
