"""One rank of a PyTorch Kineto trace, and which of its kernels are collectives."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec
import polars as pl
from msgspec import Raw

from logparse.files.text import with_replacements
from logparse.ranks import events
from logparse.ranks.events import Facts, Kind, TimeCheck, Unreadable, whole
from logparse.ranks.sources import Source
from logparse.ranks.tracefile import nanoseconds, read_trace, repaired

_NULL = Raw(b"null")
# The capitalized ones are from before PyTorch 1.12.
_KERNELS = ("kernel", "Kernel")
_COPIES = ("gpu_memcpy", "gpu_memset", "Memcpy", "Memset")
_CALLS = ("cuda_runtime", "cuda_driver", "xpu_runtime", "Runtime")
_STEP_MARKS = ("user_annotation", "cpu_op", "Operator")
_STEP = re.compile(rb'"ProfilerStep#(\d{1,18})"')
_OPERATORS = (*_STEP_MARKS, "gpu_user_annotation")
_UNRECOGNIZED = (
    "the trace shows collectives whose kernels are not recognized, so communication is unknown "
    "and computation may include it"
)
_NO_COLLECTIVES = "the job has several ranks but the trace shows no collective, so none is counted"

GENERIC = "Generic"  # NCCL's word for a kernel that serves any operation
# PyTorch's operators and annotations around a collective, as JSON.
OPERATOR = re.compile(
    rb'"(?:record_param_comms"|c10d::|(?:[a-z]{1,4}ccl|cncl|gloo|mpi|ucc):[a-z_])'
)
_LIBRARY = re.compile(
    r"(?i)(?<![a-z])(?:[nrxhm]ccl|msccl|oneccl|ccl::|cncl|(?:nv|roc|i)shmem|deep_ep::|userbuffers"
    r"|cross_device_reduce)"
)
_OPERATION = re.compile(
    r"(?:(?<![A-Za-z])all|All)_?(?i:reduce|gather|(?:to|2)_?all)|(?i:reduce_?scatter|send_?recv)"
)
# Copies and fused arithmetic, which may be named after a collective or launched by one.
_PYTORCHS_OWN = ("at::", "triton_")


class _Event(msgspec.Struct, gc=False):
    """A trace's event. Raw fields cost nothing until used, and keep a time out of a float."""

    ph: Any = None
    cat: str | None = None
    name: Raw = _NULL
    pid: Any = None
    tid: Any = None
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
    event: _Event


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
        self._listed = trace.traceEvents
        timed = [event for own in self._events.values() for event in own]
        self.times = TimeCheck(self._span(event)[0] for event in timed[:: 1 + len(timed) // 200])

    def close(self) -> None:
        self._events.clear()
        self._listed.clear()

    def facts(self) -> Facts:
        return events.facts_of(self._arguments, self._info.get("world_size"))

    def step_trace(self) -> None:
        return None

    def steps(self) -> pl.DataFrame:
        return self._steps

    def knows_communication(self) -> bool:
        return self._collectives[1]

    def events(self, kind: Kind) -> pl.DataFrame:
        if kind == "host":
            selected = self._calls
        elif kind == "memory":
            selected = self._timed(_COPIES)
        else:
            wanted, (types, known) = kind == "communication", self._collectives
            selected = [
                k for k, type in zip(self._kernels, types, strict=True) if bool(type) == wanted
            ]
            if wanted and known and self._kernels and self._has_peers and not selected:
                self.notes.append(_NO_COLLECTIVES)
        columns: dict[str, list[Any]] = {
            "name": [event.name for event in selected],
            "start_ns": [event.start for event in selected],
            "duration_ns": [event.duration for event in selected],
        }
        if kind == "compute":
            columns["op_type"] = [function_name(event.name) for event in selected]
            columns["task_type"] = ["kernel"] * len(selected)
        elif kind == "communication":
            columns["op_type"] = list(filter(None, types))
            columns["group"] = [self._group(event.arguments) for event in selected]
            columns["group_size"] = [self._group_size(event.arguments) for event in selected]
        at = columns["start_ns"]
        if kind != "host" and self._launches:
            calls = (self._launches.get(event.arguments.correlation) for event in selected)
            at = [call.start if call else None for call in calls]
        return events.event_table(kind, columns, at, self._steps)

    def _group(self, arguments: _Arguments) -> str | None:
        if arguments.group is None and arguments.members is None:
            return "all" if self._info.get("pg_count") == 1 else None
        return f"{arguments.group} {arguments.members}"

    def _group_size(self, arguments: _Arguments) -> int | None:
        only_group = self._info.get("pg_count") == 1
        return whole(arguments.size, 1) or (self.facts().world_size if only_group else None)

    @cached_property
    def _kernels(self) -> list[_Timed]:
        kernels = self._timed(_KERNELS)
        if len({kernel.arguments.device for kernel in kernels} - {None}) > 1:
            self.notes.append(events.SEVERAL_DEVICES)
        return kernels

    @property
    def _has_peers(self) -> bool:
        return (self.facts().world_size or 1) > 1 or bool(whole(self._info.get("rank")))

    @cached_property
    def _collectives(self) -> tuple[list[str | None], bool]:
        """Each kernel's type if it is a collective, and whether that finds them all."""
        kernels = self._kernels
        types = [
            None if is_pytorchs_own(k.name) else k.arguments.collective or collective_type(k.name)
            for k in kernels
        ]
        operators = [
            Operator(_thread(event), times[0], sum(times), _text(bytes(event.name)))
            for category in _OPERATORS
            for event in self._events[category]
            if OPERATOR.match(memoryview(event.name)) and (times := self._times(event))
        ]
        # The host's operator holds the launch, and its copy on the device holds the kernel.
        launches = (
            Launch(_thread(at.event), at.start, place)
            for place, kernel in enumerate(kernels if operators else ())
            if not is_pytorchs_own(kernel.name)
            for at in (kernel, self._launches.get(kernel.arguments.correlation))
            if at
        )
        lone, ambiguous = by_operator(operators, launches, types)
        types = [lone.get(place, type) for place, type in enumerate(types)]
        unknown = self._has_peers and (ambiguous or bool(operators and not any(types)))
        self.notes += [_UNRECOGNIZED] * unknown
        return types, not unknown

    @cached_property
    def _calls(self) -> list[_Timed]:
        return self._timed(_CALLS)

    @cached_property
    def _launches(self) -> dict[int | None, _Timed]:
        launches = {call.arguments.correlation: call for call in reversed(self._calls)}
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
        return events.step_table(spans)

    def _span(self, event: _Event) -> tuple[int, int] | tuple[None, None]:
        try:
            return self._base + nanoseconds(bytes(event.ts)), nanoseconds(bytes(event.dur))
        except (ValueError, ArithmeticError):
            return None, None

    def _times(self, event: _Event) -> tuple[int, int] | None:
        span = self._span(event)
        if fault := self.times.fault(*span):
            self.times.rejected.append(f"event {self._numbers[id(event)]} {fault}")
        return None if fault or span[0] is None else span

    @cached_property
    def _numbers(self) -> dict[int, int]:
        """Each event's place in traceEvents, from 1."""
        return {id(event): number for number, event in enumerate(self._listed, 1)}

    def _timed(self, categories: tuple[str, ...]) -> list[_Timed]:
        return [
            _Timed(*times, _text(bytes(event.name)), _arguments(event.args), event)
            for category in categories
            for event in self._events[category]
            if (times := self._times(event))
        ]


def _decoded(text: bytearray) -> _Trace:
    try:
        return msgspec.json.decode(text, type=_Trace)
    except msgspec.ValidationError:
        raise
    except ValueError:
        return msgspec.json.decode(repaired(bytes(text)), type=_Trace)


def _thread(event: _Event) -> Hashable:
    return str(event.pid), str(event.tid)


def _arguments(raw: Raw) -> _Arguments:
    try:
        return _decode_arguments(with_replacements(bytes(raw)))
    except (ValueError, RecursionError):
        return _NO_ARGUMENTS


@lru_cache(4096)
def _text(raw: bytes) -> str:
    try:
        return msgspec.json.decode(raw.decode(errors="replace"), type=str)
    except ValueError:
        return ""


class Operator(NamedTuple):
    thread: Hashable
    start: int
    end: int
    name: str


class Launch(NamedTuple):
    thread: Hashable
    time: int
    kernel: int  # its place among the kernels


@lru_cache(4096)
def function_name(name: str) -> str:
    """A C++ kernel's name without its return type, template arguments and parameters."""
    bare = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"[<(]", bare, maxsplit=1)[0].strip() or name


def is_pytorchs_own(name: str) -> bool:
    return function_name(name).startswith(_PYTORCHS_OWN)


@lru_cache(4096)
def collective_type(name: str) -> str | None:
    """The operation that a kernel's name gives, or None if it is no collective's name."""
    function = function_name(name)
    if name.startswith("nccl") or "ncclKernel" in name or "ncclDevKernel" in name:
        return match[1] if (match := re.search(r"Kernel_([A-Za-z]+)", name)) else function
    if is_pytorchs_own(name):
        return None
    if _OPERATION.search(function):
        return function
    return GENERIC if _LIBRARY.search(function) or "ncclDevComm" in name else None


def by_operator(
    operators: Iterable[Operator], launches: Iterable[Launch], types: Sequence[str | None]
) -> tuple[dict[int, str], bool]:
    """The type of each unnamed kernel that is all that a collective's operator launched.

    Also whether some operator launched several, so that its collective cannot be told.
    """
    spans: dict[Hashable, list[Operator]] = defaultdict(list)
    for operator in sorted(operators, key=lambda operator: operator.start):
        own = spans[operator.thread]
        if own and operator.start < own[-1].end:  # nested, and the inner one says more
            own[-1] = own[-1]._replace(end=max(own[-1].end, operator.end), name=operator.name)
        else:
            own.append(operator)
    launched: dict[Operator, list[int]] = defaultdict(list)
    for thread, time, kernel in launches:
        if own := spans.get(thread, []):
            place = bisect_right(own, time, key=lambda operator: operator.start) - 1
            if place >= 0 and time < own[place].end:
                launched[own[place]].append(kernel)
    unnamed = {
        op: kernels for op, kernels in launched.items() if not any(types[k] for k in kernels)
    }
    lone = {
        kernels[0]: op.name.rpartition(":")[2] if ":" in op.name else GENERIC
        for op, kernels in unnamed.items()
        if len(kernels) == 1
    }
    return lone, any(lone.keys().isdisjoint(kernels) for kernels in unnamed.values())
