"""The collector's lines that share their keys, cut at "=" all at once.

It takes a line only where `pairs` would give the same cells.
"""

import re

import polars as pl

from logparse.gpus import pairs
from logparse.gpus.records import USER_SEPARATOR

FEWEST_LINES = 40  # below this, trying another layout costs more than it saves
_ATTEMPTS = 12
_WORD = r"[!#-+\--:<>-{}~]+"  # printable ASCII but for the quote, "=" and the separators
_WORDS = rf"{_WORD}(?: {_WORD})*"
_VALUES = {
    "host": _WORD,
    "gpu": _WORD,
    "name": rf'(?:"(?:{_WORDS})?"|{_WORD})?',
    "users": rf'(?:"(?:{_WORDS})?"|{_WORD})?',
    "fault": "",
}


def read_lines(lines: pl.DataFrame) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """Cells for each layout found in `line` and `text`, and the lines that fit none."""
    found: list[pl.DataFrame] = []
    tried = set()
    for attempt in range(_ATTEMPTS):
        if lines.height < FEWEST_LINES:
            break
        sample = lines["text"][int((0.5 + attempt * 0.618) % 1 * lines.height)]
        if not (keys := _keys(sample)) or keys in tried:
            continue
        tried.add(keys)
        layout = "".join(f", {re.escape(k)}={_VALUES.get(k, f'(?:{_WORD})?')}" for k in keys)
        fits = lines["text"].str.contains(f"^[0-9][-0-9:.+TZ ]*[0-9Z]{layout}$")
        found.append(_cut(lines.filter(fits), keys))
        lines = lines.filter(~fits)
    return found, lines


def _keys(line: str) -> tuple[str, ...]:
    found = pairs.split(line) if len(line) < 4096 and pairs.is_gpu_line(line) else ""
    return () if isinstance(found, str) or "host" not in found[1] else tuple(found[1])


def _cut(lines: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
    names = ["time", *(pairs.KEYS.get(key, f"other {key}") for key in keys)]
    values = []
    cells: dict[str, pl.Expr] = {}
    for name, following in zip(names, [*keys, None], strict=True):
        if name.startswith("other "):
            continue
        value = pl.col(name).str.strip_suffix(f", {following}") if following else pl.col(name)
        values.append(value.str.strip_chars('"') if name in ("name", "users") else value)
        cells[name] = pl.when(pl.col(name) != "").then(name)
    if "users" in cells:
        cells["users"] = cells["users"].str.replace_all(" ", USER_SEPARATOR, literal=True)
    unlisted = {"processes": pl.lit("0")} if "users" in keys and "processes" not in keys else {}
    return (
        lines.lazy()
        .select("line", pl.col("text").str.splitn("=", len(names)).struct.rename_fields(names))
        .unnest("text")
        .select("line", *values)
        .with_columns(**cells, **unlisted)
        .collect(engine="in-memory")  # a batch is small, and threads run several at once
    )
