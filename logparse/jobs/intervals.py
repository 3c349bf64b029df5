"""Runs that were suspended, resized or checkpointed: what each held, and when.

Few runs are, so each is followed in plain Python. Times are microseconds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf
from typing import NamedTuple

import polars as pl

from logparse.jobs import records
from logparse.jobs.records import CHECKPOINTED, FINISHED, RESIZING, RESTARTED, RUNNING, SUSPENDED

_MICRO = 1_000_000
_SAME_MOMENT = 5 * _MICRO  # two daemons' clocks, or two calls to one
_WALLTIME_LAG = 120 * _MICRO  # PBS polls for it
_JOB = ("cluster", "id")
_COUNTS = ("cores", "nodes", "gpus")
_RESOURCES = (*_COUNTS, "billing")
_USED = ("cpu_seconds", "energy_joules")  # which add up over a run's parts
_PART_MISSING = "restarted from a checkpoint; the part before is not in the logs, nor counted"
_SIZE_MISSING = "resized; the log does not say when the earlier size began, so that is not counted"
_RELEASES_MISSING = (
    "released nodes, and its earlier sizes are not in the logs; "
    "counted at its first size until the last release"
)


class Record(NamedTuple):
    """A record of a run, or of a change to one, which happened at its `end`."""

    row: int
    counted: bool
    phase: str
    state: str | None
    submit: int | None
    eligible: int | None
    start: int
    end: int
    elapsed: float | None
    walltime: float | None
    time_limit: float | None
    cores: int | None
    nodes: int | None
    gpus: int | None
    billing: float | None
    cpu_seconds: float | None
    energy_joules: float | None
    memory_used: float | None


@dataclass(frozen=True)
class Interval:
    since: int
    cores: int | None
    nodes: int | None
    gpus: int | None
    billing: float | None
    # The part of it that the job ran for, where only that is known. None is the last record's.
    pace: float | None = None
    paused: bool = False


class Histories(NamedTuple):
    # For each joined run, the `row` of its last record, and the values that replace that one's.
    # `paused` is for how many seconds it was, and infinite if it still is.
    runs: pl.DataFrame
    intervals: pl.DataFrame  # `row`, and each Interval's fields, in order
    absorbed: pl.Series  # the `row` of each earlier record
    warnings: list[tuple[int, str]]  # by `row`


_RUNS = pl.Schema(
    {"row": pl.UInt32(), **dict.fromkeys(("start", "submit", "eligible"), pl.Int64())}
    | {name: records.SCHEMA[name] for name in (*_RESOURCES, *_USED, "memory_used")}
    | {"time_limit": pl.Float32(), "state": pl.String(), "paused": pl.Float64()}
)
_INTERVALS = pl.Schema(
    {"row": pl.UInt32(), "since": pl.Int64(), **dict.fromkeys(_COUNTS, pl.Int32())}
    | {"billing": pl.Float64(), "pace": pl.Float64(), "paused": pl.Boolean()}
)


def histories_of(rows: pl.DataFrame, changes: pl.DataFrame) -> Histories:
    """Split runs into intervals. `rows` are all records of jobs with `changes` or RESIZING."""
    runs, intervals, absorbed, warnings = [], [], [], []
    changes_by_job = _by_job(changes.sort("end", maintain_order=True))
    started = rows.drop_nulls("start").filter((pl.col("phase") == RUNNING) | pl.col("counted"))
    for job, own in _by_job(started.sort("start", "phase", "counted", "end", "row")).items():
        events = changes_by_job.get(job, [])
        chains = list(_chains(own, events))
        for number, chain in enumerate(chains):
            first, last = chain[0], chain[-1]
            before = chains[number - 1][-1].end if number else None
            # A change in the second between two attempts is the earlier one's.
            start = first.start + (before == first.start)
            mine = [event for event in events if start <= event.end <= (last.end or inf)]
            restarted = _is_restart(first, events)
            if last.counted and (mine or restarted or _resized_parts(chain)):
                held = _intervals(chain, mine)
                runs.append(_joined(chain, mine, held, restarted))
                intervals += [(last.row, *vars(interval).values()) for interval in held]
                absorbed += [part.row for part in chain[:-1]]
                saves = (e.end for e in events if e.state == CHECKPOINTED)
                if restarted and (not before or any(before < time < start for time in saves)):
                    warnings.append((last.row, _PART_MISSING))
                if any(p.end == p.start and p.elapsed is None for p in _resized_parts(chain)):
                    warnings.append((last.row, _SIZE_MISSING))
                told = {event.state for event in mine}
                if records.LAST_SIZE in told and records.RESIZED not in told:
                    warnings.append((last.row, _RELEASES_MISSING))
    return Histories(
        pl.DataFrame(runs, _RUNS, orient="row"),
        pl.DataFrame(intervals, _INTERVALS, orient="row"),
        pl.Series(absorbed, dtype=pl.UInt32),
        warnings,
    )


def _by_job(rows: pl.DataFrame) -> dict[tuple[str | None, str], list[Record]]:
    values = (pl.col(name) if name in rows else pl.lit(None).alias(name) for name in Record._fields)
    plain = rows.select(*_JOB, *values).cast({pl.Datetime("us"): pl.Int64})
    jobs: dict[tuple[str | None, str], list[Record]] = {}
    for cluster, id, *fields in plain.iter_rows():
        jobs.setdefault((cluster, id), []).append(Record(*fields))
    return jobs


def _chains(own: list[Record], events: list[Record]) -> Iterator[list[Record]]:
    """A job's records, in groups that each tell of one run."""

    def continues(before: Record, record: Record) -> bool:
        if before.phase == FINISHED:
            return before.state == RESIZING and abs(record.start - before.end) <= _SAME_MOMENT
        saved = (e.state == CHECKPOINTED and before.start <= e.end <= record.start for e in events)
        same = record.start - before.start <= _SAME_MOMENT
        return same or (any(saved) and _is_restart(record, events))

    chain = own[:1]
    for record in own[1:]:
        if continues(chain[-1], record):
            chain.append(record)
        elif record.counted or record.start >= (chain[-1].end or 0):
            yield chain
            chain = [record]
    yield chain


def _resized_parts(chain: list[Record]) -> list[Record]:
    return [part for part in chain[:-1] if part.state == RESIZING]


def _is_restart(record: Record, events: list[Record]) -> bool:
    return any(e.state == RESTARTED and abs(e.end - record.start) <= _SAME_MOMENT for e in events)


def _intervals(chain: list[Record], events: list[Record]) -> list[Interval]:
    sizes, pauses = _sizes(chain, events), _pauses(chain, events)
    held = []
    times = {size.since for size in sizes} | {time for pause in pauses for time in pause[:2]}
    for time in sorted(time for time in times if time != inf):
        now = replace([size for size in sizes if size.since <= time][-1], since=int(time))
        for since, until, event in pauses:
            if since <= time < until:
                now = _during(event, now)
        held.append(now)
    return held


def _sizes(chain: list[Record], events: list[Record]) -> list[Interval]:
    """What the run was given, from each time on."""
    first, last = chain[0], chain[-1]

    def size(since: int, record: Record) -> Interval:
        billing = last.billing if record.billing is None else record.billing
        return Interval(since, record.cores, record.nodes, record.gpus, billing)

    if parts := _resized_parts(chain):  # Slurm has a record for each size
        sizes = []
        for part in parts:
            pace = (part.elapsed or inf) * _MICRO / max(part.end - part.start, 1)
            sizes.append(replace(size(part.start, part), pace=min(1, pace)))
        return [*sizes, size(last.start, last)]
    if ended := [event for event in events if event.state == RESIZING]:  # LSF
        starts = [first.start, *(event.end for event in ended)]
        return [replace(each, gpus=last.gpus) for each in map(size, starts, [*ended, last])]
    sizes = [size(first.start, first)]
    for event in events:
        if event.state == records.RESIZED:
            sizes.append(size(event.end, event))
        elif event.state == records.LAST_SIZE and event.cores != sizes[-1].cores:
            # The line of the release is missing, and this one says how long ago that was.
            since = event.end - int((event.walltime or 0) * _MICRO)
            sizes.append(size(max(since, sizes[-1].since), event))
    # PBS leaves out a resource of which nothing is left.
    return [replace(each, gpus=each.gpus or 0) if first.gpus else each for each in sizes]


def _pauses(chain: list[Record], events: list[Record]) -> list[tuple[float, float, Record]]:
    """From when to when the run stood still, and the change that stopped it or let it go on."""
    first, last = chain[0], chain[-1]
    pauses: list[tuple[float, float, Record]] = []
    stopped = unexplained = None
    for event in events:
        if event.state in (SUSPENDED, CHECKPOINTED):
            stopped = stopped or event
        elif event.state in (records.RESUMED, RESTARTED) and stopped:
            pauses.append((stopped.end, event.end, stopped))
            stopped = None
        elif event.state == records.RESUMED and not any(p[1] == event.end for p in pauses):
            unexplained = unexplained or event
    if not last.end or last.walltime is None:
        return [*pauses, (stopped.end, inf, stopped)] if stopped else pauses
    # Where one of a pair of lines is missing, the walltime says how long the pause was.
    paused = sum(until - since for since, until, _ in pauses)
    missing = max(0, last.end - first.start - paused - last.walltime * _MICRO)
    if stopped:
        to_the_end = stopped.end + missing > last.end - _WALLTIME_LAG
        pauses.append((stopped.end, last.end if to_the_end else stopped.end + missing, stopped))
    elif unexplained:
        pauses.append((max(first.start, unexplained.end - missing), unexplained.end, unexplained))
    return pauses


def _during(pause: Record, size: Interval) -> Interval:
    """What a job holds during a pause. A site may let a suspended job keep some resources."""

    def kept(held: int | None, released: int | None) -> int | None:
        return held and (0 if released is None else max(0, held - released))

    cores, gpus = kept(size.cores, pause.cores), kept(size.gpus, pause.gpus)
    nodes = size.nodes and (size.nodes if cores else 0)
    billing = size.billing and (size.billing if cores else 0)
    return replace(size, cores=cores, nodes=nodes, gpus=gpus, billing=billing, paused=True)


def _joined(
    chain: list[Record], events: list[Record], held: list[Interval], restarted: bool
) -> dict[str, object]:
    """The run's row of `Histories.runs`."""
    first, last = chain[0], chain[-1]

    def known(name: str, among: Iterable[object]) -> list[float]:
        return [value for each in among if (value := getattr(each, name)) is not None]

    parts = [*_resized_parts(chain), last]
    # After a restart, what was used covers parts that are not this run's.
    used = {name: [] if restarted else known(name, parts) for name in _USED}
    # A finished run's size is the most that it held, and a running one's what it has now.
    sizes = _sizes(chain, events)[0 if last.end else -1 :]
    limits = known("time_limit", [last] if last.end else [last, *events])
    is_paused = held[-1].paused and not last.end
    paused = sum(b.since - a.since for a, b in pairwise(held) if a.paused) / _MICRO
    return {
        "row": last.row,
        "start": first.start,
        "submit": first.submit or last.submit,
        "eligible": first.eligible,
        **{name: max(known(name, sizes), default=None) for name in _RESOURCES},
        **{name: sum(values) if values else None for name, values in used.items()},
        "memory_used": max(known("memory_used", parts), default=None),
        "time_limit": limits[-1] if limits else None,
        "state": SUSPENDED if is_paused else last.state,
        "paused": inf if is_paused else paused,
    }
