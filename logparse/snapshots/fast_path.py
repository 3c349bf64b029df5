"""The fast path: lines that share a layout, cut at their "=" signs with no pattern matching.

It takes a line only where the general reader would give the same row and list no problem.
"""

import re
import sys
from dataclasses import dataclass
from typing import Literal

import polars as pl

from logparse import limits
from logparse.snapshots import columns
from logparse.times import STAMP, TIME_PATTERN

FEWEST_LINES = 40  # below this, trying another layout costs more than it saves
_ATTEMPTS = 12

_WORD = r"[A-Za-z][A-Za-z0-9_.-]*"
_HEAD = re.compile(r"(.*?)([ \t,;|]+)([A-Za-z_][A-Za-z0-9_]{0,63})")
_FIELD = re.compile(
    rf'("?)([0-9]+(?:[.,][0-9]+)?|{_WORD}|)(%?\1)'
    r"([ \t,;|]+(?P<next>[A-Za-z_][A-Za-z0-9_]{0,63})|[ \t,;|]*)"
)

_Holds = Literal["number", "comma decimal", "word", "nothing"]


@dataclass(frozen=True)
class _Field:
    key: str
    holds: _Holds
    before: str
    after: str  # all up to the next "=", so the next key too


@dataclass(frozen=True)
class _Layout:
    after_stamp: str
    fields: tuple[_Field, ...]


def read_lines(lines: pl.DataFrame) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """Rows for each layout found in `line` and `text`, and the lines that fit none."""
    frames: list[pl.DataFrame] = []
    tried: set[_Layout | None] = {None}
    misses = 0
    for attempt in range(_ATTEMPTS):
        if lines.height < FEWEST_LINES or misses == 3:
            break
        # The golden ratio spreads the samples, and never falls in step with a repeating pattern.
        layout = _layout_of(lines["text"][int((0.5 + attempt * 0.618) % 1 * lines.height)])
        if layout is None or layout in tried:
            continue
        tried.add(layout)
        rows = _read_as(lines, layout)
        fitting = rows.drop_in_place("Fits")
        misses += fitting.sum() < lines.height / 50
        frames.append(rows.filter(fitting))
        lines = lines.filter(~fitting)
    return frames, lines


def _layout_of(line: str) -> _Layout | None:
    head, *rest = line.split("=")
    start = _HEAD.fullmatch(head) if len(line) < 4096 else None
    if not start or not 0 < len(rest) <= limits.KEYS:
        return None
    fields: list[_Field] = []
    key: str | None = start[3]
    for text in rest:
        match = _FIELD.fullmatch(text)
        if not match or key is None:
            return None
        key = key.lower()
        holds = _holds(key, match[2], match[3])
        if holds is None or key in columns.RESERVED or any(key == f.key for f in fields):
            return None
        fields.append(_Field(key, holds, match[1], match[3] + match[4]))
        key = match["next"]
    if key is not None or not any(field.key in columns.METRICS for field in fields):
        return None
    return _Layout(start[2] + start[3], tuple(fields))


def _holds(key: str, value: str, after: str) -> _Holds | None:
    if key in columns.SERIES_KEYS:
        return "word" if value[:1].isalpha() and "%" not in after else None
    if not value:
        return "nothing"
    if key in columns.COUNTS and "%" in after:
        return None
    if value[0].isalpha():
        return None if key in columns.METRICS else "word"
    if "," in value:
        return "comma decimal" if key in columns.PERCENTS else None
    return "number"


def _read_as(lines: pl.DataFrame, layout: _Layout) -> pl.DataFrame:
    """Each line's values by this layout, and whether it `Fits`."""
    # Capitals keep working columns apart from keys, of which one may be called "text".
    text, length = pl.col("Text"), pl.col("Length")
    pieces = [STAMP, *(f"Piece {field.key}" for field in layout.fields)]
    around = [("", layout.after_stamp), *((f.before, f.after) for f in layout.fields)]
    stripped = [
        (pl.col(piece).str.strip_prefix(before) if before else pl.col(piece)).str.strip_suffix(
            after
        )
        for piece, (before, after) in zip(pieces, around, strict=True)
    ]
    # Stripping is all or nothing, so the lengths add up only if every key was in its place.
    fixed = sum(len(before + after) for before, after in around) + len(layout.fields)
    checks = [
        pl.sum_horizontal([pl.col(p).str.len_bytes() for p in pieces], ignore_nulls=False) + fixed
        == length,
        length <= limits.LINE_BYTES,
        pl.col(STAMP).str.contains(_whole(TIME_PATTERN)),
    ]
    values = {}
    for field, piece in zip(layout.fields, pieces[1:], strict=True):
        values[field.key], check = _value(field, pl.col(piece))
        checks.append(check)
    split = text.str.splitn("=", len(pieces)).struct.rename_fields(pieces)
    return (
        lines.lazy()
        .rename({"text": "Text"})
        .select("line", Length=text.str.len_bytes(), Pieces=split)
        .unnest("Pieces")
        .with_columns(stripped)
        .with_columns(value.alias(key) for key, value in values.items())
        .select("line", STAMP, *values, Fits=pl.all_horizontal(checks).fill_null(False))
        .collect(engine="in-memory")  # a batch is small, and threads run several at once
    )


def _value(field: _Field, written: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The value, and whether the general reader would find the same without a warning."""
    dtype = columns.COUNT_TYPE if field.key in columns.COUNTS else pl.Float64
    number = pl.col(field.key)
    if field.holds == "nothing":
        return pl.lit(None, dtype), written == ""
    if field.holds == "word":
        value = written + "" if field.key in columns.SERIES_KEYS else pl.lit(columns.TEXT)
        return value, written.str.contains(_whole(_WORD))
    sound = number.is_between(0, sys.float_info.max) if dtype == pl.Float64 else number >= 0
    if field.holds == "comma decimal":
        sound &= written.str.contains(_whole("[0-9]+,[0-9]+"))
        written = written.str.replace(",", ".", literal=True)
    return written.cast(dtype, strict=False), sound


def _whole(pattern: str) -> str:
    return f"^(?:{pattern})$"
