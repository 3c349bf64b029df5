"""Which nodes were down and why, and what jobs waited for, from what `collect` recorded."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.timeline.snapshots import SECONDS, UNNAMED, SnapshotTimeline
from clusteruse.windows import LATEST, Window, maintenance_of
from logparse.causes.lines import HOLDS_FOR, WAITING
from logparse.causes.meanings import meaning
from logparse.causes.reconcile import down_intervals

_TIME = pl.Datetime("us")
_DOWNTIMES = pl.Schema({"node": pl.String(), "since": _TIME, "until": _TIME, "reason": pl.String()})
_PLANNED_STATES = ["maint", "maintenance", "draining,maint", "draining,maintenance"]


class Recorded(NamedTuple):
    first: datetime
    last: datetime

    @property
    def end(self) -> datetime:
        """Until when the last line can be trusted."""
        return self.last + HOLDS_FOR


class _Record(NamedTuple):
    nodes: Recorded | None
    intervals: pl.DataFrame
    waiting: pl.DataFrame


def nodes_recorded(dataset: Dataset, series: SnapshotTimeline) -> Recorded | None:
    """When the first and the last line about this cluster's nodes were written."""
    record = _record(dataset, series)
    return record.nodes if record else None


def nodes_down_during(dataset: Dataset, series: SnapshotTimeline, window: Window) -> pl.DataFrame:
    """`node`, `since`, `until` and `reason` of each time down that touches the window.

    The times are not cut to it, and `until` is null where no return is on record. `reason` is the
    last one given by the window's end. Empty where nothing is recorded.
    """
    downtimes = _downtimes(dataset, series, window)
    return _DOWNTIMES.to_frame() if downtimes is None else downtimes.select(*_DOWNTIMES)


def down_now(dataset: Dataset, series: SnapshotTimeline) -> pl.DataFrame | None:
    """`node`, `since`, `reason`, `state`, `dated` and `seconds` down, the latest to fail first.

    As of the last line on record. Unless `dated`, it was down already when recording began.
    """
    record = _record(dataset, series)
    if not record or not record.nodes:
        return None
    last = record.nodes.last
    now = max(last, series.newest) if series.newest <= record.nodes.end else last
    return (
        record.intervals.filter(pl.col("until").is_null())
        .unique("downtime", keep="last")
        .select(
            *("node", "since", "reason", "state", "dated"),
            seconds=(now - pl.col("since")).dt.total_seconds().clip(0),
        )
        .sort("since", "node", descending=[True, False])
    )


def most_failing(dataset: Dataset, series: SnapshotTimeline, window: Window) -> pl.DataFrame | None:
    """`node`, `failures`, `hours_down` and `last_reason` of each that failed, the worst first.

    Going down for maintenance is no failure, and hours in a maintenance window are left out.
    """
    downtimes, recorded = _downtimes(dataset, series, window), nodes_recorded(dataset, series)
    if downtimes is None or recorded is None:
        return None
    since, until = pl.col("since"), pl.col("until").fill_null(min(recorded.end, series.end))

    def hours(start: datetime, end: datetime) -> pl.Expr:
        start, end = max(start, window.start), min(end, window.end)
        overlap = until.clip(upper_bound=end) - since.clip(lower_bound=start)
        return overlap.dt.total_seconds().clip(0) / 3600

    by_state = pl.col("first_state").is_in(_PLANNED_STATES).fill_null(False)
    failed = pl.col("dated") & pl.col("fell") & (since >= window.start) & ~by_state
    down = hours(window.start, window.end)
    for planned in maintenance_of(dataset.settings, series.name.cluster, series.clock):
        start, end = planned.start, planned.end
        if start < _end_of(window, series) and end > window.start:
            failed &= ~since.is_between(start, end, closed="left")
            down -= hours(start, end)
    failure = pl.col("failed")
    return (
        downtimes.with_columns(failed=failed, hours=down)
        .group_by("node")
        .agg(
            failures=failure.sum(),
            hours_down=pl.col("hours").sum(),
            last_reason=pl.col("reason").filter(failure).last(),
        )
        .filter(pl.col("failures") > 0)
        .sort("failures", "hours_down", "node", descending=[True, True, False])
    )


def wait_reasons(dataset: Dataset, series: SnapshotTimeline, window: Window) -> pl.DataFrame | None:
    """`reason`, `meaning`, `mean_jobs`, `share` in percent and `now`, the most common first.

    Queued and held jobs, over the window's samples that have reasons. `now` is at the newest
    sample of all, and null if that has none.
    """
    if (record := _record(dataset, series)) is None:
        return None
    matched = _with_reasons(record, series.taken_in(window))
    if matched.is_empty():
        return None
    newest = _with_reasons(record, series.samples.tail(1))
    now = _job_samples(record, newest).rename({"jobs": "now"})
    jobs = pl.col("jobs")
    means = (
        _job_samples(record, matched)
        .join(now, on="reason", how="left")
        .filter(jobs > 0)
        .sort("jobs", "reason", descending=[True, False])
    )
    return means.select(
        "reason",
        meaning=pl.Series([meaning(code) for code in means["reason"]], dtype=pl.String),
        mean_jobs=jobs / matched.height,
        share=100 * jobs / jobs.sum(),
        now=pl.col("now").fill_null(0) if newest.height else pl.col("now"),
    )


def wait_coverage_percent(dataset: Dataset, series: SnapshotTimeline, window: Window) -> float:
    """How much of the window `wait_reasons` stands for."""
    if (record := _record(dataset, series)) is None or not window.length:
        return 0.0
    seconds = float(_with_reasons(record, series.taken_in(window))[SECONDS].sum())
    return min(100.0, 100 * timedelta(seconds=seconds) / window.length)


def node_list(names: Iterable[str]) -> str:
    """Node names as a scheduler would write them: gpu3,n[001-048,050]."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    unnumbered = []
    for name in set(names):
        # The last number of the host's own name; its domain may hold digits too.
        if found := re.fullmatch(r"([^.\[]*?)([0-9]{1,18})([^0-9.\[]*(?:\..*)?)", name):
            groups[found[1], found[3]].append(found[2])
        else:
            unnumbered.append(name)
    numbered = [
        before + (f"[{_ranges(numbers)}]" if len(numbers) > 1 else numbers[0]) + after
        for (before, after), numbers in groups.items()
    ]
    return ",".join(sorted(unnumbered + numbered))


def _ranges(numbers: list[str]) -> str:
    runs: list[tuple[str, str]] = []
    for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])) == number:
            runs[-1] = runs[-1][0], number
        else:
            runs.append((number, number))
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def _end_of(window: Window, series: SnapshotTimeline) -> datetime:
    """A sample is dated to the minute, and what it saw may be some seconds younger."""
    return LATEST if window.period and window.end >= series.newest else window.end


def _downtimes(dataset: Dataset, series: SnapshotTimeline, window: Window) -> pl.DataFrame | None:
    """One row for each time down, in order of `since`. None outside the time on record."""
    record, end = _record(dataset, series), _end_of(window, series)
    if not record or not record.nodes or record.nodes.end <= window.start:
        return None
    downtimes = (
        record.intervals.filter(
            pl.col("said") < end, pl.col("until").fill_null(LATEST) > window.start
        )
        .with_columns(first_state=pl.col("state").first().over("downtime"))
        .unique("downtime", keep="last")
        .sort("since", "node")
    )
    return None if end <= record.nodes.first and downtimes.is_empty() else downtimes


def _with_reasons(record: _Record, samples: pl.DataFrame) -> pl.DataFrame:
    """The samples that counted jobs and have a line in force, with its `row` in `waiting`."""
    return (
        samples.select("time", SECONDS, "jobs_queued")
        .drop_nulls()
        .join_asof(
            record.waiting.select("time").with_row_index("row"),
            on="time",
            tolerance=HOLDS_FOR - timedelta(seconds=1),
        )
        .drop_nulls("row")
    )


def _job_samples(record: _Record, matched: pl.DataFrame) -> pl.DataFrame:
    """For each `reason`, its `jobs` added up over these samples."""
    lines = matched.select(pl.col("row").rle().struct.unnest())
    return (
        lines.with_columns(record.waiting["waiting"].gather(lines["value"]))
        .explode("waiting")
        .unnest("waiting")
        .drop_nulls("code")
        .group_by("code")
        .agg((pl.col("jobs").cast(pl.Int64) * pl.col("len")).sum())
        .select(reason=pl.col("code").cast(pl.String), jobs="jobs")
    )


def _record(dataset: Dataset, series: SnapshotTimeline) -> _Record | None:
    """What `collect` recorded of this series."""
    if (causes := dataset.causes) is None:
        return None
    return dataset.memo(
        ("causes", series.name), lambda: _build(_own_rows(dataset, causes.rows, series), series)
    )


def _own_rows(dataset: Dataset, rows: pl.DataFrame, series: SnapshotTimeline) -> pl.DataFrame:
    """Lines that name no cluster go with the samples that name none, or with the only cluster."""
    cluster, sampled = series.name.cluster, {name.cluster for name in dataset.sampled}
    takes_unnamed = len(sampled) == 1 or cluster == (dataset.settings.cluster or UNNAMED)
    return rows.filter((pl.col("cluster") == cluster).fill_null(takes_unnamed))


def _build(rows: pl.DataFrame, series: SnapshotTimeline) -> _Record:
    def on_clock(name: str) -> pl.Expr:
        """With no zone, samples are on the wall clock, so these must be too."""
        shift = pl.duration(seconds=0 if series.clock.zone else f"{name}_offset", time_unit="us")
        return (pl.col(name) + shift).alias(name)

    queue, is_waiting = series.name.queue, pl.col("kind") == WAITING
    waiting = rows.filter(is_waiting, pl.col("queue").cast(pl.String).eq_missing(queue))
    waiting = waiting.select(on_clock("time"), "waiting").sort("time", maintain_order=True)
    nodes = rows.filter(~is_waiting)
    intervals = down_intervals(nodes).with_columns(map(on_clock, ("said", "since", "until")))
    if queue:
        serves = pl.col("queues").list.contains(queue).fill_null(True)
        intervals = intervals.filter(serves.any().over("downtime"))
    times = nodes.select(on_clock("time")).to_series().sort()
    return _Record(Recorded(times[0], times[-1]) if nodes.height else None, intervals, waiting)
