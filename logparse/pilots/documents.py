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
from logparse.pilots import sizes
from logparse.pilots.model import KINDS, Problem

JSON_BYTES = 2048 * limits.MB
OPENING = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{.*?"(?:session|pmgr|pilot|[tu]mgr|task|unit)"\s*:\s*[\[{]', re.DOTALL
)
_KEYS = {"uid": pl.String, "said": pl.String}
_NULL = msgspec.Raw(b"null")
_Several = list[msgspec.Raw] | dict[str, msgspec.Raw] | str | None


class _Top(msgspec.Struct):
    """Only these are decoded, which is a fiftieth of a dump."""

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
    kind: msgspec.json.Decoder(
        {"task": sizes.Task, "pilot": sizes.Pilot}.get(kind, sizes.Document), strict=False
    )
    for kind in KINDS
}


class Documents:
    """Gathers one session's. Where two files describe one object, the later save wins."""

    def __init__(self, session: str, problems: list[Problem], *, whole: bool) -> None:
        self._session, self._problems, self._whole = session, problems, whole
        self._found: dict[str, dict[str, tuple[Any, ...]]] = {kind: {} for kind in KINDS}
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
            return None  # a component's settings
        else:
            listed = {"session": sessions, "pmgr": top.pmgr, "pilot": top.pilot}
            listed |= {"tmgr": top.tmgr or top.umgr, "task": top.task or top.unit}
            if not any(listed.values()):
                return self._problems.append(Problem(file, None, "no session, pilot or task in it"))
        for kind, several in listed.items():
            self._add_each(file, kind, several, early)
        self.described |= bool(self._found["pilot"] or self._found["task"])
        return None

    def _add_each(self, file: str, kind: str, several: _Several, early: bool) -> None:
        keyed = several.items() if isinstance(several, dict) else ()
        listed = ((None, raw) for raw in several) if isinstance(several, list) else keyed
        for number, (key, raw) in enumerate(listed, 1):
            try:
                document = _DECODERS[kind].decode(raw)
                uid = self._session if kind == "session" else document.uid or document.key or key
                if not isinstance(uid, str):
                    raise ValueError("it has no id")
                row = sizes.task_row(document) if kind == "task" else (document,)
            except ValueError as error:  # msgspec's too, which name a key and never a value
                self._problems.append(Problem(file, None, f"{kind} number {number}: {error}"))
                continue
            if not (early and uid in self._found[kind]):
                self._found[kind][uid] = (uid, document.state, *row)
                if self._whole:
                    self._raw[kind][uid] = bytes(raw)

    def ids(self, kind: str) -> list[str]:
        return sorted(self._found[kind])

    def tasks(self) -> pl.DataFrame:
        return pl.DataFrame(list(self._found["task"].values()), _KEYS | sizes.TASK, orient="row")

    def pilots(self) -> pl.DataFrame:
        found = self._found["pilot"].values()
        rows = [
            (uid, said, *sizes.pilot_row(pilot, self._machines, alone=len(found) == 1))
            for uid, said, pilot in found
        ]
        return pl.DataFrame(rows, _KEYS | sizes.PILOT, orient="row")

    def whole(self) -> dict[str, dict[str, Any]]:
        decoder = json.JSONDecoder(parse_int=_number, parse_float=_number)
        return {
            kind: {uid: decoder.decode(raw.decode()) for uid, raw in sorted(own.items())}
            for kind, own in self._raw.items()
        }


def _number(text: str) -> float | str:
    """One that JSON could not give back stays text."""
    if not math.isfinite(value := float(text)):
        return text
    return int(text) if text.lstrip("-").isdigit() else value


def dumped_id(stream: Stream) -> str | None:
    """Empty for a dump that names no session, and None for other JSON. Raises Damaged."""
    try:
        top = _decoded(stream)[1]
        session = json.loads(bytes(top.session))
    except (ValueError, RecursionError):
        return None
    session = session[0] if session and isinstance(session, list) else session
    found = session.get("uid") or session.get("_id") if isinstance(session, dict) else None
    if isinstance(found, str):
        return found.encode(errors="replace").decode()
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
