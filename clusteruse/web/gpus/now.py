"""The Now tab: who holds each GPU, and where one is free."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import (
    COLUMNS,
    FREE,
    NO_NAME,
    NOBODY,
    UNKNOWN_USER,
    Board,
    Gpu,
    Server,
    shares_of,
)
from clusteruse.questions.gpus.report import counts, user_places
from clusteruse.questions.gpus.search import Search
from clusteruse.questions.gpus.usage import Idleness, held_but_idle
from clusteruse.web import state
from clusteruse.web.formatting import Tile, plain, tiles
from clusteruse.web.table import Column, number, percent, show_table
from clusteruse.web.widgets import download, expander, search_box
from clusteruse.words import count
from plots import theme
from plots.board import SCRIPT, STYLE

_MOST_MODELS = 8
_Idle = dict[tuple[str | None, str | None], str]  # since when, by server and device


def show_now(dataset: Dataset, board: Board, missing: Sequence[str]) -> None:
    """Show the Now tab. `missing` are the roster's hosts that have never been read."""
    idleness = held_but_idle(dataset)
    _tiles(board, idleness, len(missing))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.container(key="graph_description").markdown(_free_by_model(board))
        words = search_box("Search", state.FIND, "Server, user, model, free, idle", 280)
    idle = {each.gpu.key: f"Idle since {board.minute(each.since)}" for each in idleness.idle}
    search = Search(words, board, idle, missing)
    matches = {s.name: list(filter(search.finds, s.gpus)) for s in board.servers}
    servers = [s for s in board.servers if matches[s.name] or search.finds_server(s.name or "")]
    absent = list(filter(search.finds_server, missing))
    if not servers and not absent:
        st.markdown("**No GPU matches.**")
        return
    colors = user_colors(dataset)
    matching = [gpu for gpus in matches.values() for gpu in gpus]
    shares = shares_of(matching)
    holders = sorted(shares, key=lambda holder: holder not in NOBODY)
    data = {
        "idle": len([gpu for gpu in matching if gpu.key in idle]),
        "legend": [_segment(holder, shares[holder], colors) for holder in holders],
        "servers": [_server(board, server, search, colors, idle) for server in servers]
        + [
            {"name": name, "note": "missing", "down": True, "gpus": []}
            | {"why": "In the roster, but never read"}
            for name in absent
        ],
    }
    st.components.v2.component("clusteruse_board", js=SCRIPT, css=STYLE)(
        key="graph_board", data=data
    )
    _details(board, [(server, gpu) for server in servers for gpu in matches[server.name]])


def _tiles(board: Board, idleness: Idleness, never_read: int) -> None:
    counted, gpus = counts(board, idleness, never_read), len(board.gpus)
    down = f"{counted.servers_down:,}", f"of {count(counted.servers, 'server')}"
    if counted.failed:
        servers = counted.servers_down
        rest = f"and {count(servers, 'whole server')}" if servers else f"of {gpus:,}"
        down = count(counted.failed, "GPU"), rest
    free = "Free" if board.age() is None else "Free when last read"
    users = f"by {count(counted.users, 'user')}" if counted.users else None
    idle = ":small[unknown]" if counted.idle is None else f"{counted.idle:,}"
    unjudged = f"{idleness.unknown:,} cannot be judged" if idleness.unknown else None
    tiles(
        [
            Tile(free, f"{board.free:,}", f"of {count(gpus, 'GPU')}"),
            Tile("In use", f"{counted.held:,}", users),
            Tile("Held but idle", idle, unjudged),
            Tile("Not reporting", *down),
        ]
    )


def _free_by_model(board: Board) -> str:
    models = list(board.free_by_model.items())
    if [model for model, _ in models] in ([], [None]):
        return ""
    listed = [
        f"{plain(model or 'Unknown model')} **{free:,}**\u00a0of\u00a0{every:,}"
        for model, (free, every) in models[:_MOST_MODELS]
    ]
    more = [count(len(models) - _MOST_MODELS, "more model")] if models[_MOST_MODELS:] else []
    return "Free: " + " · ".join(listed + more)


def _segment(holder: str, share: float, colors: dict[str, str]) -> dict[str, Any]:
    if holder in NOBODY:
        return {"label": holder, "share": share, "kind": "free" if holder == FREE else "unknown"}
    short = {"short": "in use"} if holder == UNKNOWN_USER else {}
    return {"label": holder, "share": share, "color": colors[holder], **short}


def _server(
    board: Board, server: Server, search: Search, colors: dict[str, str], idle: _Idle
) -> dict[str, Any]:
    note, why = f"{server.free} free" if server.free else "", ""
    if not server.is_reporting:
        note = "fault" if server.fault else "stale"
        read = f"Last read {board.minute(server.time)}"
        why = f"{read}. Fault: {server.fault}" if server.fault else read
    gpus = [
        {
            "device": f"GPU {gpu.device}" if (gpu.device or "").isdigit() else gpu.device or "GPU",
            "segments": [_segment(holder, share, colors) for holder, share in gpu.shares.items()],
            "facts": _facts(gpu),
            "fault": gpu.fault and f"Last read {board.minute(gpu.time)}. Fault: {gpu.fault}",
            "dim": not search.finds(gpu),
            "idle": idle.get(gpu.key),
        }
        for gpu in server.gpus
    ]
    name = server.name or NO_NAME
    return {"name": name, "note": note, "down": bool(why), "why": why, "gpus": gpus}


def _facts(gpu: Gpu) -> list[tuple[str, str]]:
    """The lines of a GPU's tooltip."""

    def reading(key: str) -> str:
        value = getattr(gpu, key)
        return "unknown" if value is None else f"{value:,.0f}{COLUMNS[key].unit}"

    memory = reading("mem_used_mib")
    if gpu.mem_total_mib is not None:
        memory = f"{memory.split()[0]} of {reading('mem_total_mib')}"
    return [
        ("Model", (gpu.name or "unknown") + " (MIG)" * gpu.mig),
        ("Load", reading("util_pct")),
        ("Memory", memory),
        ("Power", reading("power_w")),
        ("Temperature", reading("temp_c")),
    ]


def _details(board: Board, gpus: list[tuple[Server, Gpu]]) -> None:
    label = f"Details ({count(len(gpus), 'GPU')})"
    with expander(label, "graph_gpu_details", opened=True) as is_open:
        if not is_open:
            return
        rows = [
            vars(gpu)
            | {"users": ", ".join(gpu.users or gpu.shares)}
            | {"read": board.minute(gpu.time if gpu.fault else server.time)}
            for server, gpu in gpus
        ]
        columns = column_settings("server", "device", "users", *COLUMNS) | {"read": "Read at"}
        readings = {key: pl.Float64 for key, column in COLUMNS.items() if column.unit}
        table = pl.DataFrame(rows, {key: readings.get(key, pl.String) for key in columns})
        offer = partial(download, "Download GPUs", "csv", "clusteruse-gpus")
        show_table("GPUs", table, columns, "?", downloads=offer)


def user_colors(dataset: Dataset) -> dict[str, str]:
    """One colour for each user, on every tab and in every window. The heaviest get the clearest."""
    colors = {user: theme.nth_color(place) for user, place in user_places(dataset).items()}
    return colors | {UNKNOWN_USER: theme.GREY}


def column_settings(*keys: str) -> dict[str, Column | str]:
    """A table's columns for some of the COLUMNS."""
    kinds: dict[str, Callable[[str], Column | str]] = {"": str, "%": percent}
    return {key: kinds.get(COLUMNS[key].unit, number)(COLUMNS[key].heading) for key in keys}
