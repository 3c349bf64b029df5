"""The simulated users, their demand hour by hour, and the jobs that they would like to run."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clusteruse.demo.machine import DAY, HOUR, MINUTE, NEVER, Integers, Pool, Values

# Each account, and what its jobs are called.
ACCOUNTS = {
    "climate": ("ocean-spinup", "ensemble", "regrid"),
    "materials": ("relax", "phonons", "band-structure"),
    "astrophysics": ("n-body", "halo-finder", "light-curves"),
    "chemistry": ("dynamics", "docking", "geometry-scan"),
    "engineering": ("wing-flow", "crash-test", "mesh"),
    "genomics": ("align", "assemble", "call-variants"),
    "neuroscience": ("train", "spike-sort", "segment"),
    "geophysics": ("wave-field", "inversion", "mantle"),
}
_USERS = 40
# By their numbers.
_IDLE_CORES, _IDLE_MEMORY, _LONG_LIMITS = (4, 7, 23), (2, 11, 18), (6, 9, 14, 31)
MENDED, MENDED_DAYS_AGO = "user07", 35  # whose cores have been busy since they were told

_LEVELS = {"standard": 1.2, "shared": 1.45, "gpu": 0.7}
_LAGS = range(0, 120, 10)  # days
_SIZES = np.array([1, 2, 4, 8, 16, 32, 48])
_LIMITS = (np.array([0.5, 1, 2, 4, 6, 8, 12, 18, 24, 36, 48, 72]) * HOUR).astype(np.int64)
_EAGERNESS = 1.6  # work thought of, over work wanted; the rest is put off when the pool is busy
_CAMPAIGN = 12 * DAY
_OLD_LENGTH_FACTOR = 4
_TRIALS = 2000


def draw_users(rng: np.random.Generator) -> pl.DataFrame:
    """Draw a row for each user. `size` and `length` are factors on what is usual in the pool."""
    number = np.arange(1, _USERS + 1)

    def habit(usual: tuple[float, float], few: tuple[int, ...], odd: tuple[float, float]) -> Values:
        return np.where(
            np.isin(number, few), rng.uniform(*odd, _USERS), rng.uniform(*usual, _USERS)
        )

    accounts, pools = list(ACCOUNTS), ("standard", "standard", "shared", "standard", "gpu")
    return pl.DataFrame(
        {
            "user": [f"user{n:02}" for n in number],
            "account": [accounts[(n - 1) % len(accounts)] for n in number],
            "pool": [pools[(n - 1) % len(pools)] for n in number],
            "activity": 1 / (number + 6.0),
            "size": rng.lognormal(0, 0.45, _USERS),
            "length": rng.lognormal(0, 0.35, _USERS),
            "failing": rng.uniform(0.02, 0.13, _USERS),
            "cpu_share": habit((0.78, 0.97), _IDLE_CORES, (0.1, 0.22)),
            "memory_share": habit((0.4, 0.8), _IDLE_MEMORY, (0.03, 0.1)),
            "caution": habit((1.3, 2.2), _LONG_LIMITS, (8, 20)),
        }
    )


def demand(pool: Pool, hours: Integers, end: int, rng: np.random.Generator) -> Values:
    """The share of a pool's slots that its users want at each hour. Above 1, a queue forms."""
    days_ago = (end - hours) / DAY
    daily = np.sin((hours % DAY / HOUR - 8) / 24 * 2 * np.pi)
    weekly = np.cos((hours / DAY + 0.4) / 7 * 2 * np.pi)  # 1970 began on a Thursday
    day_of_year = hours / DAY % 365.2425
    summer = np.exp(-(((day_of_year - 222) / 16) ** 2))
    new_year = np.exp(-((((day_of_year + 20) % 365.2425 - 16) / 5) ** 2))
    # Users take some months to grow into new nodes.
    nodes, _ = pool.nodes_at(hours)
    a_while_ago = np.mean(
        [pool.nodes_at(np.maximum(hours - d * DAY, hours[0]))[0] for d in _LAGS], 0
    )
    unused = 0.6 * (1 - a_while_ago / nodes) + 0.28 * days_ago / days_ago[0]
    slow = 0.05 * _drift(len(hours), 8 * 24, rng) - 0.3 * (summer + new_year) - unused
    # Whatever the date, the demo opens on an ordinary fortnight.
    slow *= np.clip(days_ago / 14 - 1, 0, 1)
    quick = 0.26 * daily + 0.07 * weekly + 0.025 * _drift(len(hours), 3, rng)
    wanted: Values = _LEVELS[pool.kind.name] * np.maximum(0.97 + slow + quick, 0.1)
    return wanted


def _drift(count: int, steps: int, rng: np.random.Generator) -> Values:
    """Noise of unit size that takes about this many steps to change."""
    spectrum = np.fft.rfft(rng.normal(size=count))
    noise = np.fft.irfft(spectrum / (1 + (np.fft.rfftfreq(count) * steps * 6) ** 2), count)
    scaled: Values = noise / noise.std()
    return scaled


@dataclass(frozen=True)
class _Usual:
    slots: float  # medians
    hours: float
    max_slots: int
    max_tasks: int  # of an array


_USUAL = {
    "standard": _Usual(slots=2.6, hours=5, max_slots=48, max_tasks=12),
    "shared": _Usual(slots=8, hours=4.5, max_slots=32, max_tasks=24),
    "gpu": _Usual(slots=1.4, hours=6, max_slots=8, max_tasks=8),
}


def draw_jobs(
    pool: Pool, users: pl.DataFrame, first: int, end: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Draw a pool's jobs to a day past the end, by `noticed`. An array's tasks share a `batch`."""
    hours = np.arange(first, end + DAY, HOUR)
    slots_wanted = (
        demand(pool, hours, end, rng) * pool.nodes_at(hours)[0] * pool.kind.slots_per_node
    )
    # Jobs were fewer and longer in earlier years, which also keeps the demo quick to make.
    length_factor = np.interp(hours, [end - 110 * DAY, end - 35 * DAY], [_OLD_LENGTH_FACTOR, 1])

    def batches_at(times: Integers) -> pl.DataFrame:
        batches = _batches(pool, users, times, np.interp(times, hours, length_factor), rng)
        return _tasks(batches.with_columns(wanted=np.interp(times, hours, slots_wanted)), rng)

    # The slot-seconds in a batch are found by trial.
    trials = [batches_at(np.full(_TRIALS, time)) for time in (first, end)]
    means = [float((trial["slots"] * trial["seconds"]).sum()) / _TRIALS for trial in trials]
    work = np.interp(length_factor, [1, _OLD_LENGTH_FACTOR], means[::-1])
    times = np.repeat(hours, rng.poisson(_EAGERNESS * slots_wanted * HOUR / work))
    jobs = batches_at(np.sort(times + rng.integers(0, HOUR, len(times))))
    share, is_later = pl.col("cpu_share"), pl.col("submit") > end - MENDED_DAYS_AGO * DAY
    mended = pl.when(is_later, user=MENDED).then(0.65 + share).otherwise(share)
    return jobs.with_columns(cpu_share=mended.clip(0, 0.995))


def _batches(
    pool: Pool,
    users: pl.DataFrame,
    times: Integers,
    length_factor: Values,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Draw a submission for each time: one job, or an array of like jobs."""
    usual, count = _USUAL[pool.kind.name], len(times)
    who = _pick_users(users.filter(pool=pool.kind.name), times, rng)
    size = usual.slots * who["size"].to_numpy() * rng.lognormal(0, 0.95, count)
    slots = _SIZES[np.searchsorted(np.sqrt(_SIZES[1:] * _SIZES[:-1]), size)]
    slots = np.minimum(slots, usual.max_slots)
    length = (
        usual.hours * HOUR * length_factor * who["length"].to_numpy() * rng.lognormal(0, 0.7, count)
    )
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
        tasks=np.where(is_array, rng.integers(2, usual.max_tasks + 1, count), 1),
        filled=rng.choice([0.75, 0.875, 1, 1], count),  # of the cores, where nodes come whole
        topic=rng.integers(0, 3, count),
        memory_asked=rng.choice([0.25, 0.5, 1.0], count),
    )


def _pick_users(users: pl.DataFrame, times: Integers, rng: np.random.Generator) -> pl.DataFrame:
    """Pick a user for each time. Each has busy and quiet periods."""
    campaign = (times - times.min()) // _CAMPAIGN
    weights = users["activity"].to_numpy() * rng.lognormal(0, 0.6, (campaign.max() + 1, len(users)))
    bounds = (weights / weights.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    chosen: Integers = (bounds[campaign] < rng.random((len(times), 1))).sum(axis=1)
    return users[chosen]


def _tasks(batches: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Expand submissions into jobs, each with its run time and its state if no node fails."""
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
