"""What the documents of pilots and tasks say of their size, in each release's words."""

import math
from typing import Any

import msgspec
import polars as pl

PILOT = {"resource": pl.String, "cores": pl.Int64, "gpus": pl.Int64, "given_cores": pl.Int64}
TASK = {"pilot": pl.String, "cores": pl.Int64, "gpus": pl.Float64, "nested": pl.Boolean}
_MOST = 1 << 32
_IN_A_WORKER = {f"task.{mode}" for mode in ("function", "method", "eval", "exec", "proc", "shell")}


class _Size(msgspec.Struct):
    ranks: float | None = None
    cores_per_rank: float | None = None
    gpus_per_rank: float | None = None
    cpu_processes: float | None = None
    cpu_threads: float | None = None
    gpu_processes: float | None = None
    cores: float | None = None
    mode: str | None = None


class Document(msgspec.Struct):
    uid: str | None = None
    key: Any = msgspec.field(default=None, name="_id")
    state: str | None = None


class Task(Document):
    pilot: str | None = None
    description: _Size | None = None


class Pilot(Document):
    resource: str | None = None
    description: dict[str, Any] | None = None
    resources: dict[str, Any] | None = None
    resource_details: dict[str, Any] | None = None
    cores_per_node: Any = None
    gpus_per_node: Any = None


def task_row(task: Task) -> tuple[Any, ...]:
    """Newer files keep the older keys, set to 0."""
    if (size := task.description) is None:
        return task.pilot or None, None, None, False
    # Between releases, one of a pair was renamed before the other.
    ranks = size.ranks or size.cpu_processes
    threads = size.cores_per_rank or size.cpu_threads
    cores = (ranks or 1) * (threads or 1) if ranks or threads else size.cores or 1
    gpus = (ranks or 1) * (size.gpus_per_rank or size.gpu_processes or 0)
    if not (1 <= cores < _MOST and 0 <= gpus < _MOST):
        raise ValueError("its cores or GPUs are out of range")
    return task.pilot or None, round(cores), float(gpus), size.mode in _IN_A_WORKER


def pilot_row(pilot: Pilot, machines: list[Any], *, alone: bool) -> tuple[Any, ...]:
    """`machines` are resources' settings. One with no label is known to be only a lone pilot's."""
    asked, details = pilot.description or {}, pilot.resource_details or {}
    given, nodes = pilot.resources or {}, _count(asked.get("nodes"))
    resource = asked.get("resource") or pilot.resource
    labels = (resource, None) if alone else (resource,)
    machine = next((m for m in machines if isinstance(m, dict) and m.get("label") in labels), {})
    sources = (details, _mapping(details.get("rm_info")), asked, msgspec.structs.asdict(pilot))

    def size(key: str, given_as: str) -> int | None:
        if (own := _count(asked.get(key))) or not nodes:
            return own
        for source in sources:
            if (each := _count(source.get(f"{key}_per_node"))) is not None:
                return _count(nodes * each)
        if (total := _count(given.get(given_as))) is not None:
            return total
        each = _usable_per_node(machine, key)
        return None if each is None else _count(nodes * each)

    given_cores = _count(given.get("cpu")) or None
    cores = size("cores", "cpu") or given_cores
    return resource if isinstance(resource, str) else None, cores, size("gpus", "gpu"), given_cores


def _usable_per_node(machine: dict[str, Any], key: str) -> int | None:
    """RADICAL-Pilot counts hardware threads, less those that the site keeps for itself."""
    if (each := _count(machine.get(f"{key}_per_node"))) is None:
        return None
    system = _mapping(machine.get("system_architecture"))
    threads = (_count(system.get("smt")) or 1) if key == "cores" else 1
    blocked = system.get(f"blocked_{key}")
    return each * threads - (len(blocked) if isinstance(blocked, list) else 0)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> int | None:
    if isinstance(value, str) and value.isascii() and value.isdigit():
        value = int(value)
    return math.floor(value) if isinstance(value, int | float) and 0 <= value < _MOST else None
