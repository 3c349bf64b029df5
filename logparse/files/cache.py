"""The cache on disk: Parquet files, and indexes that say what they hold.

The files never change and an index is replaced in one step, so processes share a cache without
locks. Everything is checksummed. Whatever goes wrong here costs only the time to read again.
"""

import contextlib
import copy
import hashlib
import os
import re
import time
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import polars as pl

from logparse import limits
from logparse.files.stored import FileStamp, StoredFrame, as_parquet
from logparse.files.writing import atomic_write

INDEX, RUNS = "index", "runs"  # the stores: of parsed files, and of reconciled runs
HELD_BYTES = 256 * limits.MB  # of a store with no folder. The rest goes to temporary files
_FOLDER = re.compile(r"logs-[0-9a-f]{24}")
_FILE = re.compile(r"index|runs|\.?[0-9a-f]{16}\.([a-z.]+\.parquet|part)")
_ORPHAN_SECONDS = 600  # until then, a file that no index names may be another process's next

Note = TypeVar("Note")


class _Index(msgspec.Struct):
    version: str
    paths: list[bytes]
    count: int  # of the logs' files
    stamps: dict[str, tuple[FileStamp, int]]  # each with its ctime, which shows every rewrite
    note: msgspec.Raw


class FrameStore:
    """Frames by name, and a note on what they are, for one set of paths.

    Where there is no `root`, or it cannot be written, they last as long as the process.
    """

    def __init__(
        self, root: Path | None, paths: Iterable[str | os.PathLike[str]], title: str, options: str
    ) -> None:
        self._paths = sorted({os.fsencode(os.path.abspath(path)) for path in paths})
        digest = hashlib.sha256(b"//".join(self._paths)).hexdigest()[:24]
        self._folder = root and root / f"logs-{digest}"
        self._title, self._version = title, f"{_code_version()} {options}" if root else ""
        self._ending = ".parquet" if title == INDEX else f".{title}.parquet"
        self._frames: dict[str, StoredFrame] = {}
        self._filed: dict[str, tuple[FileStamp, int]] = {}  # those that are in the folder
        self.note: object = None  # as last loaded or saved

    def __getitem__(self, name: str) -> StoredFrame:
        return self._frames.get(name) or StoredFrame()

    def load(self, kind: type[Note]) -> Note | None:
        """The note. The first time it comes from the folder, with the frames that are unchanged."""
        index = self.note is None and self._folder and _read_index(self._folder / self._title)
        if index and index.version == self._version:
            self.note = msgspec.msgpack.decode(index.note, type=kind | None)
            self._filed = index.stamps
            for name in filter(self._is_filed, index.stamps):
                self._frames[name] = StoredFrame(path=self._file(name), stamp=index.stamps[name][0])
        return self.note if isinstance(self.note, kind) else None

    def put(self, name: str, frame: pl.DataFrame, *, in_memory: bool = False) -> None:
        """Store a frame under a new name, as 0123456789abcdef.samples. Threads may, at once."""
        stored = None
        if self._is_writable():
            with contextlib.suppress(OSError, pl.exceptions.PolarsError):
                stored = self._write(name, as_parquet(frame))
        if in_memory or not StoredFrame.has_room():
            stored = StoredFrame(frame)
        self._frames[name] = stored or self._set_aside(frame)

    def save(self, note: object, names: Iterable[str], count: int = 0) -> None:
        """Keep the note and these frames, and drop the others."""
        self.note, self._frames = note, {name: self[name] for name in names}
        if not (self._folder and self._is_writable()):
            return
        with contextlib.suppress(OSError, pl.exceptions.PolarsError):
            self._remove_unused(self._folder)
            # The disk was full, or another process has removed them.
            for name, stored in self._frames.items():
                if not self._is_filed(name) and stored.looks_intact():
                    frame = stored.frame
                    self._write(name, stored.content() if frame is None else as_parquet(frame))
            raw = msgspec.Raw(msgspec.msgpack.encode(note))
            index = _Index(self._version, self._paths, count, self._filed, raw)
            content = msgspec.msgpack.encode(index)
            with atomic_write(self._folder / self._title, mode=0o600, sync=False) as out:
                out.write(zlib.crc32(content).to_bytes(4) + content)

    def check(self) -> None:
        """Test every frame in full, even those that were sound before."""
        for stored in self._frames.values():
            stored.is_intact(anew=True)

    def snapshot(self) -> "FrameStore":
        """A copy to read from, which keeps its frames when this one drops them."""
        return copy.copy(self)

    def discard(self) -> None:
        """Drop all that it holds, in the folder too."""
        if index := self._folder and _read_index(self._folder / self._title):
            self._filed |= index.stamps
        if self._filed or self._frames:
            self.save(None, [])

    def _file(self, name: str) -> Path:
        return Path(self._folder or "", name + self._ending)

    def _is_filed(self, name: str) -> bool:
        with contextlib.suppress(OSError, KeyError):
            return self._file(name).stat().st_ctime_ns == self._filed[name][1]
        return False

    def _is_writable(self) -> bool:
        with contextlib.suppress(OSError):
            if self._folder:
                self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
                return _is_private(self._folder)
        return False

    def _write(self, name: str, content: bytes | memoryview) -> StoredFrame:
        with atomic_write(self._file(name), mode=0o600, sync=False) as out:
            stored = StoredFrame.written(memoryview(content), out)
        if stored.stamp:
            self._filed[name] = stored.stamp, self._file(name).stat().st_ctime_ns
        return stored

    def _set_aside(self, frame: pl.DataFrame) -> StoredFrame:
        """Keep a frame in memory while there is room, and then in a file that has no name."""
        held = (each.frame for each in list(self._frames.values()))
        if sum(f.estimated_size() for f in (frame, *held) if f is not None) > HELD_BYTES:
            import tempfile

            with contextlib.suppress(OSError), tempfile.TemporaryFile() as file:
                return StoredFrame.written(as_parquet(frame), file)
        return StoredFrame(frame)

    def _remove_unused(self, folder: Path) -> None:
        own = re.compile(rf"(\w+\.\w+){re.escape(self._ending)}|.*\.part")
        for file in _own_files(folder):
            if (match := own.fullmatch(file.name)) and match[1] not in self._frames:
                with contextlib.suppress(FileNotFoundError):
                    age = time.time() - file.stat().st_mtime
                    if match[1] in self._filed or age > _ORPHAN_SECONDS:
                        file.unlink()
        self._filed = {name: stamp for name, stamp in self._filed.items() if name in self._frames}


def new_name() -> str:
    return os.urandom(8).hex()


class CacheInfo(NamedTuple):
    paths: list[str]
    files: int
    size: int


def describe(root: Path) -> list[CacheInfo]:
    caches = []
    for folder in _own_folders(root):
        index = _read_index(folder / INDEX)
        paths = [path.decode(errors="backslashreplace") for path in index.paths] if index else []
        size = sum(file.stat().st_size for file in _own_files(folder))
        caches.append(CacheInfo(paths, index.count if index else 0, size))
    return sorted(caches)


def clear(root: Path) -> None:
    """Remove what the cache wrote, and nothing else that `root` may hold."""
    for folder in _own_folders(root):
        for file in _own_files(folder):
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            folder.rmdir()


def _own_folders(root: Path) -> list[Path]:
    return [f for f in root.glob("logs-*") if _FOLDER.fullmatch(f.name) and _is_private(f)]


def _own_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if _FILE.fullmatch(file.name)]


def _is_private(folder: Path) -> bool:
    """Whether only this user can write to a folder. Another's could hold any numbers."""
    status = folder.lstat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022 and folder.is_dir()


def _read_index(file: Path) -> _Index | None:
    try:
        content = file.read_bytes() if _is_private(file.parent) else b""
        if zlib.crc32(content[4:]).to_bytes(4) != content[:4]:
            return None
        return msgspec.msgpack.decode(content[4:], type=_Index)
    except (OSError, msgspec.MsgspecError):
        return None


@cache
def _code_version() -> str:
    """A hash of all of logparse's source and Polars' version, so a change outdates the cache."""
    digest = hashlib.sha256(pl.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
