"""Finding the files of pilot sessions, on disk and in archives, and the session of each."""

import glob
import hashlib
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from logparse import limits
from logparse.files import unpack
from logparse.files.find import UNREADABLE, readable
from logparse.pilots.documents import OPENING, dumped_id
from logparse.pilots.model import Problem

SESSION_ID = re.compile(r"r[pe]\.session\..+")
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst)$")
_PACKED_PROFILES = (".prof.tgz", ".prof.tar.gz", ".prof.tbz", ".prof.tar.bz2")

# A manager also saves itself along the way, as in tmgr.0000.init.json.
_MANAGER = re.compile(r"(?:pmgr|tmgr|umgr)\.\d+(?:\..+)?\.json")
_INNER_FOLDER = re.compile(r"(?:pilot|task|unit)\.\d+(?:\.prof\..*)?")
_OF_A_CLIENT = ("pmgr.", "tmgr.", "umgr.")
_REGISTRY = ".reg.json"
_Key = tuple[str, str]  # a session's id, and the folder that tells it from its namesakes


class File(NamedTuple):
    path: str
    member: str  # as `unpack.members` names it; empty outside an archive
    stamp: tuple[int, int, int]  # of the path: mtime, ctime and size
    dumps: str | None = None  # for a dump whose name gives no session id: the id in it, or empty

    @property
    def place(self) -> str:
        """The path as if archives were folders and nothing were compressed."""
        whole = self.path + self.member
        return whole if whole.endswith(".prof") else _COMPRESSED.sub("", whole)

    @property
    def name(self) -> str:
        return readable(self.path) + self.member


def files_under(top: str, problems: list[Problem], seen: set[tuple[int, int]]) -> Iterator[File]:
    """Walk each folder once, however it is linked. Raises OSError if `top` cannot be read."""
    os.stat(top)
    pending = [(top, False)]
    while pending:
        path, in_session = pending.pop()
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                in_session = in_session or bool(SESSION_ID.match(os.path.basename(path)))
                with os.scandir(path) as entries:
                    names = [e.path for e in entries if not in_session or _may_matter(e)]
                pending += [(name, in_session) for name in sorted(names, reverse=True)]
            elif stat.S_ISREG(status.st_mode):
                stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
                if path.endswith(".prof") or (in_session and path.endswith(".json")):
                    yield File(path, "", stamp)
                else:
                    files, faults = _inside(path, stamp)
                    problems += faults
                    yield from files
            elif path.endswith(".prof") and not stat.S_ISDIR(status.st_mode):
                problems.append(Problem(readable(path), None, "a pipe, socket or device"))
        except OSError as error:
            if path == top:
                raise
            problems.append(Problem(readable(path), None, f"{UNREADABLE}: {error.strerror}"))


def _may_matter(entry: os.DirEntry[str]) -> bool:
    """Whether an entry may hold profiles or JSON. Tasks' own data is never opened."""
    return _is_wanted(entry.name) or entry.name.endswith(_PACKED_PROFILES) or entry.is_dir()


def _is_wanted(name: str) -> bool:
    return name.endswith(".prof") or _COMPRESSED.sub("", name).endswith((".prof", ".json"))


@lru_cache(maxsize=1024)
def _inside(path: str, stamp: tuple[int, int, int]) -> tuple[list[File], list[Problem]]:
    """List the wanted members of a file. Cached, since listing an archive means unpacking it."""
    files, problems = [], []
    with unpack.open_file(path) as opened:
        try:
            for member, stream in unpack.members(opened):
                file = File(path, member, stamp)
                name = (path + member).rpartition("/")[2]
                if isinstance(stream, limits.Damaged):
                    problems.append(Problem(file.name, None, f"damaged: {stream}"))
                elif _is_wanted(name) and not name.startswith("._"):  # macOS adds those to archives
                    unnamed = not SESSION_ID.match(name) and OPENING.match(stream.head)
                    try:
                        files.append(file._replace(dumps=dumped_id(stream)) if unnamed else file)
                    except limits.Damaged as error:
                        problems.append(Problem(file.name, None, f"damaged: {error}"))
        except limits.Refused as refusal:
            return [], [Problem(readable(path), None, str(refusal))]
    return files, problems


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
    """Find sessions, joining the files of one id wherever they lie, as its sandboxes lie apart."""
    finding, files, seen = Finding(), list[File](), set[tuple[int, int]]()
    for path in paths:
        top = os.path.abspath(os.path.expanduser(path))
        try:
            for each in _with_partner(top):
                files += files_under(each, finding.problems, seen)
        except OSError as error:
            finding.faults.append(Problem(readable(os.fspath(path)), None, str(error.strerror)))
    finding.problems = list(dict.fromkeys(finding.problems))
    finding.sources = _grouped(list(dict.fromkeys(files)))
    return finding


def _with_partner(path: str) -> list[str]:
    """A path with its dump or its folder. A dump may lie beside its folder or inside it."""
    if os.path.isdir(path):
        return [path, f"{path}.json"] if os.path.isfile(f"{path}.json") else [path]
    folder, name = os.path.split(path)
    stem = name.removesuffix(_REGISTRY).removesuffix(".json")
    if stem == name:
        return [path]
    if os.path.isdir(beside := os.path.join(folder, stem)):
        return [path, beside]
    inside = stem == os.path.basename(folder) or glob.glob("pmgr*.prof", root_dir=folder)
    return [path, folder] if inside else [path]


def _grouped(files: list[File]) -> list[Source]:
    layout = _Layout(files)
    grouped: dict[_Key, list[File]] = defaultdict(list)
    for file in files:
        if key := layout.session_of(file):
            grouped[key].append(file)
    seen: Counter[str] = Counter()
    sources = []
    for (session, _), own in sorted(grouped.items()):
        seen[session] += 1
        suffix = f"~{seen[session]}" if seen[session] > 1 else ""
        sources.append(Source(readable(session) + suffix, own))
    return sources


class _Layout:
    def __init__(self, files: list[File]) -> None:
        parts = [file.place.rpartition("/") for file in files]
        self._folders = {each for own in {part[0] for part in parts} for each in _upward(own)}
        self._clients = {folder for folder, _, name in parts if name.startswith(_OF_A_CLIENT)}
        self._keys: dict[File, _Key] = {}
        self._named: dict[str, set[_Key]] = defaultdict(set)  # by the folder of their profiles
        self._beside: set[str] = set()  # folders that a dump lies next to
        self._owner = cache(self._find_owner)
        for file, (folder, _, name) in zip(files, parts, strict=True):
            if session := file.dumps or self._named_by(folder, name):
                home = self._home(folder, name.removesuffix(".json"), session)
                self._keys[file] = session, "" if SESSION_ID.match(session) else home
                self._named[home].add(self._keys[file])
                if home != folder:
                    self._beside.add(home)

    def session_of(self, file: File) -> _Key | None:
        folder, _, name = file.place.rpartition("/")
        if file in self._keys:
            return self._keys[file]
        if name.endswith(".prof"):
            return self._owner(folder)
        if file.dumps is not None or _MANAGER.fullmatch(name):
            return self._owner(self._home(folder, name.removesuffix(".json")))
        return None

    def _home(self, folder: str, *names: str) -> str:
        beside = (f"{folder}/{name}" for name in names)
        return next((each for each in beside if each in self._folders), folder)

    def _named_by(self, folder: str, name: str) -> str | None:
        if name.endswith(_REGISTRY):
            return name.removesuffix(_REGISTRY)
        if not SESSION_ID.match(name) or ".reg." in name:  # the registry, as saved along the way
            return None
        stem, own = name.rpartition(".")[0], folder.rpartition("/")[2]
        # As in <session>.cfg.json, inside the session's folder.
        extends = SESSION_ID.match(own) and re.fullmatch(rf"{re.escape(own)}\.[a-z_.]+", stem)
        return own if extends else stem

    def _find_owner(self, folder: str) -> _Key:
        """A folder's session: that of a folder above, named as one or with its dump beside it."""
        top = self._top(folder)
        for each in _upward(folder):
            named = self._named.get(each, set())
            if len(named) == 1 and (len(each) >= len(top) or each in self._beside):
                return next(iter(named))
            if SESSION_ID.match(name := each.rpartition("/")[2]):
                bare = re.sub(r"(?:\.tar(?:\.\w+)?|\.t[gb]z2?|\.zip)$", "", name)
                return next(iter(named)) if len(named) == 1 else (bare, "")
        return top.rpartition("/")[2] or "session", top

    def _top(self, folder: str) -> str:
        """The top folder of an unnamed session: the one above its pilots' or its tasks' folders."""
        if folder in self._clients and not _is_inner(folder):
            return folder
        inner = list(filter(_is_inner, _upward(folder)))
        pilots = [each for each in inner if each.rpartition("/")[2].startswith("pilot.")]
        start = (pilots or inner or [folder])[0]
        return next((each for each in _upward(start) if not _is_inner(each)), "")


def _upward(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = folder.rpartition("/")[0]


def _is_inner(folder: str) -> bool:
    return bool(_INNER_FOLDER.fullmatch(folder.rpartition("/")[2]))
