"""Parsed files, many to a frame, and where each one's rows are."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import polars as pl

from logparse.files.find import Fingerprint
from logparse.kinds import SAMPLES

if TYPE_CHECKING:
    from logparse.files.cache import FrameStore

PROBLEMS = "problems"

# A frame for each kind, and one of PROBLEMS.
Segment = dict[str, pl.DataFrame]


class Piece(msgspec.Struct, array_like=True, gc=False):
    """What a few megabytes of accounting gave. Its records are a range of a stored frame."""

    digest: bytes  # of its text and format, and of all before it in its file
    all_lines: int = 0
    lines: int = 0  # blank and comment lines aside
    passed: dict[str, int] = {}
    stored: str = ""
    rows: tuple[int, int] = (0, 0)
    blocks: dict[int, int] = {}  # how many records it has in each block of job numbers
    has_changes: bool = False  # that are timed by a wall clock
    has_offsets: bool = False  # which show that clock's zone


class Member(msgspec.Struct, array_like=True, gc=False):
    """A file, or one inside an archive. Its rows and problems are ranges of its segment."""

    suffix: str  # after the file's name: "" or "/inside/the/archive.log"
    kind: str = SAMPLES
    lines: int = 0  # blank and comment lines aside
    rows: tuple[int, int] = (0, 0)
    problems: tuple[int, int] = (0, 0)
    skipped: str | None = None  # why it, or the rest of it, was not read
    means: bool = False
    columns: int | None = None  # if it is a table
    cores: int | None = None  # the machine's, if its header says
    zone: str | None = None  # the site's, if its header says
    raw_ids: bool = False  # if it has Slurm's JobIDRaw alone
    shared_ids: bool = False  # if rows with one id are separate runs
    undated: bool = False  # if its times count from 1970
    export: bool = False  # if it is a list of runs that clusteruse wrote
    passed: dict[str, int] = {}  # the kept lines that gave no row, by what became of them
    pieces: list[Piece] = []  # of accounting, whose records are too many for a segment

    @property
    def row_count(self) -> int:
        return self.rows[1] - self.rows[0]

    @property
    def has_rows(self) -> bool:
        return bool(self.row_count or any(piece.blocks for piece in self.pieces))

    @property
    def problem_count(self) -> int:
        return self.problems[1] - self.problems[0]


class Entry(msgspec.Struct, array_like=True, gc=False):
    """What reading one file gave."""

    fingerprint: Fingerprint | None  # None where it must be read again, changed or not
    segment: str
    members: list[Member]


class ParsedRows(NamedTuple):
    """All the rows of one kind in the order written, and their problems. Both have a `file`."""

    rows: pl.DataFrame  # none of accounting, whose `members` have pieces
    problems: pl.DataFrame
    files: pl.Series  # the name for each number in a `file` column
    members: list[Member]  # likewise
    names: list[str]  # likewise, and never masked or shown
    records: "FrameStore"  # where those pieces are
    runs: "FrameStore"  # and what they were last reconciled into
    # Parses the files that have these names anew, for records that the cache has lost.
    parse_again: Callable[[set[str]], tuple[list[Member], "FrameStore"]]


def gather(ranges: Iterable[tuple[pl.DataFrame, tuple[int, int]]]) -> list[pl.DataFrame]:
    """These ranges of frames, as few slices as they make. No row is copied."""
    runs: list[tuple[pl.DataFrame, int, int]] = []
    for frame, (start, end) in ranges:
        if start == end:
            continue
        if runs and runs[-1][0] is frame and runs[-1][2] == start:
            start = runs.pop()[1]
        runs.append((frame, start, end))
    return [frame.slice(start, end - start) for frame, start, end in runs]


def join(frames: list[pl.DataFrame], empty: pl.Schema) -> pl.DataFrame:
    return pl.concat([empty.to_frame(), *frames], how="diagonal_relaxed", rechunk=False)


def repeated(values: Iterable[int], times: Iterable[int]) -> pl.Series:
    """Each value that many times over, as UInt32."""
    # Adding up the steps from value to value is several times quicker than Polars' repeat_by.
    starts, steps, length, last = [], [], 0, 0
    for value, count in zip(values, times, strict=True):
        if count:
            starts.append(length)
            steps.append(value - last)
            length, last = length + count, value
    zeros = pl.zeros(length, pl.Int32, eager=True)
    return (zeros.scatter(starts, steps) if starts else zeros).cum_sum().cast(pl.UInt32)


def beside(frame: pl.DataFrame, *columns: pl.Series) -> pl.DataFrame:
    """The frame with more columns, cut into chunks like its own.

    Where the chunks of its columns differ, Polars copies a whole frame in every later step.
    """
    lengths = frame.to_series().chunk_lengths()
    spans = list(zip(accumulate(lengths, initial=0), lengths, strict=False))
    return frame.hstack([pl.concat([c.slice(*span) for span in spans]) for c in columns])
