"""The files of a pull. Each is replaced whole or not at all, and a finished run is never removed.

A record lives in one file: that of the day on which it ended, or until then UNFINISHED.
"""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

import msgspec

from clusteruse.collect.jobs.progress import Progress
from clusteruse.collect.jobs.records import Record, format_records, merged, parse_records
from clusteruse.collect.locking import lock
from clusteruse.collect.records import SchedulerError

UNFINISHED = "jobs-unfinished.sacct"
WORKING = ".clusteruse"  # holds the lock, the progress and half-written files; it is no log


class ForeignFile(Exception):
    """A file has one of our names but not our content, so it must not be replaced."""


class JobFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._working = path / WORKING
        self._progress = self._working / "jobs.json"

    @contextlib.contextmanager
    def locked(self, timeout: float) -> Iterator[None]:
        self._working.mkdir(parents=True, exist_ok=True)
        with open(self._working / "jobs.lock", "a") as file:
            lock(file.fileno(), timeout)
            for left_by_a_crash in self._working.glob("*.part"):
                left_by_a_crash.unlink(missing_ok=True)
            yield

    def progress(self) -> Progress | None:
        try:
            return msgspec.json.decode(self._progress.read_bytes(), type=Progress)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def note(self, progress: Progress) -> None:
        self._replace(self._progress, msgspec.json.encode(progress) + b"\n")

    def newest_day(self) -> date | None:
        for file in sorted(self._path.glob("jobs-????-??-??.sacct"), reverse=True):
            with contextlib.suppress(ValueError):
                return date.fromisoformat(file.stem.removeprefix("jobs-"))
        return None

    def add_finished(self, day: date, records: Iterable[Record]) -> int:
        """Merge records into their day's file, and return how many are new to it."""
        file = self._path / f"jobs-{day}.sacct"
        runs = {record.run: record for record in _read(file)}
        known = len(runs)
        for record in records:
            old = runs.get(record.run)
            runs[record.run] = merged(old, record) if old else record
        self._replace(file, format_records(runs.values()).encode())
        return len(runs) - known

    def unfinished(self) -> list[Record]:
        return _read(self._path / UNFINISHED)

    def set_unfinished(self, records: list[Record]) -> None:
        if records:
            self._replace(self._path / UNFINISHED, format_records(records).encode())
        else:
            (self._path / UNFINISHED).unlink(missing_ok=True)

    def _replace(self, file: Path, content: bytes) -> None:
        """On return the content is on the disk, so that progress never runs ahead of it."""
        with contextlib.suppress(FileNotFoundError):
            if file.read_bytes() == content:
                return
        part = self._working / f"{secrets.token_hex(8)}.part"
        try:
            with open(part, "xb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            part.replace(file)
        finally:
            part.unlink(missing_ok=True)
        _sync(file.parent)


def _read(file: Path) -> list[Record]:
    try:
        content = file.read_bytes()
        return parse_records(content.decode(errors="replace")) if content else []
    except FileNotFoundError:
        return []
    except SchedulerError as error:
        raise ForeignFile(f"cannot add to {file} ({error}); give it another name") from error


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # some file systems cannot do this for a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
