"""`sacct --json`: whether a stream is that, and its pieces if so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import polars as pl

from logparse import problems
from logparse.batch import Batch, Options, Pieces, Text
from logparse.jobs import records
from logparse.jobs.sacct.cells import Cells
from logparse.jobs.sacct.json_rows import COLUMNS, Row, rows_of
from logparse.jobs.sacct.json_walk import Walk
from logparse.jobs.sacct.runs import batch_of
from logparse.limits import Damaged

_OPENING = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
# squeue's JSON has a `jobs` list too, but none of these.
_OF_SACCT = re.compile(rb'"(?:allocation_nodes|submission)"\s*:|["/]sacct"|"openapi\\?/dbv0')
_SAMPLE_BYTES = 65_536
_JOBS_IN_A_PIECE = 2000


class _Piece(msgspec.Struct, array_like=True):
    """Stands for a stretch of the file, which is some twenty times its size. Lines are from 0."""

    lines: int = 0
    jobs: int = 0
    rows: list[tuple[int, Row]] = []
    rejected: list[tuple[int, str]] = []


@dataclass(frozen=True)
class SacctJsonFormat(records.JobFormat):
    def parse(self, text: Text) -> Batch:
        rows: list[tuple[object, ...]] = []
        rejected: list[tuple[object, ...]] = []
        ends, counted, first = [], [], 0
        for packed in text.pieces():
            piece = msgspec.msgpack.decode(packed, type=_Piece)
            rows += [(first + line, *map(row.get, COLUMNS)) for line, row in piece.rows]
            rejected += [(first + at, problems.REJECTED, why, None) for at, why in piece.rejected]
            ends.append(first := first + piece.lines)
            counted.append(piece.jobs)
        schema = pl.Schema({"line": pl.UInt32, **dict.fromkeys(COLUMNS, pl.String)})
        table = pl.DataFrame(rows, schema, orient="row")
        listed = pl.DataFrame(rejected, problems.SCHEMA, orient="row")
        cells = Cells(table, [listed], pl.Series(dtype=pl.UInt32), ends)
        return batch_of(cells)._replace(counted=counted, passed=())  # steps are no lines here


def pieces(start: bytes, blocks: Iterator[bytes], options: Options) -> Pieces | None:
    if _OPENING.match(start) and _OF_SACCT.search(start, 0, _SAMPLE_BYTES):
        return ((SacctJsonFormat(), msgspec.msgpack.encode(piece)) for piece in _pieces(blocks))
    return None


def _pieces(blocks: Iterator[bytes]) -> Iterator[_Piece]:
    piece, first = _Piece(), 1
    try:
        for line, job in Walk(blocks).jobs():
            if piece.jobs >= _JOBS_IN_A_PIECE and line >= first + piece.lines:
                yield piece
                piece, first = _Piece(), first + piece.lines
            piece.jobs, piece.lines = piece.jobs + 1, line - first + 1
            try:
                piece.rows += [(line - first, row) for row in rows_of(job)]
            except ValueError as error:
                piece.rejected.append((line - first, str(error)))
    except Damaged:
        if piece.jobs:
            yield piece
        raise
    yield piece
