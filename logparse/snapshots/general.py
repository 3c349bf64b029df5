"""The general reader: any line, by key. It defines what a line means."""

import re

import polars as pl

from logparse import limits
from logparse.problems import REJECTED, WARNING, first_true, problems, quoted
from logparse.snapshots import columns
from logparse.times import DATE_PATTERN, STAMP, TIME_PATTERN
from logparse.unfinished import MARK

_BLANK = r'^[\s\x00-\x1f\x{feff},;|"]*(?:#|$)'
_START = (
    rf"^[^!-~]*(?i:(?:time|timestamp|ts|date) ?= ?)?[\[\"']?({TIME_PATTERN})[\]\"']?:?"
    r"(?:[\s,;|]|$)"
)
# A number runs on over a comma or space before a digit, so that 47,97 and 15 906 stay whole.
_NUMBER = r"[-+−.]?[0-9][^\s,;|]*(?:[, \x{a0}\x{202f}][0-9][^\s,;|]*)*(?:[ \x{a0}\x{202f}]%)?"
_PAIR = rf"""[^\s,;|=]+ *=(?: *(?:"[^"]*"|'[^']*'|{_NUMBER})|[^\s,;|]*)"""
# With spaces around its "=", a word can be told from the next key: `cluster = lengau`.
_SPACED_WORD = r"(?i)\b(cluster|queue) *= +([^\s,;|=]+)(\s*[,;|]|\s*$|\s+[^\s=])"
_QUOTED_CELL = r'(^|[,;\t]) ?"([^"=]*=[^"]*)"'
_DAY_NUMBER = "starts with what may be a spreadsheet's day number; format it as a date"
_ANOTHER_TIME = r"[0-9]:[0-9]{2}|[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}"
_GROUPED = r"^[1-9][0-9]{0,2}(?:[,'’ \x{a0}\x{202f}][0-9]{3})+(?:\.[0-9]+)?$"
_DOT_GROUPED = r"^[1-9][0-9]{0,2}(?:(?:\.[0-9]{3}){2,}|(?:[. \x{a0}\x{202f}][0-9]{3})+,[0-9]+)$"


def read_lines(lines: pl.DataFrame, *, means: bool) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
    """Read `line` and `text` into rows, problems, and the numbers of blank and comment lines.

    A row has `line`, STAMP and a column for each key. With `means`, a count may have a fraction.
    """
    text = pl.col("text")
    is_blank = lines["text"].str.contains(_BLANK)
    blank = lines["line"].filter(is_blank)
    lines = _split(lines.filter(~is_blank))
    if not lines["fault"].has_nulls():  # as when an error message is all that the fast path left
        rejected = problems(lines, REJECTED, pl.col("fault"))
        return lines.select("line", STAMP).clear(), rejected, blank
    pairs = _pairs(lines.filter(pl.col("fault").is_null()), means)

    clashes = (
        pairs.filter(pl.struct("line", "key").is_duplicated())
        .group_by("line", "key")
        .agg(pl.col("value").n_unique())
        .filter(pl.col("value") > 1)
        .group_by("line")
        .agg(clash=pl.format("{} is given twice, with different values", pl.col("key").min()))
    )
    measured = pairs.filter(pl.col("declared") | pl.col("number").is_finite())["line"]
    numbered = pairs.filter(pl.col("key") == "gpu")["line"]
    of_a_gpu = numbered.filter(~numbered.is_in(pairs.filter("declared")["line"].implode()))
    lines = lines.join(clashes, on="line", how="left", maintain_order="left").with_columns(
        fault=pl.coalesce(
            "fault",
            "clash",
            pl.when(pl.col("line").is_in(of_a_gpu.implode())).then(
                pl.lit("a GPU's line among snapshots; keep them in files of their own")
            ),
            pl.when(~pl.col("line").is_in(measured.implode())).then(
                pl.when(text.str.contains("=", literal=True))
                .then(pl.lit("no key has a number"))
                .otherwise(pl.lit("a time, but no key=value pairs"))
            ),
        )
    )
    good = lines.filter(pl.col("fault").is_null())
    pairs = pairs.join(good.select("line", "text"), on="line", maintain_order="left")
    stray = pl.format("{} is no key=value pair and was passed over", quoted(pl.col("stray")))
    listed = [
        problems(lines.filter(pl.col("fault").is_not_null()), REJECTED, pl.col("fault")),
        problems(pairs.filter(pl.col("warning").is_not_null()), WARNING, pl.col("warning")),
        problems(good.filter(pl.col("stray") != ""), WARNING, stray),
    ]
    return _widen(good.select("line", STAMP), pairs, means), pl.concat(listed), blank


def _split(lines: pl.DataFrame) -> pl.DataFrame:
    """Each line's stamp, pairs and other text, or the `fault` that rejects it."""
    text, body = pl.col("text"), pl.col("body")
    too_long = text.str.len_bytes() > limits.LINE_BYTES
    lines = lines.with_columns(body=pl.when(too_long).then(pl.lit("")).otherwise(text))
    if lines["body"].str.contains('"', literal=True).any():
        lines = lines.with_columns(body.str.replace_all(_QUOTED_CELL, "$1$2"))
    untimed = pl.col(STAMP).is_null()
    dated = text.str.contains(rf"^\W*{DATE_PATTERN}")
    numbered = text.str.contains(r"^[345][0-9]{4}\b")
    timed_twice = pl.col("stray").str.contains(_ANOTHER_TIME)
    faults = {
        f"longer than {limits.LINE_BYTES:,} bytes": too_long,
        "unfinished: it may be half written": text.str.ends_with(MARK),
        "cut off by zero bytes, as after a crash": text.str.contains(r"[0-9.]\x00"),
        "a date, but no readable time of day": untimed & dated,
        _DAY_NUMBER: untimed & numbered,
        "does not start with a time": untimed,
        "holds a second time, as when two lines run together": timed_twice,
        f"more than {limits.KEYS} keys": pl.col("pairs").list.len() > 4 * limits.KEYS,
    }
    return (
        lines.with_columns(body.str.replace_all(r"[\x00-\x08\x0e-\x1f]+", " "))
        .with_columns(
            body.str.extract(_START).alias(STAMP),
            body.str.replace(_START, "")
            .str.replace(r'\s#[^"]*$', "")
            .str.replace_all(_SPACED_WORD, "$1=$2$3"),
        )
        .with_columns(
            pairs=body.str.extract_all(_PAIR),
            stray=body.str.replace_all(_PAIR, "")
            .str.replace_all(r"[\s,;|]+", " ")
            .str.strip_chars(),
        )
        .with_columns(fault=first_true(faults))
    )


def _pairs(lines: pl.DataFrame, means: bool) -> pl.DataFrame:
    """One row for each pair: its `key`, `value`, `number`, and any `warning` about it."""
    key, value, number = pl.col("key"), pl.col("value"), pl.col("number")
    pairs = (
        lines.select("line", "pairs")
        .explode("pairs")
        .drop_nulls()
        .select("line", pl.col("pairs").str.splitn("=", 2).struct.rename_fields(["key", "value"]))
        .unnest("pairs")
    )
    spellings = pairs["key"].unique()
    names = pl.Series([_name(spelling) for spelling in spellings], dtype=pl.String)
    if names.drop_nulls().n_unique() > limits.KEYS:
        raise limits.TooManyKeys
    pairs = pairs.with_columns(
        written=key,
        key=key.replace_strict(spellings, names, default=None, return_dtype=pl.String),
        value=value.str.strip_chars().str.strip_chars("\"'").str.strip_chars(),
    ).with_columns(
        digits=value.str.strip_suffix("%").str.strip_chars_end(),
        declared=key.is_in(list(columns.METRICS)).fill_null(False),
        count=key.is_in([] if means else columns.COUNTS).fill_null(False),
        percent=key.is_in(columns.PERCENTS) | value.str.ends_with("%"),
    )
    digits, count = pl.col("digits"), pl.col("count")
    # 1,234 is a thousand or so under a count and about one under a percentage. Elsewhere, who
    # knows? So with 15.906, where a count has no use for a fraction.
    lone_comma = digits.str.contains(r"^[1-9][0-9]{0,2},[0-9]{3}$")
    lone_dot = digits.str.contains(r"^[1-9][0-9]{0,2}\.[0-9]{3}$")
    ambiguous = pl.when(count).then(lone_dot).otherwise(lone_comma & ~pl.col("percent"))
    plain = (
        pl.when(digits.str.contains(_GROUPED) & (count | ~lone_comma))
        .then(digits.str.replace_all(r"[^0-9.]", ""))
        .when(digits.str.contains(_DOT_GROUPED))
        .then(digits.str.replace_all(r"[^0-9,]", "").str.replace(",", ".", literal=True))
        .otherwise(digits.str.replace(",", ".", literal=True).str.replace("−", "-", literal=True))
    )
    pairs = pairs.with_columns(number=plain.cast(pl.Float64, strict=False))
    is_text = ~number.is_finite().fill_null(False) & (digits != "")
    flaws = {
        "is no number": is_text,
        "is negative": number < 0,
        "is a percentage, not a count": count & value.str.ends_with("%") & number.is_not_null(),
        "may hold a decimal mark or a thousands mark": ambiguous,
        "is no whole number": count & (number != number.floor()),
        "is too large": count & (number > columns.COUNT_MAX),
    }
    may_be_text = key.is_in(columns.SERIES_KEYS) | (is_text & ~pl.col("declared"))
    flaw = pl.when(may_be_text).then(None).otherwise(first_true(flaws))
    return pairs.with_columns(flaw=flaw).select(
        "line",
        "key",
        "value",
        "declared",
        number=pl.when(key.is_null() | key.is_in(columns.SERIES_KEYS))
        .then(None)
        .when(pl.col("flaw").is_null())
        .then(pl.when(is_text).then(columns.TEXT).otherwise(number)),
        warning=pl.when(key.is_null())
        .then(pl.format("{} cannot be a key and was passed over", quoted(pl.col("written"))))
        .otherwise(pl.format("{}: {} {}; left empty", key, quoted(value), "flaw")),
    )


def _name(spelling: str) -> str | None:
    """The column for a key as it was written; None for one that cannot be a key."""
    name = spelling.strip().strip("\"'").lower()
    if (without_stray_bytes := name.encode("ascii", "ignore").decode()) in columns.METRICS:
        return without_stray_bytes
    if name in columns.RESERVED:
        return f"{name}_"
    return name if re.fullmatch(columns.KEY_PATTERN, name) else None


def _widen(rows: pl.DataFrame, pairs: pl.DataFrame, means: bool) -> pl.DataFrame:
    row = rows["line"].search_sorted(pairs["line"])
    pairs = pairs.select("key", "value", "number", row=row).drop_nulls("key")
    added = []
    for (key,), own in pairs.partition_by("key", as_dict=True).items():
        if key in columns.SERIES_KEYS:
            values = own["value"].replace("", None) + ""
        elif key in columns.COUNTS and not means:
            values = own["number"].cast(columns.COUNT_TYPE)
        else:
            values = own["number"]
        added.append(values.clear(rows.height).scatter(own["row"], values).alias(key))
    return rows.with_columns(added)
