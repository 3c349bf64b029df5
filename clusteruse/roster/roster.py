"""A roster file, as it last was when it was good."""

import os
import stat
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from clusteruse.masking import masked_text
from clusteruse.roster.contents import Contents, Model, read_contents
from clusteruse.roster.document import MOST_BYTES, Fault

_MOST_WARNINGS = 20


class Roster:
    """Empty until it is loaded. Threads may share one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.fault: str | None = None  # why the last load failed
        self.loaded_at: datetime | None = None  # of the last one that did not
        self._file = self.path.absolute()
        self._contents = Contents({}, {})
        self._seen: bytes | str | None = None
        self._lock = threading.Lock()

    @property
    def hosts(self) -> dict[str, Any]:
        return self._contents.hosts

    @property
    def models(self) -> dict[str, Model]:
        return self._contents.models

    @property
    def tiers(self) -> dict[str, list[str]]:
        """The names of each tier's models, in the file's order."""
        return self._contents.tiers

    @property
    def warnings(self) -> list[str]:
        """The slips of the roster in use, each with its line."""
        slips = self._contents.slips
        told = [self._told(slip) for slip in slips[:_MOST_WARNINGS]]
        more = len(slips) - len(told)
        return [*told, f"{self.path}: and {more:,} more"] if more else told

    @property
    def counts(self) -> str:
        return f"{_count(len(self.models), 'model')} and {_count(len(self.hosts), 'host')}"

    def load(self) -> tuple[bool, str]:
        """Replace everything, or nothing. The message has counts and warnings, or the fault."""
        with self._lock:
            return self._take(self._read())

    def refresh(self) -> None:
        """Load it if it has changed. Bytes are compared, since a restored file keeps its time."""
        with self._lock:
            if (found := self._read()) != self._seen:
                self._take(found)

    def _read(self) -> bytes | str:
        """Text says why there are no bytes."""
        try:
            # Opening a pipe would otherwise wait for a writer.
            descriptor = os.open(self._file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    return "not a file"
                with open(descriptor, "rb", closefd=False) as file:
                    return file.read(MOST_BYTES + 1)
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            return str(getattr(error, "strerror", None) or error)

    def _take(self, found: bytes | str) -> tuple[bool, str]:
        self._seen = found
        try:
            if isinstance(found, str):
                raise Fault(None, found)
            contents = read_contents(found, had_models=bool(self.models))
        except Fault as fault:
            self.fault = self._told(fault)
            return False, self.fault
        self._contents, self.fault, self.loaded_at = contents, None, datetime.now(UTC)
        return True, ". ".join([f"Loaded {self.counts}", *self.warnings])

    def _told(self, fault: Fault) -> str:
        line = f", line {fault.line}" if fault.line else ""
        return masked_text(f"{self.path}{line}: {fault.cause}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
