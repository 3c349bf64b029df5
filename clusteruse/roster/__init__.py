"""gpu_roster.yaml: which hosts should exist, and which models they serve."""

import os
import threading
from pathlib import Path

from clusteruse.roster.roster import Roster
from clusteruse.settings import Settings

__all__ = ["DEFAULT_FILE", "Roster", "roster_for"]

DEFAULT_FILE = Path("gpu_roster.yaml")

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
