"""The board: who holds each GPU, by the newest reading of each server."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.memo import Built
from clusteruse.windows import Clock
from logparse.gpus.numbering import REMOVED_AFTER
from logparse.gpus.records import MEASURES, USER_SEPARATOR
from logparse.kinds import GPUS

FREE = "FREE"
UNKNOWN_USER = "in use, user unknown"
UNKNOWN = "state unknown"
STALE = "not reporting"  # failed, gone, or unused when last read too long ago to call it free
NOBODY = (FREE, UNKNOWN, STALE)
NO_NAME = "Unnamed"
MISSING = "no longer listed"
_ONE_READING = timedelta(seconds=5)  # nvidia-smi stamps each GPU as it comes to it
_WHEN = pl.coalesce("poll", "time")


class Column(NamedTuple):
    """A column of the tables of GPUs, on the page and in the command."""

    heading: str
    narrow: str  # the heading in a terminal
    unit: str = ""  # of a reading, which is shown as a whole number


COLUMNS = {
    "server": Column("Server", "server"),
    "device": Column("GPU", "GPU"),
    "name": Column("Model", "model"),
    "users": Column("Users", "users"),
    "util_pct": Column("Load", "load %", "%"),
    "mem_used_mib": Column("Memory used, MiB", "used MiB", " MiB"),
    "mem_total_mib": Column("Memory, MiB", "of MiB", " MiB"),
    "power_w": Column("Power, W", "W", " W"),
    "temp_c": Column("°C", "°C", " °C"),
}


def names(users: str | None) -> list[str]:
    return users.split(USER_SEPARATOR) if users else []


def portions(users: str | None, in_use: bool | None) -> dict[str, float]:
    """One GPU's shares, which sum to 1. A name listed twice gets two portions."""
    if not (listed := names(users)):
        return {UNKNOWN if in_use is None else UNKNOWN_USER if in_use else FREE: 1.0}
    counted = Counter(f"{name} (user)" if name in NOBODY else name for name in listed)
    return {name: times / len(listed) for name, times in counted.items()}


def cached(build: Callable[[Dataset], Built]) -> Callable[[Dataset], Built]:
    """Build once for each table of GPU readings. The result must not refer to the dataset."""
    return lambda dataset: dataset.memos.get(GPUS, dataset.memo)(build, lambda: build(dataset))


@dataclass(frozen=True)
class Gpu:
    server: str | None
    device: str | None
    name: str | None
    users: list[str]
    shares: dict[str, float]
    mig: bool
    util_pct: float | None
    mem_used_mib: float | None
    mem_total_mib: float | None
    power_w: float | None
    temp_c: float | None
    time: datetime  # of its last row
    fault: str | None  # why this GPU has no reading, whatever its server's state

    @property
    def is_free(self) -> bool:
        return FREE in self.shares

    @property
    def key(self) -> tuple[str | None, str | None]:
        return self.server, self.device

    @property
    def is_held(self) -> bool:
        return not self.shares.keys() & NOBODY


@dataclass(frozen=True)
class Server:
    name: str | None  # None in a history table that names no servers
    time: datetime  # when it last gave GPUs; if it never has, when it last failed to
    stale: bool  # too far behind the other servers
    fault: str | None  # why its newest reading has no GPUs
    gpus: list[Gpu]  # as last read

    @property
    def is_reporting(self) -> bool:
        """Whether it was reporting at the board's time. `Board.age` says if that is now."""
        return not self.stale and self.fault is None

    @property
    def free(self) -> int:
        return sum(gpu.is_free for gpu in self.gpus)

    @property
    def util_pct(self) -> float | None:
        """The mean load of the GPUs that tell theirs."""
        known = [gpu.util_pct for gpu in self.gpus if gpu.util_pct is not None]
        return sum(known) / len(known) if known else None


@dataclass(frozen=True)
class Board:
    servers: list[Server]  # never empty
    newest: datetime  # the time that stale servers are behind
    clock: Clock
    limit: timedelta

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for server in self.servers for gpu in server.gpus]

    @property
    def free(self) -> int:
        return sum(server.free for server in self.servers)

    @property
    def stale_servers(self) -> int:
        return sum(server.stale for server in self.servers)

    @property
    def last_updated(self) -> datetime:
        """The oldest of the servers' times, so that a single stale one shows."""
        return min(server.time for server in self.servers)

    @property
    def shares(self) -> dict[str, float]:
        return shares_of(self.gpus)

    @property
    def free_by_model(self) -> dict[str | None, tuple[int, int]]:
        """The free GPUs and all GPUs of each model, the model with most free first."""
        every = Counter(gpu.name for gpu in self.gpus)
        free = Counter(gpu.name for gpu in self.gpus if gpu.is_free)
        ranked = sorted(every, key=lambda model: (-free[model], model or ""))
        return {model: (free[model], every[model]) for model in ranked}

    def minute(self, instant: datetime) -> str:
        return words.minute(self.clock.wall(instant))

    def age(self) -> timedelta | None:
        """How old the whole board is, if no server has been read lately."""
        age = self.clock.now() - self.newest
        return age if abs(age) > self.limit else None

    def outdated(self) -> str | None:
        """A warning that the whole board is old, or None."""
        if (age := self.age()) is None:
            return None
        how = "old" if age > timedelta() else "in the future"
        warning = (
            f"The newest GPU reading, from {self.minute(self.newest)}, is "
            f"{words.format_roughly(age)} {how}. What was free then may not be now."
        )
        if self.clock.zone is None and abs(age).days < 1:
            warning += " If the logs keep another clock than this host, set timezone."
        return warning


def shares_of(gpus: Iterable[Gpu]) -> dict[str, float]:
    """Each holder's share of these GPUs, largest first. They sum to the number of GPUs."""
    parts = defaultdict(list)
    for gpu in gpus:
        for holder, share in gpu.shares.items():
            parts[holder].append(share)
    sums = {holder: math.fsum(shares) for holder, shares in parts.items()}
    return dict(sorted(sums.items(), key=lambda item: (-item[1], item[0])))


@cached
def board(dataset: Dataset) -> Board | None:
    """The board, or None where there are no GPU readings."""
    if dataset.gpus is None or dataset.gpus.rows.is_empty():
        return None
    clock = Clock(dataset.gpus.zone)
    limit = timedelta(minutes=dataset.settings.gpus.stale_minutes)
    last = _last_rows(dataset.gpus.rows)
    by_server = defaultdict(list)
    for row in last:
        by_server[row["server"]].append(row)
    if len(by_server) > 1:
        by_server.pop(None, None)  # a history of the same GPUs, without their names
    newest = _newest(
        [max(row["time"] for row in rows) for rows in by_server.values()], clock, limit
    )
    uneven = [name for name, rows in by_server.items() if len({r["when"] for r in rows}) > 1]
    polls = _recent_polls(dataset.gpus.rows, uneven)
    servers = [_server(n, rows, newest - limit, polls.get(n)) for n, rows in by_server.items()]
    return Board(servers, newest, clock, limit)


def _last_rows(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Each GPU's last row and each server's last fault, with `count`, the number of its rows."""
    poll, device = pl.col("poll"), pl.col("device")
    lazy = rows.lazy().with_row_index("row")
    unlabelled = []
    if (newest_poll := rows["poll"].max()) is not None:
        # A server that a history's newest poll leaves out has been taken off that board.
        servers = rows.filter(poll == newest_poll)["server"].implode()
        lazy = lazy.filter(poll.is_null() | (poll == newest_poll) | pl.col("server").is_in(servers))
        unlabelled = [lazy.filter(poll == newest_poll, device.is_null()).select("row", count=1)]
        lazy = lazy.filter(poll.is_null() | device.is_not_null())
    each = lazy.group_by("server", "device").agg(pl.col("row").max(), count=pl.len())
    places = pl.concat([each.select("row", "count"), *unlabelled], how="vertical_relaxed")
    picked = places.collect(engine="streaming")
    # By way of text, so that a Float32's 26.78 does not become 26.780000686.
    last = rows[picked["row"]].with_columns(
        pl.col(MEASURES).cast(pl.String).cast(pl.Float64),
        time=pl.coalesce("time", "poll"),
        when=_WHEN,
        count=picked["count"],
        row=picked["row"],
    )
    if last["file"].n_unique() == 1 and (last["count"] == 1).all():
        return last.sort("line", "row").to_dicts()
    if newest_poll is not None:  # a board beside its history, which lists GPUs in the same order
        listed = rows.filter(poll == newest_poll).select("server", "device", listed="line")
        listed = listed.unique(["server", "device"]).drop_nulls()
        last = last.join(listed, on=["server", "device"], how="left")
        if last["listed"].count() or (last["count"] == 1).all():
            return last.sort("listed", "file", "line", "row", nulls_last=True).to_dicts()
    return sorted(last.to_dicts(), key=lambda r: (_natural(r["server"]), _natural(r["device"])))


def _natural(text: str | None) -> list[tuple[int, str]]:
    """A sort key by which g2 comes before g10."""
    parts = re.split(r"([0-9]+)", text or "")
    return [(len(part) * (n % 2), part) for n, part in enumerate(parts)]


def _newest(times: list[datetime], clock: Clock, limit: timedelta) -> datetime:
    """The newest time, passing over a server whose clock runs ahead of the present."""
    now = clock.now()
    return max([time for time in times if abs(time - now) <= limit] or times)


class _Polls(NamedTuple):
    """What one server's recent polls show."""

    most_gpus: int  # in any one of them
    previous: datetime | None  # when the GPU that was read last had been read before


def _recent_polls(rows: pl.DataFrame, servers: list[str | None]) -> dict[str | None, _Polls]:
    if not (named := [name for name in servers if name is not None]):
        return {}
    when, device = pl.col("when"), pl.col("device")
    recent = (
        rows.lazy()
        .filter(pl.col("server").is_in(named), device.is_not_null())
        .select("server", "device", when=_WHEN)
        .filter(when >= when.max().over("server") - REMOVED_AFTER)
        .with_columns(poll=(when.diff() > _ONE_READING).fill_null(False).cum_sum().over("server"))
        .with_columns(gpus=device.n_unique().over("server", "poll"))
        .group_by("server")
        .agg(pl.col("gpus").max(), when.filter(device == device.last()).shift().last())
        .collect()
    )
    return {server: _Polls(*polls) for server, *polls in recent.iter_rows()}


def _server(
    name: str | None, rows: list[dict[str, Any]], oldest: datetime, polls: _Polls | None
) -> Server:
    faults = [row for row in rows if row["fault"] is not None and row["device"] is None]
    known = [row for row in rows if row["device"] is not None]
    known = known or [row for row in rows if row["fault"] is None]
    newest = max(known or faults, key=lambda row: row["time"])
    most = max((row["count"] for row in known), default=0)
    last_poll = max((row["poll"] for row in known if row["poll"]), default=None)

    def is_current(row: dict[str, Any]) -> bool:
        if row["poll"] and (row["poll"] < last_poll or newest["poll"]):
            return bool(row["poll"] == last_poll)
        if row["count"] == most == 1 and row["file"] == newest["file"]:
            return True  # in a board's file, rows may differ in time
        lapped = polls and polls.previous and row["when"] <= polls.previous
        return row is newest or (newest["time"] - row["time"] <= _ONE_READING and not lapped)

    read = [row for row in known if is_current(row)]
    # A GPU that was replaced, or that another source calls otherwise, leaves no place empty.
    empty = max(polls.most_gpus - len(read), 0) if polls else 0
    absent = sorted((row for row in known if not is_current(row)), key=lambda row: row["when"])
    missing = absent[::-1][:empty]
    fault = next((row["fault"] for row in faults if row["time"] >= newest["time"]), None)
    time = min((row["time"] for row in read), default=newest["time"])
    stale = time < oldest
    gpus = [_gpu(row, not stale and not fault) for row in read]
    blank = dict.fromkeys(("users", "in_use", *MEASURES))
    gpus += [_gpu(row | blank | {"fault": row["fault"] or MISSING}, False) for row in missing]
    if any(gpu.fault for gpu in gpus):
        gpus.sort(key=lambda gpu: _natural(gpu.device))
    return Server(name, time, stale, fault, gpus)


def _gpu(row: dict[str, Any], reporting: bool) -> Gpu:
    shares = portions(row["users"], row["in_use"])
    silent = (FREE in shares and not reporting) or (row["fault"] and not row["users"])
    return Gpu(
        *(row["server"], row["device"], row["name"], names(row["users"])),
        shares={STALE: 1.0} if silent else shares,
        mig=bool(row["mig"]),
        **{key: row[key] for key in (*MEASURES, "time", "fault")},
    )
