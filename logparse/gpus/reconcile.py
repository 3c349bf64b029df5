"""Joining the rows of every file into one for each GPU and poll, and counting every line."""

from dataclasses import dataclass

import polars as pl

from logparse import parse_report, plausible
from logparse.gpus.cells import OFFSETS, STORED
from logparse.gpus.numbering import with_stable_numbers
from logparse.gpus.records import MEASURES, SCHEMA, sorted_users
from logparse.parse_report import ParseReport, first_difference, line_counts
from logparse.segment import ParsedRows, join
from logparse.times import samples_to_utc

_SAID = ["users", "in_use", "name", "mig", *MEASURES, "fault", "time"]
_WHEN = pl.coalesce("poll", "time").alias("when")


@dataclass(frozen=True, eq=False)
class Gpus(ParseReport):
    # The records' SCHEMA and `file`, in order of `poll` or else `time`, and then as written.
    # Times are UTC, or as written where no zone is known. `time` is never null.
    rows: pl.DataFrame
    _conflicts: tuple[pl.DataFrame, pl.DataFrame]  # the lines that lost, and those they lost to

    def _late_problems(self) -> list[pl.DataFrame]:
        lost, kept = self._conflicts
        difference = first_difference(lost, kept, _SAID)
        return [parse_report.conflict_problems(self.files, lost, kept, "GPU and time", difference)]


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Gpus:
    """Join all files' readings. Of the rows about one GPU at one time, the last is kept."""
    rows, listed, files, members, *_ = lines
    if rows.is_empty():  # where every line was rejected, there are no columns yet
        rows = join([rows], STORED)
    times = sum(rows[name].count() for name in OFFSETS)
    offsets = sum(rows[name].count() for name in OFFSETS.values())
    for name in OFFSETS:
        rows, skipped_hour = _to_instants(rows, name, zone)
        listed = pl.concat([listed, skipped_hour])
    rows = rows.select(*SCHEMA, "file")
    rows, impossible, recheck = plausible.with_possible_times(rows, pl.col("time"), pl.col("poll"))
    listed = pl.concat([listed, impossible])
    order = rows.select(pl.arg_sort_by(_WHEN, maintain_order=True)).to_series()
    losers, winners = _repeats(rows)
    lost, kept = (rows[at].with_columns(sorted_users(pl.col("users"))) for at in (losers, winners))
    if len(losers):
        order = order.filter(~order.is_in(losers.implode()))
    # A column at a time, so that the table is copied only once.
    rows = with_stable_numbers(pl.DataFrame([column.rechunk().gather(order) for column in rows]))
    unequal = pl.select(pl.any_horizontal(lost[k].ne_missing(kept[k]) for k in _SAID)).to_series()
    counts = line_counts(members, listed, lost.height, int(unequal.sum()), rows.height)
    warnings = [parse_report.MIXED_TIMES] if zone is None and 0 < offsets < times else []
    shown_in = zone or ("UTC" if 0 < offsets == times else None)
    conflicts = (lost.filter(unequal), kept.filter(unequal))
    return Gpus(counts, files, shown_in, warnings, listed, rows, conflicts, recheck=recheck)


def _to_instants(
    rows: pl.DataFrame, name: str, zone: str | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with this column in UTC, and those rejected since the clocks skip their time."""
    offset = pl.col(OFFSETS[name])
    shifted = (pl.col(name) - pl.duration(minutes=offset)).fill_null(pl.col(name))
    is_local = pl.col(name).is_not_null() & offset.is_null() & (zone not in (None, "UTC"))
    local = rows.select("file", "line", "server", "device", time=name, local=is_local)
    local = local.with_row_index("place").filter("local")
    if rows[OFFSETS[name]].count():
        rows = rows.with_columns(shifted)
    instants, skipped = samples_to_utc(local, zone if local.height else None, ["server", "device"])
    if local.height:
        rows = rows.with_columns(rows[name].scatter(instants["place"], instants["time"]))
    if skipped.height:
        gone = local.join(instants, on="place", how="anti")["place"]
        rows = rows.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(gone.implode()))
    return rows, skipped


def _repeats(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """The place of each row that a later one repeats, and of that later one."""
    server, device = (pl.col(name).to_physical().cast(pl.UInt64) for name in ("server", "device"))
    gpu = server.fill_null(2**32 - 1) * 2**32 + device.fill_null(2**32 - 1)
    # Comparing hashes first leaves few rows, or none, to compare in full.
    hashes = rows.select(_WHEN.hash(1) ^ gpu.hash(2)).to_series()
    if hashes.n_unique() == rows.height:
        return (none := pl.Series(dtype=pl.UInt32)), none
    rows = rows.with_row_index("place").filter(hashes.is_duplicated()).with_columns(_WHEN)
    # Rows that name no GPU repeat only as a whole poll, in a second export of the same history.
    unnamed = pl.col("server").is_null() | pl.col("device").is_null() & pl.col("fault").is_null()
    poll = ("file", "when", "server", "device")
    if rows.select(unnamed.any()).item():
        rows = rows.with_columns(sorted_users(pl.col("users"))).with_columns(
            whole=pl.when(unnamed).then((pl.col("users").hash() // 2**24).sum().over(poll)),
            nth=pl.when(unnamed).then(pl.int_range(pl.len()).over(*poll, "users")),
            whose=pl.when(unnamed).then("users"),
        )
    same = [n for n in ("when", "server", "device", "whole", "nth", "whose") if n in rows.columns]
    places = rows.select("place", last=pl.col("place").last().over(same))
    places = places.filter(pl.col("place") != pl.col("last"))
    return places["place"], places["last"]
