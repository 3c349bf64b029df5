"""Whether a stream holds snapshots, told from its content, and its text if so."""

import re
from collections.abc import Iterator
from itertools import chain, repeat

from logparse import limits
from logparse.batch import NotALog, Pieces
from logparse.files.find import EMPTY
from logparse.files.text import SAMPLE_BYTES
from logparse.snapshots import columns, tables
from logparse.snapshots.batch import SnapshotFormat
from logparse.snapshots.tables import Header
from logparse.unfinished import MARK, looks_finished

_KEYS = [key.encode() for key in columns.METRICS]
_DECLARED_PAIR = re.compile(rb"(?<![a-z0-9_=])(?:%b)[\"' ]*=" % b"|".join(_KEYS))
_LAST_CONTENT = re.compile(rb"(?s).*^([ \t]*[^#\s][^\n]*)", re.MULTILINE)

Blocks = Iterator[tuple[Header | None, bytes]]


def opens_with_a_sample(start: bytes) -> bool:
    return bool(_DECLARED_PAIR.search(start[:100].lower()))


def table_pieces(names: list[str], rows: Iterator[bytes]) -> Pieces | None:
    """`rows` are CSV without a header line, so that the lines of a Parquet export are its rows."""
    header = tables.header_of(names, ",")
    return zip(repeat(SnapshotFormat(header)), rows) if header else None


def text_pieces(blocks: Iterator[bytes]) -> Pieces:
    seen = [start := next(blocks, b"")]
    if not opens_with_a_sample(start):
        for header, title_end, _ in tables.headers_in(start):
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
        for next_header, start, end in tables.headers_in(block):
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
            found = _LAST_CONTENT.match(previous[-2 * limits.LINE_BYTES :])
            before = found[1].decode(errors="replace") if found else ""
            whole = not line.strip(' \t\0\x1a,;|"') or (
                tables.row_looks_finished(line, before, header)
                if header
                else looks_finished(line, before)
            )
            block += b"\n" if whole else f"{MARK}\n".encode()
        yield SnapshotFormat(header), block
        previous = block
