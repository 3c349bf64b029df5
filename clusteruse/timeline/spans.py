"""Sets of time, as frames with the `start` and `end` of spans that are in order and apart."""

import polars as pl

from clusteruse.windows import Window

_SCHEMA = pl.Schema({"start": pl.Datetime("us"), "end": pl.Datetime("us")})
_START, _END = pl.col("start"), pl.col("end")


def spans_of(*windows: Window) -> pl.DataFrame:
    return pl.DataFrame([each.ends for each in windows], _SCHEMA, orient="row")


def cut(spans: pl.DataFrame, window: Window) -> pl.DataFrame:
    return spans.select(pl.all().clip(window.start, window.end)).filter(_START < _END)


def joined(*frames: pl.DataFrame) -> pl.DataFrame:
    """The time that is in any of these rows, which may overlap."""
    rows = pl.concat(each.select(*_SCHEMA) for each in frames).filter(_START < _END).sort("start")
    number = (_END.cum_max().shift() < _START).fill_null(False).cum_sum().alias("number")
    return rows.group_by(number).agg(_START.min(), _END.max()).drop("number").sort("start")


def common(few: pl.DataFrame, many: pl.DataFrame) -> pl.DataFrame:
    """The time that is in both."""
    return pl.concat([spans_of(), *(cut(many, Window(*span)) for span in few.rows())])
