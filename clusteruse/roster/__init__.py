"""gpu_roster.yaml: which hosts should exist, and which models they serve."""

import os
import stat
import threading
import time
from pathlib import Path
from typing import Any

from clusteruse.masking import masked_text
from clusteruse.memo import Memo
from clusteruse.roster.contents import Contents, Model, read_contents
from clusteruse.roster.document import MAX_BYTES, RosterError
from clusteruse.settings import Settings
from clusteruse.words import count

_MAX_WARNINGS = 20

__all__ = ["DEFAULT_FILE", "Roster", "follow_roster", "roster_for"]
DEFAULT_FILE = Path("gpu_roster.yaml")
_FOLLOW_SECONDS = 2
_rosters = Memo()  # by absolute path


class Roster:
    """The last good contents of a roster file. It is empty until loaded; threads may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.fault: str | None = None  # why the last load failed
        self.is_loaded = False  # whether any load has worked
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
        """The warnings about the roster in use, each with its line."""
        warnings = self._contents.warnings
        shown = [self._describe(warning) for warning in warnings[:_MAX_WARNINGS]]
        more = len(warnings) - len(shown)
        return [*shown, f"{self.path}: and {more:,} more"] if more else shown

    @property
    def counts(self) -> str:
        return f"{count(len(self.models), 'model')} and {count(len(self.hosts), 'host')}"

    def load(self) -> tuple[bool, str]:
        """Load the file, replacing everything or nothing. The message has counts, or the error."""
        with self._lock:
            return self._apply(self._read())

    def refresh(self) -> None:
        """Load the file if its bytes have changed. A restored file would keep its old time."""
        with self._lock:
            if (raw := self._read()) != self._seen:
                self._apply(raw)

    def _read(self) -> bytes | str:
        """The file's bytes, or else text that says why it cannot be read."""
        try:
            # Opening a pipe would otherwise wait for a writer.
            descriptor = os.open(self._file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    return "not a file"
                with open(descriptor, "rb", closefd=False) as file:
                    return file.read(MAX_BYTES + 1)
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            return str(getattr(error, "strerror", None) or error)

    def _apply(self, raw: bytes | str) -> tuple[bool, str]:
        self._seen = raw
        try:
            if isinstance(raw, str):
                raise RosterError(None, raw)
            contents = read_contents(raw, had_models=bool(self.models))
        except RosterError as error:
            self.fault = self._describe(error)
            return False, self.fault
        self._contents, self.fault, self.is_loaded = contents, None, True
        return True, ". ".join([f"Loaded {self.counts}", *self.warnings])

    def _describe(self, error: RosterError) -> str:
        line = f", line {error.line}" if error.line else ""
        return masked_text(f"{self.path}{line}: {error.cause}")


def roster_for(settings: Settings) -> Roster | None:
    """The roster that all viewers share, up to date. None until a file is named or found."""
    path = settings.roster or DEFAULT_FILE

    def first_use() -> Roster:
        # Only the first use needs the file: a roster outlives its file's removal.
        if settings.roster is None and not os.path.lexists(path):
            raise FileNotFoundError(path)
        return Roster(path)

    try:
        roster = _rosters(os.path.abspath(path), first_use)
    except FileNotFoundError:
        return None
    roster.refresh()
    return roster


def follow_roster(settings: Settings) -> None:
    """Keep reading the roster, so that the last good one is known before any bad edit."""

    def follow() -> None:
        while True:
            roster_for(settings)
            time.sleep(_FOLLOW_SECONDS)

    threading.Thread(target=follow, daemon=True).start()
