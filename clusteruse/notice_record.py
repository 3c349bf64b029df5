"""The record of the notices that were sent: a file of JSON lines, described in

docs/reference/waste.md.
A message gets a line before it can be delivered, and another with the outcome. Later releases
must read these files, so a key may be added, but none may change its meaning.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import IO, Annotated, Literal

import msgspec

from clusteruse.errors import InputError
from logparse.files.text import decode

Status = Literal["sending", "sent", "refused"]
_LARGEST = 200_000_000  # bytes, or about 300,000 messages


class Entry(msgspec.Struct, frozen=True, kw_only=True, rename={"start": "from", "end": "to"}):
    version: Literal[1] = 1
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    status: Status  # "sending" with no later line is in doubt
    user: str
    email: str | None = None
    message_id: str
    cluster: str | None = None  # None for all in the logs
    # The window that it was about, with an offset if the logs' zone is known.
    start: datetime
    end: datetime
    rules: tuple[str, ...]
    reason: str | None = None

    def __post_init__(self) -> None:
        if not all(1900 <= each.year <= 2200 for each in (self.time, self.start, self.end)):
            raise ValueError("a time is not between 1900 and 2200")

    @property
    def line(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=0) + b"\n"


def read_record(path: str | None) -> list[Entry]:
    """The last line about each message, oldest first. With no file, nothing has been sent."""
    if path is None:
        return []
    try:
        with open(path, "rb") as file:
            return _parse(file, path)[0]
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise _unusable(path, error) from error


def _parse(file: IO[bytes], path: str) -> tuple[list[Entry], int]:
    """Also returns the bytes in use. A last line that a crash cut short is left out of both."""
    if os.fstat(file.fileno()).st_size > _LARGEST:
        raise InputError(f"{path} is over {_LARGEST // 10**6} MB; move its old lines elsewhere")
    content = file.read(_LARGEST)
    tail = content.rpartition(b"\n")[2]
    if tail.startswith((b"{", b"\0")):
        try:
            msgspec.json.decode(tail)
        except ValueError:
            content = content.removesuffix(tail)
    if b"\0" in content:  # lines in UTF-8 could not be added to it
        raise InputError(f"{path} is damaged, or not saved as UTF-8")
    entries: dict[str, Entry] = {}
    for number, line in enumerate(decode(content).split("\n"), start=1):
        if line.strip():
            try:
                entry = msgspec.json.decode(line, type=Entry)
            except msgspec.DecodeError as error:
                # Skipping it could mail someone twice. The cause is cut before any quoted value.
                cause = str(error).partition("'")[0].strip()
                raise InputError(
                    f"{path}, line {number}: not a line of the record: {cause}"
                ) from None
            entries[entry.message_id] = entry
    return sorted(entries.values(), key=lambda each: each.time), len(content)


class Record:
    """The record, open for one sender."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        self._file, self._path = file, path
        file.seek(0)
        self.entries, size = _parse(file, path)
        file.truncate(size)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            file.write(b"\n")

    def add(self, entry: Entry) -> None:
        """Returns once the line is on the disk."""
        try:
            rest = entry.line
            while rest:
                rest = rest[self._file.write(rest) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            raise _unusable(self._path, error) from error


@contextmanager
def open_record(path: str) -> Iterator[Record]:
    """Locked, so that two runs at once cannot both find a notice due."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o640)
    except (OSError, ValueError) as error:
        raise _unusable(path, error) from error
    with open(descriptor, "a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record = Record(file, path)
        except BlockingIOError:
            raise InputError(f"another `notices --send` is using {path}") from None
        except (OSError, ValueError) as error:
            raise _unusable(path, error) from error
        with suppress(OSError):  # a new file's name must outlast a power cut too
            folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        yield record


def _unusable(path: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
    return InputError(f"the record of notices, {path}, cannot be used: {cause}")
