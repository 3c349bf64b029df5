"""Parsed files on disk: Parquet segments, and an index of which file is where.

Segments never change and the index is replaced in one step, so processes share a cache without
locks. Everything is checksummed. Whatever goes wrong here costs only the time to parse again.
"""

import contextlib
import hashlib
import io
import os
import re
import time
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from logparse.files.writing import atomic_write
from logparse.kinds import KINDS
from logparse.segment import PROBLEMS, Entry, Segment

_FOLDER = re.compile(r"logs-[0-9a-f]{24}")
_FILE = re.compile(r"index|\.?[0-9a-f]{16}\.([a-z]+\.parquet|part)")
_ORPHAN_SECONDS = 600  # until then, a file that no index names may be another process's next


class _Index(msgspec.Struct):
    version: str
    paths: list[bytes]
    entries: dict[bytes, Entry]  # by path, which need not be valid Unicode
    checksums: dict[str, dict[str, int]]  # by segment and frame


class Cache:
    """The cache for one set of paths."""

    def __init__(self, root: Path, paths: Iterable[str | os.PathLike[str]], options: str) -> None:
        self._paths = sorted({os.fsencode(os.path.abspath(path)) for path in paths})
        self._folder = root / f"logs-{hashlib.sha256(b'//'.join(self._paths)).hexdigest()[:24]}"
        self._version = f"{_code_version()} {options}"
        self._stored: dict[str, dict[str, int]] = {}

    def load(self) -> tuple[dict[str, Entry], dict[str, Segment]]:
        index = _read_index(self._folder)
        if index is None or index.version != self._version:
            return {}, {}
        segments = {}
        for name, checksums in index.checksums.items():
            with contextlib.suppress(OSError, pl.exceptions.PolarsError):
                segments[name] = {
                    part: _read_frame(self._file(name, part), checksums[part])
                    for part in (*KINDS, PROBLEMS)
                }
                self._stored[name] = checksums
        entries = {os.fsdecode(p): e for p, e in index.entries.items() if e.segment in segments}
        return entries, segments

    def save(self, entries: dict[str, Entry], segments: dict[str, Segment]) -> None:
        with contextlib.suppress(OSError, pl.exceptions.PolarsError):
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            if not _is_private(self._folder):
                return
            # First, so that a full disk has the room that old segments took.
            self._remove_unused(segments)
            for name, segment in segments.items():
                files = {part: self._file(name, part) for part in segment}
                if name not in self._stored or not all(f.exists() for f in files.values()):
                    self._stored[name] = {
                        part: self._write_frame(file, segment[part]) for part, file in files.items()
                    }
            by_path = {os.fsencode(path): entry for path, entry in entries.items()}
            index = msgspec.msgpack.encode(
                _Index(self._version, self._paths, by_path, self._stored)
            )
            self._write(self._folder / "index", zlib.crc32(index).to_bytes(4) + index)

    def _file(self, name: str, part: str) -> Path:
        return self._folder / f"{name}.{part}.parquet"

    def _write_frame(self, file: Path, frame: pl.DataFrame) -> int:
        content = io.BytesIO()
        frame.write_parquet(content, compression="lz4", statistics=False)
        self._write(file, content.getbuffer())
        return zlib.crc32(content.getbuffer())

    def _write(self, file: Path, content: bytes | memoryview) -> None:
        with atomic_write(file, mode=0o600, sync=False) as out:
            out.write(content)

    def _remove_unused(self, segments: dict[str, Segment]) -> None:
        for file in _own_files(self._folder):
            name = file.name.partition(".")[0]
            with contextlib.suppress(FileNotFoundError):
                orphan = (
                    name in self._stored or time.time() - file.stat().st_mtime > _ORPHAN_SECONDS
                )
                if orphan and name != "index" and name not in segments:
                    file.unlink()
        self._stored = {name: sums for name, sums in self._stored.items() if name in segments}


class CacheInfo(NamedTuple):
    paths: list[str]
    files: int
    size: int


def describe(root: Path) -> list[CacheInfo]:
    caches = []
    for folder in _own_folders(root):
        index = _read_index(folder)
        paths = [path.decode(errors="backslashreplace") for path in index.paths] if index else []
        size = sum(file.stat().st_size for file in _own_files(folder))
        caches.append(CacheInfo(paths, len(index.entries) if index else 0, size))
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


def _read_index(folder: Path) -> _Index | None:
    try:
        content = (folder / "index").read_bytes() if _is_private(folder) else b""
        if zlib.crc32(content[4:]).to_bytes(4) != content[:4]:
            return None
        return msgspec.msgpack.decode(content[4:], type=_Index)
    except (OSError, msgspec.MsgspecError):
        return None


def _read_frame(file: Path, checksum: int) -> pl.DataFrame:
    content = file.read_bytes()
    if zlib.crc32(content) != checksum:
        raise OSError(f"{file} is corrupt")
    return pl.read_parquet(io.BytesIO(content))


@cache
def _code_version() -> str:
    """A hash of all of logparse's source and Polars' version, so a change outdates the cache."""
    digest = hashlib.sha256(pl.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
