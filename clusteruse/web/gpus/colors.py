"""One colour for each user, on every tab and in every window."""

import threading

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import board
from clusteruse.questions.gpus.history import history
from clusteruse.questions.gpus.holders import NOBODY, UNKNOWN_USER
from clusteruse.questions.gpus.once import once
from clusteruse.questions.gpus.totals import gpu_hours
from clusteruse.settings import Settings
from clusteruse.windows import period_window
from plots import theme

_lock = threading.Lock()
_given: dict[Settings, dict[str, str]] = {}


def user_colors(dataset: Dataset) -> dict[str, str]:
    """The heaviest users get the clearest colours, and new lines never take one away."""
    users = once(dataset, _ranked)
    with _lock:
        given = _given.setdefault(dataset.origin, {})
        for user in users:
            if user not in given:
                given[user] = theme.nth_color(len(given))
        return given | {UNKNOWN_USER: theme.GREY}


def _ranked(dataset: Dataset) -> list[str]:
    now, past = board(dataset), history(dataset)
    names = [*gpu_hours(past, period_window(past, "all"))] if past else []
    names += now.shares if now else []
    return [name for name in names if name not in (*NOBODY, UNKNOWN_USER)]
