"""The snapshot logs, counted from the simulated jobs."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from clusteruse.demo.machine import CORES_A_NODE, Pool
from clusteruse.demo.simulation import History
from clusteruse.demo.text import stamp
from clusteruse.demo.units import NEVER, Integers
from clusteruse.demo.waiting import barred_by_maintenance, sum_between

_EXITING = 60  # seconds for which an ended job is still listed
_PACKING = 0.9  # how full a shared node in use is


def write_snapshots(history: History, folder: Path) -> None:
    """One file a month."""
    samples = _samples(history)
    pairs = {key: _pairs(key, samples[key]) for key in samples.columns[1:]}
    lines = samples.select(
        month=pl.from_epoch("time").dt.truncate("1mo"),
        time=stamp(pl.col("time"), " ").str.head(-len(":00")),
        **pairs,
    )
    for (month,), part in lines.partition_by("month", as_dict=True, include_key=False).items():
        file = folder / f"synthetic-{month:%Y-%m}.log"
        part.write_csv(file, include_header=False, quote_style="never")


def _pairs(key: str, counts: pl.Series) -> pl.Series:
    """Each is formatted once, however often it occurs."""
    every = pl.int_range(int(counts.to_numpy().max()) + 1)
    return pl.select(pl.format(f" {key}={{}}", every)).to_series().gather(counts)


def _samples(history: History) -> pl.DataFrame:
    times = history.sample_times
    pools = [
        _counts(pool, history.jobs.filter(pool=pool.kind.name), times) for pool in history.pools
    ]
    counts = {key: sum(pool[key] for pool in pools) for key in pools[0]}
    nodes_up = pl.col("nodes_total") - pl.col("nodes_offline")
    power = 8 + 0.14 * nodes_up + 0.0075 * pl.col("cpu_used") + 0.35 * pl.col("gpu_used")
    return pl.DataFrame({"time": times, **counts}).with_columns(power_kw=power.round().cast(int))


def _counts(pool: Pool, jobs: pl.DataFrame, times: Integers) -> dict[str, Integers]:
    submit, eligible, start, end, slots, cores = (
        jobs[name].fill_null(NEVER).to_numpy()
        for name in ("submit", "eligible", "start", "end", "slots", "cores")
    )

    between = partial(sum_between, times)
    leaves = np.minimum(start, end)
    barred = barred_by_maintenance(pool, jobs)
    kind, used = pool.kind, between(start, end, slots)
    nodes, nodes_up = pool.nodes_at(times)
    slots_a_busy_node = max(kind.slots_a_node * _PACKING, 1)
    return {
        "jobs_running": between(start, end),
        "jobs_queued": between(eligible, leaves),
        "jobs_held": between(submit, eligible),
        "jobs_exiting": between(np.maximum(start, end), end + _EXITING),
        "nodes_running": np.minimum(np.ceil(used / slots_a_busy_node).astype(np.int64), nodes_up),
        "nodes_offline": nodes - nodes_up,
        "nodes_total": nodes,
        "cpu_used": between(start, end, cores),
        "cpu_total": nodes * CORES_A_NODE,
        "cpu_offline": (nodes - nodes_up) * CORES_A_NODE,
        "cpu_queued": between(eligible, leaves, cores) - between(*barred, cores),
        "gpu_used": used * kind.gpus_a_slot,
        "gpu_total": nodes * kind.slots_a_node * kind.gpus_a_slot,
    }
