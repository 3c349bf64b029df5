"""A file to the streams inside it. Archives and compression are told by content, read in place."""

import io
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, cast

from logparse import limits
from logparse.find import readable

FIRST_BYTES = 96 * 1024  # a whole day's log, and enough to tell any file's kind
BLOCK_BYTES = 4 * limits.MB


class Damaged(Exception):
    """Packed data that stops short or fails its checksum."""


class Stream:
    """Bytes whose start is known before they are read."""

    def __init__(self, raw: IO[bytes], budget: "_Budget | None" = None) -> None:
        self.raw, self._budget = raw, budget
        self._fault: Exception | None = None
        self._unread = self._take(FIRST_BYTES)
        self._short = len(self._unread) < FIRST_BYTES
        self.head = self._unread[:512]

    def peek(self) -> bytes:
        """The first bytes, before any are read."""
        return self._unread

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        """Up to `size` bytes, and none only at the end."""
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

    def _take(self, size: int) -> bytes:
        if self._budget is None:
            # Not through _fault: a failing disk says nothing about the file, and is tried again.
            return self.raw.read(size)
        # Small steps, so that all that comes before a damaged part is still delivered.
        blocks = []
        while size > 0 and self._fault is None:
            try:
                block = cast(io.BufferedIOBase, self.raw).read1(min(size, limits.MB))
            except limits.Refused:
                raise
            except Exception as error:  # each decompressor has error types of its own
                self._fault = error
                break
            if not block:
                break
            self._budget.spend(len(block))
            blocks.append(block)
            size -= len(block)
        if self._fault is not None and not blocks:
            raise Damaged(str(self._fault) or "it ends early")
        return b"".join(blocks)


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
    return _inside("", Stream(file), _Budget(file))


def _inside(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    head = stream.head
    try:
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _zip(name, stream, budget.deeper())
        elif head[257:263] in (b"ustar\0", b"ustar "):
            yield from _tar(name, stream, budget.deeper())
        elif (unpacked := _decompressor(stream)) is not None:
            inner = budget.deeper()
            yield from _inside(name, Stream(unpacked, inner), inner)
        else:
            yield name, stream
    except limits.Refused:
        raise
    except Exception as error:
        yield name, Damaged(str(error) or "it ends early")


def _decompressor(stream: Stream) -> Any:
    head = stream.head
    if head.startswith(b"\x1f\x8b"):
        import gzip

        return gzip.GzipFile(fileobj=_as_file(stream), mode="rb")
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        import bz2

        return bz2.BZ2File(_as_file(stream))
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.LZMAFile(_as_file(stream))
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        return zstd.ZstdFile(_as_file(stream))
    return None


def _as_file(stream: Stream) -> IO[bytes]:
    return io.BufferedReader(_RawFile(stream))


class _RawFile(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._stream.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)


def _zip(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    import zipfile

    source = stream.raw if budget.depth == 1 else io.BytesIO(stream.read_whole())
    with zipfile.ZipFile(source) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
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
                    yield from _inside(inner, Stream(file, budget), budget)
            except (Damaged, zipfile.BadZipFile, NotImplementedError) as error:
                yield inner, Damaged(str(error))


def _tar(name: str, stream: Stream, budget: _Budget) -> Iterator[Member]:
    import tarfile

    with tarfile.open(fileobj=_as_file(stream), mode="r|") as archive:
        for entry in archive:
            budget.count_member()
            if entry.isfile() and (file := archive.extractfile(entry)):
                inner = f"{name}/{readable(entry.name).removeprefix('./')}"
                yield from _inside(inner, Stream(file, budget), budget)
    # Checksums come at the end of a compressed stream, past the last member.
    while stream.read():
        pass
