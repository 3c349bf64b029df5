"""Snapshot logs and exports: recognizing them, and parsing a batch of their lines.

An export's rows are spelled out as log lines, so that one set of rules reads and accounts for both.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple

import polars as pl

from logparse import limits, times
from logparse.batch import Batch, Content, NotALog, Options, Origin, Pieces, Text, counted_lines
from logparse.files import parquet
from logparse.files.find import EMPTY
from logparse.files.text import SAMPLE_BYTES, as_windows_1252
from logparse.problems import REJECTED, in_line_order, problems
from logparse.segment import Member
from logparse.snapshots import columns, fast_path, general
from logparse.times import BARE_DATE
from logparse.unfinished import MARK, looks_finished

_KEYS = [key.encode() for key in columns.METRICS]
_DECLARED_PAIR = re.compile(rb"(?<![a-z0-9_=])(?:%b)[\"' ]*=" % b"|".join(_KEYS))
_LAST_CONTENT = re.compile(rb"(?s).*^([ \t]*[^#\s][^\n]*)", re.MULTILINE)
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


Blocks = Iterator[tuple[Header | None, bytes]]


def pieces(content: Content) -> Pieces | None:
    """Take a file that opens with a sample."""
    if not _DECLARED_PAIR.search(content.start[:100].lower()):
        return None
    return _with_last_line_judged(zip(repeat(None), map(as_windows_1252, content.blocks)))


def parquet_pieces(content: bytes, options: Options, origin: Origin) -> Pieces | None:
    """Take an export. Its rows become CSV without a header line, so they keep their numbers."""
    names, rows = parquet.as_csv(content)
    header = _header_of(names, ",")
    return zip(repeat(SnapshotFormat(header)), rows) if header else None


def searched_pieces(content: Content) -> Pieces:
    """Look for an export's header or a later sample in a file that no kind took. Raises NotALog."""
    blocks = map(as_windows_1252, content.blocks)
    seen = [start := next(blocks, b"")]
    for header, title_end, _ in _headers_in(start):
        if title_end < SAMPLE_BYTES and not _DECLARED_PAIR.search(start[:SAMPLE_BYTES].lower()):
            untitled = b"\n" * start.count(b"\n", 0, title_end) + start[title_end:]
            return _with_last_line_judged(_by_header(header, chain([untitled], blocks)))
        break
    while not _DECLARED_PAIR.search(seen[-1][: limits.MB].lower()):
        if sum(map(len, seen)) > limits.MB or not (block := next(blocks, b"")):
            raise NotALog(_why_not(b"".join(seen)))
        seen.append(block)
    return _with_last_line_judged(zip(repeat(None), chain(seen, blocks)))


def _by_header(header: Header, blocks: Iterator[bytes]) -> Blocks:
    """Exports joined with `cat` have a header each. Header lines are left blank."""
    for block in blocks:
        position = 0
        for next_header, start, end in _headers_in(block):
            if start > position:
                yield header, block[position:start]
            header, position = next_header, end
        if position < len(block):
            yield header, block[position:]


def _why_not(text: bytes) -> str:
    if not (text := text.lstrip()):
        return EMPTY
    first = text[:60].split(b"\n")[0].decode(errors="ignore")
    return f'no snapshot key such as cpu_used=, and no job accounting; it starts "{first}"'


def _with_last_line_judged(blocks: Blocks) -> Pieces:
    previous = b""
    for header, block in blocks:
        if not block.endswith(b"\n"):
            line = block.decode()[: limits.LINE_BYTES]
            match = _LAST_CONTENT.match(previous[-2 * limits.LINE_BYTES :])
            before = match[1].decode(errors="replace") if match else ""
            whole = not line.strip(' \t\0\x1a,;|"') or (
                _row_looks_finished(line, before, header)
                if header
                else looks_finished(line, before)
            )
            block += b"\n" if whole else f"{MARK}\n".encode()
        yield SnapshotFormat(header), block
        previous = block


class SnapshotFormat(NamedTuple):
    header: Header | None = None  # if the lines are a table's

    def describe(self, member: Member) -> None:
        if self.header:
            member.means |= self.header.means
            member.columns = len(self.header.names)

    def parse(self, text: Text) -> Batch:
        return parse_batch(text, self.header)


def parse_batch(text: Text, header: Header | None = None, *, fast: bool = True) -> Batch:
    lines, ends = text.lines()
    listed = []
    if header:
        lines, ragged = _as_log_lines(lines, header)
        listed.append(ragged)
    means = bool(header and header.means)
    frames, rest = fast_path.read_lines(lines) if fast and not means else ([], lines)
    is_empty = rest["text"] == ""
    blank, rest = rest["line"].filter(is_empty), rest.filter(~is_empty)
    # In slices, since the general reader needs some thirty times the text's size in memory.
    slices = rest.with_columns(slice=pl.col("text").str.len_bytes().cum_sum() // (2 * limits.MB))
    for part in slices.partition_by("slice", include_key=False) if rest.height else []:
        rows, faults, comments = general.read_lines(part, means=means)
        frames.append(rows)
        listed.append(faults)
        blank = pl.concat([blank, comments])
    frames = [frame for frame in frames if frame.height]
    if len({key for frame in frames for key in columns.value_columns(frame)}) > limits.KEYS:
        raise limits.TooManyKeys
    if frames:
        rows = pl.concat(frames, how="diagonal")
        rows = times.with_times(rows.sort("line") if len(frames) > 1 else rows)
    else:
        rows = pl.DataFrame(schema={"line": pl.UInt32, "time": pl.Datetime("us")})
    return Batch(rows, in_line_order(listed), ends, counted_lines(blank, ends))


def _headers_in(block: bytes) -> Iterator[tuple[Header, int, int]]:
    """Each header line, with where it starts and ends."""
    end = 0
    for match in _MENTIONS_TIME.finditer(block.lower()):
        if match.start() < end:
            continue
        start = block.rfind(b"\n", 0, match.start()) + 1
        end = block.find(b"\n", start) % (len(block) + 1)
        if b"=" in (line := block[start:end]) or len(line) > limits.LINE_BYTES:
            continue
        for delimiter in ",;\t|":
            cells = next(csv.reader([line.decode()], delimiter=delimiter, skipinitialspace=True))
            if header := _header_of(cells, delimiter):
                yield header, start, end
                break


def _row_looks_finished(row: str, before: str, header: Header) -> bool:
    """The rule for a log's last line, applied to the last cell."""
    if row.endswith(('"', "%")) or not header.holds_values(header.names[-1]):
        return True
    cell, earlier = (line.rpartition(header.delimiter)[2] for line in (row, before))
    return bool(before) and looks_finished(f"last={cell}", f"last={earlier}")


def _header_of(cells: list[str], delimiter: str) -> Header | None:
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


def _as_log_lines(lines: pl.DataFrame, header: Header) -> tuple[pl.DataFrame, pl.DataFrame]:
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
    parts = [time.str.replace(*BARE_DATE)]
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
