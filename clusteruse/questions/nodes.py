"""Which nodes were down and why, and what jobs waited for, by `collect` and by slurmdbd."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.timeline import Timeline
from clusteruse.timeline.hosts import members
from clusteruse.timeline.snapshots import SECONDS, UNNAMED, SnapshotTimeline
from clusteruse.timeline.spans import cut, joined, spans_of
from clusteruse.windows import LATEST, Window, maintenance_of
from logparse.causes.lines import HOLDS_FOR, WAITING
from logparse.causes.meanings import meaning
from logparse.causes.reconcile import down_intervals
from logparse.events.lines import NODE_DOWN

if TYPE_CHECKING:
    from polars.dataframe.group_by import GroupBy

Series = SnapshotTimeline | Timeline
_SINCE, _UNTIL = pl.col("since"), pl.col("until")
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


def nodes_recorded(dataset: Dataset, series: Series) -> Recorded | None:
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


def down_now(dataset: Dataset, series: Series) -> pl.DataFrame | None:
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


def outages(dataset: Dataset, timeline: Timeline, window: Window) -> pl.DataFrame | None:
    """Each time that a node was out of service in a window, by the collector and by slurmdbd.

    Columns: `node`, `since`, `until`, `reason`, whether it `lasts` to the end of the record,
    whether it is `planned`, and whether it `is_failure`: a fall in the window, out of maintenance.
    The times are not cut to the window. None where neither source covers any of it.
    """
    sources = [_collected(dataset, timeline, window), _in_slurmdbd(timeline, window)]
    if not (known := [rows for rows in sources if rows is not None]):
        return None
    rows = _joined(pl.concat(known), "node", "planned").agg(
        _SINCE.min(),
        _UNTIL.max(),
        pl.col("reason").drop_nulls().last(),
        pl.col("lasts").sort_by("until").last(),
        pl.col("fell").first(),
    )
    began = rows.sort("since").join_asof(
        _maintenance(dataset, timeline, rows).sort("since"),
        on="since",
        by="node",
        suffix="_planned",
        check_sortedness=False,
    )
    is_excused = (pl.col("until_planned") > _SINCE).fill_null(False)
    return began.sort("since", "node").select(
        *("node", "since", "until", "reason", "lasts", "planned"),
        is_failure=pl.col("fell") & (window.start <= _SINCE) & ~is_excused,
    )


def downtime(
    dataset: Dataset, timeline: Timeline, window: Window, listed: pl.DataFrame
) -> pl.DataFrame:
    """`node`, `outages`, `hours_down` and `last_reason`, from the `outages` of that window."""

    def hours(rows: pl.DataFrame) -> pl.DataFrame:
        inside = _UNTIL.clip(*window.ends) - _SINCE.clip(*window.ends)
        spans = _joined(rows.select("node", "since", "until"), "node").agg(
            _SINCE.min(), _UNTIL.max()
        )
        return spans.group_by("node").agg(micros=inside.dt.total_microseconds().sum())

    planned = _maintenance(dataset, timeline, listed)
    either = hours(pl.concat([listed.select(planned.columns), planned]))
    down = (pl.col("micros") - pl.col("micros_right").fill_null(0)) / 3.6e9
    return (
        listed.group_by("node")
        .agg(
            outages=pl.col("is_failure").sum(),
            last_reason=pl.col("reason").filter(~pl.col("planned")).drop_nulls().last(),
        )
        .join(either, on="node")
        .join(hours(planned), on="node", how="left")
        .select("node", "outages", down.alias("hours_down"), "last_reason")
    )


def outages_recorded(dataset: Dataset, timeline: Timeline) -> pl.DataFrame:
    """The `start` and `end` of the spans for which `outages` knows them all."""
    recorded = nodes_recorded(dataset, timeline)
    spans = [spans_of(Window(recorded.first, recorded.end))] if recorded else []
    return joined(spans_of(), *spans, *[timeline.downtime.pulled] if timeline.downtime else [])


def _collected(dataset: Dataset, timeline: Timeline, window: Window) -> pl.DataFrame | None:
    downtimes, recorded = _downtimes(dataset, timeline, window), nodes_recorded(dataset, timeline)
    if downtimes is None or recorded is None:
        return None
    began, ended = (
        pl.col(name).is_in(_PLANNED_STATES).fill_null(False) for name in ("first_state", "state")
    )
    end = max(min(recorded.end, timeline.end), recorded.last)
    return downtimes.select(
        pl.col("node").cast(pl.String),
        "since",
        until=_UNTIL.fill_null(end),
        reason=pl.col("reason").cast(pl.String),
        lasts=_UNTIL.is_null(),
        planned=began & ended,
        fell=pl.col("dated") & pl.col("fell") & ~began,
    )


def _in_slurmdbd(timeline: Timeline, window: Window) -> pl.DataFrame | None:
    """Its events have no reasons, and are cut wherever a pull began or ended."""
    if timeline.downtime is None or cut(timeline.downtime.pulled, window).is_empty():
        return None
    events, pulled = timeline.downtime.events, timeline.downtime.pulled
    events = events.rename({"start": "since", "end": "until"})
    touches = window.end > _SINCE, window.start < _UNTIL
    down = _joined(events.filter(kind=NODE_DOWN), "node").agg(_SINCE.min(), _UNTIL.max())
    reserved = events.filter("maintenance", *touches).select("since", "until", hosts="nodes")
    planned = reserved.join(pl.concat(members(reserved["hosts"])), on="hosts")
    return pl.concat(
        rows.select(
            *("node", "since", "until"),
            reason=pl.lit(None, pl.String),
            lasts=pl.lit(pulled["end"][-1]) <= _UNTIL,
            planned=is_planned,
            fell=~_SINCE.is_in(pulled["start"].implode()) & (not is_planned),
        )
        for rows, is_planned in ((down.filter(touches), False), (planned, True))
    )


def _joined(rows: pl.DataFrame, *keys: str) -> "GroupBy":
    """Group the rows whose times overlap or touch, among those with the same keys."""
    is_apart = (_UNTIL.cum_max().shift() < _SINCE).fill_null(True).over(keys)
    return rows.sort(*keys, "since").with_columns(span=is_apart.cum_sum()).group_by(*keys, "span")


def _maintenance(dataset: Dataset, timeline: Timeline, listed: pl.DataFrame) -> pl.DataFrame:
    """`node`, `since` and `until` of these nodes' maintenance, the settings' included."""
    windows = spans_of(*maintenance_of(dataset.settings, timeline.name.cluster, timeline.clock))
    windows = windows.rename({"start": "since", "end": "until"})
    of_all = listed.select("node").unique().join(windows, how="cross")
    rows = pl.concat([of_all, listed.filter("planned").select(of_all.columns)])
    return _joined(rows, "node").agg(_SINCE.min(), _UNTIL.max()).drop("span")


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


def _end_of(window: Window, series: Series) -> datetime:
    """A sample is dated to the minute, and what it saw may be some seconds younger."""
    return LATEST if window.period and window.end >= series.newest else window.end


def _downtimes(dataset: Dataset, series: Series, window: Window) -> pl.DataFrame | None:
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


def _record(dataset: Dataset, series: Series) -> _Record | None:
    """What `collect` recorded of this series."""
    if (causes := dataset.causes) is None:
        return None
    return dataset.memo(
        ("causes", series.name, series.clock),
        lambda: _build(_own_rows(dataset, causes.rows, series), series),
    )


def _own_rows(dataset: Dataset, rows: pl.DataFrame, series: Series) -> pl.DataFrame:
    """Lines that name no cluster go with the samples that name none, or with the only cluster."""
    cluster, sampled = (
        series.name.cluster,
        {name.cluster for name in dataset.sampled or dataset.series},
    )
    takes_unnamed = len(sampled) == 1 or cluster == (dataset.settings.cluster or UNNAMED)
    return rows.filter((pl.col("cluster") == cluster).fill_null(takes_unnamed))


def _build(rows: pl.DataFrame, series: Series) -> _Record:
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
