"""The records of all pieces of accounting, which are stored as they are parsed.

All records of one job, and of one array, lie in one block of job numbers. A piece says which
blocks it has, so that those of a block can be found without reading the others.
"""

from collections.abc import Iterable
from itertools import accumulate, groupby

import polars as pl

from logparse import segment
from logparse.files.cache import FrameStore, new_name
from logparse.jobs.records import CHANGE, SCHEMA
from logparse.segment import Piece, beside, repeated

BLOCK = 4096  # job numbers
STORED_ROWS = 100_000
_NUMBERED = r"^[^0-9]*([0-9]{1,12})(?:$|[^0-9A-Za-z-])"  # 123_4, 123[4], 123+0, job123
_UNNUMBERED_BLOCKS = 256


class Records:
    """Takes the batches of one reading."""

    def __init__(self, store: FrameStore) -> None:
        self._store, self._name = store, f"{new_name()}.records"
        self._waiting: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, pieces: list[Piece], counts: list[int]) -> None:
        """Take records, of which each of `pieces` has so many, and note where they are."""
        rows = beside(rows, _blocks(rows["id"]))
        starts = accumulate(counts, initial=sum(frame.height for frame in self._waiting))
        for piece, start, count in zip(pieces, starts, counts, strict=False):
            piece.stored, piece.rows = self._name if count else "", (start, start + count)
        offset = pl.col("stamp_offset") if "stamp_offset" in rows else pl.lit(None)
        told = rows.select(
            "block",
            piece=repeated(range(len(pieces)), counts),
            changes=(pl.col("phase") == CHANGE) & pl.col("local").fill_null(False),
            offsets=offset.is_not_null(),
        )
        blocks = told.group_by("piece", "block").agg(pl.len(), pl.col("changes", "offsets").any())
        for number, block, count, has_changes, has_offsets in blocks.iter_rows():
            pieces[number].blocks[block] = count
            pieces[number].has_changes |= has_changes
            pieces[number].has_offsets |= has_offsets
        self._waiting.append(rows)
        if sum(frame.height for frame in self._waiting) >= STORED_ROWS:
            self.store()

    def store(self) -> None:
        if self._waiting:
            rows = pl.concat(self._waiting, how="diagonal")
            self._store.put(self._name, rows.select(c.name for c in rows if c.count()))
            self._name, self._waiting = f"{new_name()}.records", []


def _blocks(ids: pl.Series) -> pl.Series:
    numbers = ids.str.to_integer(strict=False, dtype=pl.UInt32).cast(pl.Int64)
    if numbers.has_nulls():
        odd = numbers.is_null().arg_true()
        number = pl.col("id").str.extract(_NUMBERED).cast(pl.Int64)
        hashed = (pl.col("id").hash() % _UNNUMBERED_BLOCKS).cast(pl.Int64) * BLOCK
        numbers.scatter(odd, ids.gather(odd).to_frame().select(number.fill_null(hashed))["id"])
    return (numbers // BLOCK).alias("block")


def records_of(pieces: Iterable[tuple[int, Piece]], store: FrameStore) -> pl.DataFrame:
    """These pieces' records in order, each with its `file` and `block`. Raises CacheDamaged."""
    filled = [(file, piece) for file, piece in pieces if piece.blocks]
    ranges = []
    for name, neighbours in groupby((piece for _, piece in filled), lambda piece: piece.stored):
        starts, ends = zip(*(piece.rows for piece in neighbours), strict=True)
        first, frame = min(starts), store[name].read(min(starts), max(ends))
        ranges += [(frame, (a - first, b - first)) for a, b in zip(starts, ends, strict=True)]
    rows = segment.join(segment.gather(ranges), pl.Schema(SCHEMA | {"block": pl.Int64()}))
    files = repeated((file for file, _ in filled), (p.rows[1] - p.rows[0] for _, p in filled))
    return beside(rows, files.alias("file"))
