"""Tables as they are handed out: on the page, in downloads and by `export`."""

import io
from collections.abc import Iterable
from datetime import timedelta
from typing import IO

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.query import Answer, Query
from clusteruse.questions.usage import timeline_for
from clusteruse.timeline import SNAPSHOTS, Timeline
from clusteruse.timeline.resample import Resampled, resample
from clusteruse.timeline.snapshots import ACCOUNTED, SnapshotTimeline
from clusteruse.windows import Window
from clusteruse.words import format_step

_ROWS_AT_ONCE = 100_000
_MOST_BUCKETS = 5_000_000


def answer_table(answer: Answer) -> pl.DataFrame:
    return answer.named.with_columns(answer.clock.zoned(pl.selectors.datetime()))


def export_table(dataset: Dataset, query: Query, step: timedelta | None) -> pl.DataFrame:
    """A window's samples, or with a step their means."""
    has_samples = dataset.choose(query.cluster, query.queue) in dataset.sampled
    if step is None and query.source is None and has_samples:
        query = query.but(source=SNAPSHOTS)  # so that a period counts back from a sample
    timeline = timeline_for(dataset, query)
    window = query.window_in(timeline)
    if step is None:
        if timeline.snapshots is None:
            raise InputError(
                "accounting has no samples; give a step, as --every 1h, or use `jobs --list`"
            )
        return raw_table(timeline.snapshots, window)
    if window.length / step > _MOST_BUCKETS:
        raise InputError(f"--every {format_step(step)} would give over {_MOST_BUCKETS:,} rows")
    return resampled_table(timeline, resample(timeline, window, step))


def raw_table(snapshots: SnapshotTimeline, window: Window) -> pl.DataFrame:
    """A window's samples as logged, each with the file and line that it came from."""
    samples = snapshots.as_logged.slice(*snapshots.places(window))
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
    else:
        write_parts([table], kind, out)


def write_parts(tables: Iterable[pl.DataFrame], kind: str, out: IO[bytes]) -> None:
    """Write one table as JSON or CSV, holding only a part of it at a time."""
    slices = (
        table.slice(start, _ROWS_AT_ONCE)
        for table in tables
        for start in range(0, table.height or 1, _ROWS_AT_ONCE)
    )
    if kind == "json":
        out.write(b"[")
        for place, rows in enumerate(rows for rows in slices if rows.height):
            with_text_times(rows).write_json(content := io.BytesIO())
            out.write(b"," * bool(place))
            out.write(content.getbuffer()[1:-1])
        out.write(b"]\n")
        return
    # An apostrophe keeps a spreadsheet from running text as a formula. Where its locale splits
    # at semicolons, or it splits at tabs, a cell may start after one of those too.
    inert = pl.selectors.string().str.replace_all(r"(^|[;\t])([\s\"]*[-+=@])", "$1'$2")
    inert = inert.str.replace_all(r"[\r\n]", " ")
    for place, rows in enumerate(slices):
        text = with_text_times(rows.with_columns(inert))
        text.write_csv(content := io.BytesIO(), include_header=not place)
        out.write(content.getbuffer())
