"""Finding each rank's files, from names and headers alone."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from logparse import limits
from logparse.files.unpack import open_file
from logparse.profiles import FRAMEWORK_FOLDERS, MSMONITOR_DB
from logparse.ranks.events import Unreadable, whole
from logparse.ranks.tracefile import distributed_info

_OUTPUT = "ASCEND_PROFILER_OUTPUT"
_INFO = re.compile(r"profiler_info(?:_(\d+))?\.json")
_FRAMEWORK_DB = re.compile(r"ascend_(?:pytorch|mindspore)_profiler(?:_(\d+))?\.db")
_MSPROF_DB = re.compile(r"msprof_\d+\.db")
_SECOND_DBS = ("analysis.db", "communication_analyzer.db")
_TRACE = re.compile(r"(?i)\.json(?:\.(?:gz|zst|bz2|xz))?$")
_NAMED_AS_TRACE = re.compile(r"(?i)(?:rank|trace).*\.json|\.json\.gz$")
_METADATA_BYTES = 64 * limits.MB


class Source(NamedTuple):
    """Where one rank's profile lies."""

    family: Literal["ascend", "kineto"]
    path: str  # its folder, or its one file
    rank: int | None
    main: str | None = None
    second: str | None = None
    metadata: str | None = None
    world_size: int | None = None
    seat: tuple[str, int] | None = None  # host and device, where msprof knows no rank
    taken: str = ""  # the time in its name
    size: int = 0
    modified: int = 0
    fault: str | None = None  # why a file that is named like a trace is none

    @property
    def files(self) -> list[str]:
        return [file for file in (self.main, self.second, self.metadata) if file]


def find_sources(files: Iterable[str], rank_folders: Iterable[str]) -> list[Source]:
    sources: dict[str, Source | None] = {folder: _in_folder(folder) for folder in rank_folders}
    for file in files:
        if folder := _rank_folder(file):
            if folder not in sources:
                sources[folder] = _in_folder(folder)
        elif file.endswith(".db"):
            sources[file] = _lone_database(file)
        elif _TRACE.search(file):
            sources[file] = _trace(file)
    # A framework's folder holds msprof's raw data, and traces for viewers.
    return [
        _stamped(source)
        for path, source in sorted(sources.items())
        if source and not any(sources.get(str(above)) for above in PurePath(path).parents)
    ]


def small_json(path: str) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError), open_file(path) as file:
        if os.fstat(file.fileno()).st_size < _METADATA_BYTES:
            document = json.loads(file.read() or b"")
            return document if isinstance(document, dict) else {}
    return {}


def _rank_folder(file: str) -> str | None:
    folder, name = os.path.split(file)
    above, folder_name = os.path.split(folder)
    if folder_name == _OUTPUT:
        return above
    if folder_name.endswith(FRAMEWORK_FOLDERS):
        return folder
    if folder_name.startswith("PROF_") and _MSPROF_DB.fullmatch(name):
        return folder
    return None


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _existing(*paths: str) -> str | None:
    return next((path for path in paths if os.path.isfile(path)), None)


def _in_folder(folder: str) -> Source:
    names, output = _names(folder), f"{folder}/{_OUTPUT}"
    stamp = re.search(r"(?<!\d)\d{14,17}(?!\d)", os.path.basename(folder))
    source = Source("ascend", folder, None, taken=stamp[0] if stamp else "")
    if os.path.basename(folder).startswith("PROF_") and _OUTPUT not in names:
        return _of_msprof(source, names)
    databases = list(filter(None, map(_FRAMEWORK_DB.fullmatch, _names(output))))
    numbered = [*filter(None, map(_INFO.fullmatch, names)), *databases]
    rank = next((whole(match[1]) for match in numbered if match[1]), None)
    own = [match for match in databases if whole(match[1]) == rank] or databases
    return source._replace(
        rank=rank,
        main=f"{output}/{own[0][0]}" if own else None,
        second=_existing(*(f"{output}/{name}" for name in _SECOND_DBS)),
        metadata=_existing(f"{folder}/profiler_metadata.json"),
    )


def _of_msprof(source: Source, names: list[str]) -> Source:
    folder = source.path
    newest = max(filter(_MSPROF_DB.fullmatch, names), default=None)
    source = source._replace(
        main=newest and f"{folder}/{newest}",
        second=_existing(f"{folder}/analyze/communication_analyzer.db"),
    )
    for name in names:
        if name.startswith("device_") and (device := whole(name[7:])) is not None:
            info = small_json(f"{folder}/{name}/info.json.{device}")
            if (rank := whole(info.get("rank_id"))) is not None:
                return source._replace(rank=rank)
            if info:
                host = str(info.get("hostUid") or info.get("hostname") or "")
                return source._replace(seat=(host, device))
    return source


def _lone_database(file: str) -> Source | None:
    name = os.path.basename(file)
    if match := MSMONITOR_DB.fullmatch(name):
        return Source("ascend", file, whole(match[2]), file, taken=match[1])
    if match := _FRAMEWORK_DB.fullmatch(name):
        return Source("ascend", file, whole(match[1]), file)
    return Source("ascend", file, None, file) if _MSPROF_DB.fullmatch(name) else None


def _trace(file: str) -> Source | None:
    try:
        info, fault = distributed_info(file), "it is no Kineto trace"
    except Unreadable as error:
        info, fault = None, str(error)
    if info is not None:
        world_size = whole(info.get("world_size"), 1)
        return Source("kineto", file, whole(info.get("rank")), file, world_size=world_size)
    named_so = _NAMED_AS_TRACE.search(os.path.basename(file))
    return Source("kineto", file, None, fault=fault) if named_so else None


def _stamped(source: Source) -> Source:
    size = modified = 0
    for file in source.files:
        with suppress(OSError):
            status = os.stat(file)
            size, modified = size + status.st_size, max(modified, status.st_mtime_ns)
    return source._replace(size=size, modified=modified)
