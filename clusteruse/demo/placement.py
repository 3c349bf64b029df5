"""Which job has which GPU at each poll. The simulated scheduler only counts them."""

import numpy as np
import polars as pl

from clusteruse.demo.machine import GPU, Pool
from clusteruse.demo.outages import node_names, nodes_down
from clusteruse.demo.units import NEVER, Integers

FREE, DOWN = -1, -2


def place(pool: Pool, jobs: pl.DataFrame, times: Integers) -> Integers:
    """A row for each time and a column for each GPU: a row number of `jobs`, FREE or DOWN."""
    names, changes = node_names(pool), np.searchsorted(pool.changes, times, side="right") - 1
    down = list(nodes_down(pool))
    states = [[DOWN if name in down[at] else FREE for name in names] for at in np.unique(changes)]
    holders = np.repeat(states, GPU.slots_a_node, 1)[np.unique(changes, return_inverse=True)[1]]
    firsts, lasts = (
        np.searchsorted(times, jobs[edge].fill_null(NEVER).to_numpy()).tolist()
        for edge in ("start", "end")
    )
    for job, (first, last, gpus) in enumerate(zip(firsts, lasts, jobs["gpus"], strict=True)):
        if first < last:
            _take(holders[first:last], job, gpus)
    return holders


def _take(holders: Integers, job: int, gpus: int) -> None:
    """The first GPUs that stay free longest. A job that outlives its node moves to another."""
    free = holders == FREE
    lasting = np.where(free.all(axis=0), len(holders), free.argmin(axis=0))
    chosen = np.argsort(-lasting, kind="stable")[:gpus]
    for gpu in chosen:
        holders[: lasting[gpu], gpu] = job
    for gpu in chosen:
        if 0 < lasting[gpu] < len(holders):
            _take(holders[lasting[gpu] :], job, 1)
