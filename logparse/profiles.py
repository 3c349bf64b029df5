"""Telling profiles of single jobs from logs. Their own readers open them, and only when asked."""

import os
import re
from collections.abc import Collection, Iterator

PILOTS, RANKS = "a pilot session", "a rank's profile"
# The readers of ranks go by the same signs.
TRACE_KEY = re.compile(rb'"(?:traceEvents|distributedInfo|deviceProperties)"\s*:')
MSMONITOR_DB = re.compile(r"msmonitor_\d+_(\d{17})_(-?\d+)\.db$")  # its time, and its rank
FRAMEWORK_FOLDERS = ("_ascend_pt", "_ascend_ms")
SQLITE = b"SQLite format 3\0"

_IN_SESSION = re.compile(r"/r[pe]\.session\.[^/]+/")
_DUMP = re.compile(r"(?:^|/)r[pe]\.session\.[^/]+\.json(?:\.\w+)?$")
_EVENTS = re.compile(rb"#time,|\d{10}\.\d+(?:,[^,=\n]*){4},|$")
_TASK_FOLDERS = ("task.", "unit.")


def folder_kind(name: str, children: Collection[str]) -> str | None:
    """The kind of profile that a folder is. Only a profiler's own counts, so no log is hidden."""
    if name.endswith(FRAMEWORK_FOLDERS):
        return RANKS
    if name.startswith("PROF_") and any(c.startswith(("device_", "msprof_")) for c in children):
        return RANKS
    if name.startswith(("rp.session.", "re.session.")) or f"{name}.prof" in children:
        own = (c.startswith(("pilot.", "pmgr.", f"{name}.json")) for c in children)
        return PILOTS if any(own) else None
    return None


def file_kind(name: str, inside: str, start: bytes) -> str | None:
    """The kind of profile that a file is. `inside` is the member's name, in an archive."""
    name, start = name + inside, start.removeprefix(b"\xef\xbb\xbf")
    if _IN_SESSION.search(inside) or _DUMP.search(name):
        return PILOTS
    if name.endswith(".prof") and _EVENTS.match(start):
        return PILOTS
    if start[:64].lstrip().startswith(b"{") and TRACE_KEY.search(start):
        return RANKS
    return RANKS if start.startswith(SQLITE) and MSMONITOR_DB.search(name) else None


def telling_files(folder: str, depth: int = 2) -> Iterator[os.stat_result]:
    """The files near the top, which change whenever the rest do. A session may have a million."""
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if entry.is_file():
                    yield entry.stat()
                elif depth > 1 and not entry.name.startswith(_TASK_FOLDERS):
                    yield from telling_files(entry.path, depth - 1)
            except OSError:
                continue  # its reader will say so
