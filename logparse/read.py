"""Reading files into one segment: recognized on this thread, parsed in batches on others."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_128

from logparse import batch, limits, problems, profiles
from logparse.batch import Batch, Content, Format, NotALog, Options, Origin, Text, in_each_piece
from logparse.files import unpack
from logparse.files.cache import FrameStore
from logparse.files.find import UNREADABLE, Found, readable
from logparse.files.text import is_binary, line_blocks
from logparse.files.unpack import Stream
from logparse.jobs.pieces import Records
from logparse.kinds import JOBS, KINDS, SAMPLES
from logparse.segment import PROBLEMS, Member, Piece, Segment, beside, join, repeated
from logparse.snapshots import columns
from logparse.snapshots.reader import searched_pieces
from logparse.times import STAMP, resolve_dates

BATCH_BYTES = 12 * limits.MB
Progress = Callable[[float], None]
_Piece = tuple[Format, int, bytes]

_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"ccopy_reg\n", b"cpandas.")


class ParsedPiece(NamedTuple):
    """A piece of accounting that need not be parsed again if its text comes again."""

    piece: Piece
    problems: pl.DataFrame  # those of its whole member


@dataclass
class _Reading:
    """A member while it is read."""

    member: Member
    listed_file: Found
    all_lines: int = 0
    listed: int = 0
    refused: bool = False
    taken: int = 0  # of its pieces

    def count(self, piece: Piece) -> None:
        self.taken += 1
        self.all_lines += piece.all_lines
        if not self.refused:
            self.member.lines += piece.lines
        for outcome, count in piece.passed.items():
            self.member.passed[outcome] = self.member.passed.get(outcome, 0) + count

    def refuse(self, reason: str) -> None:
        self.refused, self.member.skipped, self.member.lines = True, reason, 0
        self.member.pieces = []


def read_files(
    files: list[Found],
    options: Options,
    store: FrameStore,
    earlier: dict[bytes, ParsedPiece],
    progress: Progress | None = None,
) -> tuple[Segment, dict[str, list[Member]], set[str]]:
    """Read files. Returns their rows, each path's members, and the paths that are unreadable.

    Records of jobs go to the `store` as they come. `earlier` has pieces by their digest.
    """
    reader = _Reader(files, options, Records(store), earlier, progress)
    # Polars spreads each batch over the cores. Several at once fill the pauses between steps.
    workers = 3
    with ThreadPoolExecutor(workers) as pool:
        queue: deque[tuple[Text, Future[Batch]]] = deque()
        for text in reader.batches():
            queue.append((text, pool.submit(text.format.parse, text)))
            while queue and (len(queue) > workers or queue[0][1].done()):
                reader.take(*queue.popleft())
        while queue:
            reader.take(*queue.popleft())
    members: dict[str, list[Member]] = {file.path: [] for file in files}
    for reading in reader.readings:
        members[reading.listed_file.path].append(reading.member)
    return reader.segment(), members, reader.unreadable


class _Reader:
    def __init__(
        self,
        files: list[Found],
        options: Options,
        records: Records,
        earlier: dict[bytes, ParsedPiece],
        progress: Progress | None,
    ) -> None:
        self._records, self._earlier = records, earlier
        self.readings: list[_Reading] = []
        self.unreadable: set[str] = set()
        self._files, self._options, self._progress = files, options, progress
        self._rows: dict[str, list[pl.DataFrame]] = {kind: [] for kind in KINDS}
        self._problems: list[pl.DataFrame] = []
        self._keys: set[str] = set()
        self._total = sum(file.fingerprint[0] for file in files) or 1

    def batches(self) -> Iterator[Text]:
        text = None
        for format, file, piece in self._pieces():
            if text is None or type(format) is not type(text.format) or format != text.format:
                if text:
                    yield text
                text = Text(format)
            text.add(file, piece)
            # Short lines cost far more memory than their bytes, so fewer go in a batch.
            if text.size >= BATCH_BYTES or batch.is_dense(piece):
                yield text
                text = None
        if text:
            yield text

    def _pieces(self) -> Iterator[_Piece]:
        done = 0
        for listed_file in self._files:
            first = len(self.readings)
            try:
                with unpack.open_file(listed_file.path) as file:
                    for suffix, stream in unpack.members(file):
                        for item in self._member(listed_file, suffix, stream):
                            yield item
                            if self._progress:
                                self._progress(min(1.0, (done + file.tell()) / self._total))
            except (OSError, limits.Refused) as error:
                reason = f"refused: {error}"
                if isinstance(error, OSError):
                    reason = f"{UNREADABLE}: {error.strerror}"
                    self.unreadable.add(listed_file.path)
                for reading in self.readings[first:]:
                    reading.refuse("")
                self._start(listed_file, "").refuse(reason)
            done += listed_file.fingerprint[0]

    def _member(
        self, listed_file: Found, suffix: str, stream: unpack.Stream | limits.Damaged
    ) -> Iterator[_Piece]:
        file, reading = len(self.readings), self._start(listed_file, suffix)
        started = False
        try:
            if isinstance(stream, limits.Damaged):
                raise stream
            for format, block in pieces_of(stream, self._options, listed_file, suffix):
                format.describe(reading.member)
                if reading.refused:
                    return
                started = True
                # A job's lines belong together, and its reader has chosen where to cut.
                is_sample = reading.member.kind == SAMPLES
                for text in filter(None, batch.cut_if_dense(block) if is_sample else [block]):
                    if reading.member.kind != JOBS or not self._is_known(file, format, text):
                        yield format, file, text
        except NotALog as reason:
            reading.member.skipped = str(reason)
        except limits.Damaged as error:
            outcome = "; the lines before the damage were read" if started else ""
            reading.member.skipped = f"damaged: {error}{outcome}"

    def _is_known(self, file: int, format: Format, text: bytes) -> bool:
        """Give a member its next piece: the earlier one, if all the text up to here is the same.

        A file that grows is cut at the same places as before, so only its last pieces are new.
        """
        reading = self.readings[file]
        member = reading.member
        digest = xxh3_128(member.pieces[-1].digest if member.pieces else b"")
        digest.update(ascii(format).encode())
        digest.update(text)
        known = self._earlier.get(digest.digest()) if reading.taken == len(member.pieces) else None
        member.pieces.append(known.piece if known else Piece(digest.digest()))
        if known is None:
            return False
        before = reading.all_lines
        reading.count(known.piece)
        if known.problems.height:
            own = known.problems.filter(pl.col("line").is_between(before + 1, reading.all_lines))
            reading.listed += own.height
            self._problems.append(own.with_columns(file=pl.lit(file, pl.UInt32)))
        return True

    def _start(self, file: Found, suffix: str) -> _Reading:
        self.readings.append(_Reading(Member(suffix), file))
        return self.readings[-1]

    def take(self, text: Text, parsed: Future[Batch]) -> None:
        try:
            self._add(text.files, parsed.result())
        except limits.TooManyKeys:
            # File by file, to tell the one at fault from the others.
            for alone in text.by_file():
                reading = self.readings[alone.files[0]]
                try:
                    if not reading.refused:
                        self._add(alone.files, alone.format.parse(alone))
                except limits.TooManyKeys:
                    reading.refuse(f"refused: more than {limits.KEYS} distinct keys")

    def _add(self, files: list[int], parsed: Batch) -> None:
        """Number a batch's lines by file."""
        kind = self.readings[files[0]].member.kind
        if kind == SAMPLES:
            self._keys.update(columns.value_columns(parsed.rows))
        if len(self._keys) > limits.KEYS:
            raise limits.TooManyKeysInAll(self.readings[files[-1]].listed_file.name)
        rows, listed = (
            in_each_piece(f["line"], parsed.ends) for f in (parsed.rows, parsed.problems)
        )
        passed = [(outcome, in_each_piece(n.sort(), parsed.ends)) for outcome, n in parsed.passed]
        starts, first_lines, pieces = [0, *parsed.ends[:-1]], [], []
        for index, file in enumerate(files):
            reading = self.readings[file]
            piece = reading.member.pieces[reading.taken] if reading.member.pieces else Piece(b"")
            piece.all_lines, piece.lines = parsed.ends[index] - starts[index], parsed.counted[index]
            for outcome, counts in passed:
                piece.passed[outcome] = piece.passed.get(outcome, 0) + counts[index]
            pieces.append(piece)
            first_lines.append(reading.all_lines + 1)
            reading.count(piece)
            reading.listed += listed[index]
            if reading.listed > limits.PROBLEMS and not reading.refused:
                example = parsed.problems["reason"][sum(listed[:index])]
                reading.refuse(f"refused: over {limits.PROBLEMS:,} faults, such as: {example}")
        for frame, counts, parts in (
            (parsed.rows, rows, self._rows[kind]),
            (parsed.problems, listed, self._problems),
        ):
            if frame.height:
                line = frame["line"] - repeated(starts, counts) + repeated(first_lines, counts)
                places = line.alias("line"), repeated(files, counts).alias("file")
                if kind == JOBS and frame is parsed.rows:
                    self._records.add(beside(frame.drop("line"), places[0]), pieces, counts)
                else:
                    parts.append(beside(frame.drop("line"), *places))

    def segment(self) -> Segment:
        self._records.store()
        by_file = pl.Schema({"file": pl.UInt32})
        frames = {
            kind: join(self._rows[kind], pl.Schema(by_file | KINDS[kind].schema)) for kind in KINDS
        }
        frames[PROBLEMS] = join(self._problems, pl.Schema(by_file | problems.SCHEMA))
        if self._earlier:  # whose problems came at once, ahead of those still being parsed
            frames[PROBLEMS] = frames[PROBLEMS].sort("file", maintain_order=True)
        if refused := [file for file, reading in enumerate(self.readings) if reading.refused]:
            frames = {part: f.filter(~pl.col("file").is_in(refused)) for part, f in frames.items()}
        if STAMP in frames[SAMPLES].columns:
            names = {
                file: r.listed_file.name + r.member.suffix for file, r in enumerate(self.readings)
            }
            order = self._options.date_order
            frames[SAMPLES], rejected = resolve_dates(frames[SAMPLES], names, order)
            listed = pl.concat([frames[PROBLEMS], rejected])
            frames[PROBLEMS] = listed.sort("file", "line", maintain_order=True)
        files = pl.int_range(len(self.readings) + 1, dtype=pl.UInt32, eager=True)
        ranges = {
            part: list(pairwise(frame["file"].search_sorted(files, side="left").to_list()))
            for part, frame in frames.items()
        }
        for file, member in enumerate(reading.member for reading in self.readings):
            member.rows, member.problems = ranges[member.kind][file], ranges[PROBLEMS][file]
        return {part: frame.drop("file") for part, frame in frames.items()}


def pieces_of(stream: Stream, options: Options, file: Found, suffix: str) -> batch.Pieces:
    """Offer a stream to each kind. `suffix` is its name inside the file. Raises NotALog."""
    if profile := profiles.file_kind(file.name, suffix, stream.peek()):
        packed = profile == profiles.RANKS and suffix
        raise NotALog(f"{profile}, which is read only outside an archive" if packed else profile)
    if stream.head.startswith(_PICKLES):
        raise NotALog(_how_to_convert(file.name + suffix))
    origin = Origin(readable(file.path) + suffix, file.fingerprint[1])
    if stream.head.startswith(b"PAR1"):
        return _parquet_pieces(stream.read_whole(), options, origin)
    rest = line_blocks(stream)
    start = next(rest, b"")
    content = Content(start, chain([start], rest), options, origin)
    for kind in sorted(KINDS.values(), key=lambda kind: kind.order):
        if (kind.reads_binary or not is_binary(start)) and (pieces := kind.text_pieces(content)):
            return pieces
    if is_binary(start):
        raise NotALog("binary data, not a log")
    return searched_pieces(content)


def _parquet_pieces(content: bytes, options: Options, origin: Origin) -> batch.Pieces:
    # A kind that has a column of its own to show goes first.
    for kind in sorted(KINDS.values(), key=lambda kind: (not kind.parquet_sign, kind.order)):
        if pieces := kind.parquet_pieces(content, options, origin):
            return pieces
    raise NotALog("a Parquet file without the columns of an export or a job table")


def _how_to_convert(path: str) -> str:
    name = path.rpartition("/")[2]
    # The command is meant to be pasted, so a name that a shell would act on stays out of it.
    name = name if re.fullmatch(r"[\w.-]+", name) else "FILE"
    return (
        "a pickle, which is never loaded since that can run code. If you trust it, convert it: "
        f"python -c \"import pandas; pandas.read_pickle('{name}').to_csv('history.csv')\""
    )
