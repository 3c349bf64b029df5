"""Whether a stream holds snapshots, told from its content, and its text if so."""

import re
from collections.abc import Iterator
from itertools import chain

from logparse import limits
from logparse.snapshots import columns, tables
from logparse.snapshots.tables import Header
from logparse.text import line_blocks
from logparse.unfinished import MARK, looks_finished
from logparse.unpack import Stream

EMPTY = "empty"

_KEYS = [key.encode() for key in columns.METRICS]
_DECLARED_PAIR = re.compile(rb"(?<![a-z0-9_])(?:%b)[\"' ]*=" % b"|".join(_KEYS))
_PRINTABLE = bytes(range(32, 256)) + b"\t\n"
_LAST_CONTENT = re.compile(rb"(?s).*^([ \t]*[^#\s][^\n]*)", re.MULTILINE)


class NotSnapshots(Exception):
    """The reason why a stream is passed over."""


def snapshot_text(stream: Stream) -> tuple[Header | None, Iterator[bytes]]:
    """Blocks of whole lines, and their header if they are a table's."""
    if stream.head.startswith(b"PAR1"):
        if table := tables.parquet_blocks(stream.read_whole()):
            return table
        raise NotSnapshots("a Parquet file without the columns of an export")
    blocks = line_blocks(stream)
    start = next(blocks, b"")
    if _DECLARED_PAIR.search(start[:100].lower()):
        return None, _with_last_line_judged(chain([start], blocks))
    sample = start[:4096]
    if len(sample.translate(None, _PRINTABLE)) > len(sample) / 25:
        raise NotSnapshots("binary data, not a log")
    if found := tables.find_header(start):
        return found[0], (b if b.endswith(b"\n") else b + b"\n" for b in chain([found[1]], blocks))
    seen = [start]
    while not _DECLARED_PAIR.search(seen[-1][: limits.MB].lower()):
        if sum(map(len, seen)) > limits.MB or not (block := next(blocks, b"")):
            raise NotSnapshots(_why_not(b"".join(seen)))
        seen.append(block)
    return None, _with_last_line_judged(chain(seen, blocks))


def _why_not(text: bytes) -> str:
    if not (text := text.lstrip()):
        return EMPTY
    first = text[:60].split(b"\n")[0].decode(errors="ignore")
    return f'no snapshot key such as cpu_used= or jobs_running=; it starts "{first}"'


def _with_last_line_judged(blocks: Iterator[bytes]) -> Iterator[bytes]:
    previous = b""
    for block in blocks:
        if not block.endswith(b"\n"):
            line = block.decode()
            before = _LAST_CONTENT.match(previous[-2 * limits.LINE_BYTES :])
            whole = not line.strip(' \t\0\x1a,;|"') or looks_finished(
                line[: limits.LINE_BYTES], before[1].decode(errors="replace") if before else ""
            )
            block += b"\n" if whole else f"{MARK}\n".encode()
        yield block
        previous = block
