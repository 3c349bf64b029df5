"""A batch of snapshot lines to rows. Nothing here depends on a line's neighbours."""

from typing import NamedTuple

import polars as pl

from logparse import limits, problems
from logparse.batch import Batch, Text, counted_lines
from logparse.segment import Member
from logparse.snapshots import columns, general, stamps, tables, tuned
from logparse.snapshots.tables import Header


class SnapshotFormat(NamedTuple):
    header: Header | None = None  # if the lines are a table's

    def describe(self, member: Member) -> None:
        if self.header:
            member.means |= self.header.means
            member.columns = len(self.header.names)

    def parse(self, text: Text) -> Batch:
        return parse_batch(text, self.header)


def parse_batch(text: Text, header: Header | None = None, *, tune: bool = True) -> Batch:
    lines, ends = text.lines()
    listed = [problems.SCHEMA.to_frame()]
    if header:
        lines, ragged = tables.as_log_lines(lines, header)
        listed.append(ragged)
    means = bool(header and header.means)
    frames, rest = tuned.read_lines(lines) if tune and not means else ([], lines)
    is_empty = rest["text"] == ""
    blank, rest = rest["line"].filter(is_empty), rest.filter(~is_empty)
    # In slices, since the general reader needs some thirty times the text's size in memory.
    slices = rest.with_columns(slice=pl.col("text").str.len_bytes().cum_sum() // (2 * limits.MB))
    for part in slices.partition_by("slice", include_key=False) if rest.height else []:
        read = general.read_lines(part, means=means)
        frames.append(read.rows)
        listed.append(read.problems)
        blank = pl.concat([blank, read.blank])
    frames = [frame for frame in frames if frame.height]
    if len({key for frame in frames for key in columns.value_columns(frame)}) > limits.KEYS:
        raise limits.TooManyKeys
    if frames:
        rows = pl.concat(frames, how="diagonal")
        rows = stamps.with_times(rows.sort("line") if len(frames) > 1 else rows)
    else:
        rows = pl.DataFrame(schema={"line": pl.UInt32, "time": pl.Datetime("us")})
    in_order = pl.concat(listed).sort("line", maintain_order=True)
    return Batch(rows, in_order, ends, counted_lines(blank, ends))
