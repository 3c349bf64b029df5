"""The spellings of a time, and what each says without looking at other lines."""

from datetime import datetime

import polars as pl

from logparse.segment import beside
from logparse.snapshots.columns import OFFSET, STAMP

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-zA-Z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? +)?"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]{1,9})?)?(?:\s?[AaPp]\.? ?[Mm]\.?)?"
_ZONE = r"(?: ?(?:Z|(?:UTC|GMT)?[+-][0-9]{2}(?::?[0-9]{2})?|UTC|[A-Z]{1,3}T))?"
_DATE = "|".join(
    (
        r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.](?:[0-9]{4}|[0-9]{2})",
        rf"[0-9]{{1,2}}[- ]{_MONTH}[- ](?:[0-9]{{4}}|[0-9]{{2}})",
        rf"{_MONTH} +[0-9]{{1,2}},? [0-9]{{4}}",
        r"[0-9]{8}",
    )
)
_EPOCH = r"[0-9]{13}|[0-9]{9,10}(?:\.[0-9]{1,9})?"
_DATE_COMMAND = rf"({_MONTH}) +([0-9]{{1,2}}) ({_CLOCK}{_ZONE}) ([0-9]{{4}})"
_UNGROUPED = rf"{_MONTH} +[0-9]{{1,2}} {_CLOCK}{_ZONE} [0-9]{{4}}"

DATE_PATTERN = rf"{_WEEKDAY}(?:{_DATE})"
PATTERN = (
    rf"(?:{DATE_PATTERN}(?:[T_]|[\s,;]+){_CLOCK}{_ZONE}|{_WEEKDAY}{_UNGROUPED}"
    rf"|{_CLOCK}{_ZONE}|{_EPOCH})"
)

_YEARS = (1901, 2199)


def with_times(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `time` as written, and OFFSET in minutes if any time has one.

    STAMP stays only on rows that it does not settle; their `time` is null.
    """
    stamps = rows[STAMP]
    time = _plain_times(stamps)
    if not time.has_nulls():
        return beside(rows.drop(STAMP), time.alias("time"))
    rest = time.is_null().arg_true()
    parts = stamp_parts(stamps.gather(rest)).with_columns(
        time=pl.when(~pl.col("open")).then(moment(pl.col("first"), pl.col("second")))
    )
    time = time.scatter(rest, parts.select(pl.coalesce("epoch", "time")).to_series())
    rows = rows.with_columns(time=time)
    if parts["offset"].count():
        blank = pl.repeat(None, rows.height, dtype=pl.Int16, eager=True)
        rows = rows.with_columns(blank.scatter(rest, parts["offset"]).alias(OFFSET))
    if not time.has_nulls():
        return rows.drop(STAMP)
    return rows.with_columns(pl.when(pl.col("time").is_null()).then(pl.col(STAMP)) + "")


def _plain_times(stamps: pl.Series) -> pl.Series:
    """The commonest spellings, which Polars reads many times faster than a pattern does."""
    sample = str(stamps[len(stamps) // 2]) if len(stamps) else ""
    layout = f"%Y-%m-%d{'T' if 'T' in sample else ' '}%H:%M{':%S' if len(sample) == 19 else ''}"
    times = stamps.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    # The format also takes 01-02-24, as a date in the year 1.
    plausible = times.is_between(datetime(_YEARS[0], 1, 1), datetime(_YEARS[1] + 1, 1, 1), "left")
    return times if plausible.all() else times.zip_with(plausible, times.clear(len(times)))


def stamp_parts(stamps: pl.Series) -> pl.DataFrame:
    """Split stamps that match PATTERN.

    `first` and `second` are month and day, unless `open` says that they may be day and month.
    A time alone has no `year`. An impossible time has no `clock`.
    """
    text = pl.col("text")
    date, clock = pl.col("date").struct, pl.col("clock").struct
    a, b, c = (date.field(name) for name in "abc")
    return (
        stamps.to_frame("text")
        .lazy()
        .select(
            text.str.replace(f"^{_WEEKDAY}", "").str.replace(f"^{_DATE_COMMAND}", "$1 $2 $4 $3")
        )
        .with_columns(
            date=text.str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})\D", "$1-$2-$3 ")
            .str.to_lowercase()
            .str.extract_groups(
                r"^(?<a>[0-9]+|[a-z]+)[-/. ]+(?<b>[0-9]+|[a-z]+)[-/., ]+(?<c>[0-9]+)"
            ),
            clock=text.str.extract_groups(
                r"(?<h>[0-9]+):(?<m>[0-9]+)(?::(?<s>[0-9]+)(?:[.,](?<f>[0-9]+))?)?"
                r"(?:\s?(?<half>[AaPp])\.? ?[Mm]\.?)?"
                r" ?(?<utc>Z$|UTC|GMT)?(?:(?<sign>[+-])(?<oh>[0-9]{2}):?(?<om>[0-9]{2})?)?"
            ),
            epoch=_epoch(text),
        )
        .with_columns(iso=a.str.contains("^[0-9]{4}$"), named=_month(a).fill_null(_month(b)))
        .select(
            "epoch",
            year=pl.when("iso")
            .then(_number(a))
            .otherwise(_number(c) + (c.str.len_bytes() == 2).cast(pl.Int32) * 2000),
            first=pl.when("iso").then(_number(b)).otherwise(pl.coalesce("named", _number(a))),
            second=pl.when("iso").then(_number(c)).otherwise(_number(b).fill_null(_number(a))),
            open=(~pl.col("iso") & pl.col("named").is_null()).fill_null(False),
            short_year=(~pl.col("iso") & (c.str.len_bytes() == 2)).fill_null(False),
            clock=_clock(*(clock.field(name) for name in ("h", "m", "s", "f", "half"))),
            offset=pl.when(clock.field("sign").is_not_null())
            .then(
                (_number(clock.field("oh")) * 60 + _number(clock.field("om")).fill_null(0))
                * pl.when(clock.field("sign") == "-").then(-1).otherwise(1)
            )
            .when(clock.field("utc").is_not_null() | pl.col("epoch").is_not_null())
            .then(0)
            .cast(pl.Int16),
        )
        .with_columns(pl.when(pl.col("offset").abs().fill_null(0) <= 14 * 60).then("clock"))
        .collect()
    )


def moment(month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """The time that `stamp_parts` gives with this month and day; null if there is none such."""
    year = pl.when(pl.col("year").is_between(*_YEARS)).then("year")
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Datetime("us")) + pl.col("clock")


def _number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int32, strict=False)


def _month(text: pl.Expr) -> pl.Expr:
    numbers = {name: number for number, name in enumerate(_MONTHS, 1)}
    return text.str.head(3).replace_strict(numbers, default=None, return_dtype=pl.Int32)


def _epoch(text: pl.Expr) -> pl.Expr:
    number = text.cast(pl.Float64, strict=False)
    seconds = pl.when(number >= 1e12).then(number / 1000).otherwise(number)
    plausible = pl.when(seconds.is_between(1e8, 7.2e9)).then(seconds)
    return (plausible * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def _clock(h: pl.Expr, m: pl.Expr, s: pl.Expr, fraction: pl.Expr, half: pl.Expr) -> pl.Expr:
    written, minute, second = _number(h), _number(m), _number(s).fill_null(0)
    afternoon = (half.str.to_lowercase() == "p").cast(pl.Int32)
    hour = (
        pl.when(half.is_null())
        .then(written)
        .when(written.is_between(1, 12))
        .then(written % 12 + 12 * afternoon)
    )
    micro = _number(fraction.str.pad_end(6, "0").str.head(6)).fill_null(0)
    span = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micro)
    # 24:00 is ISO's end of the day, and :60 a leap second.
    return pl.when((minute < 60) & (second <= 60) & (span <= pl.duration(hours=24))).then(span)
