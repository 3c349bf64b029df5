"""Wall-clock times of jobs to instants."""

import polars as pl

from logparse.jobs.records import TIMES
from logparse.segment import beside
from logparse.times import as_utc

_HOUR = pl.duration(hours=1)


def to_instants(rows: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Make local times UTC. Without a zone they stay as they are."""
    if zone in (None, "UTC") or not rows["local"].any():
        return rows
    local = pl.col("local").fill_null(False)
    times = rows.select(
        pl.when(local).then(_as_utc(name, zone, "earliest")).otherwise(name).alias(name)
        for name in TIMES
    )
    # Only the runs that touch a change of the clock need a closer look.
    near = local & pl.any_horizontal(
        pl.col(name).is_not_null() & times[name].ne_missing(_as_utc(name, zone, "latest"))
        for name in ("start", "end")
    )
    if (which := rows.select(near.arg_true()).to_series()).len():
        settled = _in_repeated_hour(rows.select("start", "end", "elapsed")[which], zone)
        times = times.with_columns(times[c.name].scatter(which, c) for c in settled)
    return beside(rows.drop(TIMES), *times)


def _as_utc(name: str, zone: str | None, ambiguous: str) -> pl.Expr:
    """A time that the clocks skip is read by the clock from before the change."""

    def converted(times: pl.Series) -> pl.Series:
        # Offsets change on a quarter of an hour, and asking the zone is slow.
        quarters = times.dt.truncate("15m")
        known = quarters.unique().drop_nulls().to_frame("time")
        time = pl.col("time")
        before = as_utc(time - _HOUR, zone, ambiguous) + _HOUR
        offsets = known.select(as_utc(time, zone, ambiguous).fill_null(before) - time).to_series()
        return times + quarters.replace_strict(known["time"], offsets, default=None)

    return pl.col(name).map_batches(converted, pl.Datetime("us"))


def _in_repeated_hour(rows: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Of the ways to read start and end, the one nearest to Elapsed, else the earliest."""
    passes = ("earliest", "latest")
    readings = pl.concat(
        rows.with_row_index().with_columns(
            start=_as_utc("start", zone, first), end=_as_utc("end", zone, last)
        )
        for first in passes
        for last in passes
    )
    length = (pl.col("end") - pl.col("start")).dt.total_seconds()
    ranked = readings.sort(
        "index", length < 0, (length - pl.col("elapsed")).abs(), maintain_order=True
    )
    return ranked.unique("index", keep="first", maintain_order=True).select("start", "end")
