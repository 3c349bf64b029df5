"""Standard output and error that write everything, or remember why they could not."""

import codecs
import io
import os
import select
import sys
from typing import Any


class Output(io.FileIO):
    """Unbuffered, so that nothing is left to fail or to block when Python exits."""

    def __init__(self, descriptor: int, title: str, *, raises: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._title, self._raises = title, raises
        self.fault: OSError | None = None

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
            self._note(error)
            if self._raises:
                raise
        return len(whole)

    def finish(self) -> OSError | None:
        """The fault, if there was one. NFS may report a full quota only on closing."""
        try:
            os.close(os.dup(self.fileno()))
        except OSError as error:
            self._note(error)
        return self.fault

    def _note(self, error: OSError) -> None:
        error.filename = f"cannot write {self._title}"
        self.fault = self.fault or error


def replace_streams(*, stop_at_fault: bool) -> list[Output]:
    """Take over sys.stdout and sys.stderr. A failing stderr never stops a command."""
    for descriptor, mode in enumerate((os.O_RDONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            # Or the next file opened would take the closed one's place. Output still fails.
            os.set_inheritable(os.open(os.devnull, mode), True)
    out = Output(1, "standard output", raises=stop_at_fault)
    # A copy, since `ulimits.supervise` silences descriptor 2.
    err = Output(os.dup(2), "standard error", raises=False)
    sys.stdout, sys.stderr = _as_text(out, sys.stdout), _as_text(err, sys.stderr)
    return [out, err]


def _as_text(output: Output, earlier: Any) -> io.TextIOWrapper:
    encoding = codecs.lookup(earlier.encoding if earlier else "ascii").name
    # ASCII means that no locale was set, and Click takes it for UTF-8 too.
    encoding = "utf-8" if encoding == "ascii" else encoding
    return io.TextIOWrapper(output, encoding, "backslashreplace", write_through=True)
