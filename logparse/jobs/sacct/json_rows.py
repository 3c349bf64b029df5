"""A job of `sacct --json`, spelled as `sacct -P` would, so that one set of rules reads both."""

import re
from typing import Any

from logparse.jobs.sacct.values import NO_VAL

COLUMNS = (
    *("jobid", "jobname", "cluster", "user", "group", "account", "partition", "state"),
    *("submit", "eligible", "start", "end", "elapsedraw", "timelimitraw", "reqcpus", "allocnodes"),
    *("nodelist", "alloctres", "reqtres", "totalcpu", "ntasks", "maxrss", "tresusageintot"),
)
Row = dict[str, str | None]
# From 23.11 a state is a list, in which these flags follow a base state that says less.
_FLAGS = ("REQUEUED", "RESIZING", "REVOKED")
_NO_NUMBER = ("infinity", "inf", "nan", "unlimited", "infinite", "")
_RESOURCES = ("cpu", "mem", "node", "gres/")


def rows_of(job: object) -> list[Row]:
    """The job's row and its steps'. Raises ValueError."""
    if not isinstance(job, dict) or not isinstance(time := job.get("time"), dict):
        raise ValueError("not a job: it has no times")
    job_id = _id(job)
    row = {
        "jobid": job_id,
        "jobname": _text(job.get("name")),
        **{
            name: _text(job.get(name)) or _text(_at(job, "association", name))
            for name in ("cluster", "user", "account")
        },
        "group": _text(job.get("group")),
        "partition": _text(job.get("partition")),
        "state": _state(_at(job, "state", "current")),
        "submit": _digits(time, "submission"),
        **{name: _digits(time, name) for name in ("eligible", "start", "end")},
        "elapsedraw": _digits(time, "elapsed"),
        "timelimitraw": _digits(time, "limit"),
        "reqcpus": _digits(job, "required", "CPUs"),
        "allocnodes": _digits(job, "allocation_nodes"),
        "nodelist": _text(job.get("nodes")),
        "alloctres": _tres(_at(job, "tres", "allocated")),
        "reqtres": _tres(_at(job, "tres", "requested")),
        "totalcpu": _cpu_time(time),
    }
    return [row, *(_step(step, job_id) for step in _list(job.get("steps")))]


def _step(step: object, job_id: str) -> Row:
    # What text calls TRESUsageIn is "requested" here, and its memory is in bytes.
    total, largest = (
        _amounts(_at(step, "tres", "requested", part)).get("mem") for part in ("total", "max")
    )
    return {
        "jobid": f"{job_id}.0",
        "totalcpu": _cpu_time(_at(step, "time")),
        "ntasks": _digits(step, "tasks", "count"),
        "maxrss": None if largest is None else str(largest),
        "tresusageintot": None if total is None else f"mem={total}",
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
    """The database keeps waiting tasks as a bitmap, and some releases print that."""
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
    minutes, second = divmod(seconds + carried, 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}-{hours % 24:02}:{minute:02}:{second:02}.{micro:06}"


def _tres(items: object) -> str | None:
    return ",".join(f"{name}={count}" for name, count in _amounts(items).items()) or None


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
    """Plain, or from 23.02 wrapped. "Not set" and "no limit" have several spellings."""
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
