"""Some years in the life of a cluster, job by job."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clusteruse.demo.machine import MEGABYTES_A_CORE, STANDARD, Pool, build_pools
from clusteruse.demo.people import ACCOUNTS, draw_users
from clusteruse.demo.scheduler import schedule
from clusteruse.demo.units import DAY, HOUR, MINUTE, Integers
from clusteruse.demo.workload import draw_jobs

STEP = 5 * MINUTE
_LARGE_FROM = 16  # nodes


@dataclass(frozen=True)
class History:
    pools: list[Pool]
    jobs: pl.DataFrame  # a time that had not come by `end` is null
    sample_times: Integers
    end: int


def simulate(now: int, days: int = 1170, seed: int = 7) -> History:
    rng = np.random.default_rng(seed)
    end = now - now % STEP
    first = end - days * DAY
    pools, users = build_pools(first, end, rng), draw_users(rng)
    jobs = pl.concat(
        _sized(pool, schedule(pool, draw_jobs(pool, users, first, end, rng))) for pool in pools
    )
    return History(pools, _named(_as_of(end, jobs)), _sample_times(first, end, rng), end)


def _sized(pool: Pool, jobs: pl.DataFrame) -> pl.DataFrame:
    kind, slots = pool.kind, pl.col("slots")
    filled = pl.col("filled") if kind is STANDARD else 1
    cores = (slots * kind.cores_a_slot * filled).cast(int)
    is_large = (slots >= _LARGE_FROM) & (kind is STANDARD)
    return jobs.with_columns(
        queue=pl.when(is_large).then(pl.lit("large")).otherwise("pool"),
        nodes=-(-slots // kind.slots_a_node),
        cores=cores,
        gpus=slots * kind.gpus_a_slot,
        megabytes=(cores * MEGABYTES_A_CORE * pl.col("memory_asked")).cast(int),
    )


def _as_of(end: int, jobs: pl.DataFrame) -> pl.DataFrame:
    """Forget what the simulation knows of the future."""
    return (
        jobs.filter(pl.col("submit") <= end)
        .with_columns(
            pl.when(pl.col(time) <= end).then(time) for time in ("eligible", "start", "end")
        )
        .with_columns(
            state=pl.when(pl.col("end").is_not_null())
            .then("state")
            .when(pl.col("start").is_not_null())
            .then(pl.lit("RUNNING"))
            .otherwise(pl.lit("PENDING"))
        )
    )


def _named(jobs: pl.DataFrame) -> pl.DataFrame:
    number = 100_000 + (pl.col("task") == 1).cum_sum()
    topics = {f"{a}{n}": name for a, names in ACCOUNTS.items() for n, name in enumerate(names)}
    return jobs.sort("submit", maintain_order=True).with_columns(
        id=pl.concat_str(
            number, pl.when(pl.col("tasks") > 1).then("task"), separator="_", ignore_nulls=True
        ),
        name=pl.concat_str("account", "topic").replace_strict(topics),
    )


def _sample_times(first: int, end: int, rng: np.random.Generator) -> Integers:
    """Every five minutes, but for the times when the collector was broken."""
    times = np.arange(first, end + 1, STEP)
    logged = np.ones(len(times), dtype=bool)
    for start in rng.integers(first, end - 20 * DAY, (end - first) // (180 * DAY)):
        logged &= (times < start) | (times > start + rng.integers(2 * HOUR, 5 * DAY))
    return times[logged]
