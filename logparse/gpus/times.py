"""Stamps to times as written. A poll's GPUs share a stamp, so each is read only once."""

import polars as pl

from logparse.snapshots import stamps

_OFFSET = r"[+-](?:0[0-9]|1[0-3]):[0-5][0-9]"
_ISO = rf"^20[0-9]{{2}}-[01][0-9]-[0-3][0-9] [0-2][0-9](?::[0-5][0-9]){{1,2}}(?:{_OFFSET})?$"


def read_times(written: pl.Series, date_order: str | None) -> pl.DataFrame:
    """For each stamp its `time` and `offset` in minutes, or else the `fault` in words."""
    distinct = written.unique().drop_nulls()
    if (read := _iso_times(distinct)) is None:
        read = _any_times(distinct.str.strip_chars(), date_order)
    places = written.cast(pl.Enum(distinct)).to_physical()
    return pl.DataFrame([column.gather(places) for column in read])


def _iso_times(texts: pl.Series) -> pl.DataFrame | None:
    """The collector's spellings, which go by position. None if any stamp has another."""
    if not texts.str.contains(_ISO).all():
        return None
    text = pl.col("text").str
    clock = pl.when(text.slice(16, 1) == ":").then(text.head(19)).otherwise(text.head(16) + ":00")
    sign = text.slice(-6, 1).replace_strict({"+": 1, "-": -1}, default=None)
    hours, minutes = (text.slice(at, 2).cast(pl.Int16, strict=False) for at in (-5, -2))
    read = texts.to_frame("text").select(
        time=clock.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False),
        offset=(sign * (hours * 60 + minutes)).cast(pl.Int16),
        fault=pl.lit(None, pl.String),
    )
    return None if read["time"].has_nulls() else read


def _any_times(text: pl.Series, date_order: str | None) -> pl.DataFrame:
    known = text.str.contains(f"^(?:{stamps.PATTERN})$")
    parts = stamps.stamp_parts(text.zip_with(known, text.clear(len(text))))
    first, second, is_open = pl.col("first"), pl.col("second"), pl.col("open")
    day_first = is_open & (first > 12 if date_order is None else date_order == "day-first")
    unclear = is_open & (first <= 12) & (second <= 12) & (first != second) & (date_order is None)
    moment = pl.when(day_first).then(stamps.moment(second, first))
    time = pl.coalesce("epoch", moment.otherwise(stamps.moment(first, second)))
    shown = pl.lit(text.str.head(60))
    return parts.select(
        "offset",
        time=time,
        fault=pl.when(unclear)
        .then(pl.format('"{}" may be day or month first; set --date-order', shown))
        .when(time.is_null())
        .then(pl.format('"{}" is no date and time', shown)),
    )
