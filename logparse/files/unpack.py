"""Unpacking a file in place into streams. Archives and compression are told by content."""

import errno
import io
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, TYPE_CHECKING, Any, cast

from logparse import limits
from logparse.files.find import readable
from logparse.limits import Damaged

if TYPE_CHECKING:
    from zipfile import ZipFile

FIRST_BYTES = 96 * 1024  # a whole day's log, and enough to tell any file's kind
BLOCK_BYTES = 4 * limits.MB
_PACKED_STEP = 32 * 1024
_TAR_HEADER = re.compile(rb"(?s).{257}ustar[\0 ]|.{148}[0-7]{6}\0 ")  # its magic, or its checksum
_ZIP_END, _ZIP_END_FIELDS = b"PK\x05\x06", 18
_ZIP_DESCRIPTOR = 24  # the most bytes that may follow a member


class Stream:
    """Bytes whose start is known before they are read."""

    def __init__(self, read: Callable[[int], bytes], budget: "_Budget | None" = None) -> None:
        self._read, self._budget = read, budget
        self._fault: Damaged | None = None
        self._unread = self._take(FIRST_BYTES)
        self._short = len(self._unread) < FIRST_BYTES
        self.head = self._unread[:512]

    def peek(self) -> bytes:
        """The first bytes, before any are read."""
        return self._unread

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        """Read up to `size` bytes, and none only at the end."""
        ready, self._unread = self._unread[:size], self._unread[size:]
        # Asking little of a file that has probably ended spares a large allocation.
        return ready or self._take(min(size, FIRST_BYTES) if self._short else size)

    def read_whole(self) -> bytes:
        whole = io.BytesIO()
        while block := self.read():
            whole.write(block)
            if whole.tell() > limits.HELD_BYTES:
                raise limits.Refused(
                    f"a Parquet file or nested zip is over {limits.HELD_BYTES // limits.MB} MB"
                )
        return whole.getvalue()

    def skip_padding(self) -> bool:
        """Pass over zero bytes, and tell whether anything follows them."""
        while block := self._unread or self._take(_PACKED_STEP):
            self._unread = block.lstrip(b"\0")
            if self._unread:
                return True
        return False

    def put_back(self, block: bytes) -> None:
        self._unread = block + self._unread

    def _take(self, size: int) -> bytes:
        if self._budget is None:
            # Not through _fault: a failing disk says nothing about the file, and is tried again.
            return self._read(size)
        # Small steps, so that all that comes before a damaged part is still delivered.
        blocks = []
        while size > 0 and self._fault is None:
            try:
                block = self._read(min(size, limits.MB))
            except Exception as error:
                self._fault = _as_damage(error)
                break
            if not block:
                break
            self._budget.spend(len(block))
            blocks.append(block)
            size -= len(block)
        if self._fault is not None and not blocks:
            raise self._fault
        return b"".join(blocks)


def _as_damage(error: Exception) -> Damaged:
    """Turn any decompressor's error into Damaged. A limit or a failing system is raised again."""
    # EINVAL is a seek to a bad offset in a zip's directory.
    is_system = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
    if is_system or isinstance(error, limits.Refused | MemoryError):
        raise error
    return Damaged(str(error) or "it ends early")


@dataclass(frozen=True)
class _Budget:
    """What one file may unpack to, as seen from one layer inside it."""

    file: IO[bytes]
    depth: int = 0
    # Counted by layer, or a tar.gz would spend every byte twice.
    spent: Counter[int | str] = field(default_factory=Counter)

    def spend(self, size: int) -> None:
        self.spent[self.depth] += size
        self.spent["packed"] = max(self.spent["packed"], self.file.tell())
        unpacked = self.spent[self.depth]
        if unpacked > limits.UNPACKED_BYTES:
            raise limits.Refused(f"unpacks to over {limits.UNPACKED_BYTES // limits.MB:,} MB")
        if unpacked > limits.UNPACKED_FLOOR + limits.UNPACKED_RATIO * self.spent["packed"]:
            raise limits.Refused(
                f"unpacks to over {limits.UNPACKED_RATIO} times its size; "
                "unpack it first if it is a log"
            )

    def deeper(self) -> "_Budget":
        if self.depth >= limits.NESTING:
            raise limits.Refused(f"packed more than {limits.NESTING} layers deep")
        return _Budget(self.file, self.depth + 1, self.spent)

    def count_member(self) -> None:
        self.spent["members"] += 1
        if self.spent["members"] > limits.MEMBERS:
            raise limits.Refused(f"holds over {limits.MEMBERS:,} files")


Member = tuple[str, Stream | Damaged]


def open_file(path: str) -> IO[bytes]:
    # Without O_NONBLOCK, a file swapped for a FIFO since it was listed would hang the read.
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def members(file: IO[bytes]) -> Iterator[Member]:
    """Yield each stream with its name inside the file: "" or, in an archive, "/a/b.log".

    Read a stream before asking for the next. Raises OSError, and Refused past a limit.
    """
    return _inside("", Stream(file.read), _Budget(file))


def _inside(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    try:
        if stream.head.startswith((b"PK\x03\x04", _ZIP_END)):
            yield from _zip(name, stream, budget.deeper())
        elif _TAR_HEADER.match(stream.head):
            yield from _tar(name, stream, budget.deeper())
        elif decompressor := _decompressor(stream.head):
            inner = budget.deeper()
            yield from _inside(name, Stream(_Compressed(stream, decompressor).read, inner), inner)
        else:
            yield name, stream
    except Exception as error:
        yield name, _as_damage(error)


def _decompressor(head: bytes) -> Callable[[], Any] | None:
    if head.startswith(b"\x1f\x8b"):
        import zlib

        return lambda: zlib.decompressobj(16 + zlib.MAX_WBITS)  # 16 asks for gzip's framing
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        import bz2

        return bz2.BZ2Decompressor
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ)
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        return zstd.ZstdDecompressor
    return None


class _Compressed:
    """Compressed streams, one after another. BZ2File and LZMAFile ignore a bad later one."""

    def __init__(self, stream: Stream, decompressor: Callable[[], Any]) -> None:
        self._stream, self._new, self._current = stream, decompressor, decompressor()

    def read(self, size: int) -> bytes:
        while not self._current.eof or self._next_stream():
            # zlib hands back the input that it has not used, where the others keep it.
            packed = getattr(self._current, "unconsumed_tail", b"")
            if needs_input := getattr(self._current, "needs_input", not packed):
                packed = self._stream.read(_PACKED_STEP)
            block: bytes = self._current.decompress(packed, size)
            if self._current.eof:
                self._stream.put_back(self._current.unused_data)
            elif needs_input and not packed and not block:
                raise Damaged("Compressed file ended before the end-of-stream marker was reached")
            if block:
                return block
        return b""

    def _next_stream(self) -> bool:
        if follows := self._stream.skip_padding():
            self._current = self._new()
        return follows


def _zip(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    import zipfile

    source = budget.file if budget.depth == 1 else io.BytesIO(stream.read_whole())
    if not zipfile.is_zipfile(source):
        raise Damaged("the zip's directory is missing, as when the file is cut short")
    with zipfile.ZipFile(source) as archive:
        entries = [e for e in archive.infolist() if e.file_size or not e.filename.endswith("/")]
        if any(entry.filename == "[Content_Types].xml" for entry in entries):
            raise limits.Refused("an Office document; save it as CSV")
        for entry in entries:
            budget.count_member()
            inner = f"{name}/{entry.filename}"
            if entry.flag_bits & 1:
                yield inner, Damaged("it needs a password")
                continue
            try:
                with archive.open(entry) as file:
                    read = cast(io.BufferedIOBase, file).read1
                    yield from _inside(inner, Stream(read, budget), budget)
            except Exception as error:
                yield inner, _as_damage(error)
        if not _lists_everything(archive, source):
            raise Damaged("the zip's directory lists only part of it, as when zips are joined")


def _lists_everything(archive: "ZipFile", source: IO[bytes]) -> bool:
    """Whether the members leave no gap. ZipFile trusts the last directory that it finds."""
    gaps, end = [], 0
    for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
        gaps.append(entry.header_offset - end)
        source.seek(entry.header_offset + 26)  # to the lengths of its name and its extra field
        lengths = sum(int.from_bytes(source.read(2), "little") for _ in range(2))
        end = source.tell() + lengths + entry.compress_size
    source.seek(max(archive.start_dir, source.seek(0, os.SEEK_END) - FIRST_BYTES))
    after = source.read().rpartition(_ZIP_END)[2][_ZIP_END_FIELDS + len(archive.comment) :]
    return max([*gaps, archive.start_dir - end]) <= _ZIP_DESCRIPTOR and not any(after)


def _tar(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    import tarfile

    # Up to the very end: tars may be joined, and a compressed one's checksum comes last.
    while stream.skip_padding():
        tape = _Tape(stream)
        with tarfile.open(fileobj=cast(IO[bytes], tape), mode="r:") as archive:
            for entry in archive:
                budget.count_member()
                if entry.isfile():
                    inner = f"{name}/{readable(entry.name).removeprefix('./')}"
                    read = tape.reader(entry.size)
                    if entry.issparse():
                        read = cast(io.BufferedIOBase, archive.extractfile(entry)).read1
                    yield from _inside(inner, Stream(read, budget), budget)
        # TarFile stops without a word at anything that is no header.
        if any(tape.last_read):
            raise Damaged("a header in the tar is corrupt")


class _Tape:
    """A stream as a file for TarFile. It seeks only forward, and reads nothing ahead."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._position, self.last_read = stream, 0, b""

    def seekable(self) -> bool:
        return False

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise Damaged("a header in the tar is corrupt")
        while self._up_to(position, BLOCK_BYTES):
            pass

    def read(self, size: int) -> bytes:
        end = self._position + size
        self.last_read = b"".join(iter(lambda: self._up_to(end, BLOCK_BYTES), b""))
        return self.last_read

    def reader(self, length: int) -> Callable[[int], bytes]:
        """A reader of the next member's data. TarFile's would drop what comes just before a cut."""
        return partial(self._up_to, self._position + length)

    def _up_to(self, end: int, size: int) -> bytes:
        if end <= self._position:
            return b""
        if not (block := self._stream.read(min(size, end - self._position))):
            raise Damaged("the tar is cut short")
        self._position += len(block)
        return block
