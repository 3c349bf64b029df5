"""Text from many files, parsed in one go. Nothing here depends on a line's neighbours."""

import io
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from logparse import limits, problems
from logparse.snapshots import columns, general, stamps, tables, tuned
from logparse.snapshots.tables import Header


class Text:
    """Whole lines of many files, end to end."""

    def __init__(self, header: Header | None = None) -> None:
        self.header = header
        self.files: list[int] = []  # for each piece
        self.ends: list[int] = []
        self._buffer = io.BytesIO()
        # The opening newline keeps Polars from taking the first bytes for a compression mark.
        self._buffer.write(b"\n")

    @property
    def size(self) -> int:
        return self._buffer.tell() - 1

    def add(self, file: int, piece: bytes) -> None:
        self._buffer.write(piece)
        self.files.append(file)
        self.ends.append(self.size)

    def lines(self) -> pl.DataFrame:
        return pl.read_lines(self._buffer.getvalue(), name="text").slice(1).with_row_index("line")

    def by_file(self) -> list["Text"]:
        content, texts = self._buffer.getvalue(), {file: Text(self.header) for file in self.files}
        for file, (start, end) in zip(self.files, pairwise([0, *self.ends]), strict=True):
            texts[file].add(file, content[start + 1 : end + 1])
        return list(texts.values())


class Batch(NamedTuple):
    """Lines are numbered through the batch, from 0."""

    rows: pl.DataFrame
    problems: pl.DataFrame
    blank: pl.Series
    ends: list[int]  # for each piece, the number of the first line after it


def parse_batch(text: Text, *, tune: bool = True) -> Batch:
    lines, header = text.lines(), text.header
    line_ends = (lines["text"].str.len_bytes() + 1).cum_sum()
    ends = line_ends.search_sorted(pl.Series(text.ends, dtype=pl.UInt32), side="right").to_list()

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
    return Batch(rows, pl.concat(listed).sort("line", maintain_order=True), blank.sort(), ends)
