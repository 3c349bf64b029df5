"""Add a line to a log that other collectors write too, and that a crash may have cut short."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from clusteruse.collect.locking import lock
from logparse.unfinished import MARK, looks_finished

_TAIL_BYTES = 1 << 16


def append_line(file: Path, line: str, lock_timeout: float, *, foreign_lines: bool = True) -> None:
    """Add the whole line, or lines, or raise OSError and leave the file as it was.

    Without `foreign_lines`, only we write there, so a line without a newline is always cut short.
    """
    with locked(file, lock_timeout) as descriptor:
        size = os.fstat(descriptor).st_size
        tail = os.pread(descriptor, _TAIL_BYTES, max(size - _TAIL_BYTES, 0))
        write_all(descriptor, f"{_ending_for(tail, foreign_lines)}{line}\n".encode(), size)


@contextlib.contextmanager
def locked(file: Path, lock_timeout: float) -> Iterator[int]:
    """A descriptor to read and append with. Raises OSError."""
    file.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        lock(descriptor, lock_timeout)
        yield descriptor
    finally:
        os.close(descriptor)  # also releases the lock


def _ending_for(tail: bytes, foreign_lines: bool) -> str:
    """What closes the file's last line, so that a half-written one is never taken for whole."""
    *earlier, last = tail.decode("utf-8-sig", errors="replace").split("\n")
    if not last:
        return ""
    if not foreign_lines:
        return MARK + "\n"
    before = next(filter(_is_sample, reversed(earlier)), "")
    return MARK + "\n" if _is_sample(last) and not looks_finished(last, before) else "\n"


def _is_sample(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def write_all(descriptor: int, data: bytes, size_before: int) -> None:
    written = 0
    try:
        while written < len(data):
            written += os.write(descriptor, data[written:])
    except OSError:
        # Take back the part that fitted, unless a writer that takes no lock has added to it.
        with contextlib.suppress(OSError):
            if written and os.fstat(descriptor).st_size == size_before + written:
                os.ftruncate(descriptor, size_before)
        raise
