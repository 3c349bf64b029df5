"""Paths to the files that may belong to a session, on disk and in archives."""

import os
import re
import stat
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from logparse import limits
from logparse.files import unpack
from logparse.files.find import UNREADABLE, readable
from logparse.pilots.documents import OPENING, dumped_id
from logparse.pilots.model import Problem

SESSION_ID = re.compile(r"r[pe]\.session\..+")
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zst)$")
_PACKED_PROFILES = (".prof.tgz", ".prof.tar.gz", ".prof.tbz", ".prof.tar.bz2")


class File(NamedTuple):
    path: str
    member: str  # as `unpack.members` names it; empty outside an archive
    stamp: tuple[int, int, int]  # of the path: mtime, ctime and size
    dumps: str | None = None  # for a dump whose name gives no session id: the id in it, or empty

    @property
    def place(self) -> str:
        """As if archives were folders and nothing were compressed."""
        whole = self.path + self.member
        return whole if whole.endswith(".prof") else _COMPRESSED.sub("", whole)

    @property
    def name(self) -> str:
        return readable(self.path) + self.member


def files_under(top: str, problems: list[Problem], seen: set[tuple[int, int]]) -> Iterator[File]:
    """Each folder once, however it is linked. Raises OSError if `top` itself cannot be read."""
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
    """The folders of tasks hold their data too, which is never opened."""
    return _is_wanted(entry.name) or entry.name.endswith(_PACKED_PROFILES) or entry.is_dir()


def _is_wanted(name: str) -> bool:
    return name.endswith(".prof") or _COMPRESSED.sub("", name).endswith((".prof", ".json"))


@lru_cache(maxsize=1024)
def _inside(path: str, stamp: tuple[int, int, int]) -> tuple[list[File], list[Problem]]:
    """Kept, since listing an archive means unpacking it."""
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
