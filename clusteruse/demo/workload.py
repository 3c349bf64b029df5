"""The jobs that users would like to run in a pool."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clusteruse.demo.demand import demand
from clusteruse.demo.machine import Pool
from clusteruse.demo.units import DAY, HOUR, MINUTE, NEVER, Integers, Values


@dataclass(frozen=True)
class _Usual:
    slots: float  # medians
    hours: float
    most_slots: int
    most_tasks: int  # of an array


_USUAL = {
    "standard": _Usual(slots=2.6, hours=5, most_slots=48, most_tasks=12),
    "shared": _Usual(slots=8, hours=4.5, most_slots=32, most_tasks=24),
    "gpu": _Usual(slots=1.4, hours=6, most_slots=8, most_tasks=8),
}
_SIZES = np.array([1, 2, 4, 8, 16, 32, 48])
_LIMITS = (np.array([0.5, 1, 2, 4, 6, 8, 12, 18, 24, 36, 48, 72]) * HOUR).astype(np.int64)
_EAGERNESS = 1.6  # work thought of, over work wanted; the rest is put off when the pool is busy
_CAMPAIGN = 12 * DAY
_STRETCH = 4
_TRIALS = 2000


def draw_jobs(
    pool: Pool, users: pl.DataFrame, first: int, end: int, rng: np.random.Generator
) -> pl.DataFrame:
    """In order of `noticed`, to a day past the end. The tasks of an array share their `batch`."""
    hours = np.arange(first, end + DAY, HOUR)
    slots_wanted = demand(pool, hours, end, rng) * pool.nodes_at(hours)[0] * pool.kind.slots_a_node
    # Jobs were fewer and longer in earlier years, which also keeps the demo quick to make.
    stretch = np.interp(hours, [end - 110 * DAY, end - 35 * DAY], [_STRETCH, 1])

    def batches_at(times: Integers) -> pl.DataFrame:
        batches = _batches(pool, users, times, np.interp(times, hours, stretch), rng)
        return _tasks(batches.with_columns(wanted=np.interp(times, hours, slots_wanted)), rng)

    # The slot-seconds in a batch are found by trial.
    trials = [batches_at(np.full(_TRIALS, time)) for time in (first, end)]
    means = [float((trial["slots"] * trial["seconds"]).sum()) / _TRIALS for trial in trials]
    work = np.interp(stretch, [1, _STRETCH], means[::-1])
    times = np.repeat(hours, rng.poisson(_EAGERNESS * slots_wanted * HOUR / work))
    return batches_at(np.sort(times + rng.integers(0, HOUR, len(times))))


def _batches(
    pool: Pool, users: pl.DataFrame, times: Integers, stretch: Values, rng: np.random.Generator
) -> pl.DataFrame:
    """What is typed in one go: a job, or an array of like jobs."""
    usual, count = _USUAL[pool.kind.name], len(times)
    who = _who(users.filter(pool=pool.kind.name), times, rng)
    size = usual.slots * who["size"].to_numpy() * rng.lognormal(0, 0.95, count)
    slots = _SIZES[np.searchsorted(np.sqrt(_SIZES[1:] * _SIZES[:-1]), size)]
    slots = np.minimum(slots, usual.most_slots)
    length = usual.hours * HOUR * stretch * who["length"].to_numpy() * rng.lognormal(0, 0.7, count)
    length = np.minimum(length, 0.7 * _LIMITS[-1])
    limit = np.searchsorted(_LIMITS[:-1], length * who["caution"].to_numpy())
    is_array = (rng.random(count) < 0.12) & (slots <= 2 * usual.slots)
    is_held = rng.random(count) < 0.07  # until another job is done, say
    eligible = times - rng.integers(1, 40, count)
    return who.with_columns(
        batch=np.arange(count),
        submit=eligible - is_held * rng.integers(10 * MINUTE, 20 * HOUR, count),
        eligible=eligible,
        noticed=times,  # by the scheduler, on its next round
        slots=slots,
        length=length,
        limit=_LIMITS[limit],
        tasks=np.where(is_array, rng.integers(2, usual.most_tasks + 1, count), 1),
        filled=rng.choice([0.75, 0.875, 1, 1], count),  # of the cores, where nodes come whole
        topic=rng.integers(0, 3, count),
        memory_asked=rng.choice([0.25, 0.5, 1.0], count),
    )


def _who(users: pl.DataFrame, times: Integers, rng: np.random.Generator) -> pl.DataFrame:
    """A user for each time. Each has busy and quiet spells."""
    spell = (times - times.min()) // _CAMPAIGN
    weights = users["activity"].to_numpy() * rng.lognormal(0, 0.6, (spell.max() + 1, len(users)))
    bounds = (weights / weights.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    chosen: Integers = (bounds[spell] < rng.random((len(times), 1))).sum(axis=1)
    return users[chosen]


def _tasks(batches: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each job, with how long it will run and how it will end if no node fails under it."""
    jobs = batches[np.repeat(np.arange(len(batches)), batches["tasks"].to_numpy())]
    count, limit, failing = len(jobs), jobs["limit"].to_numpy(), jobs["failing"].to_numpy()
    luck = rng.random(count)
    fates = {
        "CANCELLED": luck < 0.05,
        "OUT_OF_MEMORY": luck < 0.06,
        "TIMEOUT": luck > 0.985,
        "FAILED": luck < 0.06 + failing,
    }
    needed = jobs["length"].to_numpy() * rng.lognormal(0, 0.25, count)
    cut_short = needed * rng.random(count) ** 3
    seconds = np.select(list(fates.values()), [cut_short, cut_short, limit, cut_short], needed)
    fate = np.select(list(fates.values()), range(len(fates)), len(fates))
    fate[seconds >= limit] = list(fates).index("TIMEOUT")
    patience = np.where(rng.random(count) < 0.1, rng.integers(MINUTE, 3 * HOUR, count), NEVER)
    return jobs.with_columns(
        task=pl.int_range(1, count + 1) - pl.col("batch").search_sorted(pl.col("batch")),
        seconds=np.clip(seconds, 5, limit).astype(np.int64),
        state=pl.Series([*fates, "COMPLETED"]).gather(fate),
        gives_up=pl.col("eligible") + patience,
        cpu_share=(pl.col("cpu_share") * rng.lognormal(0, 0.06, count)).clip(0, 0.995),
        memory_share=(pl.col("memory_share") * rng.lognormal(0, 0.2, count)).clip(0, 0.98),
    )
