"""A command's output: the file that `-o` names, and standard streams that lose nothing."""

import codecs
import io
import os
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from clusteruse.collect.stopping import stop_on_signals
from clusteruse.errors import InputError
from clusteruse.writing import atomic_write


@contextmanager
def output_file(target: Path, read: Iterable[str | os.PathLike[str]] = ()) -> Iterator[IO[bytes]]:
    """Open the file that `-o` names, to be written whole or not at all. It may not be in `read`."""
    if target.is_file() and any(os.path.exists(p) and target.samefile(p) for p in read):
        raise InputError(f"{target} is one of the files being read; write somewhere else")
    try:
        if target.exists() and not target.is_file():  # as /dev/stdout
            with target.open("wb") as out:
                yield out
        else:
            with stop_on_signals(), atomic_write(target.resolve()) as out:
                with suppress(OSError):  # there may be no old file, or no modes on this file system
                    os.fchmod(out.fileno(), target.stat().st_mode & 0o777)
                yield out
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error


class Output(io.FileIO):
    """A standard stream that writes everything, or remembers why it could not.

    It is unbuffered, so that nothing is left to fail or to block when Python exits.
    """

    def __init__(self, descriptor: int, title: str, *, raises: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._title, self._raises = title, raises
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            # A disk that fills up takes part of a write, and only refuses the next.
            while rest:
                try:
                    rest = rest[os.write(self.fileno(), rest) :]
                except BlockingIOError:
                    select.select([], [self], [])
        except OSError as error:
            self._remember(error)
            if self._raises:
                raise
        return len(whole)

    def finish(self) -> OSError | None:
        """The first write error, if any. NFS may report a full quota only on closing."""
        try:
            os.close(os.dup(self.fileno()))
        except OSError as error:
            self._remember(error)
        return self.error

    def _remember(self, error: OSError) -> None:
        error.filename = f"cannot write {self._title}"
        self.error = self.error or error


def replace_streams(*, stop_on_error: bool) -> list[Output]:
    """Take over sys.stdout and sys.stderr. A failing stderr never stops a command."""
    for descriptor, mode in enumerate((os.O_RDONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            # Or the next file opened would take the closed one's place. Output still fails.
            os.set_inheritable(os.open(os.devnull, mode), True)
    out = Output(1, "standard output", raises=stop_on_error)
    # A copy, since `ulimits.supervise` silences descriptor 2.
    err = Output(os.dup(2), "standard error", raises=False)
    sys.stdout, sys.stderr = _as_text(out, sys.stdout), _as_text(err, sys.stderr)
    return [out, err]


def _as_text(output: Output, earlier: Any) -> io.TextIOWrapper:
    encoding = codecs.lookup(earlier.encoding if earlier else "ascii").name
    # ASCII means that no locale was set, and Click takes it for UTF-8 too.
    encoding = "utf-8" if encoding == "ascii" else encoding
    return io.TextIOWrapper(output, encoding, "backslashreplace", write_through=True)
