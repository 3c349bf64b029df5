"""Times as text. Looking the parts up in tables is several times quicker than strftime."""

from functools import cache

import polars as pl

from clusteruse.demo.units import DAY, HOUR, MINUTE


def stamp(time: pl.Expr, separator: str = "T") -> pl.Expr:
    """YYYY-MM-DDTHH:MM:SS"""
    day = time // DAY
    dates = pl.int_range(day.min(), day.max() + 1).cast(pl.Date).cast(pl.String)
    return pl.concat_str(dates.gather(day - day.min()), _clock(time), separator=separator)


def duration(seconds: pl.Expr) -> pl.Expr:
    """[D-]HH:MM:SS"""
    days = pl.when(seconds >= DAY).then(seconds // DAY)
    return pl.concat_str(days, _clock(seconds), separator="-", ignore_nulls=True)


def _clock(seconds: pl.Expr) -> pl.Expr:
    return pl.lit(_clock_readings()).gather(seconds % DAY)


@cache
def _clock_readings() -> pl.Series:
    second = pl.int_range(DAY)
    parts = (second // HOUR, second % HOUR // MINUTE, second % MINUTE)
    padded = [part.cast(pl.String).str.zfill(2) for part in parts]
    return pl.select(pl.concat_str(padded, separator=":")).to_series()
