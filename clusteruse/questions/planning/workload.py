"""The recorded jobs, as a replay takes them. Times are whole seconds since 1970."""

from datetime import timedelta

import polars as pl

from clusteruse.timeline.levels import Level, levels_of
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, QUEUED_SINCE, WAIT, Runs
from clusteruse.windows import Clock, Window, micros

WARM_UP = timedelta(days=14)  # so that a window does not open on an empty machine
_LONGEST = 10 * 365 * 86_400


def jobs_in(runs: Runs, window: Window) -> pl.DataFrame:
    """The runs that started and may have met one that started in the window, in order of release.

    release, start   When it joined the queue, and when it started on record, in its `month`.
    run, limit       Seconds. A run that has no limit, or passed it, has its run time as its limit.
    has_limit        Whether one is on record.
    cores, gpus      What it kept from others.
    wait             As recorded, for the runs that started in the window. Null for the rest.
    """
    start, end = map(micros, window.ends)
    opening, since = micros(window.start - WARM_UP), pl.col("since")
    # What ran before the replay opens, or has no wait on record, comes when it started.
    release = pl.when(since >= opening, WAIT.is_not_null()).then(QUEUED_SINCE).otherwise("start")
    run = pl.col("run_seconds").round().clip(1, _LONGEST).cast(pl.Int64)
    limit = pl.col("time_limit").clip(0, _LONGEST).cast(pl.Int64, strict=False)
    rows = _touching(runs, window).select(
        "id",
        "user",
        "queue",
        release=release.dt.epoch("s"),
        start=pl.col("start").dt.epoch("s"),
        run=run,
        limit=pl.max_horizontal(run, limit),
        has_limit=(limit > 0).fill_null(False),
        cores=pl.coalesce("held_cores", "cores", 0).cast(pl.Int64),
        gpus=pl.col("gpus").fill_null(0).cast(pl.Int64),
        wait=pl.when(since.is_between(start, end, closed="left")).then(WAIT),
    )
    in_order = rows.sort("release", pl.col("id").str.len_bytes(), "id", "start")
    jobs = in_order.drop("id").collect()
    return jobs.with_columns(month=months_of(jobs["start"], runs.clock))


def months_of(times: pl.Series, clock: Clock) -> pl.Series:
    return clock.walls((times * 1_000_000).cast(pl.Datetime("us"))).dt.truncate("1mo")


def hosts_by_queue(runs: Runs, window: Window, most: int) -> dict[str | None, list[str]]:
    """Some of the host lists that each queue's jobs ran on."""
    hosts = pl.col("hosts").drop_nulls().tail(10 * most).unique(maintain_order=True).tail(most)
    return dict(_touching(runs, window).group_by("queue").agg(hosts).collect().iter_rows())


def _touching(runs: Runs, window: Window) -> pl.LazyFrame:
    opening, end = micros(window.start - WARM_UP), micros(window.end)
    return runs.rows_of(runs.touching(opening, end, queued=True)).filter(
        IS_FINISHED | IS_RUNNING,
        "opens",
        pl.col("start").is_not_null(),
        pl.col("since") + pl.col("run_seconds") * 1e6 >= opening,
        pl.min_horizontal(QUEUED_SINCE.dt.epoch("us"), "since") < end,
    )


def recorded_use(jobs: pl.DataFrame) -> dict[str, Level]:
    """The `cores` and `gpus` that these jobs held over time, on record."""
    starts, held = jobs["start"].to_numpy(), jobs["cores", "gpus"]
    return levels_of(starts, starts + jobs["run"].to_numpy(), {c.name: c.to_numpy() for c in held})
