"""What the simulated jobs wait for at each sample."""

import numpy as np
import polars as pl

from clusteruse.demo.machine import MAINTENANCE, Pool
from clusteruse.demo.units import NEVER, Integers


def sum_between(
    times: Integers, since: Integers, until: Integers, weights: Integers | None = None
) -> Integers:
    """At each time, the sum over the jobs with since <= time < until."""
    rises, falls = (
        np.bincount(np.searchsorted(times, edge), weights, len(times) + 1)
        for edge in (since, np.maximum(since, until))
    )
    return (rises - falls).cumsum()[:-1].astype(np.int64)


def barred_by_maintenance(pool: Pool, jobs: pl.DataFrame) -> tuple[Integers, Integers]:
    """From and until when each job is queued with a time limit that reaches into maintenance."""
    eligible, leaves = _queued(jobs)
    index = np.searchsorted(pool.maintenance + MAINTENANCE, eligible, side="right")
    begins = np.append(pool.maintenance, NEVER)[index]
    since = np.maximum(eligible, begins - jobs["limit"].to_numpy())
    return since, np.minimum(leaves, begins + MAINTENANCE)


def reasons(pool: Pool, jobs: pl.DataFrame, times: Integers) -> dict[str, Integers]:
    eligible, leaves = _queued(jobs)
    submit, by_owner = jobs["submit"].to_numpy(), jobs["batch"].to_numpy() % 4 == 0
    barred = sum_between(times, *barred_by_maintenance(pool, jobs))
    others = sum_between(times, eligible, leaves) - barred
    foremost = np.minimum(others, 1)
    return {
        "Dependency": sum_between(times, submit[~by_owner], eligible[~by_owner]),
        "JobHeldUser": sum_between(times, submit[by_owner], eligible[by_owner]),
        "Priority": others - foremost,
        "ReservedForMaintenance": barred,
        "Resources": foremost,
    }


def _queued(jobs: pl.DataFrame) -> tuple[Integers, Integers]:
    eligible, start, end = (
        jobs[name].fill_null(NEVER).to_numpy() for name in ("eligible", "start", "end")
    )
    return eligible, np.minimum(start, end)
