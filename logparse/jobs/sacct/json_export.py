"""`sacct --json`, read one job at a time so that any size fits in memory.

Each job is spelled as `sacct -P` would, so that one set of rules reads both.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import msgspec
import polars as pl

from logparse import limits, problems
from logparse.batch import Batch, Content, Pieces, Text
from logparse.jobs import records
from logparse.jobs.sacct.columns import Layout
from logparse.jobs.sacct.runs import batch_of
from logparse.jobs.sacct.values import NO_VAL
from logparse.limits import Damaged
from logparse.lines import LineBatch

_OPENING = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
# squeue's JSON has a `jobs` list too, but none of these.
_OF_SACCT = re.compile(rb'"(?:allocation_nodes|submission)"\s*:|["/]sacct"|"openapi\\?/dbv0')
_SAMPLE_BYTES = 65_536
_JOBS_IN_A_PIECE = 2000

COLUMNS = (
    *("jobid", "jobname", "cluster", "user", "group", "account", "partition", "state"),
    *("submit", "eligible", "start", "end", "elapsedraw", "timelimitraw", "reqcpus", "allocnodes"),
    *("nodelist", "alloctres", "reqtres", "totalcpu", "ntasks", "maxrss", "tresusageintot"),
    *("suspended", "qos", "exit_code", "reservation", "wckey", "energy_joules"),
)
Row = dict[str, str | None]
# From 23.11 a state is a list, in which these flags follow a base state that says less.
_FLAGS = ("REQUEUED", "RESIZING", "REVOKED")
_NO_NUMBER = ("infinity", "inf", "nan", "unlimited", "infinite", "")
_RESOURCES = ("cpu", "mem", "node", "gres/")

LONGEST_VALUE = 256 * limits.MB  # one job, with its steps
_SPACE = re.compile(r"[ \t\n\ufeff\0\x1a]*")
_DECODER = json.JSONDecoder()


class _Piece(msgspec.Struct, array_like=True):
    """The jobs from a part of the file some twenty times this size. Lines count from 0."""

    lines: int = 0
    jobs: int = 0
    rows: list[tuple[int, Row]] = []
    rejected: list[tuple[int, str]] = []


@dataclass(frozen=True)
class SacctJsonFormat(records.JobFormat):
    def parse(self, text: Text) -> Batch:
        rows: list[tuple[object, ...]] = []
        rejected: list[tuple[int, str, str, None]] = []
        ends, counted, first = [], [], 0
        for packed in text.pieces():
            piece = msgspec.msgpack.decode(packed, type=_Piece)
            rows += [(first + line, *map(row.get, COLUMNS)) for line, row in piece.rows]
            rejected += [(first + at, problems.REJECTED, why, None) for at, why in piece.rejected]
            ends.append(first := first + piece.lines)
            counted.append(piece.jobs)
        schema = pl.Schema({"line": pl.UInt32, **dict.fromkeys(COLUMNS, pl.String)})
        table = pl.DataFrame(rows, schema, orient="row")
        cells = LineBatch(table, [problems.listing(rejected)], pl.Series(dtype=pl.UInt32), ends, [])
        parsed = batch_of(cells, Layout((), bills=True))  # JSON came after billing
        return parsed._replace(counted=counted, passed=())  # steps are no lines here


def pieces(content: Content) -> Pieces | None:
    if _OPENING.match(content.start) and _OF_SACCT.search(content.start, 0, _SAMPLE_BYTES):
        return (
            (SacctJsonFormat(), msgspec.msgpack.encode(piece)) for piece in _pieces(content.blocks)
        )
    return None


def _pieces(blocks: Iterator[bytes]) -> Iterator[_Piece]:
    piece, first = _Piece(), 1
    try:
        for line, job in Walk(blocks).jobs():
            if piece.jobs >= _JOBS_IN_A_PIECE and line >= first + piece.lines:
                yield piece
                piece, first = _Piece(), first + piece.lines
            piece.jobs, piece.lines = piece.jobs + 1, line - first + 1
            try:
                piece.rows += [(line - first, row) for row in rows_of(job)]
            except ValueError as error:
                piece.rejected.append((line - first, str(error)))
    except Damaged:
        if piece.jobs:
            yield piece
        raise
    yield piece


def job_text(blocks: Iterator[bytes], line: int, job_id: str | None) -> str | None:
    """The job that starts on a line, with a line for each of its keys. None if that is in doubt."""
    jobs: list[tuple[str, dict[str, Any]]] = []
    with suppress(Damaged):  # further on, which leaves this job as it is
        for start, job in takewhile(lambda each: each[0] <= line, Walk(blocks).jobs()):
            if start == line and isinstance(job, dict):
                with suppress(ValueError):
                    jobs.append((_id(job), job))
    meant = [job for own, job in jobs if own == job_id or len(jobs) == 1]
    if len(meant) != 1:
        return None
    # The steps are long, and would push the user and the times out of sight.
    items = sorted(meant[0].items(), key=lambda item: item[0] == "steps")
    keys = ",\n".join(f"  {json.dumps(dict([item]), ensure_ascii=False)[1:-1]}" for item in items)
    return f"{{\n{keys}\n}}".encode(errors="replace").decode()


def rows_of(job: object) -> list[Row]:
    """The job's row and its steps'. Raises ValueError."""
    if not isinstance(job, dict) or not isinstance(time := job.get("time"), dict):
        raise ValueError("not a job: it has no times")
    job_id, state = _id(job), _state(_at(job, "state", "current"))
    allocated = _at(job, "tres", "allocated")
    row = {
        "jobid": job_id,
        "jobname": _text(job.get("name")),
        **{
            name: _text(job.get(name)) or _text(_at(job, "association", name))
            for name in ("cluster", "user", "account")
        },
        "group": _text(job.get("group")),
        "partition": _text(job.get("partition")),
        "state": state,
        "submit": _digits(time, "submission"),
        **{name: _digits(time, name) for name in ("eligible", "start", "end")},
        "elapsedraw": _digits(time, "elapsed"),
        "timelimitraw": _digits(time, "limit"),
        "reqcpus": _digits(job, "required", "CPUs"),
        "allocnodes": _digits(job, "allocation_nodes"),
        "nodelist": _text(job.get("nodes")),
        "alloctres": _tres(allocated),
        "reqtres": _tres(_at(job, "tres", "requested")),
        "totalcpu": _cpu_time(time),
        "suspended": _clock(_number(time, "suspended")),
        "qos": _text(job.get("qos")),
        "exit_code": _exit_code(job.get("exit_code"), state),
        "reservation": _text(_at(job, "reservation", "name")),
        "wckey": _text(_at(job, "wckey", "wckey")),
        "energy_joules": _spare_count(allocated, "energy"),
    }
    steps = enumerate(_list(job.get("steps")))
    return [row, *(_step(step, job_id, number) for number, step in steps)]


def _exit_code(code: object, state: str | None) -> str | None:
    # While `status` was no list, any exit that no signal caused could be told as a success.
    if _at(code, "status") == "SUCCESS" and state != "COMPLETED":
        return None
    signal = _spare(code, "signal", "id") or _spare(code, "signal", "signal_id")
    text = f"0:{signal}" if signal and signal != "0" else f"{_spare(code, 'return_code')}:0"
    return text if re.fullmatch("[0-9]+:[0-9]+", text) else None


def _spare(holder: object, *path: str) -> str | None:
    """Spell a number that is not worth its job. What is no number is left for a warning later."""
    try:
        return _digits(holder, *path)
    except ValueError:
        return "unreadable"


def _spare_count(items: object, kind: str) -> str | None:
    return next((_spare(item, "count") for item in _list(items) if _at(item, "type") == kind), None)


def _step(step: object, job_id: str, number: int) -> Row:
    is_extern = "extern" in (_at(step, "step", "name"), _at(step, "step", "id", "step_id"))
    # What text calls TRESUsageIn is "requested" here, and its memory is in bytes.
    total, largest = (
        _amounts(_at(step, "tres", "requested", part)).get("mem") for part in ("total", "max")
    )
    return {
        "jobid": f"{job_id}.{'extern' if is_extern else number}",
        "totalcpu": _cpu_time(_at(step, "time")),
        "ntasks": _digits(step, "tasks", "count"),
        "maxrss": None if largest is None else str(largest),
        "tresusageintot": None if total is None else f"mem={total}",
        "energy_joules": _spare(step, "statistics", "energy", "consumed"),
    }


def _id(job: dict[str, Any]) -> str:
    if array := _number(job, "array", "job_id"):
        if (task := _number(job, "array", "task_id")) is not None:
            return f"{array}_{task}"
        if tasks := _text(_at(job, "array", "task")):
            return f"{array}_[{_task_list(tasks)}]"
    if (leader := _number(job, "het", "job_id")) and (
        (offset := _number(job, "het", "job_offset")) is not None
    ):
        return f"{leader}+{offset}"
    if number := _digits(job, "job_id"):
        return number
    raise ValueError("no job id")


def _task_list(tasks: str) -> str:
    """Spell out an array's waiting tasks, which some releases print as a bitmap."""
    if not re.fullmatch("0x[0-9A-Fa-f]+", tasks):
        return tasks.replace(".", "")
    runs = (run.span() for run in re.finditer("1+", f"{int(tasks, 16):b}"[::-1]))
    return ",".join(f"{a}-{b - 1}" if b - a > 1 else str(a) for a, b in runs)


def _state(current: object) -> str | None:
    words = _list(current) or [current]
    return _text(next((word for word in words if word in _FLAGS), words[0]))


def _cpu_time(time: object) -> str | None:
    if (seconds := _number(time, "total", "seconds")) is None:
        return None
    carried, micro = divmod(_number(time, "total", "microseconds") or 0, 1_000_000)
    return f"{_clock(seconds + carried)}.{micro:06}"


def _clock(seconds: int | None) -> str | None:
    if seconds is None:
        return None
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}-{hours % 24:02}:{minute:02}:{second:02}"


def _tres(items: object) -> str | None:
    listed = ",".join(f"{name}={count}" for name, count in _amounts(items).items())
    billing = _spare_count(items, "billing")
    return f"{listed},billing={billing}" if listed and billing else listed or None


def _amounts(items: object) -> dict[str, int]:
    amounts = {}
    for item in _list(items):
        name = "/".join(filter(None, (_text(_at(item, part)) for part in ("type", "name"))))
        if name.startswith(_RESOURCES) and (count := _number(item, "count")) is not None:
            amounts[name] = count
    return amounts


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str | None:
    # JSON can spell half of a surrogate pair, which is no text.
    return value.encode(errors="replace").decode() or None if isinstance(value, str) else None


def _number(holder: object, *path: str) -> int | None:
    """Read a number, plain or from 23.02 wrapped. None for "not set" and "no limit"."""
    value = _at(holder, *path)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    if isinstance(value, str | float) and str(value).lower() in _NO_NUMBER:
        return None
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value // 1:
        raise ValueError(f"cannot read {'.'.join(path)} {value!a:.60}")
    unset = value in (-1, -2, NO_VAL, NO_VAL + 1) or value >= (1 << 63) - 2
    return None if unset else int(value)


def _digits(holder: object, *path: str) -> str | None:
    number = _number(holder, *path)
    return None if number is None else str(number)


class Walk:
    """A walk through a document's `jobs` list. Raises Damaged, with the line and the cause."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0  # the line that position `_counted` is on

    def jobs(self) -> Iterator[tuple[int, object]]:
        """Yield each job with the line that it starts on. Exports may be joined with `cat`."""
        while opening := self._next():
            if opening == "[":
                yield from self._elements()
                continue
            for _ in self._items("{", "}"):
                key = self._value()
                self._take(":")
                if key == "jobs" and self._next() == "[":
                    yield from self._elements()
                else:
                    self._value()

    def _elements(self) -> Iterator[tuple[int, object]]:
        for _ in self._items("[", "]"):
            self._next()
            yield self._line_at(self._at), self._value()

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self._next() == closing:
            self._take(closing)
            return
        yield
        while self._take(f",{closing}") == ",":
            yield

    def _next(self) -> str:
        """The next character that is no space; empty at the end."""
        while True:
            self._at = self._past_space(self._at)
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _past_space(self, at: int) -> int:
        space = _SPACE.match(self._text, at)
        return space.end() if space else at

    def _take(self, expected: str) -> str:
        character = self._next()
        if not character or character not in expected:
            raise self._fault(self._at, f"expecting {' or '.join(map(repr, expected))}")
        self._at += 1
        return character

    def _value(self) -> object:
        self._next()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                # No token spans blocks, so more text helps only with an error at the very end.
                if self._past_space(error.pos) < len(self._text):
                    raise self._fault(error.pos, error.msg.removesuffix(" at").lower()) from error
                if len(self._text) - self._at > LONGEST_VALUE:
                    reason = f"one value of over {LONGEST_VALUE // limits.MB} MB"
                    raise self._fault(self._at, reason) from error
                if not self._read_on():
                    raise self._fault(len(self._text), "") from error
            except (RecursionError, ValueError) as error:
                raise self._fault(self._at, "too deeply nested, or too long a number") from error

    def _read_on(self) -> bool:
        """At least double the text that is left, so a long value is tried only a few times."""
        more: list[bytes] = []
        while sum(map(len, more)) <= len(self._text) - self._at and (
            block := next(self._blocks, b"")
        ):
            more.append(block)
        if not more:
            return False
        self._line_at(self._at)
        self._text = self._text[self._at :] + b"".join(more).decode(errors="replace")
        self._at = self._counted = 0
        self._refuse_long_lines()
        return True

    def _refuse_long_lines(self) -> None:
        """Refuse a line so long that it may have lost its middle, and still be valid JSON."""
        at = 0
        while at + limits.JOB_LINE_BYTES < len(self._text):
            end = self._text.rfind("\n", at, at + limits.JOB_LINE_BYTES + 1)
            if end < 0:
                reason = (
                    f"longer than {limits.JOB_LINE_BYTES:,} bytes; indent the file, as `jq .` does"
                )
                raise Damaged(f"line {self._line_at(at)}: {reason}")
            at = end + 1

    def _line_at(self, at: int) -> int:
        self._line += self._text.count("\n", self._counted, at)
        self._counted = at
        return self._line

    def _fault(self, at: int, cause: str) -> Damaged:
        if at >= len(self._text):
            last = self._line_at(at) - self._text.endswith("\n")
            return Damaged(f"line {last}: the JSON ends before it is complete")
        return Damaged(f"line {self._line_at(at)}: not valid JSON, {cause}")
