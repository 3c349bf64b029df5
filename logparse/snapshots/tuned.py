"""The tuned reader: lines that share a layout, cut at their "=" signs with no pattern matching.

It takes a line only where the general reader would give the same row and list no problem.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import polars as pl

from logparse import limits
from logparse.snapshots import columns, stamps
from logparse.snapshots.columns import STAMP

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
    found: list[pl.DataFrame] = []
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
        split, values, fits = _expressions(layout)
        rows = (
            lines.lazy()
            .rename({"text": "Text"})  # a key of the log may be called "text"
            .with_columns(split)
            .unnest("Fields")
            .with_columns(values)
            .select("line", *(value.meta.output_name() for value in values), Fits=fits)
            .collect()
        )
        fitting = rows.drop_in_place("Fits")
        misses += fitting.sum() < lines.height / 50
        found.append(rows.filter(fitting))
        lines = lines.filter(~fitting)
    return found, lines


def _layout_of(line: str) -> _Layout | None:
    head, *rest = line.split("=")
    start = _HEAD.fullmatch(head) if len(line) < 4096 else None
    if not start or not 0 < len(rest) <= limits.KEYS:
        return None
    fields: list[_Field] = []
    key: str | None = start[3]
    for text in rest:
        found = _FIELD.fullmatch(text)
        if not found or key is None:
            return None
        key = key.lower()
        holds = _holds(key, found[2], found[3])
        if holds is None or key in columns.RESERVED or any(key == f.key for f in fields):
            return None
        fields.append(_Field(key, holds, found[1], found[3] + found[4]))
        key = found["next"]
    if key is not None or not any(field.key in columns.METRICS for field in fields):
        return None
    return _Layout(start[2] + start[3], tuple(fields))


def _holds(key: str, value: str, after: str) -> _Holds | None:
    if key in columns.SERIES_KEYS:
        return "word" if value[:1].isalpha() and "%" not in after else None
    if not value:
        return "nothing"
    if value[0].isalpha():
        return None if key in columns.METRICS else "word"
    if "," in value:
        return "comma decimal" if key in columns.PERCENTS else None
    return "number"


@lru_cache(maxsize=256)
def _expressions(layout: _Layout) -> tuple[pl.Expr, list[pl.Expr], pl.Expr]:
    """How to cut a line, the values in its pieces, and whether it fits the layout."""
    text = pl.col("Text")
    pieces = [f"Piece {number}" for number in range(len(layout.fields) + 1)]
    split = text.str.splitn("=", len(pieces)).struct.rename_fields(pieces).alias("Fields")
    head = pl.col(pieces[0])
    values = [head.str.strip_suffix(layout.after_stamp).alias(STAMP)]
    checks = [
        head.str.ends_with(layout.after_stamp),
        pl.col(STAMP).str.contains(_whole(stamps.PATTERN)),
        text.str.len_bytes() <= limits.LINE_BYTES,
    ]
    for field, name in zip(layout.fields, pieces[1:], strict=True):
        value, field_checks = _field(field, pl.col(name))
        values.append(value.alias(field.key))
        checks += field_checks
    return split, values, pl.all_horizontal(checks).fill_null(False)


def _field(field: _Field, piece: pl.Expr) -> tuple[pl.Expr, list[pl.Expr]]:
    dtype = columns.COUNT_TYPE if field.key in columns.COUNTS else pl.Float64
    if field.holds == "nothing":
        return pl.lit(None, dtype), [piece == field.before + field.after]
    checks = []
    written = piece
    if field.before:
        checks.append(written.str.starts_with(field.before))
        written = written.str.strip_prefix(field.before)
    if field.after:
        checks.append(written.str.ends_with(field.after))
        written = written.str.strip_suffix(field.after)
    if field.holds == "word":
        value = written + "" if field.key in columns.SERIES_KEYS else pl.lit(columns.TEXT)
        return value, [*checks, written.str.contains(_whole(_WORD))]
    if field.holds == "comma decimal":
        checks.append(written.str.contains(_whole("[0-9]+,[0-9]+")))
        written = written.str.replace(",", ".", literal=True)
    number = pl.col(field.key)
    checks.append(number >= 0)
    if dtype == pl.Float64:
        checks.append(number.is_finite())
    return written.cast(dtype, strict=False), checks


def _whole(pattern: str) -> str:
    return f"^(?:{pattern})$"
