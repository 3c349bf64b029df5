"""What the line-by-line formats share: recognizing a log, rejecting lines, and typing values."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from logparse import limits
from logparse.batch import Batch, Content, Passed, Pieces, Text, counted_lines, terminated
from logparse.files.text import with_replacements
from logparse.limits import Damaged
from logparse.problems import REJECTED, WARNING, and_more, first_true, in_line_order, problems
from logparse.segment import Member, repeated
from logparse.unfinished import MARK

_HEADER_LINES = 1000
_OPENING_LINES = 12
_OPENING_BYTES = 4096  # of each line

Decoded = TypeVar("Decoded")


def opening_lines(start: bytes, comment: str = "#") -> list[str]:
    """The start of each of the first lines that are no blank or comment."""
    lines: list[str] = []
    at = 0
    for _ in range(_HEADER_LINES):
        if at == len(start) or len(lines) == _OPENING_LINES:
            break
        end = start.find(b"\n", at) + 1 or len(start)
        line = start[at : min(end, at + _OPENING_BYTES)].decode(errors="replace").strip()
        if line and not line.startswith((comment, "#")):
            lines.append(line)
        at = end
    return lines


def mostly(lines: list[str], is_record: Callable[[str], object]) -> bool:
    """Whether records follow a title or a cut line, and are not just quoted in other text."""
    first = next((index for index, line in enumerate(lines[:6]) if is_record(line)), None)
    if first is None:
        return False
    return 2 * sum(bool(is_record(line)) for line in lines[first:]) >= len(lines) - first


def whole_lines(blocks: Iterator[bytes], is_whole: Callable[[str], bool]) -> Iterator[bytes]:
    """Yield UTF-8 that ends in a newline. A last line without one stays with those before it."""
    return terminated(map(with_replacements, _last_line_joined(blocks)), is_whole)


def whole_json_lines(blocks: Iterator[bytes], decode: Callable[[str], object]) -> Iterator[bytes]:
    """As `whole_lines`, for a `decode` that returns text where it cannot read a line."""
    return whole_lines(blocks, lambda line: line[0] == "#" or not isinstance(decode(line), str))


def _last_line_joined(blocks: Iterator[bytes]) -> Iterator[bytes]:
    held = b""
    try:
        for block in blocks:
            if held and block.endswith(b"\n"):
                yield held
                held = b""
            held += block
    except Damaged:
        yield held
        raise
    yield held


class LineBatch(NamedTuple):
    """A batch while it is parsed."""

    rows: pl.DataFrame  # `line`, `piece` and `text` of those that may be records
    listed: list[pl.DataFrame]
    blank: pl.Series
    ends: list[int]
    passed: list[Passed]

    def reject(self, rows: pl.DataFrame, fault: pl.Expr) -> pl.DataFrame:
        """List the rows for which `fault` gives a reason, and return the others."""
        reasons = rows.select(fault).to_series()
        if reasons.null_count() == rows.height:
            return rows
        faulty = rows.with_columns(fault=reasons).drop_nulls("fault")
        self.listed.append(problems(faulty, REJECTED, pl.col("fault")))
        return rows.filter(reasons.is_null())

    def pass_over(self, rows: pl.DataFrame, test: pl.Expr, outcome: str) -> pl.DataFrame:
        """Count the rows for which `test` holds as kept without a record, and return the others."""
        chosen = rows.select(test.fill_null(False)).to_series()
        if not chosen.any():
            return rows
        self.passed.append((outcome, rows["line"].filter(chosen)))
        return rows.filter(~chosen)

    def warn_once(self, rows: pl.DataFrame, reason: pl.Expr) -> None:
        """Warn of the first row in each piece with each reason, and say how many there are."""
        places = rows.select("line", "piece", why=reason).drop_nulls("why")
        if places.height:
            firsts = places.group_by("piece", "why").agg(pl.col("line").min(), more=pl.len() - 1)
            self.listed.append(problems(firsts, WARNING, pl.col("why") + and_more(pl.col("more"))))

    def batch(self, rows: pl.DataFrame) -> Batch:
        """Finish the batch with these rows, and its problems in the order of their lines."""
        listed = in_line_order(self.listed)
        return Batch(rows, listed, self.ends, counted_lines(self.blank, self.ends), self.passed)


def sound_lines(batch: Text, comments: str = "#") -> LineBatch:
    """Set aside the blanks and comments, and reject what no format could read."""
    rows, ends = batch.lines()
    text = pl.col("text")
    lengths = (end - start for start, end in pairwise([0, *ends]))
    rows = rows.with_columns(piece=repeated(range(len(ends)), lengths))
    odd = rows.filter(_opens_oddly(comments))
    blank = odd["line"]
    if odd.height:
        odd = odd.with_columns(text.str.strip_chars_start(" \t\0\x1a\ufeff"))
        blank = odd.filter(text.str.contains(f"^(?:[{comments}]|$)"))["line"]
        rows = rows.with_columns(rows["text"].scatter(odd["line"], odd["text"]))
        rows = rows.filter(~pl.col("line").is_in(blank.implode()))
    lines = LineBatch(rows, [], blank, ends, [])
    return lines._replace(rows=lines.reject(rows, _damage(b"\0" in batch.content)))


@dataclass(frozen=True)
class JsonLines(Generic[Decoded]):
    """A format of the collector's own, with one JSON object to a line."""

    kind: str
    ours: re.Pattern[str]  # how its lines begin
    decode: Callable[[str], Decoded | str]
    rows: Callable[[pl.Series, list[Decoded]], pl.DataFrame]  # from line numbers and lines

    def pieces(self, content: Content) -> Pieces | None:
        if not mostly(opening_lines(content.start), self.ours.match):
            return None
        return ((self, piece) for piece in whole_json_lines(content.blocks, self.decode))

    def describe(self, member: Member) -> None:
        member.kind = self.kind

    def parse(self, text: Text) -> Batch:
        lines, numbers, decoded = decoded_lines(text, self.decode)
        return lines.batch(self.rows(numbers, decoded))


def decoded_lines(
    batch: Text, decode: Callable[[str], Decoded | str]
) -> tuple[LineBatch, pl.Series, list[Decoded]]:
    """Decode each line, and reject those for which `decode` gives a reason. Also their numbers."""
    lines = sound_lines(batch)
    decoded = [decode(line) for line in lines.rows["text"].to_list()]
    faults = pl.Series([d if isinstance(d, str) else None for d in decoded], dtype=pl.String)
    numbers = lines.reject(lines.rows, pl.lit(faults))["line"]
    return lines, numbers, [d for d in decoded if not isinstance(d, str)]


@cache
def _opens_oddly(comments: str) -> pl.Expr:
    """Which lines may be blank, comments or indented. Stripping all lines would copy them."""
    text = pl.col("text")
    commented = ((text >= mark) & (text < chr(ord(mark) + 1)) for mark in comments)
    return pl.any_horizontal(text < "!", text > "~", *commented)


@cache
def _damage(has_zeros: bool) -> pl.Expr:
    text, limit = pl.col("text").str, limits.JOB_LINE_BYTES
    faults = {
        f"longer than {limit:,} bytes": text.len_bytes() > limit,
        "unfinished: it may be half written": text.ends_with(MARK),
    }
    if has_zeros:
        faults["cut off by zero bytes, as after a crash"] = text.contains("\0", literal=True)
    return first_true(faults)


def number(text: pl.Expr) -> pl.Expr:
    """Cast to a float; null if it is no finite number."""
    value = _real(text)
    return pl.when(value.is_finite()).then(value)


def count(value: pl.Expr) -> pl.Expr:
    """Cast to a count; null if it does not fit in 32 bits."""
    return value.cast(pl.Int32, strict=False)


def unless(text: pl.Expr, *placeholders: str) -> pl.Expr:
    """The text; null if it is empty, or what a scheduler writes in place of none."""
    return pl.when(pl.all_horizontal(text != word for word in ("", *placeholders))).then(text)


def seconds(duration: pl.Expr) -> pl.Expr:
    """Read H:MM:SS, MM:SS or a bare number as seconds."""
    first, second, third = (pl.field(f"field_{index}") for index in range(3))
    total = (
        pl.when(third.is_not_null())
        .then(_real(first) * 3600 + _real(second) * 60 + _real(third))
        .when(second.is_not_null())
        .then(_real(first) * 60 + _real(second))
        .otherwise(_real(first))
    )
    parts = duration.str.splitn(":", 3).struct.with_fields(total=total)
    sound = pl.when(pl.field("total").is_between(0, 1e15)).then(pl.field("total"))
    return parts.struct.with_fields(total=sound).struct.field("total")


def _real(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def size(text: pl.Expr, units: dict[str, float]) -> pl.Expr:
    """Read a number and one of these units as bytes."""
    amount = _real(text.str.strip_chars_end("".join(set("".join(units)))))
    unit = text.str.strip_chars_start("0123456789.")
    return amount * unit.replace_strict(units, default=None, return_dtype=pl.Float64)
