"""Summaries of the GPUs: for the page's tiles, for `gpus --json` and for /metrics."""

import threading
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import NOBODY, UNKNOWN_USER, Board, Gpu, Server, board, cached
from clusteruse.questions.gpus.history import history
from clusteruse.questions.gpus.usage import Idleness, gpu_hours, held_but_idle, totals
from clusteruse.windows import Window, period_window
from logparse.gpus.records import MEASURES


class Counts(NamedTuple):
    """The board in numbers."""

    held: int  # GPUs in use on reporting servers
    users: int  # who hold those
    idle: int | None  # None where no held GPU can be judged
    failed: int  # GPUs without a reading, on reporting servers
    servers: int
    servers_down: int


def counts(board: Board, idleness: Idleness, never_read: int) -> Counts:
    """Count the board. `never_read` is the number of the roster's hosts that are not on it."""
    live = [gpu for server in board.servers if server.is_reporting for gpu in server.gpus]
    held = [gpu for gpu in live if gpu.is_held and not gpu.fault]
    unjudged = idleness.unknown and idleness.unknown >= len(held) and not idleness.idle
    return Counts(
        held=len(held),
        users=len({user for gpu in held for user in gpu.users}),
        idle=None if unjudged else len(idleness.idle),
        failed=sum(bool(gpu.fault) for gpu in live),
        servers=len(board.servers) + never_read,
        servers_down=sum(not server.is_reporting for server in board.servers) + never_read,
    )


def user_places(dataset: Dataset) -> dict[str, int]:
    """Number the users, the heaviest first. A user's number stays the same as new lines arrive."""
    users = _heaviest_users(dataset)
    lock, places = dataset.site_memo(user_places, lambda: (threading.Lock(), dict[str, int]()))
    with lock:
        return {user: places.setdefault(user, len(places)) for user in users}


@cached
def _heaviest_users(dataset: Dataset) -> list[str]:
    now, past = board(dataset), history(dataset)
    names = [*gpu_hours(past, period_window(past, "all"))] if past else []
    names += now.shares if now else []
    names += [name for shares in past.states for name in shares] if past else []
    return [name for name in dict.fromkeys(names) if name not in (*NOBODY, UNKNOWN_USER)]


def gpu_report(
    dataset: Dataset, board: Board, window: Window | None, *, only_free: bool = False
) -> dict[str, Any]:
    """The JSON of the `gpus` command. `window` is None where there is no history."""

    def text(instant: datetime) -> str:
        return board.clock.wall(instant).isoformat(timespec="seconds")

    past = history(dataset)
    used = totals(past, window) if past and window else None
    return {
        "timezone": board.clock.zone,
        "last_updated": text(board.last_updated),
        "gpus": [
            {"server": gpu.server, "device": gpu.device, "name": gpu.name, "users": gpu.users}
            | {"state": _state(server, gpu)}
            | {measure: getattr(gpu, measure) for measure in MEASURES}
            for server in board.servers
            for gpu in server.gpus
            if gpu.is_free or not only_free
        ],
        "shares": board.shares,
        "not_reporting": [
            {"server": server.name, "last_read": text(server.time), "fault": server.fault}
            for server in board.servers
            if not server.is_reporting
        ],
        "gpus_not_reporting": [
            {"server": gpu.server, "device": gpu.device}
            | {"last_read": text(gpu.time), "fault": gpu.fault}
            for gpu in board.gpus
            if gpu.fault
        ],
        "idle": [
            {"server": each.gpu.server, "device": each.gpu.device, "users": each.gpu.users}
            | {"since": text(each.since), "gpu_hours": each.gpu_hours}
            for each in held_but_idle(dataset).idle
        ],
        "from": window and text(window.start),
        "to": window and text(window.end),
        "gpu_hours": used.by_user if used else {},
        "coverage_percent": used and used.coverage_percent,
        "energy_kwh": used and used.kwh,
        "power_coverage_percent": used and used.power_percent,
        "rows": dataset.gpus.counts if dataset.gpus else None,
    }


def gpu_gauges(dataset: Dataset) -> Iterator[tuple[str, dict[str, str], float]]:
    """The board for /metrics, as names, labels and values. An old board is stale as a whole."""
    if (now := board(dataset)) is None:
        return
    outdated = now.age() is not None
    for server in now.servers:
        labels = {"server": server.name or ""}
        states = ["stale" if outdated else _state(server, gpu) for gpu in server.gpus]
        for state in ("free", "in_use", "stale", "unknown"):
            yield "gpu_devices", labels | {"state": state}, states.count(state)
        age = now.clock.now() - server.time
        yield "gpu_reading_age_seconds", labels, round(age.total_seconds())


def _state(server: Server, gpu: Gpu) -> str:
    if gpu.fault or not server.is_reporting:
        return "stale"
    return "free" if gpu.is_free else "in_use" if gpu.is_held else "unknown"
