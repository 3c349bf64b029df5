"""Which session each file belongs to."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from logparse.find import readable
from logparse.pilots.files import SESSION_ID, File, files_under
from logparse.pilots.model import Problem

# A manager also saves itself along the way, as in tmgr.0000.init.json.
_MANAGER = re.compile(r"(?:pmgr|tmgr|umgr)\.\d+(?:\..+)?\.json")
_INNER_FOLDER = re.compile(r"(?:pilot|task|unit)\.\d+(?:\.prof\..*)?")
_REGISTRY = ".reg.json"


@dataclass(eq=False)
class Source:
    """The files of one session."""

    id: str
    files: list[File] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> bytes:
        return hashlib.sha256(ascii((self.id, self.files)).encode()).digest()

    @cached_property
    def modified(self) -> int:
        return max(file.stamp[0] for file in self.files)


@dataclass
class Finding:
    sources: list[Source] = field(default_factory=list)  # by id
    problems: list[Problem] = field(default_factory=list)  # of files that could not be listed
    faults: list[Problem] = field(default_factory=list)  # of the paths themselves


def find_sessions(paths: Iterable[str | os.PathLike[str]]) -> Finding:
    """Files of one session id are joined wherever they lie, as its two sandboxes lie apart."""
    finding, files = Finding(), list[File]()
    for path in paths:
        top = os.path.abspath(os.path.expanduser(path))
        try:
            for each in _with_partner(top):
                files += files_under(each, finding.problems)
        except OSError as error:
            finding.faults.append(Problem(readable(os.fspath(path)), None, str(error.strerror)))
    finding.problems = list(dict.fromkeys(finding.problems))
    finding.sources = _grouped(list(dict.fromkeys(files)))
    return finding


def _with_partner(path: str) -> list[str]:
    """A dump may lie beside its folder or inside it, and either one names the session."""
    if os.path.isdir(path):
        return [path, f"{path}.json"] if os.path.isfile(f"{path}.json") else [path]
    folder, name = os.path.split(path)
    stem = name.removesuffix(_REGISTRY).removesuffix(".json")
    if stem != name and stem == os.path.basename(folder):
        return [path, folder]
    beside = os.path.join(folder, stem)
    return [path, beside] if stem != name and os.path.isdir(beside) else [path]


def _grouped(files: list[File]) -> list[Source]:
    parts = [file.place.rpartition("/") for file in files]
    named: dict[str, set[str]] = defaultdict(set)  # folder: the sessions that its files name
    folders = {folder for folder, _, _ in parts}
    owners: dict[str, tuple[str, str]] = {}  # folder: id, and what tells it from its namesakes
    ids = [_named_by(file, name) for file, (_, _, name) in zip(files, parts, strict=True)]
    for session, (folder, _, name) in zip(ids, parts, strict=True):
        if session:
            beside = f"{folder}/{name.removesuffix('.json')}"
            named[beside if beside in folders else folder].add(session)

    def owner(folder: str) -> tuple[str, str]:
        if folder not in owners:
            above, _, name = folder.rpartition("/")
            inherits = folder not in named and _INNER_FOLDER.fullmatch(name)
            owners[folder] = owner(above) if inherits else _owner(folder, named)
        return owners[folder]

    grouped: dict[tuple[str, str], list[File]] = defaultdict(list)
    for file, session, (folder, _, name) in zip(files, ids, parts, strict=True):
        if session and SESSION_ID.match(session):
            grouped[session, ""].append(file)
        elif session and (beside := f"{folder}/{name.removesuffix('.json')}") in folders:
            grouped[owner(beside)].append(file)
        elif session or name.endswith(".prof") or _MANAGER.fullmatch(name):
            grouped[owner(folder)].append(file)
    seen: Counter[str] = Counter()
    sources = []
    for (session, _), own in sorted(grouped.items()):
        seen[session] += 1
        suffix = f"~{seen[session]}" if seen[session] > 1 else ""
        sources.append(Source(readable(session) + suffix, own))
    return sources


def _named_by(file: File, name: str) -> str | None:
    if file.dumps:
        return file.dumps
    if name.endswith(_REGISTRY):
        return name.removesuffix(_REGISTRY)
    if not SESSION_ID.match(name) or ".reg." in name:  # the registry, as saved along the way
        return None
    return name.rpartition(".")[0]


def _owner(folder: str, named: dict[str, set[str]]) -> tuple[str, str]:
    """The nearest folder that is named as a session, or whose files name just one."""
    steps = folder.split("/")
    for depth in range(len(steps), 0, -1):
        above, name = "/".join(steps[:depth]), steps[depth - 1]
        if len(sessions := named.get(above, set())) == 1:
            (name,) = sessions
            if not SESSION_ID.match(name):
                return name, above
        if SESSION_ID.match(name):
            return re.sub(r"(?:\.tar(?:\.\w+)?|\.t[gb]z2?|\.zip)$", "", name), ""
        if not _INNER_FOLDER.fullmatch(name) and not any(map(_INNER_FOLDER.match, steps[:depth])):
            break
    return name or "session", above
