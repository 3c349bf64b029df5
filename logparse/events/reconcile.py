"""Joining the events of every file, and saying what the collector could not see."""

from dataclasses import dataclass
from typing import cast

import polars as pl

from logparse import plausible
from logparse.events.lines import Collector, decode
from logparse.events.reader import SCHEMA
from logparse.parse_report import ParseReport, line_counts
from logparse.segment import ParsedRows, join


@dataclass(frozen=True, eq=False)
class Events(ParseReport):
    # `file` and the reader's SCHEMA. No column names a person or has free text, so none is masked.
    rows: pl.DataFrame
    collectors: list[Collector]


def reconcile(lines: ParsedRows, zone: str | None = None, cluster: str | None = None) -> Events:
    """Join all files' events. Those that overlap do not conflict: a node is only down once."""
    rows = join([lines.rows], SCHEMA)  # where every line was rejected, there are no columns yet
    rows, impossible, recheck = plausible.with_possible_times(rows, pl.col("start"), pl.col("end"))
    listed = pl.concat([lines.problems, impossible])
    kept = rows.unique([name for name in SCHEMA if name != "line"], maintain_order=True)
    counts = line_counts(lines.members, listed, rows.height - kept.height, 0, kept.height)
    collectors = [cast(Collector, decode(text)) for text in kept["collector"].drop_nulls()]
    said = (text for each in collectors for text in (*each.warnings, each.progress) if text)
    warnings = list(dict.fromkeys(said))
    return Events(counts, lines.files, zone, warnings, listed, kept, collectors, recheck=recheck)
