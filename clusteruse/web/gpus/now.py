"""The Now tab: who holds each GPU, and where one is free."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl
import streamlit as st

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import NO_NAME, Board, Gpu, Server, shares_of
from clusteruse.questions.gpus.holders import FREE, NOBODY, UNKNOWN_USER
from clusteruse.questions.gpus.idle import held_but_idle
from clusteruse.web import state
from clusteruse.web.formatting import Tile, number, percent, plain, tiles
from clusteruse.web.gpus.colors import user_colors
from clusteruse.web.widgets import download, expander, search_box
from clusteruse.words import count
from logparse.gpus.records import MEASURES
from plots.board import SCRIPT, STYLE

_MOST_MODELS = 8
_Idle = dict[tuple[str | None, str | None], str]  # since when, by server and device


def show_now(dataset: Dataset, board: Board, missing: Sequence[str]) -> None:
    """`missing` are the roster's hosts that have never been read."""
    _tiles(dataset, board, len(missing))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.container(key="graph_description").markdown(_free_by_model(board))
        words = search_box("Search", state.FIND, "Server, user, model, free, idle", 280)
    wanted = words.casefold().split()
    idle = {
        (
            each.gpu.server,
            each.gpu.device,
        ): f"Idle since {board.clock.wall(each.since):%Y-%m-%d %H:%M}"
        for each in held_but_idle(dataset).idle
    }
    found = {s.name: [g for g in s.gpus if _matches(g, wanted, idle)] for s in board.servers}
    servers = [s for s in board.servers if found[s.name] or _has(s.name or "", wanted)]
    absent = [name for name in missing if _has(name, wanted)]
    if not servers and not absent:
        st.markdown("**No GPU matches.**")
        return
    colors = user_colors(dataset)
    shares = shares_of(gpu for gpus in found.values() for gpu in gpus)
    holders = sorted(shares, key=lambda holder: holder not in NOBODY)
    data = {
        "idle": sum((g.server, g.device) in idle for gpus in found.values() for g in gpus),
        "legend": [_segment(holder, shares[holder], colors) for holder in holders],
        "servers": [_server(board, server, wanted, colors, idle) for server in servers]
        + [
            {"name": name, "note": "missing", "down": True, "gpus": []}
            | {"why": "In the roster, but never read"}
            for name in absent
        ],
    }
    st.components.v2.component("clusteruse_board", js=SCRIPT, css=STYLE)(
        key="graph_board", data=data
    )
    _details(board, [(server, gpu) for server in servers for gpu in found[server.name]])


def _tiles(dataset: Dataset, board: Board, missing: int) -> None:
    gpus, idleness = board.gpus, held_but_idle(dataset)
    down = [server for server in board.servers if not server.is_reporting]
    live = [gpu for server in board.servers if server.is_reporting for gpu in server.gpus]
    held = [gpu for gpu in live if gpu.is_held and not gpu.fault]
    users = {user for gpu in held for user in gpu.users}
    unjudged = idleness.unknown and idleness.unknown >= len(held)
    shown = {
        "Free" if board.age() is None else "Free when last read": (
            f"{sum(gpu.is_free for gpu in gpus):,}",
            f"of {count(len(gpus), 'GPU')}",
        ),
        "In use": (f"{len(held):,}", f"by {count(len(users), 'user')}" if users else None),
        "Held but idle": (
            ":small[unknown]" if unjudged and not idleness.idle else f"{len(idleness.idle):,}",
            f"{idleness.unknown:,} cannot be judged" if idleness.unknown else None,
        ),
        "Not reporting": (
            f"{len(down) + missing:,}",
            f"of {count(len(board.servers) + missing, 'server')}",
        ),
    }
    if failed := sum(bool(gpu.fault) for gpu in live):
        servers = len(down) + missing
        rest = f"and {count(servers, 'whole server')}" if servers else f"of {len(gpus):,}"
        shown["Not reporting"] = count(failed, "GPU"), rest
    tiles([Tile(label, *said) for label, said in shown.items()])


def _free_by_model(board: Board) -> str:
    models = list(board.free_by_model.items())
    if [model for model, _ in models] in ([], [None]):
        return ""
    said = [
        f"{plain(model or 'Unknown model')} **{free:,}**\u00a0of\u00a0{every:,}"
        for model, (free, every) in models[:_MOST_MODELS]
    ]
    more = [count(len(models) - _MOST_MODELS, "more model")] if models[_MOST_MODELS:] else []
    return "Free: " + " · ".join(said + more)


def _has(text: str, words: list[str]) -> bool:
    return all(word in text.casefold() for word in words)


def _matches(gpu: Gpu, words: list[str], idle: _Idle) -> bool:
    if FREE.casefold() in words and not gpu.is_free:
        return False
    texts = [gpu.server or "", gpu.name or "", *gpu.shares]
    return _has(" ".join(texts + ["idle"] * ((gpu.server, gpu.device) in idle)), words)


def _segment(holder: str, share: float, colors: dict[str, str]) -> dict[str, Any]:
    if holder in NOBODY:
        return {"label": holder, "share": share, "kind": "free" if holder == FREE else "unknown"}
    short = {"short": "in use"} if holder == UNKNOWN_USER else {}
    return {"label": holder, "share": share, "color": colors[holder], **short}


def _server(
    board: Board, server: Server, words: list[str], colors: dict[str, str], idle: _Idle
) -> dict[str, Any]:
    note, why = f"{server.free} free" if server.free else "", ""
    if not server.is_reporting:
        note = "fault" if server.fault else "stale"
        read = _last_read(board, server.time)
        why = f"{read}. Fault: {server.fault}" if server.fault else read
    gpus = [
        {
            "device": f"GPU {gpu.device}" if (gpu.device or "").isdigit() else gpu.device or "GPU",
            "segments": [_segment(holder, share, colors) for holder, share in gpu.shares.items()],
            "facts": _facts(gpu),
            "fault": gpu.fault and f"{_last_read(board, gpu.time)}. Fault: {gpu.fault}",
            "dim": not _matches(gpu, words, idle),
            "idle": idle.get((gpu.server, gpu.device)),
        }
        for gpu in server.gpus
    ]
    return {"name": server.name or NO_NAME, "note": note, "down": bool(why), "why": why} | {
        "gpus": gpus
    }


def _last_read(board: Board, time: datetime) -> str:
    return f"Last read {board.clock.wall(time):%Y-%m-%d %H:%M}"


def _facts(gpu: Gpu) -> list[tuple[str, str]]:
    def shown(value: float | None, unit: str) -> str:
        return "unknown" if value is None else f"{value:,.0f}{unit}"

    memory = shown(gpu.mem_used_mib, " MiB")
    if gpu.mem_total_mib is not None:
        memory = f"{shown(gpu.mem_used_mib, '')} of {shown(gpu.mem_total_mib, ' MiB')}"
    return [
        ("Model", (gpu.name or "unknown") + " (MIG)" * gpu.mig),
        ("Load", shown(gpu.util_pct, "%")),
        ("Memory", memory),
        ("Power", shown(gpu.power_w, " W")),
        ("Temperature", shown(gpu.temp_c, " °C")),
    ]


def _details(board: Board, gpus: list[tuple[Server, Gpu]]) -> None:
    label = f"Details ({count(len(gpus), 'GPU')})"
    with expander(label, "graph_gpu_details", opened=True) as is_open:
        if not is_open:
            return
        rows = [
            vars(gpu)
            | {"users": ", ".join(gpu.users or gpu.shares)}
            | {"read": f"{board.clock.wall(gpu.time if gpu.fault else server.time):%Y-%m-%d %H:%M}"}
            for server, gpu in gpus
        ]
        texts = dict.fromkeys(("server", "device", "users", "name", "read"), pl.String)
        table = pl.DataFrame(rows, schema=texts | dict.fromkeys(MEASURES, pl.Float64))
        columns = {
            "server": "Server",
            "device": "GPU",
            "users": "Users",
            "name": "Model",
            "util_pct": percent("Load"),
            "mem_used_mib": number("Memory used, MiB"),
            "mem_total_mib": number("Memory, MiB"),
            "power_w": number("Power, W"),
            "temp_c": number("°C"),
            "read": "Read at",
        }
        table = table.select(*columns)
        known = [column.name for column in table if column.count() or table.is_empty()]
        st.dataframe(table[known], hide_index=True, column_config=columns, placeholder="?")
        download("Download GPUs", "csv", "clusteruse-gpus", lambda: table)
