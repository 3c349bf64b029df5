"""Stamps to times as written. A poll's GPUs share a stamp, so each is read only once."""

import re
from datetime import datetime, timedelta

import polars as pl

from logparse.snapshots import stamps

_READ = pl.Schema({"time": pl.Datetime("us"), "offset": pl.Int16(), "fault": pl.String()})
_ISO = re.compile(
    r"20\d\d-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-](?:0\d|1[0-3]):\d\d)?"
)


def read_times(written: pl.Series, date_order: str | None) -> pl.DataFrame:
    """For each stamp its `time` and `offset` in minutes, or else the `fault` in words."""
    distinct = written.unique().drop_nulls()
    if (read := _iso_times(distinct)) is None:
        read = _any_times(distinct.str.strip_chars(), date_order)
    places = written.cast(pl.Enum(distinct)).to_physical()
    return pl.DataFrame([column.gather(places) for column in read])


def _iso_times(texts: pl.Series) -> pl.DataFrame | None:
    """For a batch's few stamps, Python is done before Polars has set up its patterns."""
    if not all(map(_ISO.fullmatch, listed := texts.to_list())):
        return None
    try:
        times = [datetime.fromisoformat(text) for text in listed]
    except ValueError:
        return None
    offsets = (time.utcoffset() for time in times)
    minutes = [None if offset is None else offset // timedelta(minutes=1) for offset in offsets]
    walls = [time.replace(tzinfo=None) for time in times]
    return pl.DataFrame([walls, minutes, [None] * len(times)], _READ, orient="col")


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
