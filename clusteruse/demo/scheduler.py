"""Decides when each job of a pool runs.

Jobs start in order of arrival. Smaller ones may pass one that does not fit, until it has waited
long enough to have slots saved up for it. None starts if its time limit reaches into maintenance.
"""

from heapq import heappop, heappush

import polars as pl

from clusteruse.demo.machine import Pool
from clusteruse.demo.units import HOUR, NEVER

_PASSED_FOR = 3 * HOUR


def schedule(pool: Pool, jobs: pl.DataFrame) -> pl.DataFrame:
    """The jobs that were submitted, with `start`, `end` and their last `state`."""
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
    """A job is its row number. Plain lists, because the loop turns several times for each job."""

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
        """Until no job is left."""
        slots_up = self.pool.nodes_up * self.pool.kind.slots_a_node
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
        """Nodes that fail were as busy as the rest, and their jobs die."""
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
            elif not free or now - self.noticed[job] > _PASSED_FOR:
                break
        self.free = free
        for job in leaving:
            self.queue.remove(job)
            self.queued -= slots[job]
