"""Simulate some years of a cluster, scheduling it job by job."""

from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np
import polars as pl

from clusteruse.demo import machine
from clusteruse.demo.machine import DAY, HOUR, MINUTE, NEVER, STANDARD, Integers, Pool
from clusteruse.demo.placement import with_hosts
from clusteruse.demo.workload import ACCOUNTS, draw_jobs, draw_users

STEP = 5 * MINUTE
_LARGE_FROM = 16  # nodes

_BACKFILL_FOR = 3 * HOUR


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
    pools, users = machine.build_pools(first, end, rng), draw_users(rng)
    jobs = pl.concat(
        _with_resources(pool, schedule(pool, draw_jobs(pool, users, first, end, rng)))
        for pool in pools
    )
    jobs = with_hosts(_with_names(_as_of(end, jobs)), pools, end)
    return History(pools, jobs, _sample_times(first, end, rng), end)


def _with_resources(pool: Pool, jobs: pl.DataFrame) -> pl.DataFrame:
    kind, slots = pool.kind, pl.col("slots")
    filled = pl.col("filled") if kind is STANDARD else 1
    cores = (slots * (machine.CORES_PER_NODE // kind.slots_per_node) * filled).cast(int)
    is_large = (slots >= _LARGE_FROM) & (kind is STANDARD)
    return jobs.with_columns(
        queue=pl.when(is_large).then(pl.lit("large")).otherwise("pool"),
        nodes=-(-slots // kind.slots_per_node),
        cores=cores,
        gpus=slots * kind.gpus_per_slot,
        megabytes=(cores * machine.MEGABYTES_PER_CORE * pl.col("memory_asked")).cast(int),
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


def _with_names(jobs: pl.DataFrame) -> pl.DataFrame:
    number = 100_000 + (pl.col("task") == 1).cum_sum()
    topics = {f"{a}{n}": name for a, names in ACCOUNTS.items() for n, name in enumerate(names)}
    return jobs.sort("submit", maintain_order=True).with_columns(
        id=pl.concat_str(
            number, pl.when(pl.col("tasks") > 1).then("task"), separator="_", ignore_nulls=True
        ),
        name=pl.concat_str("account", "topic").replace_strict(topics),
    )


def _sample_times(first: int, end: int, rng: np.random.Generator) -> Integers:
    """A time every five minutes, except while the collector was broken."""
    times = np.arange(first, end + 1, STEP)
    logged = np.ones(len(times), dtype=bool)
    for start in rng.integers(first, end - 20 * DAY, (end - first) // (180 * DAY)):
        logged &= (times < start) | (times > start + rng.integers(2 * HOUR, 5 * DAY))
    return times[logged]


def schedule(pool: Pool, jobs: pl.DataFrame) -> pl.DataFrame:
    """Schedule a pool's jobs, and return those submitted with `start`, `end` and `state`.

    Jobs start in order of arrival. Smaller ones may pass one that does not fit, until it has waited
    long enough to have slots saved up for it. None starts if its time limit reaches into
    maintenance.
    """
    scheduler = _Scheduler(pool, jobs)
    scheduler.run()
    start, end = pl.col("start"), pl.col("end")
    return (
        jobs.with_columns(
            start=pl.Series(scheduler.start, dtype=pl.Int64),
            end=pl.Series(scheduler.end, dtype=pl.Int64),
        )
        .filter(end.is_not_null())
        .with_columns(
            state=pl.when(start.is_null())
            .then(pl.lit("CANCELLED"))
            .when(end < start + pl.col("seconds"))
            .then(pl.lit("NODE_FAIL"))
            .otherwise("state")
        )
    )


class _Scheduler:
    """The event loop. A job is its row number, in plain lists since the loop is hot."""

    def __init__(self, pool: Pool, jobs: pl.DataFrame) -> None:
        self.pool = pool
        self.noticed: list[int] = jobs["noticed"].to_list()
        self.task: list[int] = jobs["task"].to_list()
        self.slots: list[int] = jobs["slots"].to_list()
        self.seconds: list[int] = jobs["seconds"].to_list()
        self.limit: list[int] = jobs["limit"].to_list()
        self.gives_up: list[int] = jobs["gives_up"].to_list()
        self.wanted: list[float] = jobs["wanted"].to_list()
        self.start: list[int | None] = [None] * len(jobs)
        self.end: list[int | None] = [None] * len(jobs)

        self.queue: list[int] = []
        self.running = [(NEVER, -1)]  # a heap of end and job
        self.up = self.free = self.queued = 0  # in slots
        self.maintenance: list[int] = [NEVER, *pool.maintenance[::-1].tolist()]

    def run(self) -> None:
        """Run until no job is left."""
        slots_up = self.pool.nodes_up * self.pool.kind.slots_per_node
        changes = [
            (NEVER, 0),
            *zip(self.pool.changes[::-1].tolist(), slots_up[::-1].tolist(), strict=True),
        ]
        arrivals, job, submitting = [*self.noticed, NEVER], 0, False
        running, slots = self.running, self.slots
        while (now := min(running[0][0], changes[-1][0], arrivals[job])) < NEVER:
            while running[0][0] == now:
                self.free += slots[heappop(running)[1]]
            if changes[-1][0] == now:
                self._resize(now, changes.pop()[1])
            while arrivals[job] == now:
                if self.task[job] == 1:  # users look at the load before they add to it
                    submitting = self.up - self.free + self.queued < self.wanted[job]
                if submitting:
                    self.queue.append(job)
                    self.queued += slots[job]
                job += 1
            if self.queue and self.free:
                self._start_what_fits(now)

    def _resize(self, now: int, up: int) -> None:
        """Set the slots that are up. Nodes that fail were as busy as the rest; their jobs die."""
        survives = (self.up - self.free) * up // self.up if up < self.up else up
        self.free += up - self.up
        self.up = up
        doomed = sorted(self.running, key=lambda entry: entry[1])[1:]
        while self.up - self.free > survives:
            entry = doomed.pop(len(doomed) // 2)
            self.running.remove(entry)
            self.end[entry[1]] = now
            self.free += self.slots[entry[1]]
        self.running.sort()
        while self.maintenance[-1] <= now:
            self.maintenance.pop()

    def _start_what_fits(self, now: int) -> None:
        time_left = self.maintenance[-1] - now
        slots, limit, free = self.slots, self.limit, self.free
        leaving = []
        for job in self.queue:
            if limit[job] > time_left:
                continue
            if self.gives_up[job] <= now:
                self.end[job] = self.gives_up[job]
                leaving.append(job)
            elif slots[job] <= free:
                self.start[job] = now
                self.end[job] = end = now + self.seconds[job]
                heappush(self.running, (end, job))
                leaving.append(job)
                free -= slots[job]
            elif not free or now - self.noticed[job] > _BACKFILL_FOR:
                break
        self.free = free
        for job in leaving:
            self.queue.remove(job)
            self.queued -= slots[job]
