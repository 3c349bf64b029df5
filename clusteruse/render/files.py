"""A window's rows as they are handed out: on the page, in downloads and by `export`."""

import io
from typing import IO, TYPE_CHECKING

import polars as pl

from clusteruse.questions.resample import Resampled
from clusteruse.questions.series import Series
from logparse.snapshots.columns import SERIES_KEYS

if TYPE_CHECKING:
    from clusteruse.questions.jobs.rebuilt import Rebuilt

_ROWS_AT_ONCE = 250_000


def raw_table(series: Series, samples: pl.DataFrame) -> pl.DataFrame:
    """Samples, each with the file and line that it came from."""
    table = samples.select("time", *series.keys, series.files.gather(samples["file"]), "line")
    return _labelled(table, series)


def resampled_table(series: "Series | Rebuilt", resampled: Resampled) -> pl.DataFrame:
    rows = resampled.rows
    if not isinstance(series, Series):
        return rows.drop("samples").with_columns(series.clock.zoned(pl.col("time")))
    if resampled.step is None:
        rows = rows.filter(pl.col("samples") > 0).drop("samples")
    return _labelled(rows, series)


def _labelled(table: pl.DataFrame, series: Series) -> pl.DataFrame:
    """Times in the site's zone, and the series' name where the logs give one."""
    names = [
        pl.lit(series.samples[key][0], pl.String).alias(key)
        for key in SERIES_KEYS
        if key in series.samples.columns and series.samples[key][0] is not None
    ]
    return table.select(series.clock.zoned(pl.col("time")), *names, pl.exclude("time"))


def with_text_times(table: pl.DataFrame, separator: str = "T") -> pl.DataFrame:
    layout = f"%Y-%m-%d{separator}%H:%M:%S%.f"
    return table.with_columns(
        pl.col(name).dt.strftime(layout + ("%:z" if dtype.time_zone else ""))
        for name, dtype in table.schema.items()
        if isinstance(dtype, pl.Datetime)
    )


def write_table(table: pl.DataFrame, kind: str, out: IO[bytes]) -> None:
    """Polars writes only to memory. Given `out`, it would hide its errors and ignore Ctrl-C."""
    if kind == "parquet":
        table.write_parquet(content := io.BytesIO())
        out.write(content.getbuffer())
        return
    if kind == "json":
        out.write(with_text_times(table).write_json().encode() + b"\n")
        return
    # An apostrophe keeps a spreadsheet from running text as a formula. Where its locale splits
    # at semicolons, or it splits at tabs, a cell may start after one of those too.
    inert = pl.selectors.string().str.replace_all(r"(^|[;\t])([\s\"]*[-+=@])", "$1'$2")
    table = table.with_columns(inert.str.replace_all(r"[\r\n]", " "))
    for start in range(0, table.height or 1, _ROWS_AT_ONCE):
        rows = with_text_times(table.slice(start, _ROWS_AT_ONCE))
        rows.write_csv(content := io.BytesIO(), include_header=not start)
        out.write(content.getbuffer())
