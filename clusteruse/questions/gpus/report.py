"""The board and a window's figures, as `gpus --json` prints them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import Board, Gpu, Server, board
from clusteruse.questions.gpus.history import history
from clusteruse.questions.gpus.idle import held_but_idle
from clusteruse.questions.gpus.totals import totals
from clusteruse.windows import Window
from logparse.gpus.records import MEASURES


def gpu_report(
    dataset: Dataset, board: Board, window: Window | None, *, only_free: bool = False
) -> dict[str, Any]:
    """`window` is None where there is no history."""

    def text(instant: datetime) -> str:
        return board.clock.wall(instant).isoformat(timespec="seconds")

    past = history(dataset)
    found = totals(past, window) if past and window else None
    return {
        "timezone": board.clock.zone,
        "last_updated": text(board.last_updated),
        "gpus": [
            gpu_row(server, gpu)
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
        "gpu_hours": found.by_user if found else {},
        "coverage_percent": found and found.coverage_percent,
        "energy_kwh": found and found.kwh,
        "power_coverage_percent": found and found.power_percent,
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


def gpu_row(server: Server, gpu: Gpu) -> dict[str, Any]:
    return {
        "server": gpu.server,
        "device": gpu.device,
        "name": gpu.name,
        "users": gpu.users,
        "state": _state(server, gpu),
        **{measure: getattr(gpu, measure) for measure in MEASURES},
    }


def _state(server: Server, gpu: Gpu) -> str:
    if gpu.fault or not server.is_reporting:
        return "stale"
    return "free" if gpu.is_free else "in_use" if gpu.is_held else "unknown"
