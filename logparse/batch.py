"""Text from many files of one format, to be parsed in one go."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple, Protocol

import polars as pl

from logparse import limits
from logparse.segment import Member
from logparse.unfinished import MARK

# What may become of a line that is kept, and gives no row.
STEP, MERGED, INFORMATIONAL = "steps", "merged", "informational"
Passed = tuple[str, pl.Series]  # one of those, and the numbers of its lines


_ENDINGS = re.compile(r"(?i)(?:\.(?:csv|tsv|xml|jsonl?|log|txt|out|gz|bz2|xz|zst))+$")
_DATE = re.compile(
    r"(?<![^-_. ])(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d"
    r"(?:[-_T ]?[0-2]\d(?:[-_:.]?[0-5]\d){0,2}Z?)?(?![^-_. ])"
)


class Batch(NamedTuple):
    """A parsed batch. Its lines are numbered from 0, and both frames are in that order."""

    rows: pl.DataFrame
    problems: pl.DataFrame
    ends: list[int]  # for each piece, the number of the first line after it
    counted: list[int]  # for each piece, its lines less the blanks, comments and headers
    passed: Sequence[Passed] = ()


class Format(Protocol):
    """A way to parse text. Files whose formats are equal share batches."""

    def describe(self, member: Member) -> None:
        """Note the file's kind, and what its header says."""

    def parse(self, text: "Text") -> Batch:
        """Parse each piece without regard to the others. Runs on several threads."""


# A file in pieces of whole lines. Together they hold every line, so that lines keep their numbers.
Pieces = Iterator[tuple[Format, bytes]]


class Options(NamedTuple):
    """What files do not say about themselves."""

    date_order: str | None = None
    columns: tuple[str, ...] = ()  # of sacct output that has no header
    fields: tuple[tuple[str, str], ...] = ()  # a run's field, and the site's key or column for it


class Origin(NamedTuple):
    """A file's name and age, for formats that name no host or no time."""

    path: str
    modified_ns: int

    @property
    def host(self) -> str:
        """The file's name less its endings and any date. If that is all, the folder's."""
        for part in reversed(self.path.split("/")):
            around = (rest.strip("-_. ") for rest in _DATE.split(_ENDINGS.sub("", part)))
            if name := "-".join(filter(None, around)):
                return name
        return "unknown"

    @property
    def stamp(self) -> str:
        return datetime.fromtimestamp(self.modified_ns // 10**9, UTC).isoformat()


class Content(NamedTuple):
    """A file's text, as it is offered to each format. Only the one that takes it reads `blocks`."""

    start: bytes  # the first of `blocks`
    blocks: Iterator[bytes]
    options: Options
    origin: Origin


class NotALog(Exception):
    """The reason why a stream is passed over."""


class Text:
    """Pieces of many files, end to end."""

    def __init__(self, format: Format) -> None:
        self.format = format
        self.files: list[int] = []  # for each piece
        self.ends: list[int] = []
        self._buffer = io.BytesIO()
        # The opening newline keeps Polars from taking the first bytes for a compression mark.
        self._buffer.write(b"\n")

    @property
    def size(self) -> int:
        return self._buffer.tell() - 1

    @property
    def content(self) -> bytes:
        """All the pieces, after an opening newline."""
        return self._buffer.getvalue()

    def add(self, file: int, piece: bytes) -> None:
        self._buffer.write(piece)
        self.files.append(file)
        self.ends.append(self.size)

    def pieces(self) -> Iterator[bytes]:
        content = self.content
        return (content[start + 1 : end + 1] for start, end in pairwise([0, *self.ends]))

    def lines(self) -> tuple[pl.DataFrame, list[int]]:
        """Each `line` with its `text`, and the number of the first line after each piece."""
        lines = pl.scan_lines(self.content, name="text").collect(engine="in-memory")
        lines = lines.slice(1).with_row_index("line")
        line_ends = (lines["text"].str.len_bytes() + 1).cum_sum()
        ends = line_ends.search_sorted(pl.Series(self.ends, dtype=pl.UInt32), side="right")
        return lines, ends.to_list()

    def by_file(self) -> list["Text"]:
        texts = {file: Text(self.format) for file in self.files}
        for file, piece in zip(self.files, self.pieces(), strict=True):
            texts[file].add(file, piece)
        return list(texts.values())


def in_each_piece(lines: pl.Series, ends: list[int]) -> list[int]:
    """How many of these sorted line numbers each piece holds."""
    before = lines.search_sorted(pl.Series([0, *ends], dtype=pl.UInt32), side="left")
    return [b - a for a, b in pairwise(before.to_list())]


def piece_of(lines: pl.Series, ends: list[int]) -> pl.Series:
    """The piece that each of these line numbers lies in."""
    return pl.Series(ends, dtype=pl.UInt32).search_sorted(lines, side="right")


def counted_lines(blank: pl.Series, ends: list[int]) -> list[int]:
    """Count each piece's lines, less the `blank` ones, for `Batch.counted`."""
    spans = zip(pairwise([0, *ends]), in_each_piece(blank.sort(), ends), strict=True)
    return [end - start - blanks for (start, end), blanks in spans]


def terminated(blocks: Iterator[bytes], is_whole: Callable[[str], bool]) -> Iterator[bytes]:
    """End a last line that has no newline: with MARK, unless it looks whole."""
    for block in blocks:
        if block and not block.endswith(b"\n"):
            line = block[block.rfind(b"\n") + 1 :].decode().strip(" \t\0\x1a")
            block += b"\n" if not line or is_whole(line) else f"{MARK}\n".encode()
        yield block


def is_dense(text: bytes) -> bool:
    return (
        len(text) > limits.MB // 4 and text.count(b"\n", 0, 4096) + text.count(b"\n", -4096) > 200
    )


def cut_if_dense(block: bytes) -> Iterator[bytes]:
    """Cut a block of very short lines into parts of about a megabyte."""
    while len(block) > limits.MB and is_dense(block):
        end = block.index(b"\n", limits.MB // 2) + 1
        yield block[:end]
        block = block[end:]
    if block:
        yield block
