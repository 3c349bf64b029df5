"""A session's JSON: a MongoDB dump, or the registry and the files of its managers."""

import json
import math
import re
from typing import Any

import msgspec
import polars as pl

from logparse import limits
from logparse.files.text import wide_encoding
from logparse.files.unpack import Stream
from logparse.pilots.model import KINDS, Problem

_PILOT_COLUMNS = {
    "resource": pl.String,
    "cores": pl.Int64,
    "gpus": pl.Int64,
    "given_cores": pl.Int64,
}
_TASK_COLUMNS = {"pilot": pl.String, "cores": pl.Int64, "gpus": pl.Float64, "nested": pl.Boolean}
_MOST_CORES = 1 << 32
_IN_A_WORKER = {f"task.{mode}" for mode in ("function", "method", "eval", "exec", "proc", "shell")}

JSON_BYTES = 2048 * limits.MB
OPENING = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{.*?"(?:session|pmgr|pilot|[tu]mgr|task|unit)"\s*:\s*[\[{]', re.DOTALL
)
_KEYS = {"uid": pl.String, "said": pl.String}
_NULL = msgspec.Raw(b"null")
_Several = list[msgspec.Raw] | dict[str, msgspec.Raw] | str | None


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
    """A task's pilot, size and nesting. Newer files keep the older keys, set to 0."""
    if (size := task.description) is None:
        return task.pilot or None, None, None, False
    # Between releases, one of a pair was renamed before the other.
    ranks = size.ranks or size.cpu_processes
    threads = size.cores_per_rank or size.cpu_threads
    cores = (ranks or 1) * (threads or 1) if ranks or threads else size.cores or 1
    gpus = (ranks or 1) * (size.gpus_per_rank or size.gpu_processes or 0)
    if not (1 <= cores < _MOST_CORES and 0 <= gpus < _MOST_CORES):
        raise ValueError("its cores or GPUs are out of range")
    return task.pilot or None, round(cores), float(gpus), size.mode in _IN_A_WORKER


def pilot_row(pilot: Pilot, machines: list[Any], *, alone: bool) -> tuple[Any, ...]:
    """A pilot's resource and size.

    `machines` are resources' settings. One with no label is known to be only a lone pilot's.
    """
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
    """A node's cores or GPUs as RADICAL-Pilot counts: threads, less those the site keeps."""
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
    return (
        math.floor(value) if isinstance(value, int | float) and 0 <= value < _MOST_CORES else None
    )


class _Top(msgspec.Struct):
    """The keys of a file that are decoded, which are a fiftieth of a dump."""

    session: msgspec.Raw = _NULL
    rcfg: msgspec.Raw = _NULL
    pmgr: _Several = None
    pilot: _Several = None
    pilots: _Several = None
    tmgr: _Several = None
    umgr: _Several = None
    task: _Several = None
    unit: _Several = None
    tasks: _Several = None


_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    kind: msgspec.json.Decoder({"task": Task, "pilot": Pilot}.get(kind, Document), strict=False)
    for kind in KINDS
}


class Documents:
    """One session's documents. Where two files describe one object, the later save wins."""

    def __init__(self, session: str, problems: list[Problem], *, whole: bool) -> None:
        self._session, self._problems, self._whole = session, problems, whole
        self._rows: dict[str, dict[str, tuple[Any, ...]]] = {kind: {} for kind in KINDS}
        self._raw: dict[str, dict[str, bytes]] = {kind: {} for kind in KINDS}
        self._machines: list[Any] = []  # the resource's settings, from each registry
        self.described = False

    def add(self, file: str, place: str, stream: Stream) -> None:
        try:
            self._add(file, place.rpartition("/")[2], *_decoded(stream))
        except json.JSONDecodeError as error:
            self._problems.append(Problem(file, error.lineno, f"not JSON: {error.msg}"))
        except (ValueError, RecursionError) as error:
            reason = "nested too deeply" if isinstance(error, RecursionError) else error
            self._problems.append(Problem(file, None, f"no session's JSON: {reason}"))

    def _add(self, file: str, name: str, content: bytearray, top: _Top) -> None:
        early = bool(re.fullmatch(r"\wmgr\.\d+\..+\.json", name))
        sessions = [top.session] if bytes(top.session)[:1] == b"{" else []
        if bytes(top.session)[:1] == b"[":
            sessions = msgspec.json.decode(top.session, type=list[msgspec.Raw])
        listed: dict[str, _Several]
        if name.endswith(".reg.json"):
            listed = {"session": [msgspec.Raw(content)]}
            self._machines.append(json.loads(bytes(top.rcfg)))
        elif top.pilots is not None or top.tasks is not None:
            manager = [msgspec.Raw(_without_children(content))]
            kind = "pmgr" if top.tasks is None else "tmgr"
            listed = {kind: manager, "pilot": top.pilots, "task": top.tasks}
        elif re.match(r"\wmgr\.", name):
            return  # a component's settings
        else:
            listed = {"session": sessions, "pmgr": top.pmgr, "pilot": top.pilot}
            listed |= {"tmgr": top.tmgr or top.umgr, "task": top.task or top.unit}
            if not any(listed.values()):
                self._problems.append(Problem(file, None, "no session, pilot or task in it"))
                return
        for kind, several in listed.items():
            self._add_each(file, kind, several, early)
        self.described |= bool(self._rows["pilot"] or self._rows["task"])

    def _add_each(self, file: str, kind: str, several: _Several, early: bool) -> None:
        keyed = several.items() if isinstance(several, dict) else ()
        listed = ((None, raw) for raw in several) if isinstance(several, list) else keyed
        for number, (key, raw) in enumerate(listed, 1):
            try:
                document = _DECODERS[kind].decode(raw)
                uid = self._session if kind == "session" else document.uid or document.key or key
                if not isinstance(uid, str):
                    raise ValueError("it has no id")
                row = task_row(document) if kind == "task" else (document,)
            except ValueError as error:  # msgspec's too, which name a key and never a value
                self._problems.append(Problem(file, None, f"{kind} number {number}: {error}"))
                continue
            if not (early and uid in self._rows[kind]):
                self._rows[kind][uid] = (uid, document.state, *row)
                if self._whole:
                    self._raw[kind][uid] = bytes(raw)

    def ids(self, kind: str) -> list[str]:
        return sorted(self._rows[kind])

    def tasks(self) -> pl.DataFrame:
        return pl.DataFrame(list(self._rows["task"].values()), _KEYS | _TASK_COLUMNS, orient="row")

    def pilots(self) -> pl.DataFrame:
        described = self._rows["pilot"].values()
        rows = [
            (uid, said, *pilot_row(pilot, self._machines, alone=len(described) == 1))
            for uid, said, pilot in described
        ]
        return pl.DataFrame(rows, _KEYS | _PILOT_COLUMNS, orient="row")

    def whole(self) -> dict[str, dict[str, Any]]:
        decoder = json.JSONDecoder(parse_int=_number, parse_float=_number)
        return {
            kind: {uid: decoder.decode(raw.decode()) for uid, raw in sorted(own.items())}
            for kind, own in self._raw.items()
        }


def _number(text: str) -> float | str:
    """Read a JSON number. One that JSON could not give back stays text."""
    if not math.isfinite(value := float(text)):
        return text
    return int(text) if text.lstrip("-").isdigit() else value


def dumped_id(stream: Stream) -> str | None:
    """The session id in a dump: empty if it names none, None for other JSON. Raises Damaged."""
    try:
        top = _decoded(stream)[1]
        session = json.loads(bytes(top.session))
    except (ValueError, RecursionError):
        return None
    session = session[0] if session and isinstance(session, list) else session
    uid = session.get("uid") or session.get("_id") if isinstance(session, dict) else None
    if isinstance(uid, str):
        return uid.encode(errors="replace").decode()
    return "" if top.pilot and isinstance(top.pilot, list) else None


def _decoded(stream: Stream) -> tuple[bytearray, _Top]:
    content = bytearray()
    while block := stream.read(limits.MB):
        content += block
        if len(content) > JSON_BYTES:
            raise limits.Refused(f"over {JSON_BYTES // limits.MB:,} MB of JSON")
    try:
        if not content.isascii():
            content.decode()  # msgspec does not check what it skips
        return content, msgspec.json.decode(content, type=_Top)
    except msgspec.ValidationError:
        raise
    except ValueError:
        # Python's own reader takes the NaN and stray bytes that Python writes, and UTF-16.
        text = content.decode(wide_encoding(bytes(content[:512])) or "utf-8-sig", "replace")
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
        content = bytearray(text.encode(errors="replace"))
        return content, msgspec.json.decode(content, type=_Top)


def _without_children(content: bytearray) -> bytes:
    keys = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({k: v for k, v in keys.items() if k not in ("pilots", "tasks")})
