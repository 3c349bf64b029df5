"""One rank of a PyTorch Kineto trace."""

import re
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import polars as pl
from msgspec import Raw

from logparse.ranks.events import (
    SEVERAL_DEVICES,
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
from logparse.ranks.sources import Source
from logparse.ranks.tracefile import nanoseconds, read_trace

_NULL = Raw(b"null")
# The capitalized ones are from before PyTorch 1.12.
_KERNELS = ("kernel", "Kernel")
_COPIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
_CALLS = ("cuda_runtime", "cuda_driver", "Runtime")
_STEP_MARKS = ("user_annotation", "cpu_op", "Operator")
_STEP = re.compile(rb'"ProfilerStep#(\d{1,18})"')
_NOT_FINITE = re.compile(rb'": ?-?(?:inf|nan|Infinity|NaN)\b')
_NCCL_TYPE = re.compile(r"Kernel_([A-Za-z]+)")


class _Event(msgspec.Struct, gc=False):
    """Raw fields cost nothing until used, and keep a time's digits out of a float."""

    ph: Any = None
    cat: str | None = None
    name: Raw = _NULL
    ts: Raw = _NULL
    dur: Raw = _NULL
    args: Raw = _NULL


class _Arguments(msgspec.Struct, gc=False):
    correlation: int | None = None
    device: int | str | None = None
    collective: str | None = msgspec.field(name="Collective name", default=None)
    group: int | str | None = msgspec.field(name="Process Group Name", default=None)
    members: Any = msgspec.field(name="Process Group Ranks", default=None)
    size: Any = msgspec.field(name="Group size", default=None)


class _Trace(msgspec.Struct):
    traceEvents: list[_Event]
    distributedInfo: dict[str, Any] | None = None
    distributed_args: Any = None
    baseTimeNanoseconds: int = 0


class _Timed(msgspec.Struct, gc=False):
    start: int
    duration: int
    name: str
    arguments: _Arguments


_decode_arguments = msgspec.json.Decoder(_Arguments).decode
_NO_ARGUMENTS = _Arguments()


class KinetoProfile:
    def __init__(self, source: Source) -> None:
        self.notes: list[str] = []
        try:
            trace = _decoded(read_trace(source.path))
        except (ValueError, RecursionError) as error:
            raise Unreadable(f"its trace is damaged: {error}") from error
        self._info, self._arguments = trace.distributedInfo or {}, trace.distributed_args
        self._base = trace.baseTimeNanoseconds
        self._events: dict[str | None, list[_Event]] = defaultdict(list)
        for event in trace.traceEvents:
            if event.ph == "X":
                self._events[event.cat].append(event)

    def close(self) -> None:
        self._events.clear()

    def facts(self) -> Facts:
        return facts_of(self._arguments, self._info.get("world_size"))

    def step_trace(self) -> None:
        return None

    def steps(self) -> pl.DataFrame:
        return self._steps

    def events(self, kind: Kind) -> pl.DataFrame:
        if kind == "host":
            found = self._calls
        elif kind == "memory":
            found = self._timed(_COPIES, "memory")
        else:
            wanted = kind == "communication"
            found = [event for event in self._kernels if _is_nccl(event.name) == wanted]
        columns: dict[str, list[Any]] = {
            "name": [event.name for event in found],
            "start_ns": [event.start for event in found],
            "duration_ns": [event.duration for event in found],
        }
        if kind == "compute":
            columns["op_type"] = [_function(event.name) for event in found]
            columns["task_type"] = ["kernel"] * len(found)
        elif kind == "communication":
            columns["op_type"] = [e.arguments.collective or _nccl_type(e.name) for e in found]
            columns["group"] = [self._group(event.arguments) for event in found]
            columns["group_size"] = [self._group_size(event.arguments) for event in found]
        at = columns["start_ns"]
        if kind != "host" and self._launches:
            at = [self._launches.get(event.arguments.correlation) for event in found]
        return event_table(kind, columns, at, self._steps)

    def _group(self, arguments: _Arguments) -> str | None:
        if arguments.group is None and arguments.members is None:
            return "all" if self._info.get("pg_count") == 1 else None
        return f"{arguments.group} {arguments.members}"

    def _group_size(self, arguments: _Arguments) -> int | None:
        only_group = self._info.get("pg_count") == 1
        return whole(arguments.size, 1) or (self.facts().world_size if only_group else None)

    @cached_property
    def _kernels(self) -> list[_Timed]:
        kernels = self._timed(_KERNELS, "kernel")
        if len({kernel.arguments.device for kernel in kernels} - {None}) > 1:
            self.notes.append(SEVERAL_DEVICES)
        return kernels

    @cached_property
    def _calls(self) -> list[_Timed]:
        return self._timed(_CALLS, "host")

    @cached_property
    def _launches(self) -> dict[int | None, int]:
        launches = {call.arguments.correlation: call.start for call in reversed(self._calls)}
        launches.pop(None, None)
        return launches

    @cached_property
    def _steps(self) -> pl.DataFrame:
        for category in _STEP_MARKS:
            spans = [
                (int(mark[1]), times[0], sum(times))
                for event in self._events[category]
                if (mark := _STEP.fullmatch(memoryview(event.name)))
                and (times := self._times(event))
            ]
            if spans:
                break
        return step_table(spans)

    def _times(self, event: _Event) -> tuple[int, int] | None:
        try:
            times = self._base + nanoseconds(bytes(event.ts)), nanoseconds(bytes(event.dur))
        except (ValueError, ArithmeticError):
            return None
        return times if is_timed(*times) else None

    def _timed(self, categories: tuple[str, ...], kind: str) -> list[_Timed]:
        events = [event for category in categories for event in self._events[category]]
        found = [
            _Timed(*times, _text(bytes(event.name)), _arguments(event.args))
            for event in events
            if (times := self._times(event))
        ]
        if len(found) < len(events):
            self.notes.append(untimed_note(kind))
        return found


def _decoded(text: bytearray) -> _Trace:
    try:
        return msgspec.json.decode(text, type=_Trace)
    except msgspec.DecodeError:
        # C++ and Python both print a rate over no time in a way that JSON lacks.
        return msgspec.json.decode(_NOT_FINITE.sub(b'":null', text), type=_Trace)


def _arguments(raw: Raw) -> _Arguments:
    try:
        return _decode_arguments(raw)
    except (ValueError, RecursionError):
        return _NO_ARGUMENTS


@lru_cache(4096)
def _text(raw: bytes) -> str:
    try:
        return msgspec.json.decode(raw.decode(errors="replace"), type=str)
    except ValueError:
        return ""


def _is_nccl(name: str) -> bool:
    return name.startswith("nccl") or "ncclKernel" in name or "ncclDevKernel" in name


def _nccl_type(name: str) -> str:
    return found[1] if (found := _NCCL_TYPE.search(name)) else _function(name)


@lru_cache(4096)
def _function(name: str) -> str:
    """A C++ kernel's name without its return type, template arguments and parameters."""
    bare = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"[<(]", bare, maxsplit=1)[0].strip() or name
