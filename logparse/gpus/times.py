"""Stamps to times as written. A poll's GPUs share a stamp, so each is read only once."""

import polars as pl

from logparse.snapshots import stamps


def read_times(written: pl.Series, date_order: str | None) -> pl.DataFrame:
    """For each stamp its `time` and `offset` in minutes, or else the `fault` in words."""
    distinct = written.unique().drop_nulls()
    text = distinct.str.strip_chars()
    known = text.str.contains(f"^(?:{stamps.PATTERN})$")
    parts = stamps.stamp_parts(text.zip_with(known, text.clear(len(text))))
    first, second, is_open = pl.col("first"), pl.col("second"), pl.col("open")
    day_first = is_open & (first > 12 if date_order is None else date_order == "day-first")
    unclear = is_open & (first <= 12) & (second <= 12) & (first != second) & (date_order is None)
    moment = pl.when(day_first).then(stamps.moment(second, first))
    time = pl.coalesce("epoch", moment.otherwise(stamps.moment(first, second)))
    shown = pl.lit(text.str.head(60))
    read = parts.select(
        "offset",
        time=time,
        fault=pl.when(unclear)
        .then(pl.format('"{}" may be day or month first; set --date-order', shown))
        .when(time.is_null())
        .then(pl.format('"{}" is no date and time', shown)),
    )
    places = written.cast(pl.Enum(distinct)).to_physical()
    return pl.DataFrame([column.gather(places) for column in read])
