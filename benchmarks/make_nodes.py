"""Synthetic `sacct -P` output for a cluster of healthy nodes, and maybe one bad one.

Jobs fail for the reasons that could mislead a test of nodes: users differ and have bad days, one
fails everywhere, broken arrays pile onto one node, wide jobs and a debug queue fail more, and now
and then a file system fails everyone. None of that depends on the node.
"""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

START, DAYS, USERS = datetime(2025, 3, 3), 30, 120
BAD_NODE, BAD_FROM_DAY = 1234, 26
_DAY, _DEBUG_NODES = 86_400, 8


def node_name(number: int) -> str:
    return f"n{number:05}"


def write_nodes(
    path: Path, *, nodes: int = 2000, jobs: int = 100_000, seed: int = 0, kills: float = 0
) -> Path:
    """From BAD_FROM_DAY on, BAD_NODE `kills` that share of its jobs within seconds."""
    rng = np.random.default_rng(seed)
    user = (USERS * rng.random(jobs) ** 2).astype(int)
    submit = rng.integers(0, DAYS * _DAY, jobs)
    is_debug = rng.random(jobs) < 0.03
    width = np.where(is_debug, 1, rng.choice([1, 2, 4, 16], jobs, p=[0.82, 0.1, 0.06, 0.02]))
    first = np.where(
        is_debug, rng.integers(0, _DEBUG_NODES, jobs), rng.integers(_DEBUG_NODES, nodes - width + 1)
    )
    habit = rng.lognormal(-2.8, 0.8, USERS)[user]
    chance = habit * rng.lognormal(0, 0.7, (USERS, DAYS))[user, submit // _DAY]
    chance *= np.where(is_debug, 5, np.where(width > 1, 2, 1))
    chance[user == 7] = 1
    # An array is one user's jobs of one moment on one node. A third of them are broken.
    arrays = np.arange(jobs // 10) // 40 * 40
    for column in (user, submit, is_debug, width, first):
        column[: len(arrays)] = column[arrays]
    chance[: len(arrays)] = np.where(arrays % 3 == 0, 1, chance[arrays])
    start = submit + rng.integers(1, 1800, jobs)
    seconds = rng.lognormal(7.5, 1, jobs).astype(int) + 60
    failed = rng.random(jobs) < chance
    is_quick = failed & (rng.random(jobs) < 0.4)
    for hour in rng.integers(0, DAYS * 24, 3):
        is_quick |= start // 3600 == hour
    on_bad_node = (first <= BAD_NODE) & (first + width > BAD_NODE) & (start >= BAD_FROM_DAY * _DAY)
    is_quick |= on_bad_node & (rng.random(jobs) < kills)
    seconds = np.where(is_quick, rng.integers(1, 30, jobs), seconds)

    def stamp(times: np.ndarray) -> pl.Expr:
        return (START + pl.duration(seconds=pl.Series(times))).dt.to_string("%Y-%m-%dT%H:%M:%S")

    low, high = (
        pl.Series(each).cast(pl.String).str.zfill(5) for each in (first, first + width - 1)
    )
    table = pl.select(
        JobID=pl.Series(submit).rank("ordinal"),
        User=pl.format("user{}", pl.Series(user)),
        Partition=pl.Series(np.where(is_debug, "debug", "batch")),
        State=pl.Series(np.where(failed | is_quick, "FAILED", "COMPLETED")),
        Submit=stamp(submit),
        Start=stamp(start),
        End=stamp(start + seconds),
        NCPUS=pl.Series(8 * width),
        NodeList=pl.when(low == high).then("n" + low).otherwise("n[" + low + "-" + high + "]"),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    table.sort("JobID").write_csv(path, separator="|", quote_style="never")
    return path
