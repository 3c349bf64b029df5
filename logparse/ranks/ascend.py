"""One rank of an Ascend profile. The four layouts share their tables."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote

import polars as pl

from logparse.files.unpack import open_file
from logparse.profiles import SQLITE
from logparse.ranks import events
from logparse.ranks.events import STEP_TRACE_TIMES, Facts, Kind, TimeCheck, Unreadable, whole
from logparse.ranks.sources import Source, small_json

_TABLES = {
    "compute": ("COMPUTE_TASK_INFO", "TASK"),
    "communication": ("COMMUNICATION_OP",),
    "memory": ("TASK",),
    "host": ("CANN_API",),
}
_COPY = "MEMCPY_ASYNC"

_WAL = b"\x02"
_LOCK_WAIT_SECONDS = 0.1


class Database:
    """A profiler's SQLite file, opened so that nothing is written in or beside it."""

    def __init__(self, path: str) -> None:
        with _faults():
            uri = f"file://{quote(os.fsencode(os.path.abspath(path)))}?{_mode(path)}"
            self._connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT_SECONDS)
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            # No views: one could run for ever.
            names = self.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
        except Unreadable:
            self.close()
            raise
        self.tables = {name for (name,) in names}

    def rows(self, query: str) -> list[Any]:
        with _faults():
            rows = self._connection.execute(f"{query} LIMIT {events.MOST_EVENTS + 1}").fetchall()
        if len(rows) > events.MOST_EVENTS:
            raise Unreadable(f"a table has over {events.MOST_EVENTS:,} rows")
        return rows

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.rows(f"SELECT name FROM pragma_table_info('{table}')")}

    def optional(self, table: str, *names: str) -> str:
        """A select list with NULL for the columns that this version lacks."""
        present = self.columns(table)
        return ", ".join(f'{table}."{name}"' if name in present else "NULL" for name in names)

    def close(self) -> None:
        self._connection.close()


class AscendProfile:
    def __init__(self, source: Source) -> None:
        self.notes: list[str] = []
        self._source = source
        self._main: Database | None = None
        self._fault = "it has no profiler database"
        if source.main:
            try:
                self._main = Database(source.main)
            except Unreadable as fault:  # the second database may still serve
                self._fault = str(fault)
        self.times = TimeCheck(self._some_starts())

    def close(self) -> None:
        if self._main:
            self._main.close()

    def facts(self) -> Facts:
        return events.facts_of(self._metadata("distributed_args"))

    def steps(self) -> pl.DataFrame:
        return self._steps

    def knows_communication(self) -> bool:
        return True

    def events(self, kind: Kind) -> pl.DataFrame:
        if self._main is None:
            raise Unreadable(self._fault)
        if "STRING_IDS" not in self._main.tables:
            raise Unreadable("its database is no Ascend profile")
        recorded = self._main.tables.issuperset(_TABLES[kind])
        if not recorded and kind == "compute":
            raise Unreadable("its profile does not record kernels")
        if not recorded and kind == "communication":  # as on one device
            self.notes.append("the profile records no communication, so none is counted")
        query, names = self._query(self._main, kind)
        selected = self._main.rows(query) if recorded else []
        rows = [row for row in selected if self._is_timed(_TABLES[kind][-1], row[0], row[1])]
        names = ("start_ns", "duration_ns", *names)
        columns: dict[str, Any] = dict.fromkeys(names, ())
        columns.update(zip(names, zip(*rows, strict=True), strict=False))
        for name in columns.keys() & {"name", "op_type", "task_type", "shapes", "group"}:
            columns[name] = list(map(self._strings.get, columns[name]))
        if len(set(columns.pop("device", ()))) > 1:
            self.notes.append(events.SEVERAL_DEVICES)
        if kind == "communication":
            known = self._group_sizes()
            stated = zip(columns["group"], columns["group_size"], strict=True)
            columns["group_size"] = [known.get(group) or whole(size, 1) for group, size in stated]
            named = zip(columns["op_type"], columns["name"], strict=True)
            columns["op_type"] = [op_type or _type_in(name) for op_type, name in named]
        return events.event_table(kind, columns, columns["start_ns"], self._steps)

    def step_trace(self) -> pl.DataFrame | None:
        if not self._source.second:
            return None
        with closing(Database(self._source.second)) as second:
            if "StepTraceTime" not in second.tables:
                return None
            wanted = second.optional("StepTraceTime", "deviceId", "step", *STEP_TRACE_TIMES)
            written = second.rows(f"SELECT {wanted} FROM StepTraceTime")
        rows = [
            (whole(device), None if step is None else str(step), *self._lengths(step, times))
            for device, step, *times in written
        ]
        times = dict.fromkeys(STEP_TRACE_TIMES, pl.Float64)
        schema = {"deviceId": pl.Int64, "step": pl.String, **times}
        return pl.DataFrame(rows, schema, orient="row") if rows else None

    def _some_starts(self) -> list[object]:
        starts = []
        for table in ("STEP_TIME", "TASK", "COMMUNICATION_OP", "CANN_API"):
            with suppress(Unreadable):  # a recipe that needs the table will say so
                if self._main and table in self._main.tables:
                    starts += self._main.rows(
                        f"SELECT * FROM (SELECT startNs FROM {table} LIMIT 99)"
                    )
        return [start for (start,) in starts]

    def _is_timed(self, table: str, start: object, duration: object) -> bool:
        if fault := self.times.fault(start, duration):
            self.times.rejected.append(
                f"the {table} row with startNs {_number_text(start)} {fault}"
            )
        return not fault

    def _lengths(self, step: object, values: list[object]) -> list[float | None]:
        """One row of StepTraceTime, in microseconds. The device may start before its step."""
        lengths = [float(value) if isinstance(value, int | float) else None for value in values]
        longest = events.LONGEST_NS / 1000
        for place, (name, length) in enumerate(zip(STEP_TRACE_TIMES, lengths, strict=True)):
            least = -longest if name == "preparing" else -1  # rounding
            if length is not None and not least <= length <= longest:
                where = f"{name} in StepTraceTime's step {_number_text(step)}"
                self.times.rejected.append(f"{where} cannot be {length:g} µs")
                lengths[place] = None
        return lengths

    def _query(self, main: Database, kind: Kind) -> tuple[str, tuple[str, ...]]:
        table = _TABLES[kind][0]
        timed = _TABLES[kind][-1]
        times = f"SELECT {timed}.startNs, {timed}.endNs - {timed}.startNs"
        if kind == "compute":
            rest = main.optional(table, "name", "opType", "taskType", "inputShapes")
            device = main.optional("TASK", "deviceId")
            query = f"{times}, {rest}, {device} FROM {table} JOIN TASK USING (globalTaskId)"
            return query, ("name", "op_type", "task_type", "shapes", "device")
        if kind == "communication":
            rest = main.optional(table, "opName", "opType", "groupName", "rankSize")
            return f"{times}, {rest} FROM {table}", ("name", "op_type", "group", "group_size")
        if kind == "memory":
            copies = f"taskType IN (SELECT id FROM STRING_IDS WHERE value = '{_COPY}')"
            return f"{times}, taskType FROM TASK WHERE {copies}", ("name",)
        return f"{times}, name FROM {table}", ("name",)

    def _rows(self, table: str, columns: str) -> list[Any]:
        if self._main is None or table not in self._main.tables:
            return []
        return self._main.rows(f"SELECT {columns} FROM {table}")

    @cached_property
    def _strings(self) -> dict[int, str]:
        return dict(self._rows("STRING_IDS", "id, CAST(value AS TEXT)"))

    @cached_property
    def _steps(self) -> pl.DataFrame:
        rows = self._rows("STEP_TIME", "id, startNs, endNs - startNs")
        return events.step_table(
            (step, start, start + length)
            for step, start, length in rows
            if type(step) is int and self._is_timed("STEP_TIME", start, length)
        )

    def _metadata(self, name: str) -> object:
        try:
            return json.loads(dict(self._rows("META_DATA", "name, value"))[name])
        except (KeyError, TypeError, ValueError, RecursionError, Unreadable):
            return small_json(self._source.metadata).get(name) if self._source.metadata else None

    def _group_sizes(self) -> dict[str, int]:
        groups = self._metadata("parallel_group_info")
        return {
            name: len(group["global_ranks"])
            for name, group in (groups.items() if isinstance(groups, dict) else ())
            if isinstance(group, dict) and isinstance(group.get("global_ranks"), list)
        }


def _type_in(name: str | None) -> str | None:
    """The type in an operator's name: hcom_allReduce__210_0_1 is of type hcom_allReduce_."""
    return name and name.rsplit("_", 3)[0]


def _number_text(value: object) -> str:
    """A number as text for a note. Other text stays out, since it may name somebody."""
    return str(value)[:24] if str(value).lstrip("-").isdecimal() else "?"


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
