"""Joining the causes of every file into one row for each fact, and counting every line."""

from dataclasses import dataclass

import polars as pl

from logparse import plausible
from logparse.causes.lines import DOWN, GONE, UP
from logparse.causes.reader import SCHEMA
from logparse.parse_report import ParseReport, line_counts
from logparse.problems import CONFLICT, WARNING, problems
from logparse.segment import ParsedRows, join

_SAID = ("kind", "state", "since", "reason", "queues", "down", "waiting")


@dataclass(frozen=True, eq=False)
class Causes(ParseReport):
    # `file` and the reader's SCHEMA, as written. `reason` is the only column with free text.
    # Times are UTC whatever `zone` is: where there is none, their offsets give the wall clock.
    rows: pl.DataFrame


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Causes:
    """Join all files' causes. Of the lines about one thing at one time, the last is kept."""
    rows, listed, files, members = lines
    rows = join([rows], SCHEMA)  # where every line was rejected, there are no columns yet
    rows, impossible, recheck = plausible.with_possible_times(rows, pl.col("time"))
    odd = (pl.col("since") < plausible.EARLIEST) | (pl.col("since") > plausible.latest())
    undated = problems(rows.filter(odd), WARNING, "the time since when is impossible; left out")
    rows = rows.with_columns(pl.when(~odd).then(pl.col("since", "since_offset")))
    listed = pl.concat([listed, impossible, undated])
    topic = pl.when(~pl.col("kind").is_in([DOWN, UP, GONE])).then("kind")
    about = pl.struct("time", "cluster", "queue", "node", topic)
    lost = kept = rows.clear()
    if not (is_last := rows.select(about.is_last_distinct()).to_series()).all():
        last = rows.with_row_index().select(pl.col("index").last().over(about)).to_series()
        lost, kept, rows = rows.filter(~is_last), rows[last.filter(~is_last)], rows.filter(is_last)
    differs = pl.coalesce(pl.when(lost[k].ne_missing(kept[k])).then(pl.lit(k)) for k in _SAID)
    # The values stay out of the message, since a reason may have to be withheld.
    message = pl.format(
        "same time as {}:{}, which was kept; they differ in {}",
        files.gather(kept["file"]),
        kept["line"],
        differs.replace({"kind": "why", "waiting": "jobs"}),
    )
    conflicts = lost.select("file", "line").with_columns(message=message).drop_nulls("message")
    counts = line_counts(members, listed, lost.height, conflicts.height, rows.height)
    listed = pl.concat([listed, problems(conflicts, CONFLICT, pl.col("message"))])
    return Causes(counts, files, zone, [], listed, rows, recheck=recheck)
