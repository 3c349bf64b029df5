"""One rank of an Ascend profile. The four layouts share their tables."""

import json
from contextlib import closing
from functools import cached_property
from typing import Any

import polars as pl

from logparse.ranks.database import Database
from logparse.ranks.events import (
    SEVERAL_DEVICES,
    STEP_TRACE_TIMES,
    Facts,
    Kind,
    Unreadable,
    event_table,
    facts_of,
    is_timed,
    step_table,
    untimed_note,
    whole,
)
from logparse.ranks.sources import Source, small_json

_TABLES = {
    "compute": ("COMPUTE_TASK_INFO", "TASK"),
    "communication": ("COMMUNICATION_OP",),
    "memory": ("TASK",),
    "host": ("CANN_API",),
}
_COPY = "MEMCPY_ASYNC"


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

    def close(self) -> None:
        if self._main:
            self._main.close()

    def facts(self) -> Facts:
        return facts_of(self._metadata("distributed_args"))

    def steps(self) -> pl.DataFrame:
        return self._steps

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
        found = self._main.rows(query) if recorded else []
        rows = [row for row in found if is_timed(row[0], row[1])]
        if len(rows) < len(found):
            self.notes.append(untimed_note(kind))
        names = ("start_ns", "duration_ns", *names)
        columns: dict[str, Any] = dict.fromkeys(names, ())
        columns.update(zip(names, zip(*rows, strict=True), strict=False))
        for name in columns.keys() & {"name", "op_type", "task_type", "shapes", "group"}:
            columns[name] = list(map(self._strings.get, columns[name]))
        if len(set(columns.pop("device", ()))) > 1:
            self.notes.append(SEVERAL_DEVICES)
        if kind == "communication":
            known = self._group_sizes()
            stated = zip(columns["group"], columns["group_size"], strict=True)
            columns["group_size"] = [known.get(group) or whole(size, 1) for group, size in stated]
            named = zip(columns["op_type"], columns["name"], strict=True)
            columns["op_type"] = [op_type or _type_in(name) for op_type, name in named]
        return event_table(kind, columns, columns["start_ns"], self._steps)

    def step_trace(self) -> pl.DataFrame | None:
        if not self._source.second:
            return None
        with closing(Database(self._source.second)) as second:
            if "StepTraceTime" not in second.tables:
                return None
            wanted = second.optional("StepTraceTime", "deviceId", "step", *STEP_TRACE_TIMES)
            found = second.rows(f"SELECT {wanted} FROM StepTraceTime")
        rows = [
            (whole(device), None if step is None else str(step), *map(_number, times))
            for device, step, *times in found
        ]
        times = dict.fromkeys(STEP_TRACE_TIMES, pl.Float64)
        schema = {"deviceId": pl.Int64, "step": pl.String, **times}
        return pl.DataFrame(rows, schema, orient="row") if rows else None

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
        return step_table(
            (step, start, start + length)
            for step, start, length in rows
            if type(step) is int and is_timed(start, length)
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
    """hcom_allReduce__210_0_1 is of type hcom_allReduce_."""
    return name and name.rsplit("_", 3)[0]


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None
