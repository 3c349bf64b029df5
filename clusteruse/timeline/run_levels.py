"""The levels that runs add up to, in chunks that last for as long as their partitions do."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from clusteruse.memo import Memo, PartitionMemo
from clusteruse.timeline.levels import AFTER_ALL, BEFORE_ALL, ChunkedLevel, Level, levels_of
from clusteruse.timeline.runs import IS_WAITING, QUEUED_SINCE, TASKS, Runs

_SINCE, _UNTIL, _SECONDS = pl.col("since"), pl.col("until"), pl.col("seconds")
_STARTED = (_SECONDS > 0) | (pl.col("weight") < 1)
_WEEK = 7 * 86_400_000_000
# Gives the `since` and `until` of some runs' intervals, and what each adds to some levels.
_Intervals = Callable[[pl.LazyFrame], pl.LazyFrame]


def levels_of_runs(runs: Runs) -> dict[str, ChunkedLevel]:
    """`jobs_running`, and `cpu_used`, `gpu_used` and `jobs_queued` where they are recorded."""
    runs = runs.for_sums
    *closed, _ = runs.jobs.partitions
    lasting = PartitionMemo() if runs.is_filtered else runs.partition_memo
    # A chunk for about each partition, so that it rests on few of them.
    starts = sorted({each.extent.since // _WEEK * _WEEK for each in closed})
    bounds, built = np.array([BEFORE_ALL, *starts[1:], AFTER_ALL]), Memo()

    def chunk(intervals: _Intervals, number: int) -> dict[str, Level]:
        start, end = bounds[number : number + 2].tolist()
        own = [p for p in runs.touching(start, end, queued=intervals is _queued) if p in closed]

        def inside(rows: pl.LazyFrame) -> pl.DataFrame:
            clipped = intervals(rows).with_columns(pl.col("since", "until").clip(start, end))
            return clipped.filter(_SINCE < _UNTIL).collect()

        # Open runs are stored anew with every change. What they add to a past chunk seldom differs.
        unfinished = inside(runs.open_rows)
        variant = start, end, runs.jobs.hides_gpus, unfinished.hash_rows().sum()
        return lasting.of(own, intervals, runs.clusters)(
            variant, lambda: _summed(pl.concat([inside(runs.rows_of(own)), unfinished]))
        )

    def level(intervals: _Intervals, key: str, number: int) -> Level:
        return built((intervals, number), partial(chunk, intervals, number))[key]

    known = {
        "jobs_running": _busy,
        "cpu_used": _busy if "cores" in runs.jobs.recorded else None,
        "gpu_used": _busy if runs.has_gpus else None,
        "jobs_queued": _queued if runs.knows_waits else None,
    }
    return {key: ChunkedLevel(bounds, partial(level, of, key)) for key, of in known.items() if of}


def _busy(rows: pl.LazyFrame) -> pl.LazyFrame:
    # Slurm does not say when a suspended job paused, so its use is spread evenly.
    cores, gpus = (
        (pl.col(name) * 1e6 / (_UNTIL - _SINCE)).fill_null(0)
        for name in ("core_seconds", "gpu_seconds")
    )
    running = (_SECONDS > 0).cast(pl.Int32)
    return rows.filter(_STARTED).select(
        _SINCE, _UNTIL, jobs_running=running, cpu_used=cores, gpu_used=gpus
    )


def _queued(rows: pl.LazyFrame) -> pl.LazyFrame:
    since = QUEUED_SINCE.dt.epoch("us").alias("since")
    started = pl.col("start").is_not_null()
    left = pl.when(IS_WAITING).then("until").otherwise("since").alias("until")
    return pl.concat(
        rows.filter(chosen, "opens").select(since, left, jobs_queued=tasks.cast(pl.Int32))
        for chosen, tasks in ((started, pl.lit(1)), (~started, TASKS))
    )


def _summed(intervals: pl.DataFrame) -> dict[str, Level]:
    weights = {column.name: column.to_numpy() for column in intervals}
    since, until = weights.pop("since"), weights.pop("until")
    for key, weight in weights.items():
        if (np.abs(weight - weight.round()) < 1e-6).all():
            weights[key] = weight.round().astype(np.int64)
    return {key: _compact(level) for key, level in levels_of(since, until, weights).items()}


def _compact(level: Level) -> Level:
    if level.values.dtype.kind == "f":
        return level
    return Level(level.times, level.values.astype(np.min_scalar_type(level.values.max())))
