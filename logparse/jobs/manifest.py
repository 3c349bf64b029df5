"""Which jobs are reconciled together, and where their runs are stored.

A partition is a range of job numbers, and so nearly a stretch of time. It is reconciled again only
when one of the pieces that hold its records has changed. A first read has no partitions to keep.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
import polars as pl

from logparse import plausible
from logparse.jobs.records import SCHEMA
from logparse.segment import ParsedRows, Piece

PARTITION_RECORDS = 250_000
# Two records of one run are in conflict where both have one of these, and differ.
COMPARED = ["end", "cores", "gpus", "user", "account", "queue", "state"]
RUN_SCHEMA = pl.Schema(
    {name: dtype for name, dtype in SCHEMA.items() if name != "elapsed"}
    | {"file": pl.UInt32(), "since": pl.Int64(), "until": pl.Int64(), "runaway": pl.Boolean()}
    | dict.fromkeys(("seconds", "run_seconds", "weight"), pl.Float64())
    | {f"{held}_seconds": pl.Float64() for held in ("core", "node", "gpu", "billing")}
    | dict.fromkeys(("opens", "closes"), pl.Boolean())
)


class Span(NamedTuple):
    first: datetime
    newest: datetime


class Assumptions(NamedTuple):
    """What holds for all the records, and seldom changes. If it does, no partition is kept."""

    zone: str | None
    cluster: str | None = None  # the only one that is named, if some records name none
    dated: bool = True  # unless all times count from 1970


class Extent(NamedTuple):
    """Some stored runs, and the times that they tell of, in microseconds."""

    name: str
    rows: int
    queued: int  # from when any of them waited or ran
    since: int
    until: int


class PartitionEntry(msgspec.Struct, array_like=True, gc=False):
    blocks: tuple[int, int]  # the first and the last
    digest: bytes  # of the pieces that it was made from
    runs: Extent  # those that are closed
    # What lies in the future is impossible, so it holds while the present is between these.
    passed: datetime | None
    ahead: datetime | None

    def holds_at(self, latest: datetime) -> bool:
        return (self.passed or latest) <= latest and not (self.ahead and self.ahead <= latest)


class Totals(msgspec.Struct):
    """What all the partitions come to."""

    open_runs: Extent
    spans: list[tuple[str | None, Span]]
    recorded: frozenset[str]
    warnings: list[str]
    asides: list[str]
    tally: dict[str, int]
    first_runs: dict[int, datetime]  # by file
    most_gpus: int | None
    has_intervals: bool
    is_local: bool
    frames: dict[
        str, str
    ]  # the names of the problems, conflicts and open runs, where there are any


class Manifest(msgspec.Struct):
    assumptions: Assumptions
    # Stored rows keep their `file`, where its place among the files shifts as others are added.
    files: dict[str, int]
    partitions: list[PartitionEntry]
    summaries: str  # the name of what the totals are made from
    totals: Totals

    @property
    def names(self) -> list[str]:
        runs = (each.runs.name for each in self.partitions if each.runs.rows)
        return [*runs, self.summaries, *self.totals.frames.values()]


class PartitionPlan:
    """The pieces of all files by block, and the partitions that they make."""

    def __init__(self, lines: ParsedRows, earlier: Manifest | None) -> None:
        self.files = _numbered(lines.names, earlier.files if earlier else {})
        self.members = dict(zip(self.files.values(), lines.members, strict=True))
        self._pieces: list[tuple[int, Piece]] = []
        self._digests: list[bytes] = []
        for (name, file), member in zip(self.files.items(), lines.members, strict=True):
            told = ascii((name, file, member.undated, member.shared_ids, member.raw_ids)).encode()
            self._pieces += [(file, piece) for piece in member.pieces]
            self._digests += [told + piece.digest for piece in member.pieces]
        self._sizes: Counter[int] = Counter()
        self._holders: dict[int, set[int]] = defaultdict(set)
        clocks = [place for place, (_, piece) in enumerate(self._pieces) if piece.has_offsets]
        for place, (_, piece) in enumerate(self._pieces):
            needed = [place]
            if piece.has_changes:  # whose zone shows in the nearest lines that have an offset
                needed += clocks[max(0, bisect_left(clocks, place) - 1) :][:3]
            self._sizes.update(piece.blocks)
            for block in piece.blocks:
                self._holders[block].update(needed)
        self._blocks = sorted(self._sizes)

    def pieces(self, blocks: tuple[int, int]) -> list[tuple[int, Piece]]:
        """Those that a partition is made from, in the order written, each with its file."""
        return [self._pieces[place] for place in self._places(blocks)]

    def digest(self, blocks: tuple[int, int]) -> bytes:
        return hashlib.sha256(b"".join(self._digests[p] for p in self._places(blocks))).digest()

    def unchanged(self, partitions: list[PartitionEntry]) -> list[PartitionEntry]:
        now = plausible.latest()
        return [s for s in partitions if s.holds_at(now) and s.digest == self.digest(s.blocks)]

    def missing(self, kept: list[PartitionEntry]) -> Iterator[tuple[int, int]]:
        """The first and last block of each partition that is needed beside these."""
        firsts = [partition.blocks[0] for partition in kept]
        gaps = defaultdict(list)
        for block in self._blocks:
            before = bisect_right(firsts, block)
            if not before or kept[before - 1].blocks[1] < block:
                gaps[before].append(block)
        for blocks in gaps.values():
            first, size = blocks[0], 0
            for block, following in zip(blocks, [*blocks[1:], None], strict=True):
                size += self._sizes[block]
                if following is None or size + self._sizes[following] > PARTITION_RECORDS:
                    yield first, block
                    first, size = following or 0, 0

    def files_with(self, flag: str) -> list[int]:
        return [file for file, member in self.members.items() if getattr(member, flag)]

    def _places(self, blocks: tuple[int, int]) -> list[int]:
        own = slice(bisect_left(self._blocks, blocks[0]), bisect_right(self._blocks, blocks[1]))
        return sorted({place for block in self._blocks[own] for place in self._holders[block]})


def _numbered(names: list[str], earlier: dict[str, int]) -> dict[str, int]:
    """A number for each file: the one that it had, or one that none has had."""
    files: dict[str, int] = {}
    unused = max(earlier.values(), default=-1) + 1
    for name in names:
        while name in files:  # an archive may hold one name twice
            name += "\0"
        files[name] = earlier.get(name, unused)
        unused += name not in earlier
    return files


def in_place(files: list[int]) -> pl.Expr:
    """Turn a stored `file` into its place among these."""
    file = pl.col("file")
    if files == list(range(len(files))):
        return file
    return file.replace_strict(files, range(len(files)), default=None, return_dtype=pl.UInt32)
