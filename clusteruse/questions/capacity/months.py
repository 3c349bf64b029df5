"""Calendar months, each beside the same month a year before."""

from datetime import timedelta

import polars as pl

from clusteruse.questions.capacity.parts import parts_of, shared
from clusteruse.questions.capacity.totals import figures
from clusteruse.questions.series import SECONDS, Series
from clusteruse.windows import TICK, Window, month_edges
from logparse.segment import repeated

_FEWEST = 12
_MONTH_OR_MORE = timedelta(days=32)


def months(series: Series, window: Window) -> pl.DataFrame:
    """Whole months, newest first: those that the window touches, and at least twelve.

    Columns: `month` as 2025-09, `core_hours`, `utilization_percent`, `availability_percent`,
    `coverage_percent`, and the utilization and coverage again with `_year_before`.
    """
    every = shared(series, "months", lambda: _every_month(series))
    first, last = (f"{series.clock.wall(t):%Y-%m}" for t in (window.start, window.end - TICK))
    until = every.filter(pl.col("month") <= last)
    return until.tail(max(_FEWEST, int((until["month"] >= first).sum()))).reverse()


def _every_month(series: Series) -> pl.DataFrame:
    around = Window(series.first - _MONTH_OR_MORE, series.newest + _MONTH_OR_MORE)
    edges, rows = month_edges(around, series.clock), parts_of(series)
    counts = rows["time"].search_sorted(edges, side="left").diff().slice(1)
    shown = ("utilization_percent", "availability_percent", "covered_hours")
    used = pl.col("cpu_used")
    sums = (
        rows.lazy()
        .with_columns(series.samples["cpu_used"], number=repeated(range(len(counts)), counts))
        .group_by("number")
        .agg(
            **{name: figures()[name] for name in shown},
            core_hours=pl.when(used.count() > 0).then((used * pl.col(SECONDS)).sum() / 3600),
        )
        .collect()
    )
    calendar = pl.DataFrame({"start": edges[:-1], "end": edges[1:]}).with_row_index("number")
    start, end = pl.col("start"), pl.col("end")
    hours = (end - start).dt.total_seconds() / 3600
    return (
        calendar.with_columns(month=series.clock.walls(edges[:-1]).dt.strftime("%Y-%m"))
        .filter(end > series.first, start <= series.newest)
        .join(sums, on="number", how="left", maintain_order="left")
        .select(
            "month",
            "core_hours",
            "utilization_percent",
            "availability_percent",
            coverage_percent=(100 * pl.col("covered_hours") / hours).fill_null(0).clip(0, 100),
        )
        .with_columns(
            pl.col("utilization_percent", "coverage_percent").shift(12).name.suffix("_year_before")
        )
    )
