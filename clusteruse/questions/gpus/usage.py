"""How the GPUs were used: GPU-hours and energy, shares over time, and those held but idle."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import numpy.typing as npt
import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import FREE, NOBODY, UNKNOWN, UNKNOWN_USER, Gpu, board, cached
from clusteruse.questions.gpus.history import History, Times, history, instant
from clusteruse.windows import STEPS, TICK, Window, clipped, micros, step_edges, steps_within

GPU_HOURS, WASTED = "GPU-hours", "GPU-hours wasted"  # headings, on the page and in the command
HOUR = 3.6e9  # microseconds
OTHERS = "other users"
THINNING = timedelta(minutes=180)
_BUCKETS = 400
Values = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Totals:
    hours: dict[str, float]  # by holder, most first
    kwh: float | None
    power_percent: float | None  # of the GPU-time, how much has a power reading
    coverage_percent: float  # of the window, how much has data from any GPU

    @property
    def by_user(self) -> dict[str, float]:
        return {name: hours for name, hours in self.hours.items() if name not in NOBODY}

    @property
    def held_hours(self) -> float | None:
        return sum(self.by_user.values()) if self.hours else None

    def ranking(self) -> pl.DataFrame:
        """Each user's `gpu_hours`, and their `share` of those held, in percent."""
        users, hours = self.by_user, pl.col("gpu_hours")
        table = pl.DataFrame({"user": list(users), "gpu_hours": list(users.values())})
        return table.with_columns(share=100 * hours / hours.sum())

    @property
    def free_hours(self) -> float | None:
        return self.hours.get(FREE, 0.0) if self.hours else None


def totals(history: History, window: Window) -> Totals:
    start, end = micros(window.start), micros(window.end)
    at, power = pl.col("at"), pl.col("power_w").cast(pl.Float64)
    until = at + (pl.col("seconds").cast(pl.Float64) * 1e6).round().cast(pl.Int64)
    inside = (until.clip(start, end) - at.clip(start, end)) / HOUR
    watt_hours, powered, every = (
        history.polls.lazy()
        .filter(at < end, at > start - int(36 * HOUR))  # no reading stands for longer
        .select(inside.alias("hours"), power)
        .select(
            watt_hours=(pl.col("hours") * power).sum(),
            powered=(pl.col("hours") * power.is_not_null()).sum(),
            every=pl.col("hours").sum(),
        )
        .collect(engine="streaming")
        .row(0)
    )
    starts, ends = (times.clip(start, end) for times in history.covered)
    return Totals(
        gpu_hours(history, window),
        watt_hours / 1000 if powered else None,
        100 * powered / every if every else None,
        100 * int((ends - starts).sum()) / (end - start),
    )


def gpu_hours(history: History, window: Window) -> dict[str, float]:
    """The GPU-hours of each holder, FREE among them, most first."""
    start, end = micros(window.start), micros(window.end)
    inside = pl.col("end").clip(start, end) - pl.col("start").clip(start, end)
    by_state = (
        history.intervals.lazy()
        .filter(pl.col("end") > start, pl.col("start") < end)
        .group_by("state")
        .agg(inside.cast(pl.Float64).sum() / HOUR)
        .collect(engine="streaming")
    )
    by_holder: dict[str, float] = defaultdict(float)
    for state, hours in by_state.sort("state").iter_rows():
        for holder, share in history.states[state].items():
            by_holder[holder] += share * hours
    return dict(sorted(by_holder.items(), key=lambda item: (-item[1], item[0])))


@dataclass(frozen=True)
class Stack:
    edges: pl.Series
    layers: dict[str, pl.Series]  # GPUs between each pair of edges, null in a gap; bottom first
    step: timedelta | None  # None for picked polls


def bucket_means(history: History, window: Window, top: int) -> Stack:
    """Stack the mean GPUs held in each bucket. The `top` users have layers of their own."""
    return _means(history, window, _groups(history, window, top))


def gpus_in_use(history: History, window: Window) -> Stack:
    held = {name for shares in history.states for name in shares} - set(NOBODY)
    return _means(history, window, {"in use": held})


def thinned(history: History, window: Window, top: int) -> Stack:
    """Stack the GPUs held at picked polls. Each is drawn up to the next, or to a gap."""
    start, end = micros(window.start), micros(window.end)
    polls = _picked_polls(history, start)
    starts, ends = history.covered
    until = ends[np.searchsorted(starts, polls, side="right") - 1]
    following = np.append(polls[1:], until[-1])
    until = np.where(following - until > THINNING // TICK, until, following)
    edges = np.unique(np.concatenate([polls, until, [start, end]]).clip(start, end))
    which = np.searchsorted(polls, edges[:-1], side="right") - 1
    drawn = (which >= 0) & (edges[:-1] < until[which])
    first, last = (
        np.searchsorted(polls, history.intervals[e].to_numpy()) for e in ("start", "end")
    )
    layers = {}
    for name, holders in _groups(history, window, top).items():
        weights = _weights(history, holders)
        rises, falls = (np.bincount(each, weights, len(polls) + 1) for each in (first, last))
        layers[name] = _layer(np.where(drawn, np.cumsum(rises - falls)[which], np.nan))
    return Stack(pl.Series(edges).cast(pl.Datetime("us")), layers, None)


def _picked_polls(history: History, back_to: int) -> Times:
    """Pick the newest poll, and going back each that is over THINNING older than the last."""
    at = history.polls.lazy().filter(pl.col("seconds") > 0).select(pl.col("at").unique().sort())
    times = at.collect().to_series().to_numpy()
    picked: list[int] = []
    place = len(times) - 1
    while place >= 0 and (not picked or picked[-1] > back_to):
        picked.append(times[place])
        place = int(np.searchsorted(times, picked[-1] - THINNING // TICK)) - 1
    return np.array(picked[::-1])


def _groups(history: History, window: Window, top: int) -> dict[str, set[str]]:
    hours = gpu_hours(history, window)
    users = [name for name in hours if name not in (*NOBODY, UNKNOWN_USER)]
    groups = {name: {name} for name in users[:top]}
    # Everyone else, since a picked poll may lie before the window.
    rest = {name for shares in history.states for name in shares} - {*groups, *NOBODY, UNKNOWN_USER}
    groups |= {OTHERS: rest} if users[top:] else {}
    return groups | {name: {name} for name in (UNKNOWN_USER, UNKNOWN, FREE) if name in hours}


def _means(history: History, window: Window, groups: dict[str, set[str]]) -> Stack:
    """Average each group's GPUs over the time in each bucket for which any GPU has data."""
    steps = steps_within(window, _BUCKETS) or STEPS[-1:]
    step = next((each for each in steps if each >= 0.9 * history.interval), steps[-1])
    edges = clipped(step_edges(window, step, history.clock), window)
    bounds = edges.to_physical().to_numpy()
    covered = _Overlaps(bounds, *history.covered).sums(np.ones(len(history.covered[0])))
    covered[covered < 1e-3] = np.nan
    intervals = _Overlaps(
        bounds, history.intervals["start"].to_numpy(), history.intervals["end"].to_numpy()
    )
    layers = {
        name: _layer(intervals.sums(_weights(history, holders)) / covered)
        for name, holders in groups.items()
    }
    return Stack(edges, layers, step)


def _weights(history: History, holders: set[str]) -> Values:
    """The share of each interval that these holders have."""
    each = [sum(v for name, v in shares.items() if name in holders) for shares in history.states]
    weights: Values = np.array(each, np.float64)[history.intervals["state"].to_numpy()]
    return weights


def _layer(values: Values) -> pl.Series:
    return pl.Series(values.round(9).clip(0), nan_to_null=True)


class _Overlaps:
    """The seconds that intervals spend in each bucket, without cutting them into pieces."""

    def __init__(self, bounds: Times, starts: Times, ends: Times) -> None:
        self._widths = np.diff(bounds) / 1e6
        self._inside = np.flatnonzero((ends > bounds[0]) & (starts < bounds[-1]))
        self._edges = []
        for times in (starts, ends):
            within = times[self._inside].clip(bounds[0], bounds[-1])
            bucket = np.searchsorted(bounds[1:-1], within, side="right")
            self._edges.append((bucket, (within - bounds[bucket]) / 1e6))

    def sums(self, weights: Values) -> Values:
        size, weights = len(self._widths), weights[self._inside]
        seconds = np.zeros(size)
        for sign, (bucket, late) in zip((1, -1), self._edges, strict=True):
            begun = np.cumsum(np.bincount(bucket, weights, size))
            seconds += sign * (begun * self._widths - np.bincount(bucket, weights * late, size))
        return seconds


@dataclass(frozen=True)
class Idle:
    gpu: Gpu
    since: datetime
    gpu_hours: float  # wasted: from then to its newest reading, less any gaps


@dataclass(frozen=True)
class Idleness:
    idle: list[Idle]  # most wasted first
    unknown: int  # held GPUs that cannot be judged

    @property
    def gpu_hours(self) -> float:
        return sum(each.gpu_hours for each in self.idle)


@cached
def held_but_idle(dataset: Dataset) -> Idleness:
    """The GPUs that someone holds now, and has left with next to no load."""
    now, past, limits = board(dataset), history(dataset), dataset.settings.gpus
    idle_since = _idle_intervals(past, timedelta(minutes=limits.stale_minutes)) if past else {}
    idle, unknown = [], 0
    for server in now.servers if now else []:
        for gpu in (gpu for gpu in server.gpus if gpu.is_held):
            if not server.is_reporting or gpu.mig or gpu.util_pct is None or gpu.device is None:
                unknown += 1
            elif gpu.util_pct <= limits.idle_percent:
                number = past.gpus.get(gpu.key) if past else None
                if number not in idle_since:
                    unknown += 1  # read only once
                elif idle_since[number][1] * 60 > limits.idle_minutes:
                    idle.append(Idle(gpu, *idle_since[number]))
    return Idleness(sorted(idle, key=lambda each: -each.gpu_hours), unknown)


def _idle_intervals(
    past: History, longest_gap: timedelta
) -> dict[int | None, tuple[datetime, float]]:
    """When each GPU that ends idle became so, and its hours since. A missed poll is bridged."""
    gpu, holders, start, end = (pl.col(name) for name in ("gpu", "holders", "start", "end"))
    # States that list the same holders in another order, or one of them twice, are alike.
    numbers: dict[frozenset[str], int] = {}
    alike = pl.Series([numbers.setdefault(frozenset(s), len(numbers)) for s in past.states])
    goes_on = (gpu == gpu.shift()) & (holders == holders.shift()) & pl.col("idle").shift()
    goes_on &= pl.col("idle") & (start - end.shift() <= longest_gap // TICK)
    run = pl.col("run")
    last_runs = (
        past.intervals.with_columns(holders=alike.gather(past.intervals["state"]))
        .lazy()
        .with_columns(run=(~goes_on.fill_null(False)).cum_sum())
        .filter(pl.col("idle"), run == run.max().over("gpu"))
        .group_by("gpu")
        .agg(start.min(), held=(end - start).sum() - (end.max() - pl.col("last").max()))
        .collect()
    )
    return {number: (instant(since), held / HOUR) for number, since, held in last_runs.iter_rows()}
