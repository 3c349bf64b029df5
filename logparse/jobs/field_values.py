"""Reading a field of a run from text that any scheduler or site may have written.

None of these values is worth its row: one that cannot be read is left out, with a warning.
"""

import polars as pl

from logparse.jobs.records import SCHEMA, warn_left_out
from logparse.jobs.sacct import values
from logparse.jobs.sacct.columns import NO_VALUE
from logparse.lines import LineBatch, size, unless
from logparse.problems import quoted

BYTE_UNITS = {
    spelling: factor * 1024.0**power
    for power, prefix in enumerate(["", *"kmgtp"])
    for suffix, factor in (("", 1), ("b", 1), ("w", 8))
    for unit in [prefix + suffix]
    for spelling in (unit, unit.upper(), unit.capitalize())
}
_NOTHING = [*NO_VALUE, *values.NO_NODES, "", "*"]
_text = pl.col("text")


def typed(rows: pl.DataFrame, lines: LineBatch, fields: dict[str, str]) -> pl.DataFrame:
    """Replace each of these columns of text by the value of the field that it holds."""
    for column, field in fields.items():
        texts = rows[column]
        if SCHEMA[field] == pl.Categorical:
            distinct, places = values.numbered(texts)
            rows = rows.with_columns(_labels(field, distinct).gather(places).alias(column))
            continue
        value = _read(field, texts).cast(SCHEMA[field], strict=False)
        if value.null_count() > texts.null_count():
            unread = rows["line", column].filter(value.is_null() & ~texts.is_in(_NOTHING))
            warn_left_out(unread, lines, f"cannot read {field} " + quoted(pl.col(column)))
        rows = rows.with_columns(value.alias(column))
        if field in ("energy_joules", "time_limit", "memory_requested", "memory_used"):
            rows = rows.with_columns(pl.when(pl.col(column) != 0).then(column))  # 0 is "none"
    return rows


def _labels(field: str, texts: pl.Series) -> pl.Series:
    label = _text
    if field == "wckey":  # Slurm marks the user's default, which is the same key
        label = label.str.strip_prefix("*")
    elif field == "exit_code":  # pandas turns 1 into 1.0, and a spreadsheet 1:0 into 01:00:00
        label = label.str.replace(r"^(-?[0-9]+)\.0+$", "$1")
        label = label.str.replace(r"^0?([0-9]+):0?([0-9]+)(?::00)?$", "$1:$2")
    label = pl.when(~label.is_in(_NOTHING)).then(label).cast(pl.Categorical)
    return texts.to_frame("text").select(label).to_series()


def _read(field: str, texts: pl.Series) -> pl.Series:
    if field == "energy_joules":
        return values.joules(texts)
    if field == "billing":
        return values.numbers(texts)
    if SCHEMA[field] == pl.Int32:
        return values.counts(texts)["value"]
    if field in ("elapsed", "time_limit", "cpu_seconds"):
        seconds = values.seconds(texts).fill_null(values.numbers(texts))
        return pl.select(pl.when(seconds.is_between(0, 1e15)).then(seconds)).to_series()
    value = unless(_text)
    if field == "hosts":
        value = _hosts(pl.when(~_text.is_in(_NOTHING)).then(_text))
    elif field.startswith("memory"):
        value = size(_text, BYTE_UNITS)
    return texts.to_frame("text").select(value).to_series()


def _hosts(text: pl.Expr) -> pl.Expr:
    """Respell `n1/0*4+n2/0*4` or `n1 n2` as Slurm would. A bare number is a count, and no list."""
    names = text.str.replace_all(r"/[^+; ]*|, ", " ").str.extract_all("[^+; ]+")
    listed = names.list.unique(maintain_order=True).list.join(",")
    is_list = listed.str.contains(r"^\w[\w.,\[\]-]*$") & listed.str.contains("[A-Za-z]")
    return pl.when(is_list, ~text.str.ends_with("+")).then(listed)
