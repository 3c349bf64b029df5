"""Format log lines, and append them to a file that other collectors write too.

A crash may have cut the file's last line short, so that line is marked before more is added.
"""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from filelock import lock_descriptor

from clusteruse.collect.running import Outcome
from clusteruse.collect.stopping import pause, stop_postponed
from logparse.unfinished import MARK, looks_finished

# On every line, in the order of existing archives, whose readers may go by position.
KEYS = (
    *("jobs_running", "jobs_queued", "jobs_held", "jobs_exiting"),
    *("nodes_running", "nodes_offline", "nodes_total", "nodes_running_percent"),
    *("cpu_used", "cpu_total", "cpu_percent", "cpu_offline", "cpu_reserved", "cpu_queued"),
)

LOCK_TIMEOUT = 10  # seconds; a writer holds the lock for one write
_TAIL_BYTES = 1 << 16

_LOCKS_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def format_line(
    time: datetime,
    counts: Mapping[str, float | None],
    *,
    with_seconds: bool,
    cluster: str | None = None,
    queue: str | None = None,
) -> str:
    """Format one sample. A key that `counts` lacks is written with an empty value."""
    stamp = format_time(time, with_seconds=with_seconds)
    values = {**dict.fromkeys(KEYS), **counts}
    if queue:
        # A cut last value is told by its digits against the line before, which is another queue's.
        values["cpu_percent"] = values.pop("cpu_percent")
    # Names come first, so that no part of a line can pass for a line of another series.
    names = {"cluster": cluster, "queue": queue and logged_name(queue)}
    pairs = [f"{key}={_quoted(name)}" for key, name in names.items() if name]
    return ", ".join([stamp, *pairs, *(f"{key}={_text(key, v)}" for key, v in values.items())])


def format_time(time: datetime, *, with_seconds: bool) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" if with_seconds else "%Y-%m-%d %H:%M")


def logged_name(name: str) -> str:
    """Percent-encode what could end a value or be stripped from it: a|b becomes a%7Cb."""
    return re.sub(
        r"[^\w .:/@+*()-]|^ | $",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode(errors="replace")),
        name,
    )


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name) else f'"{name}"'


def _text(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}%" if key.endswith("_percent") else str(value)


@contextlib.contextmanager
def writing(outcome: Outcome, file: Path) -> Iterator[None]:
    """Guard a write: hold back stop signals, and record an OSError in `outcome`."""
    try:
        with stop_postponed():
            yield
    except OSError as error:
        outcome.failed = True
        outcome.messages.append(f"cannot write to {file}: {error.strerror}")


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
    """Open and lock a file, and yield a descriptor to read and append with. Raises OSError."""
    file.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        _lock(descriptor, lock_timeout)
        yield descriptor
    finally:
        os.close(descriptor)  # also releases the lock


def _ending_for(tail: bytes, foreign_lines: bool) -> str:
    """The text that closes the file's last line, so that half a line never passes for whole."""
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


def _lock(descriptor: int, timeout: float) -> None:
    """Take the file's `flock` until it is closed. Raises OSError after `timeout` seconds."""
    # Not FileLock, since the file may be a log that the caller writes through this descriptor.
    deadline = time.monotonic() + timeout
    try:
        while not lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                raise OSError(errno.EAGAIN, "another process keeps it locked")
            pause(0.02)
    except OSError as error:
        # Lustre may be mounted without flock. One write, or one rename, must then do.
        if error.errno not in _LOCKS_UNSUPPORTED:
            raise
