"""Whose a process is."""

import pwd
import re
from pathlib import Path


def owner_of(pid: str) -> str | None:
    """None if it has ended or cannot be seen from here. A user without a name gets the number."""
    if not pid.isdecimal():
        return None
    try:
        # Not the folder's owner, which is root for a process that may not dump core.
        status = Path("/proc", pid, "status").read_bytes()
    except OSError:
        return None
    if not (found := re.search(rb"^Uid:\s+(\d+)", status, re.MULTILINE)):
        return None
    try:
        return pwd.getpwuid(int(found[1])).pw_name
    except KeyError:
        return found[1].decode()
