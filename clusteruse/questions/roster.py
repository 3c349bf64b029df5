"""The roster beside what its hosts report."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import Board, Server
from clusteruse.roster import Roster, roster_for

REPORTING, MISSING, AMBIGUOUS, STALE = "reporting", "missing", "ambiguous", "stale"
_MODELS = pl.Schema(
    {
        **dict.fromkeys(("name", "label", "host", "state"), pl.String()),
        **dict.fromkeys(("max_concurrent", "context", "gpus", "free"), pl.Int64()),
        "tiers": pl.List(pl.String),
        **dict.fromkeys(("util_pct", "mem_pct"), pl.Float64()),
    }
)


@dataclass(frozen=True)
class Absence:
    host: str
    last_seen: datetime | None  # on the wall clock; None if it has never given GPUs
    fault: str | None


def roster_of(dataset: Dataset) -> Roster | None:
    """It holds addresses and notes, so it is for staff."""
    return None if dataset.viewer else roster_for(dataset.origin)


def missing_hosts(roster: Roster, board: Board | None) -> list[str]:
    """The hosts under `hosts` or in a `gpu_url` that are absent, stale or failing, in order."""
    return [absence.host for absence in absences(roster, board)]


def absences(roster: Roster, board: Board | None) -> list[Absence]:
    absent = []
    for host in _expected(roster):
        servers = _servers(host, board)
        if not board or not servers:
            absent.append(Absence(host, None, None))
        elif not any(server.is_reporting for server in servers):
            last = max(servers, key=lambda server: server.time)
            absent.append(
                Absence(host, board.clock.wall(last.time) if last.gpus else None, last.fault)
            )
    return absent


def refusal(roster: Roster | None) -> str | None:
    """For wherever the roster is used, other than where it is shown."""
    if roster is None or roster.fault is None:
        return None
    effect = "the last good one is in use" if roster.is_loaded else "missing hosts go unnoticed"
    return f"The roster was refused, so {effect}. {roster.fault}."


def model_table(roster: Roster, board: Board | None, tier: str | None = None) -> pl.DataFrame:
    """A row for each model. The figures are its whole host's, and null unless that reports."""
    rows = []
    for name, model in roster.models.items():
        if tier is not None and tier not in model.tiers:
            continue
        row: dict[str, object] = {**vars(model), "name": name, "tiers": list(model.tiers)}
        if model.host:
            live = [s for s in _servers(_named(roster, model.host), board) if s.is_reporting]
            if len(live) != 1:
                row["state"] = AMBIGUOUS if live else MISSING
            else:
                row |= {"state": STALE} if board and board.age() else _load(live[0])
        rows.append({column: row.get(column) for column in _MODELS})
    return pl.DataFrame(rows, _MODELS)


def _load(server: Server) -> dict[str, object]:
    memory = [
        (gpu.mem_used_mib, gpu.mem_total_mib)
        for gpu in server.gpus
        if gpu.mem_used_mib is not None and gpu.mem_total_mib
    ]
    used, total = sum(part for part, _ in memory), sum(whole for _, whole in memory)
    return {
        "state": REPORTING,
        "gpus": len(server.gpus),
        "free": server.free,
        "util_pct": server.util_pct,
        "mem_pct": 100 * used / total if total else None,
    }


def _expected(roster: Roster) -> list[str]:
    hosts = list(roster.hosts)
    for model in roster.models.values():
        if model.host:
            host = _named(roster, model.host)
            if not any(_is_same(host, known) for known in hosts):
                hosts.append(host)
    return hosts


def _named(roster: Roster, host: str) -> str:
    """The name for an address: g1, with `hosts: {g1: 192.0.2.7}` or `{g1: {ip: 192.0.2.7}}`."""
    if not _is_address(host):
        return host
    names = [
        name
        for name, given in roster.hosts.items()
        if host in (given.values() if isinstance(given, dict) else [given])
    ]
    return names[0] if len(names) == 1 else host


def _servers(host: str, board: Board | None) -> list[Server]:
    """The reporting server of exactly that name, else all servers that may be meant."""
    named = [s for s in board.servers if s.name and _is_same(host, s.name)] if board else []
    return [s for s in named if s.is_reporting and _plain(s.name or "") == _plain(host)] or named


def _is_same(one: str, other: str) -> bool:
    """Whether two names are one host's: g1 is g1.example.org, but 10 is not 10.0.0.1."""
    short, long = sorted((_plain(one), _plain(other)), key=len)
    return short == long or (long.startswith(f"{short}.") and not _is_address(long))


def _plain(host: str) -> str:
    return host.lower().rstrip(".")


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdecimal()
