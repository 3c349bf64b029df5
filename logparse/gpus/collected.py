"""Files that `collect --gpus` writes: one line for each GPU and poll."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat, takewhile

import polars as pl

from logparse.batch import Batch, Options, Pieces, Text, counted_lines
from logparse.gpus import pairs, tuned
from logparse.gpus.cells import cell_frame, listing, typed
from logparse.gpus.origin import Origin
from logparse.jobs.logfile import mostly, opening_lines, sound_lines, whole_lines
from logparse.kinds import GPUS
from logparse.problems import REJECTED
from logparse.segment import Member
from logparse.unfinished import looks_finished

_SLICE = 50_000  # lines held as Python objects at once


def pieces(
    start: bytes, blocks: Iterator[bytes], options: Options, origin: Origin
) -> Pieces | None:
    opening = opening_lines(start)
    # Two are enough to tell, and a month of a large site is thousands of files.
    if not (opening and all(map(pairs.is_gpu_line, opening[:2]))):
        before = takewhile(lambda line: not pairs.is_gpu_line(line), opening)
        if any(map(pairs.is_snapshot, before)) or not mostly(opening, pairs.is_gpu_line):
            return None
    host = None if any("host" in line.lower() for line in opening) else origin.host
    ended = whole_lines(blocks, lambda line: _is_whole(line, opening))
    return zip(repeat(LineFormat(host, options.date_order)), ended)


def _is_whole(line: str, opening: list[str]) -> bool:
    """A last line without a newline must be as full as the first GPU's."""
    if line.startswith("#") or (line.endswith('"') and 'fault="' in line[:-1]):
        return True
    first = next((n for n in opening if pairs.is_gpu_line(n) and "fault=" not in n), line)
    return line.count("=") >= first.count("=") and looks_finished(line, first)


@dataclass(frozen=True)
class LineFormat:
    host: str | None = None  # for a file whose lines name none
    date_order: str | None = None
    tune: bool = True

    def describe(self, member: Member) -> None:
        member.kind = GPUS

    def parse(self, text: Text) -> Batch:
        lines = sound_lines(text)
        rest = lines.rows.select("line", "text")
        frames, rest = tuned.read_lines(rest) if self.tune else ([], rest)
        for part in rest.iter_slices(_SLICE):
            read = [(n, line, pairs.cells_of(line, self.host)) for n, line in part.iter_rows()]
            frames.append(cell_frame(c | {"line": n} for n, _, c in read if isinstance(c, dict)))
            faults = [(n, REJECTED, c, line) for n, line, c in read if isinstance(c, str)]
            lines.listed.append(listing(faults))
        cells = pl.concat(frames, how="diagonal") if frames else cell_frame([])
        rows, listed = typed(cells, lines.listed, self.date_order)
        rows = rows.sort("line") if len(frames) > 1 else rows
        return Batch(rows, listed, lines.ends, counted_lines(lines.blank, lines.ends))
