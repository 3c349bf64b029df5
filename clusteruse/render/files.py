"""Tables as they are handed out: on the page, in downloads and by `export`."""

import io
from typing import IO

import polars as pl

from clusteruse.query import Answer
from clusteruse.timeline import Timeline
from clusteruse.timeline.resample import Resampled
from clusteruse.timeline.snapshots import ACCOUNTED, SnapshotTimeline
from clusteruse.windows import Window

_ROWS_AT_ONCE = 250_000


def answer_table(answer: Answer) -> pl.DataFrame:
    return answer.named.with_columns(answer.clock.zoned(pl.selectors.datetime()))


def raw_table(
    snapshots: SnapshotTimeline, window: Window, start: int = 0, length: int | None = None
) -> pl.DataFrame:
    """A window's samples as logged, each with the file and line that it came from."""
    samples = snapshots.as_logged.slice(*snapshots.places(window)).slice(start, length)
    table = samples.select("time", *snapshots.keys, snapshots.files.gather(samples["file"]), "line")
    return _labelled(table, snapshots)


def resampled_table(timeline: Timeline, resampled: Resampled) -> pl.DataFrame:
    rows = resampled.rows
    if resampled.step is None:
        has_values = pl.any_horizontal(pl.col("samples") > 0, f"^{ACCOUNTED}$")
        rows = rows.filter(has_values).drop("samples")
    rows = rows.drop(ACCOUNTED, strict=False)
    if timeline.snapshots:
        return _labelled(rows, timeline.snapshots)
    return rows.drop("samples", strict=False).with_columns(timeline.clock.zoned(pl.col("time")))


def _labelled(table: pl.DataFrame, snapshots: SnapshotTimeline) -> pl.DataFrame:
    """The table with times in the site's zone, and the series' name where the logs give one."""
    first = snapshots.as_logged.row(0, named=True)
    names = [pl.lit(first[key]).alias(key) for key in ("cluster", "queue") if first.get(key)]
    return table.select(snapshots.clock.zoned(pl.col("time")), *names, pl.exclude("time"))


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
