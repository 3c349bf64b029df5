"""`sacct -P`, sacct's padded default and job tables: recognizing them, and cutting them up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from logparse import batch, limits, problems
from logparse.batch import Batch, Content, NotALog, Options, Origin, Pieces, Text
from logparse.files import parquet
from logparse.files.text import as_windows_1252, with_replacements
from logparse.jobs import records
from logparse.jobs.mapping import Fields
from logparse.jobs.sacct import columns, values
from logparse.jobs.sacct.cells import cells_of, readings
from logparse.jobs.sacct.columns import Layout, from_header, is_saved
from logparse.jobs.sacct.runs import batch_of
from logparse.jobs.sacct.values import STATES
from logparse.limits import Damaged
from logparse.lines import LineBatch
from logparse.segment import Member
from logparse.times import OPEN_DATE, date_order_of

_LONGEST_JOB = 64 * limits.MB  # with its steps; past this it is cut anywhere
_CACHED_BYTES = 1 << 17  # what a core can work on without going to memory
_MOST_STRAYS = 2000  # lines that are no row, looked through for one that is
_WORD = re.compile("start|begin|submit|finish|time|[a-z]{3}")  # the header may part words
_BARE_NUMBER = re.compile(r" *[0-9]+(?:[.,][0-9]*)? *")
# Values that would look otherwise if they were cut short.
_COMPLETE = re.compile(
    r"[0-9-]{10}[T ][0-9:]{8}|(?:[0-9]+-)?[0-9]+:[0-9]{2}:[0-9]{2}|[0-9:]{5}\.[0-9]{3}|Unknown|None"
)

_OPENING_BYTES, _OPENING_LINES = 65_536, 30
_DELIMITERS = "|,;\t"
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}|Unknown")
_XDMOD = [tuple(names.lower().split("|")) for names in columns.XDMOD_LAYOUTS]

_PADDED_HEADER = re.compile(rb"^( *[A-Za-z][\w ]*)\n(-+(?: -+)+) *\n", re.MULTILINE)
_Column = tuple[int, int]  # its first byte, and its width


@dataclass(frozen=True)
class SacctFormat(records.JobFormat):
    layout: Layout

    def describe(self, member: Member) -> None:
        super().describe(member)
        layout = self.layout
        member.raw_ids |= layout.id == "jobidraw"
        member.export |= layout.is_export
        member.shared_ids |= bool(layout.written) and not (layout.is_jobcomp or layout.is_export)

    def parse(self, text: Text) -> Batch:
        layout = self.layout
        if reason := _why_unusable(layout):
            lines, ends = text.lines()
            blank = lines["text"].str.replace_all(layout.delimiter, "", literal=True) == ""
            listed = problems.problems(lines.filter(~blank), problems.REJECTED, reason)
            return LineBatch(lines, [listed], blank.arg_true(), ends, []).batch(
                records.SCHEMA.to_frame()
            )
        return batch_of(cells_of(text, layout), layout, layout.is_jobcomp)


def pieces(content: Content) -> Pieces | None:
    start, blocks, options, _ = content
    if is_padded := _is_padded(start):
        start, blocks = next(_unpadded(iter([start]))), _unpadded(blocks)
    if not (opening := _opening(start, options)):
        return None
    layout, titles = opening
    if reason := _why_unusable(layout):
        raise NotALog(reason)
    return _pieces(replace(layout, padded=is_padded), titles, blocks, options)


def parquet_pieces(content: bytes, options: Options, origin: Origin) -> Pieces | None:
    """Take a job table."""
    names, rows = parquet.as_csv(content)
    header = ",".join(re.sub(r"[,;|\s]", "_", name) for name in names)
    if not from_header(header, options.fields):
        return None
    start = f"{header}\n".encode() + next(rows, b"")
    return pieces(Content(start, chain([start], rows), options, origin))


def _why_unusable(layout: Layout) -> str | None:
    lacking = columns.lacking(layout.names)
    if lacking and layout.written:
        return f"a job table without {lacking.replace('AllocTRES', 'cores')}; name its columns so"
    return lacking and f"sacct output without {lacking}. Export it again with: {columns.COMMAND}"


def _pieces(layout: Layout, titles: int, blocks: Iterator[bytes], options: Options) -> Pieces:
    """Cut the text, but never between a job and its steps, or a row and the rest of its name."""
    held, dated = b"", False
    blocks = map(as_windows_1252 if layout.quotes else with_replacements, blocks)
    try:
        # These see the layout that is in force when the last line comes.
        blocks = (_with_last_number_in_doubt(block, layout) for block in blocks)
        for block in batch.terminated(blocks, lambda line: _is_whole(line, layout)):  # noqa: B023
            if titles:
                block, titles = b"\n" * titles + block.split(b"\n", titles)[-1], 0
            for header, part in _by_header(block, layout, options.fields):
                if header:
                    if held:
                        yield SacctFormat(layout), held
                    # Left as a row of empty cells, the header does not make its batch ragged.
                    held = (header.delimiter * (len(header.names) - 1) + "\n").encode()
                    layout, dated = replace(header, padded=layout.padded), False
                if not dated and part.strip(b"\n"):
                    layout = _with_date_order(_with_known_units(layout, part), part, options)
                    dated = True
                if not layout.bills and b"billing=" in part:
                    layout = replace(layout, bills=True)
                cut = _last_job(part, layout)
                if cut is None:  # no job's lines, which need not stay together
                    for each in batch.cut_if_dense(held + part):
                        yield SacctFormat(layout), each
                    held = b""
                    continue
                if cut or len(held) > _LONGEST_JOB:
                    yield SacctFormat(layout), b"".join([held, memoryview(part)[:cut]])
                    held = b""
                held += part[cut:]
    except Damaged:
        if held:
            yield SacctFormat(layout), held
        raise
    if held:
        yield SacctFormat(layout), held


def _by_header(
    block: bytes, layout: Layout, fields: Fields
) -> Iterator[tuple[Layout | None, bytes]]:
    """Yield each header with the lines under it, as exports joined with `cat` have several."""
    header, position, end = None, 0, 0
    # A table's id may be named "id", which is in too many words.
    timed = (
        was
        for name, was in zip(layout.names, layout.written, strict=False)
        if name in columns.TIMES
    )
    words = (word for was in (*timed, *layout.written) for word in _WORD.findall(was))
    word = next(words, "jobid")
    for at in _places(block, word.encode()):
        if at < end:
            continue
        start, end = block.rfind(b"\n", 0, at) + 1, block.index(b"\n", at) + 1
        if end - start < limits.LINE_BYTES and (
            following := from_header(block[start : end - 1].decode(), fields)
        ):
            yield header, block[position:start]
            header, position = following, end
    yield header, block[position:]


def _places(block: bytes, word: bytes) -> list[int]:
    """Where these letters are, in any case. `bytes.lower` and `find` take four times as long."""
    whole, last, places = np.frombuffer(block, np.uint8), len(word) - 1, []
    for start in range(0, len(block), _CACHED_BYTES):
        letters = whole[start : start + _CACHED_BYTES + last] | 0x20
        likely = (letters[:-last] == word[0]) & (letters[last:] == word[last])
        places += [start + int(at) for at in np.flatnonzero(likely)]
    return [at for at in places if block[at : at + len(word)].lower() == word]


def _last_job(block: bytes, layout: Layout) -> int | None:
    """Where the last job starts that follows a whole row of another; 0 if none does.

    None where the block ends in far more lines than a row can have, and none of them is one.
    """
    end, later, strays = len(block), None, 0
    id, has_text = re.compile(f" *{layout.id_pattern} *"), any(map(columns.is_free, layout.names))
    while end and layout.id in layout.used:
        start = block.rfind(b"\n", 0, end - 1) + 1
        cells = layout.split(block[start : end - 1].decode())
        whole = len(cells) == len(layout.names)
        row = id.fullmatch(cells[layout.used[layout.id]]) if whole else None
        if row and later and not later[2] and row[1] != later[1]:
            return end
        # Only steps, and rows with the delimiter in a name, come in long series within one job.
        has_id = has_text and len(cells) > len(layout.names) and any(map(id.fullmatch, cells))
        strays = 0 if has_id or (row and row[2]) else strays + 1
        if strays > _MOST_STRAYS:
            return None
        end, later = start, row
    return 0


def _is_whole(line: str, layout: Layout) -> bool:
    """Whether a last line with no newline gives the same figures as it will when it has one."""
    cells, last = layout.split(line), layout.names[-1]
    if from_header(line):
        return True
    if len(cells) < len(layout.names):
        return False
    if last == "state":
        return cells[-1].split(" ")[0] in values.STATES
    if last == "jobname" or layout.used.get(last) != len(layout.names) - 1:
        return True
    closed = layout.quotes and line.endswith('"') and line.count('"') % 2 == 0
    epoch = last in columns.TIMES and re.fullmatch("[0-9]{10}", cells[-1])
    return bool(closed or epoch or _COMPLETE.fullmatch(cells[-1]))


def _with_last_number_in_doubt(block: bytes, layout: Layout) -> bytes:
    """Make an extra number unreadable where no newline follows it, since it may be cut short."""
    last = len(layout.names) - 1
    if not block[-1:].isdigit() or last in layout.used.values():
        return block
    fields = (name.removeprefix(records.OWN) for name, at in layout.extras.items() if at == last)
    is_whole = len(layout.split(block[block.rfind(b"\n") + 1 :].decode())) == last + 1
    return (
        block + b"..."
        if is_whole and any(records.SCHEMA[f].is_numeric() for f in fields)
        else block
    )


def _with_known_units(layout: Layout, block: bytes) -> Layout:
    """Leave out a job table's lengths that are bare numbers, whose unit could be any."""
    if not layout.written:
        return layout
    rows = map(layout.split, block[:16_384].decode(errors="replace").split("\n"))
    whole = [cells for cells in rows if len(cells) == len(layout.names)]
    names = (
        ("elapsedraw" if ("elapsed", at) in layout.own else f"{name}_")
        if name in ("elapsed", "timelimit")
        and any(_BARE_NUMBER.fullmatch(row[at]) for row in whole)
        else name
        for at, name in enumerate(layout.names)
    )
    return replace(layout, names=tuple(names))


def _with_date_order(layout: Layout, block: bytes, options: Options) -> Layout:
    """Choose one date order for the whole table, so that no month is read in part."""
    positions = [layout.used[name] for name in columns.TIMES if name in layout.used]

    def stamps(text: bytes) -> Iterator[str]:
        for cells in map(layout.split, text.decode(errors="replace").split("\n")):
            if len(cells) == len(layout.names):
                yield from (cells[position] for position in positions)

    sample = block if layout.quotes else block[:2048]
    if not (example := next(filter(OPEN_DATE.match, stamps(sample)), None)):
        return layout
    if order := date_order_of(stamps(block)) or options.date_order:
        return replace(layout, date_order=order)
    raise NotALog(
        f'sacct output in which "{example[:30]}" could have the day or the month first; '
        "pass --date-order day-first or month-first"
    )


def _opening(start: bytes, options: Options) -> tuple[Layout, int] | None:
    """The layout, and how many lines of titles come before its header."""
    given, fields = options.columns, options.fields
    lines = (
        start[:_OPENING_BYTES].decode(errors="replace").split("\n", _OPENING_LINES)[:_OPENING_LINES]
    )
    names, first_row = tuple(map(columns.plain_name, given)), None
    for number, line in enumerate(lines):
        if header := from_header(line, fields):
            if first_row is None:
                return header, number
            break
        if layout := _fitting(line, names, exactly=True):
            return layout.with_fields(fields), 0
        if first_row is None and _is_a_row(line):
            first_row = line
    if first_row is None:
        return None
    if layout := _fitting(first_row, names, exactly=False):
        return layout.with_fields(fields), 0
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


def _is_padded(start: bytes) -> bool:
    match = _PADDED_HEADER.search(start, 0, 8192)
    return bool(match and re.search(rb"(?i)\b(?:jobid|alloccpus|ncpus|elapsed)", match[1]))


def _unpadded(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The text as `sacct -P` would print it, line for line. A line that does not fit stays."""
    fields: list[_Column] = []
    for block in blocks:
        parts, position = [], 0
        for match in _PADDED_HEADER.finditer(block):
            parts.append(_delimited(block[position : match.start()], fields))
            fields = [(run.start(), len(run[0])) for run in re.finditer(b"-+", match[2])]
            # The rule's line becomes a row of empty cells, which counts as blank.
            parts += [_delimited(match[1] + b"\n", fields), b"|" * (len(fields) - 1) + b"\n"]
            position = match.end()
        yield b"".join([*parts, _delimited(block[position:], fields)])


def _delimited(text: bytes, fields: list[_Column]) -> bytes:
    if not text or not fields:
        return text
    width = sum(fields[-1])
    if not text.endswith(b"\n"):  # the file's last line, which may be cut short
        return _delimited(text + b"\n", fields) if len(text) >= width else text
    written = text.split(b"\n")[:-1]
    lines = pl.DataFrame({"text": with_replacements(text).decode().split("\n")[:-1]})
    # sacct pads to a count of bytes, and an editor to one of characters.
    if not text.isascii():
        lines = lines.with_columns(bytes=pl.Series([line.decode("latin-1") for line in written]))
        by_bytes = lines.select(_padded_cells(pl.col("bytes"), fields)).to_series().to_list()
        again = [row and row.encode("latin-1").decode(errors="replace") for row in by_bytes]
        lines = lines.with_columns(bytes=pl.Series(again, dtype=pl.String))
    rows = pl.coalesce(pl.col("^bytes$"), _padded_cells(pl.col("text"), fields), "text")
    joined: str = lines.select(rows.str.join("\n")).item()
    return f"{joined}\n".encode()


def _padded_cells(line: pl.Expr, fields: list[_Column]) -> pl.Expr:
    gaps = [line.str.slice(start - 1, 1) for start, _ in fields[1:]]
    fits = pl.concat_str(*gaps, line.str.slice(sum(fields[-1]))).str.strip_chars(" ") == ""
    cells = (line.str.slice(*column).str.strip_chars(" ") for column in fields)
    reaches = line.str.len_chars() > fields[1][0]
    return pl.when(fits, reaches).then(pl.concat_str(cells, separator="|"))
