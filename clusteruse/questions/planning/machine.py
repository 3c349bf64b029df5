"""The machine that a replay runs on: its pools of nodes, their sizes over time, and outages."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import polars as pl

from clusteruse import words
from clusteruse.questions.planning import workload
from clusteruse.questions.planning.easy import NEVER
from clusteruse.questions.planning.subject import NOUNS, PREFIXES, Subject
from clusteruse.timeline import Timeline, with_keys
from clusteruse.timeline.levels import BEFORE_ALL, Level, Times, Values
from clusteruse.timeline.snapshots import ENDS, GAP_AFTER, PLANNED, SeriesName
from clusteruse.windows import maintenance_of, micros
from logparse.events import hostlist

Queues = tuple[str | None, ...]

_DAY, _MICRO = 86_400, 1_000_000
_FEWEST_JOBS = 100  # for the hosts of a queue to show that it has a pool of its own
_HOST_LISTS, _HOSTS = 1000, 50_000  # to look at, for each queue
_LONGEST_DRAIN = 7 * _DAY
_PEAK_DAYS = 30  # the least time over which a pool's peak use stands for its size


@dataclass(frozen=True, eq=False)
class Pool:
    """Nodes that some queues share. Each array has a value for each of the machine's steps."""

    queues: Queues
    installed: dict[str, Values]  # by resource
    up: Values  # the share of its cores that jobs could have


@dataclass(frozen=True, eq=False)
class Machine:
    steps: Times  # seconds; the first is that of the first release
    deadlines: Times  # the start of the maintenance that a step drains for, or NEVER
    pools: list[Pool]  # the first also has the queues that none names
    notes: list[str]  # what it is built from

    def pool_numbers(self, jobs: pl.DataFrame) -> Values:
        return _pool_numbers(jobs, [pool.queues for pool in self.pools])

    def step_at(self, times: Times) -> Times:
        return (self.steps.searchsorted(times, "right") - 1).clip(0)


def pools_of(subject: Subject, jobs: pl.DataFrame, *, estimated: bool) -> list[Queues]:
    """The sets of queues that share no nodes with one another, the busiest first.

    Unless their sizes may be `estimated`, each queue needs snapshots that give its size.
    """
    runs, use = subject.cluster_runs, (pl.col("cores") * pl.col("run")).sum()
    counts = jobs.group_by("queue").agg(pl.len(), use=use).cast({"queue": pl.String})
    counts = counts.sort("use", "queue", descending=True)
    queues, numbers = counts["queue"].to_list(), dict(counts["queue", "len"].iter_rows())
    sizes = [_own_size(subject, queue, "cores") for queue in queues]
    if runs is None or len(queues) < 2 or not (estimated or all(sizes)):
        return [tuple(queues)]
    if "hosts" not in runs.recorded:
        whole = _cluster_size(subject, "cores")
        is_split = (
            whole and all(sizes) and sum(s.values[-1] for s in sizes if s) <= whole.values[-1]
        )
        return [(queue,) for queue in queues] if is_split else [tuple(queues)]
    lists = workload.hosts_by_queue(runs, subject.window, _HOST_LISTS)
    hosts: dict[Queues, set[str]] = {}
    for queue in queues:
        own = _hosts(lists.get(queue, ()))
        sharing = [group for group in hosts if not own.isdisjoint(hosts[group])]
        group = tuple(sorted((queue, *chain(*sharing)), key=queues.index))
        hosts[group] = own.union(*map(hosts.pop, sharing))
    first, *others = sorted(hosts, key=lambda group: queues.index(group[0]))
    fewest = 1 if all(sizes) else _FEWEST_JOBS
    apart = [
        each for each in others if hosts[each] and sum(map(numbers.__getitem__, each)) >= fewest
    ]
    if not hosts[first]:
        return [tuple(queues)]
    return [(*first, *chain(*(each for each in others if each not in apart))), *apart]


def _hosts(lists: Iterable[str]) -> set[str]:
    hosts: list[str] = []
    for text in lists:
        with suppress(ValueError):
            hosts += hostlist.expand(text)
        if len(hosts) > _HOSTS:
            break
    return set(hosts)


def _pool_numbers(jobs: pl.DataFrame, groups: Sequence[Queues]) -> Values:
    numbers = np.zeros(jobs.height, np.int16)
    for number, queues in enumerate(groups[1:], 1):
        numbers[jobs["queue"].is_in(list(queues), nulls_equal=True).to_numpy()] = number
    return numbers


def machine_for(subject: Subject, jobs: pl.DataFrame, groups: Sequence[Queues]) -> Machine:
    """The machine as it was while these jobs ran."""
    timeline = subject.dataset.timeline(SeriesName(subject.name.cluster))
    first = int(jobs["release"][0])
    last = int(jobs.select((pl.col("start") + pl.col("run")).max()).item())
    use, notes = workload.recorded_use(jobs), list[str]()
    sizes = {each: _size(subject, each, use[each], first, last, notes) for each in NOUNS}
    offline, stops = _offline(timeline), _stops(subject, timeline, use["cores"], sizes["cores"])
    own = [
        {each: [_own_size(subject, queue, each) for queue in queues] for each in NOUNS}
        for queues in groups
    ]
    is_recorded = all(all(pool["cores"]) for pool in own)
    levels = [offline, *sizes.values(), *(s for p in own for r in p.values() for s in r if s)]
    drains = _drains(stops)
    times = np.concatenate([*(each.times for each in levels), stops.ravel(), drains, [first, last]])
    steps = np.unique(times.clip(first, last))
    deadlines, up = np.full(len(steps), NEVER), np.ones(len(steps))
    for drain, (start, end) in zip(drains, stops, strict=True):
        deadlines[(drain <= steps) & (steps < start)] = start
        up[(start <= steps) & (steps < end)] = 0
    installed = [{each: size.at(steps) for each, size in sizes.items()}]
    if len(groups) > 1:
        numbers = _pool_numbers(jobs, groups)
        uses = [workload.recorded_use(jobs.filter(numbers == n)) for n in range(len(groups))]
        installed = [{} for _ in groups]
        for resource, size in sizes.items():
            parts = _split(size, [each[resource] for each in uses], steps)
            for pool, part, logged in zip(installed, parts, own, strict=True):
                known = [_reaching_back(s, size).at(steps) for s in logged[resource] if s]
                pool[resource] = np.max(known, axis=0) if is_recorded and known else part
        notes.append(_about_pools(groups, is_recorded))
    # The logs do not say whose nodes were offline. Most are the first pool's.
    pools, lost = [], offline.at(steps)
    for queues, pool in zip(groups, installed, strict=True):
        taken = np.minimum(lost, pool["cores"])
        lost, share = lost - taken, up * (1 - taken / pool["cores"].clip(1))
        share[-1] = 1  # what is left to run when the logs end has the whole machine
        pools.append(Pool(queues, pool, share))
    deadlines[-1] = NEVER
    if any((pool.up < 1).any() for pool in pools):
        notes.append("The replay has the outages and maintenance that are on record.")
    return Machine(steps, deadlines, pools, notes)


def _about_pools(groups: Sequence[Queues], is_recorded: bool) -> str:
    names = (", ".join(words.name(q or words.NOT_RECORDED) for q in each[:5]) for each in groups)
    source = "their snapshots" if is_recorded else "their peak use, which is an estimate"
    return (
        f"These sets of queues share no nodes, so each is replayed apart: {'; '.join(names)}. "
        f"Their sizes come from {source}."
    )


def _in_seconds(times: Times, values: Values) -> Level:
    """The first value also holds before its time."""
    return Level(np.append(BEFORE_ALL, times // _MICRO), np.append(values[0], values).astype(float))


def _cluster_size(subject: Subject, resource: str) -> Level | None:
    accounting = subject.dataset.timeline(SeriesName(subject.name.cluster)).accounting
    level = accounting.capacity.get(f"{PREFIXES[resource]}_total") if accounting else None
    return _in_seconds(level.times[1:], level.values[1:]) if level else None


def _own_size(subject: Subject, queue: str | None, resource: str) -> Level | None:
    """A queue's size, if it has snapshots."""
    key = f"{PREFIXES[resource]}_total"
    series = subject.dataset.sampled.get(SeriesName(subject.name.cluster, queue)) if queue else None
    if series is None or key not in series.logged:
        return None
    rows = series.as_logged.select("time", key).filter(pl.col(key) > 0)
    rows = rows.filter(pl.col(key).ne_missing(pl.col(key).shift()))
    times = rows["time"].dt.epoch("us").to_numpy()
    return _in_seconds(times, rows[key].to_numpy()) if rows.height else None


def _reaching_back(own: Level, whole: Level) -> Level:
    """Before its first snapshot, a queue keeps its share of the cluster."""
    earlier = whole.times < own.times[1]
    share = own.values[1] / max(1, whole.at(own.times[1:2])[0])
    values = np.append((share * whole.values[earlier]).round(), own.values[1:])
    return Level(np.append(whole.times[earlier], own.times[1:]), values)


def _size(
    subject: Subject, resource: str, use: Level, first: int, last: int, notes: list[str]
) -> Level:
    size, peak, noun = _cluster_size(subject, resource), int(use.values.max()), NOUNS[resource]
    if size is None or not size.values.any():
        how = "Give --cores, or set" if resource == "cores" else "Set"
        notes += [
            f"The number of {noun} is not on record, so the replay has as many as were in use at "
            f"the peak. {how} capacity in clusteruse.toml."
        ] * (peak > 0)
        return Level(np.array([BEFORE_ALL]), np.array([float(peak)]))
    if peak and size.times[1] > first + workload.WARM_UP.total_seconds() + _DAY:
        notes.append(
            f"The number of {noun} is not on record for all of this time, so the replay starts "
            f"with the first that is, {size.values[1]:,.0f}."
        )
    if peak > 1.1 * (most := size.over(np.array([first, last]))[2][0]):
        notes.append(
            f"The jobs on record held {peak:,} {noun} at once, but the replay has only the "
            f"{most:,.0f} installed. Check the capacity."
        )
    return size


def _split(size: Level, uses: list[Level], steps: Times) -> Values:
    """Share a size among pools by their peak use, between each two changes of the size."""
    bounds = np.unique(np.append(size.times, steps[-1]).clip(steps[0], steps[-1]))
    peaks = np.zeros((len(uses), len(bounds) - 1))
    for place, (start, end) in enumerate(pairwise(bounds)):
        end = min(max(end, start + _PEAK_DAYS * _DAY), steps[-1])
        span = np.array([min(start, end - _PEAK_DAYS * _DAY), end])
        peaks[:, place] = [use.over(span)[2][0] for use in uses]
    # A pool that stood idle had what it had at another time.
    peaks = np.where(peaks > 0, peaks, peaks.max(axis=1, keepdims=True))
    places = (bounds.searchsorted(steps, "right") - 1).clip(max=len(bounds) - 2)
    if len(size.times) == 1:  # no size is on record, and pools need not peak together
        return peaks[:, places]
    shares = peaks / peaks.sum(axis=0).clip(1)
    parts: Values = np.diff(
        (shares.cumsum(0)[:, places] * size.at(steps)).round(), axis=0, prepend=0
    )
    return parts


def _offline(timeline: Timeline) -> Level:
    """The cores that were offline or set aside, and ran no job. None between samples."""
    none, series = Level(np.array([BEFORE_ALL]), np.zeros(1)), timeline.backfilled.snapshots
    if series is None:
        return none
    away = ["cpu_offline", "cpu_reserved"]
    rows = with_keys(series.samples, [*away, "cpu_used", "cpu_total"])
    free = (pl.col("cpu_total") - pl.col("cpu_used")).clip(0)
    cores = pl.min_horizontal(pl.sum_horizontal(away), free).cast(pl.Float64)
    ends = rows.filter(series.samples[GAP_AFTER] | (rows["time"] == series.newest))
    rows = pl.concat([ends.select(time=ENDS, cores=0.0), rows.select("time", cores=cores)])
    rows = rows.sort("time", maintain_order=True)
    times = np.append(none.times, rows["time"].dt.epoch("s").to_numpy())
    return Level(times, np.append(0, rows["cores"].to_numpy())).without_repeats()


def _stops(subject: Subject, timeline: Timeline, use: Level, size: Level) -> Times:
    """The start and end of each planned maintenance in which next to nothing ran."""
    windows = maintenance_of(subject.dataset.settings, subject.name.cluster, timeline.clock)
    spans = [tuple(micros(edge) // _MICRO for edge in each.ends) for each in windows]
    series = timeline.backfilled.snapshots
    if series and PLANNED in series.samples:
        is_all = (pl.col(PLANNED) >= 0.9 * pl.col("cpu_total")).fill_null(False)
        rows = series.samples.with_columns(is_all=is_all, number=is_all.rle_id()).filter("is_all")
        ends = pl.col("time").min().dt.epoch("s"), ENDS.max().dt.epoch("s").alias("end")
        spans += rows.group_by("number").agg(ends).drop("number").rows()
    stops: list[Times] = []
    for span in map(np.array, sorted(spans)):
        is_new = span[0] < span[1] and not (stops and span[0] < stops[-1][1])
        if is_new and use.over(span)[0][0] <= 0.05 * size.at(span[:1])[0]:
            stops.append(span)
    return np.array(stops, np.int64).reshape(-1, 2)


def _drains(stops: Times) -> Times:
    """From when jobs must end before each stop. Those too long for the time between still start."""
    between = stops[:, 0] - np.append(BEFORE_ALL, stops[:-1, 1])[: len(stops)]
    drains: Times = stops[:, 0] - np.minimum(between // 2, _LONGEST_DRAIN)
    return drains
