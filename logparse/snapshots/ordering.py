"""Putting rows in time order and keeping the last of each time, copying them only once."""

from itertools import pairwise

import polars as pl

_FEW_RUNS = 64


def last_written(
    rows: pl.DataFrame, series: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The last row of each series and time, in order; the others; and the one each lost to."""
    merged = None if series else _merged_runs(rows)
    rows = rows if merged is None else merged
    order = pl.DataFrame([rows[name] for name in (*series, "time")])
    if merged is None:
        order = order.with_row_index("Row").sort(*series, "time", maintain_order=True)
    differs = [pl.col(name).ne_missing(pl.col(name).shift(-1)) for name in ("time", *series)]
    is_last = order.select(pl.any_horizontal(differs)).to_series()
    if merged is None:
        samples, lost = rows[order["Row"].filter(is_last)], rows[order["Row"].filter(~is_last)]
    else:
        samples, lost = rows.filter(is_last), rows.filter(~is_last)
    # Before the nth row that lost stand n others that lost. The rest were kept.
    losers = (~is_last).arg_true()
    return samples, lost, samples[losers - pl.int_range(len(losers), dtype=pl.UInt32, eager=True)]


def _merged_runs(rows: pl.DataFrame) -> pl.DataFrame | None:
    """A stable sort of rows that are nearly in order, as logs are. None where they are not.

    It cuts the rising runs wherever one starts or ends, and sorts only the pieces that overlap.
    """
    time = rows["time"].to_physical()
    falls = (time.slice(1) < time.slice(0, max(len(time) - 1, 0))).arg_true() + 1
    if falls.is_empty():
        return rows
    if len(falls) >= _FEW_RUNS:
        return None
    runs = list(pairwise([0, *falls, len(time)]))
    bounds = pl.Series(sorted({t for start, end in runs for t in (time[start], time[end - 1] + 1)}))
    cuts = [
        (time[start:end].search_sorted(bounds, "left") + start).to_list() for start, end in runs
    ]
    parts = []
    for index in range(len(bounds) - 1):
        pieces = [rows[cut[index] : cut[index + 1]] for cut in cuts if cut[index] < cut[index + 1]]
        if len(pieces) > 1:
            pieces = [pl.concat(pieces).sort("time", maintain_order=True)]
        parts += pieces
    return pl.concat(parts, rechunk=False)
