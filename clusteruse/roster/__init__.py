"""gpu_roster.yaml: which hosts should exist, and which models they serve."""

import os
import threading
import time
from pathlib import Path

from clusteruse.roster.roster import Roster
from clusteruse.settings import Settings

__all__ = ["DEFAULT_FILE", "Roster", "follow_roster", "roster_for"]

DEFAULT_FILE = Path("gpu_roster.yaml")
_FOLLOW_SECONDS = 2

_rosters: dict[str, Roster] = {}
_lock = threading.Lock()


def roster_for(settings: Settings) -> Roster | None:
    """The one that all viewers share, up to date. None until a file is named or found."""
    path = settings.roster or DEFAULT_FILE
    key = os.path.abspath(path)
    with _lock:
        if key not in _rosters:
            if settings.roster is None and not os.path.lexists(path):
                return None
            _rosters[key] = Roster(path)
        roster = _rosters[key]
    roster.refresh()
    return roster


def follow_roster(settings: Settings) -> None:
    """So that a server has the last good roster even if nobody looked before a bad edit."""

    def follow() -> None:
        while True:
            roster_for(settings)
            time.sleep(_FOLLOW_SECONDS)

    threading.Thread(target=follow, daemon=True).start()
