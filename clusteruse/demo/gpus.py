"""What `collect --gpus` would have written on the GPU nodes, and on two servers beside them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusteruse.demo import machine
from clusteruse.demo.logs import key_values, minute_stamp
from clusteruse.demo.machine import DAY, GPU, HOUR, MINUTE, NEVER, Integers, Pool
from clusteruse.demo.simulation import History
from logparse.events.hostlist import expand

# More would make the demo slow to start.
_POLL, _DAYS = 10 * MINUTE, 15

FREE, DOWN = -1, -2


class _Model(NamedTuple):
    name: str
    mebibytes: int
    idle_watts: int
    max_watts: int


_OLDER = _Model("NVIDIA A100-SXM4-80GB", 81920, 62, 400)
_NEWER = _Model("NVIDIA H100 80GB HBM3", 81559, 70, 700)
_SMALL = _Model("NVIDIA L40S", 46068, 32, 350)


class _Hold(NamedTuple):
    users: str
    load: float
    memory: float  # as a share


# Under no scheduler. For each GPU: who has held it, and for how long.
_SERVERS: dict[str, list[tuple[_Hold, int]]] = {
    "lab1": [
        (_Hold("user05 user20", 84, 0.8), 3 * DAY),
        (_Hold("user35", 0, 0.45), 2 * DAY + 5 * HOUR),
        (_Hold("user10", 66, 0.3), 9 * HOUR),
        (_Hold("user15", 0, 0.1), 4 * HOUR),
    ],
    "serve1": [(_Hold("models", 58, 0.9), NEVER), (_Hold("models", 31, 0.9), NEVER)],
}


def write_gpus(history: History, folder: Path) -> None:
    """Write the GPU log. A node that is down writes nothing, so one is stale at the end."""
    times = np.arange(history.end - _DAYS * DAY, history.end + 1, _POLL)
    [pool] = (pool for pool in history.pools if pool.kind is GPU)
    jobs = history.jobs.filter(pl.col("gpus") > 0, pl.col("end").fill_null(NEVER) > times[0])
    jobs = jobs.drop_nulls("start").sort("start", maintain_order=True)
    holders, holds = [place(pool, jobs, times)], [_holds(jobs, history.end)]
    gpus = [
        (node, gpu, _OLDER if number < GPU.nodes[1] else _NEWER)
        for number, node in enumerate(machine.node_names(pool))
        for gpu in range(GPU.slots_per_node)
    ]
    for server, held in _SERVERS.items():
        for gpu, (hold, length) in enumerate(held):
            gpus.append((server, gpu, _SMALL))
            holders.append(np.where(times > history.end - length, sum(map(len, holds)), -1))
            holds.append(pl.DataFrame([hold], holds[0].schema, orient="row"))
    nobody = pl.DataFrame([_Hold("", 0, 0)], holds[0].schema, orient="row")  # last, so at FREE
    lines = _lines(times, gpus, np.column_stack(holders), pl.concat([*holds, nobody]))
    lines.write_csv(folder / "synthetic-gpus.txt", include_header=False, quote_style="never")


def _holds(jobs: pl.DataFrame, end: int) -> pl.DataFrame:
    """Each job's user, load and memory. Some idle, among them the oldest small one running."""
    is_small = pl.col("gpus") <= 2
    lingers = is_small & pl.col("end").is_null() & (pl.col("start") < end - 2 * HOUR)
    idles = (lingers & (lingers.cum_sum() == 1)) | (is_small & (pl.col("batch") % 29 == 0))
    return jobs.select(
        users="user",
        load=pl.when(idles).then(0.0).otherwise(100 * pl.col("cpu_share")),
        memory=pl.col("memory_share").clip(0.02),
    )


def _lines(
    times: Integers, gpus: list[tuple[str, int, _Model]], holders: Integers, holds: pl.DataFrame
) -> pl.DataFrame:
    poll, gpu = np.nonzero(holders != DOWN)
    hold, rng = holders[poll, gpu], np.random.default_rng(13)
    size, idle, most = np.array([model[1:] for *_, model in gpus])[gpu].T
    load = np.minimum(holds["load"].to_numpy()[hold] * rng.uniform(0.85, 1.12, len(hold)), 100)
    when = pl.DataFrame({"time": times}).select(minute_stamp(pl.col("time")))
    which = pl.Series([f' host={host}, gpu={n}, name="{model.name}"' for host, n, model in gpus])
    users = pl.col("users")
    who = holds.select(
        pl.format(' users="{}", processes={}', users, users.str.count_matches(r"\w+"))
    )
    measures = {
        "util_pct": load,
        "mem_used_mib": size * holds["memory"].to_numpy()[hold],
        "mem_total_mib": size,
        "power_w": idle + (most - idle) * load * 0.009,
        "temp_c": 31 + 0.42 * load + gpu % 5,
    }
    pairs = {
        key: key_values(key, pl.Series(values.astype(np.int64))) for key, values in measures.items()
    }
    return pl.DataFrame(
        {"time": when.to_series()[poll], "gpu": which[gpu], "who": who.to_series()[hold], **pairs}
    )


def place(pool: Pool, jobs: pl.DataFrame, times: Integers) -> Integers:
    """Assign jobs to GPUs, which the simulated scheduler only counts.

    The result has a row for each time and a column for each GPU. A cell is a row number of `jobs`,
    FREE or DOWN.
    """
    names, changes = (
        machine.node_names(pool),
        np.searchsorted(pool.changes, times, side="right") - 1,
    )
    down = list(machine.nodes_down(pool))
    states = [[DOWN if name in down[at] else FREE for name in names] for at in np.unique(changes)]
    holders = np.repeat(states, GPU.slots_per_node, 1)[np.unique(changes, return_inverse=True)[1]]
    firsts, lasts = (
        np.searchsorted(times, jobs[edge].fill_null(NEVER).to_numpy()).tolist()
        for edge in ("start", "end")
    )
    nodes = np.repeat(names, GPU.slots_per_node)
    for job, (gpus, hosts) in enumerate(jobs["gpus", "hosts"].iter_rows()):
        if firsts[job] < lasts[job]:
            _take(holders[firsts[job] : lasts[job]], job, gpus, np.isin(nodes, expand(hosts)))
    return holders


def _take(holders: Integers, job: int, gpus: int, is_own: NDArray[np.bool_]) -> None:
    """Give a job the GPUs that stay free longest, its own nodes' first. It moves on if it must."""
    free = holders == FREE
    lasting = np.where(free.all(axis=0), len(holders), free.argmin(axis=0))
    chosen = np.lexsort((~is_own, -lasting))[:gpus]
    for gpu in chosen:
        holders[: lasting[gpu], gpu] = job
    for gpu in chosen:
        if 0 < lasting[gpu] < len(holders):
            _take(holders[lasting[gpu] :], job, 1, is_own)
