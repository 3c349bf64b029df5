"""A profiler's SQLite file, opened so that nothing is written in or beside it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from logparse.files.unpack import open_file
from logparse.profiles import SQLITE
from logparse.ranks.events import MOST_EVENTS, Unreadable

_WAL = b"\x02"
_LOCK_WAIT_SECONDS = 0.1


class Database:
    def __init__(self, path: str) -> None:
        with _faults():
            uri = f"file://{quote(os.fsencode(os.path.abspath(path)))}?{_mode(path)}"
            self._connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS)
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            # No views: one could run for ever.
            found = self.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
        except Unreadable:
            self.close()
            raise
        self.tables = {name for (name,) in found}

    def rows(self, query: str) -> list[Any]:
        with _faults():
            rows = self._connection.execute(f"{query} LIMIT {MOST_EVENTS + 1}").fetchall()
        if len(rows) > MOST_EVENTS:
            raise Unreadable(f"a table has over {MOST_EVENTS:,} rows")
        return rows

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.rows(f"SELECT name FROM pragma_table_info('{table}')")}

    def optional(self, table: str, *names: str) -> str:
        """A select list with NULL for the columns that this version lacks."""
        present = self.columns(table)
        return ", ".join(f'{table}."{name}"' if name in present else "NULL" for name in names)

    def close(self) -> None:
        self._connection.close()


def _mode(path: str) -> str:
    with open_file(path) as file:
        header = file.read(20) or b""
    if not header.startswith(SQLITE):
        raise Unreadable("its database is " + ("no SQLite file" if header else "empty"))
    log = f"{os.path.realpath(path)}-wal"
    if os.path.exists(log) and os.path.getsize(log):
        raise Unreadable("its database is still being written, or was never closed (it has a -wal)")
    # Even a read-only connection makes -wal and -shm files beside a database in WAL mode.
    return "immutable=1" if header[18:19] == _WAL else "mode=ro"


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unreadable(f"its database cannot be read: {error.strerror}") from error
    except (sqlite3.Error, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise Unreadable("its database is locked by another program") from error
        raise Unreadable(f"its database cannot be read: {error}") from error
