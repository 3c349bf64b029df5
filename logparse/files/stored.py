"""A frame that is kept for later, in memory or in an open Parquet file.

The file stays open, so it can still be read after any process has replaced or removed it.
"""

import io
import os
import resource
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar, NamedTuple

import polars as pl
from xxhash import xxh3_64, xxh3_64_intdigest

from logparse import limits

_ROW_GROUP = 65_536


class CacheDamaged(OSError):
    """A stored frame is missing or damaged. What it was made from must be read again."""

    def __init__(self) -> None:
        super().__init__("the cache was damaged while it was in use; try again")


class FileStamp(NamedTuple):
    """What a file was like when it was written."""

    checksum: int
    size: int
    modified_ns: int


class StoredFrame:
    """One of `frame`, `file` and `path` says where it is. A path is opened when it is needed."""

    _open: ClassVar["weakref.WeakSet[StoredFrame]"] = weakref.WeakSet()

    def __init__(
        self,
        frame: pl.DataFrame | None = None,
        path: Path | None = None,
        stamp: FileStamp | None = None,
    ) -> None:
        self.frame, self.path, self.stamp = frame, path, stamp
        self.file: IO[bytes] | None = None
        self._checked = self._damaged = False
        self._distinct: dict[str, pl.DataFrame] = {}
        self._lock = threading.Lock()

    @property
    def is_checked(self) -> bool:
        return self._checked or self.frame is not None

    @classmethod
    def has_room(cls) -> bool:
        """Whether another file may stay open. Polars opens each again for every live scan."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if (needed := 16 * (len(cls._open) + 8)) > soft >= 0:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (2 * needed, hard))
                return True
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            return needed <= 4 * hard and hard > 64
        return True

    @classmethod
    def written(cls, content: memoryview, file: IO[bytes]) -> "StoredFrame":
        """Write Parquet to a file that is open for reading too."""
        file.write(content)
        file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)  # Polars reads a file from where it stands
        status = os.fstat(file.fileno())
        stored = cls(stamp=FileStamp(xxh3_64_intdigest(content), len(content), status.st_mtime_ns))
        stored._hold(os.dup(file.fileno()))
        stored._checked = True
        return stored

    def hold(self) -> bool:
        """Make sure that it outlasts its path. Returns whether it looks as it was written."""
        with self._lock, suppress(OSError, pl.exceptions.PolarsError):
            if self.frame is None and self.file is None and self.path:
                if self.has_room():
                    self._hold(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK))
                else:
                    self.frame = pl.read_parquet(self._verified(self.path.read_bytes()))
        return (self.frame is not None or self.file is not None) and self.looks_intact()

    def looks_intact(self) -> bool:
        """A quick test, which passes damage that left the file's size and time as they were."""
        if self.frame is not None:
            return True
        with suppress(OSError):
            status = os.stat(self.file.fileno() if self.file else self.path or "")
            if self.stamp and not self._damaged:
                return (status.st_size, status.st_mtime_ns) == self.stamp[1:]
        return False

    def is_intact(self, *, anew: bool = False) -> bool:
        """A full test. The checksum is worked out the first time, or else `anew`."""
        if not self.hold():
            return False
        with self._lock:
            if self.frame is None and self.stamp and (anew or not self._checked):
                checksum = xxh3_64()
                with suppress(OSError):
                    for block in self._blocks():
                        checksum.update(block)
                self._checked, self._damaged = True, checksum.intdigest() != self.stamp.checksum
        return not self._damaged

    def read(self, start: int = 0, end: int | None = None) -> pl.DataFrame:
        """These rows of it. Raises CacheDamaged."""
        length = None if end is None else end - start
        if not self.hold():
            raise CacheDamaged
        if self.frame is not None:
            return self.frame.slice(start, length)
        return pl.scan_parquet(self.content()).slice(start, length).collect()

    def distinct(self, column: str) -> pl.DataFrame:
        """The values in one column of a sound frame."""
        if column not in self._distinct:
            self._distinct[column] = scan([self]).select(pl.col(column).unique()).collect()
        return self._distinct[column]

    def remove(self) -> None:
        """Take a damaged file out of the way of other processes."""
        with suppress(OSError):
            os.unlink(self.path or "")

    def content(self) -> bytes:
        """The file's bytes. Raises CacheDamaged."""
        try:
            if self.file and self.stamp:
                return self._verified(os.pread(self.file.fileno(), self.stamp.size, 0))
        except OSError:
            self._damaged = True
        raise CacheDamaged

    def _verified(self, content: bytes) -> bytes:
        if not self.stamp or xxh3_64_intdigest(content) != self.stamp.checksum:
            raise CacheDamaged
        return content

    def _blocks(self) -> Iterator[bytes]:
        if self.file and self.stamp:
            for start in range(0, self.stamp.size, limits.MB // 4):
                yield os.pread(self.file.fileno(), limits.MB // 4, start)

    def _hold(self, descriptor: int) -> None:
        self.file = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self._open.add(self)


def as_parquet(frame: pl.DataFrame) -> memoryview:
    content = io.BytesIO()
    frame.write_parquet(content, compression="lz4", statistics=False, row_group_size=_ROW_GROUP)
    return content.getbuffer()


def scan(frames: Sequence[StoredFrame], schema: pl.Schema | None = None) -> pl.LazyFrame:
    """Sound frames as one."""
    held = [each.frame.lazy() for each in frames if each.frame is not None]
    if files := [each.file for each in frames if each.frame is None and each.file]:
        held.insert(0, pl.scan_parquet(files, schema=schema))
    return pl.concat(held) if held else pl.LazyFrame(schema=schema)
