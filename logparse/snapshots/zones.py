"""Times as written to instants, across the changes of the clock."""

from datetime import timedelta

import polars as pl

from logparse.problems import REJECTED, problems
from logparse.snapshots.columns import OFFSET
from logparse.times import as_utc


def to_instants(
    rows: pl.DataFrame, zone: str | None, series: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Make `time` UTC, in rows that are in the order written. Returns them, and the rejected.

    Without a zone, a time that has no offset stays as it is.
    """
    written = rows["time"]
    time = written if zone is None else _wall_clock_to_utc(rows, zone, series)
    if OFFSET in rows.columns:
        shifted = rows.select(pl.col("time") - pl.duration(minutes=OFFSET)).to_series()
        time = shifted.fill_null(time)
        rows = rows.drop(OFFSET)
    reason = pl.format(
        f"{{}} does not exist in {zone}, whose clocks skip it",
        pl.col("time").dt.strftime("%Y-%m-%d %H:%M"),
    )
    skipped = rows.filter(time.is_null()).select("file", "line", "time")
    rows = rows.with_columns(time=time)
    return rows.drop_nulls("time") if skipped.height else rows, problems(skipped, REJECTED, reason)


def _as_utc(times: pl.Series, zone: str, ambiguous: str) -> pl.Series:
    return times.to_frame().select(as_utc(pl.first(), zone, ambiguous)).to_series()


def _wall_clock_to_utc(rows: pl.DataFrame, zone: str, series: list[str]) -> pl.Series:
    time = _as_utc(rows["time"], zone, "null")
    if not time.has_nulls():
        return time
    # Only the days on which the clock changes need a closer look.
    day = pl.col("time").dt.truncate("1d")
    changes = rows.filter(time.is_null()).select(day.unique()).to_series()
    days = pl.concat([changes, changes + timedelta(1), changes - timedelta(1)])
    near = rows.select("file", "time", *series).with_row_index("row")
    near = near.filter(day.is_in(days.implode()))
    near = near.with_columns(
        early=_as_utc(near["time"], zone, "earliest"), late=_as_utc(near["time"], zone, "latest")
    ).drop_nulls("early")
    repeated = _repeated_hour(near, series)
    return time.scatter(repeated["row"], repeated["instant"])


def _repeated_hour(near: pl.DataFrame, series: list[str]) -> pl.DataFrame:
    """Give each row of an hour that happens twice to its first or second pass, by file order."""
    time, early, late = pl.col("time"), pl.col("early"), pl.col("late")
    twice = early != late
    near = (
        near.sort([*series, "row"])
        .with_columns(group=pl.struct(pl.lit(0).alias("all"), *series).rle_id())
        .with_columns(
            run=pl.struct("group", twice.alias("twice"), time.dt.date()).rle_id(),
            before=time.shift().over("group"),
            after=time.shift(-1).over("group"),
        )
        .filter(twice)
    )
    # The clock was set back where the written time first falls. Sampled hourly, it only repeats.
    fell = (time < time.shift()).fill_null(False)
    lead, trail = time.first() - pl.col("before").first(), pl.col("after").last() - time.last()
    hourly = (time.n_unique() == 1) & (pl.len() > 1) & (lead >= late.first() - early.first())
    # With one pass only, it is the second if it lies nearer to what follows than to what precedes.
    nearer_after = pl.when(lead >= pl.duration()).then(trail < lead).otherwise(trail < late - early)
    second_pass = (
        pl.when(fell.any())
        .then(fell.cum_sum() > 0)
        .when(hourly.fill_null(False))
        .then(pl.int_range(pl.len()) >= pl.len() / 2)
        .otherwise((nearer_after & (trail > pl.duration())).fill_null(False))
    )
    # A file that shows both passes settles itself, whatever copies of it lie beside it.
    whole_file = fell.any().over("run", "file")
    second = pl.when(whole_file).then(second_pass.over("run", "file"))
    return near.select(
        "row",
        instant=pl.when(second.otherwise(second_pass.over("run"))).then(late).otherwise(early),
    )
