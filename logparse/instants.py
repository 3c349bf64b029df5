"""The one step from a wall clock to UTC."""

import polars as pl


def as_utc(walls: pl.Expr, zone: str | None, ambiguous: str = "earliest") -> pl.Expr:
    """Null where the clocks skip a time. `ambiguous` is "earliest", "latest" or "null"."""
    zoned = walls.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
    return zoned.dt.epoch("us").cast(pl.Datetime("us"))
