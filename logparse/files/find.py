"""Finding the regular files under the user's paths."""

import errno
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pathlib2

from logparse import profiles

# Size, mtime, ctime and inode. No program can set ctime back, so it shows every rewrite.
Fingerprint = tuple[int, int, int, int]

UNREADABLE, EMPTY, HEADER_ONLY = "cannot be read", "empty", "only a header or comments"
# .clusteruse has the collector's half-written files.
_NO_LOGS = {".gitkeep", ".clusteruse", "clusteruse.toml", "clusteruse-notices.jsonl"}


class Found(NamedTuple):
    path: str
    name: str
    fingerprint: Fingerprint

    def is_current(self, descriptor: int) -> bool:
        return _fingerprint(os.fstat(descriptor)) == self.fingerprint


class Skipped(NamedTuple):
    file: str
    reason: str


@dataclass
class Listing:
    """What one of the user's paths holds."""

    root: str
    files: list[Found] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    folders: list[tuple[str, Found]] = field(default_factory=list)  # of profiles, by their kind
    fault: str | None = None  # why the path itself cannot be read


def find_files(
    paths: Iterable[str | os.PathLike[str]], *ignored: os.PathLike[str]
) -> list[Listing]:
    """List each path. Names are relative to it, or start with it where there are several."""
    roots = sorted({pathlib2.Path(os.path.expanduser(path)) for path in paths})
    seen: dict[tuple[int, int], str | None] = {}
    for status in map(os.stat, filter(os.path.exists, ignored)):
        seen[status.st_dev, status.st_ino] = None
    return [_list(root, len(roots) > 1, seen) for root in roots]


def readable(name: str) -> str:
    """A file name as valid Unicode, whatever bytes it holds."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _fingerprint(status: os.stat_result) -> Fingerprint:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _of_folder(path: str) -> Fingerprint:
    files = [_fingerprint(status) for status in profiles.telling_files(path)]
    size, modified, changed, inodes = (sum(file[n] for file in files) for n in range(4))
    return size, modified, changed, inodes


def _list(root: pathlib2.Path, prefixed: bool, seen: dict[tuple[int, int], str | None]) -> Listing:
    top = str(root.absolute())
    listing = Listing(readable(top))
    name = str(root) if prefixed else "" if os.path.isdir(top) else root.name
    pending = [(top, readable(name))]
    while pending:
        path, name = pending.pop()
        try:
            status = os.stat(path)
            identity = (status.st_dev, status.st_ino)
            if status.st_ino and identity in seen:
                if (first := seen[identity]) is not None:
                    listing.skipped.append(Skipped(name, f"already read as {first or '.'}"))
            elif stat.S_ISREG(status.st_mode):
                seen[identity] = name
                listing.files.append(Found(path, name, _fingerprint(status)))
            elif stat.S_ISDIR(status.st_mode):
                seen[identity] = name
                prefix = f"{name.rstrip('/')}/" if name else ""
                children = sorted(set(os.listdir(path)) - _NO_LOGS, reverse=True)
                if kind := profiles.folder_kind(os.path.basename(path), children):
                    listing.folders.append((kind, Found(path, name, _of_folder(path))))
                else:
                    pending += [(f"{path}/{c}", prefix + readable(c)) for c in children]
            else:
                listing.skipped.append(Skipped(name, "a pipe, socket or device, not a file"))
        except OSError as error:
            reason = "a loop of links" if error.errno == errno.ELOOP else str(error.strerror)
            if path == top:
                listing.fault = reason
            else:
                listing.skipped.append(Skipped(name, f"{UNREADABLE}: {reason}"))
    return listing
