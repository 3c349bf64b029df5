"""Outages, idle cores beside a queue, gaps and changes in size, as the samples show them."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.questions.capacity import parts_of
from clusteruse.questions.nodes import node_list, nodes_down_during
from clusteruse.settings import Settings, Thresholds
from clusteruse.timeline.snapshots import ENDS, PLANNED, SECONDS, SnapshotTimeline
from clusteruse.timeline.spans import joined, spans_of
from clusteruse.windows import Window, maintenance_of

Flags = NDArray[np.bool_]
Places = NDArray[np.int64]
Values = NDArray[np.float64]

_LONGEST_DOUBT = 86_400  # seconds in which it may or may not have held
_JITTER = 0.99  # three five-minute samples are a quarter of an hour, even if one came early
_OPENING_SAMPLES = 12
_LATENESS = timedelta(minutes=2)
KINDS = {
    "outage": "Outage",
    "idle_with_queue": "Idle while jobs queued",
    "no_answer": "Scheduler not answering",
    "gap": "Gap in logging",
    "resize": "Change in size",
}
_PART = {"outage": "offline", "idle_with_queue": "idle_with_queue"}
# At this share of its threshold an event is hardly over: such time counts for so little.
_NEARLY, _HARDLY = 0.8, 1 / 8
_SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "start": pl.Datetime("us"),
        "end": pl.Datetime("us"),
        "first": pl.Int64(),  # its samples, from this row up to `after`
        "after": pl.Int64(),
        "core_hours_lost": pl.Float64(),
        "peak_percent": pl.Float64(),
        "cores_before": pl.Int64(),
        "cores_after": pl.Int64(),
        "has_gaps": pl.Boolean(),
    }
)


def events(series: SnapshotTimeline, window: Window, settings: Settings) -> pl.DataFrame:
    """The events that touch the window, costliest first, and then longest. Each is told whole.

    Columns: `kind`, `start`, `end`, `core_hours_lost`, `core_hours_lost_in_window`, `planned`,
    `planned_percent`, `peak_percent` of the cores, and for a resize, which ends as it starts,
    `cores_before` and `cores_after`. With `has_gaps`, part of it has no data, and it cost more.
    """
    every = series.memo(settings.events, lambda: _all_events(series, settings.events))
    first, length = series.places(window)
    start, end = pl.col("start"), pl.col("end")
    by_samples = (pl.col("first") < first + length) & (pl.col("after") > first)
    touching = every.filter(by_samples | ((start < window.end) & (end > window.start)))
    inside, parts = [], parts_of(series)
    for kind, start_time, end_time, lost in touching.select(
        "kind", "start", "end", "core_hours_lost"
    ).iter_rows():
        if lost is not None and (start_time <= window.start or end_time > window.end):
            rows = series.during(window, parts).filter(
                pl.col("time").is_between(start_time, end_time, closed="left")
            )
            lost = (rows[_PART[kind]] * rows[SECONDS]).sum() / 3600
        inside.append(lost)
    return (
        touching.with_columns(
            core_hours_lost_in_window=pl.Series(inside, dtype=pl.Float64),
            planned_percent=_planned(touching, _maintenance(series, settings)),
        )
        .with_columns(planned=pl.col("planned_percent") > 50)
        .sort("core_hours_lost", end - start, start, descending=True, nulls_last=True)
        .select(pl.exclude("first", "after", "has_gaps"), "has_gaps")
    )


def listed_events(
    dataset: Dataset, series: SnapshotTimeline, window: Window
) -> list[dict[str, Any]]:
    """The rows of `events`, each with its `nodes`."""
    listed = events(series, window, dataset.settings).to_dicts()
    return [event | {"nodes": nodes_of(dataset, series, event)} for event in listed]


def described(event: dict[str, Any]) -> str:
    """What a row of `events` says beyond its kind, times and cost. It may have `nodes` too."""
    share = round(event["planned_percent"])
    said = ["planned" if share == 100 else f"{share}% planned"] if share else []
    if event["kind"] == "resize":
        said.append(f"{event['cores_before']:,} to {event['cores_after']:,} cores")
    elif event["peak_percent"] is not None:
        said.append(f"up to {event['peak_percent']:.0f}% of the cores")
    if nodes := event.get("nodes"):
        said.append(f"{words.count(len(nodes), 'node')}: {node_list(nodes)}")
    return "; ".join(said)


def cost(
    event: dict[str, Any],
    key: str = "core_hours_lost",
    written: Callable[[float], str] = words.number,
) -> str:
    """An event's core-hours in words. Empty for a kind that costs none."""
    return "" if event[key] is None else "at least " * event["has_gaps"] + written(event[key])


def nodes_of(dataset: Dataset, series: SnapshotTimeline, event: dict[str, Any]) -> list[str] | None:
    """The nodes that were down in an outage, where that is recorded."""
    if event["kind"] != "outage":
        return None
    # A node that came back as it began is recorded some seconds after the sample's time.
    start = event["start"] + min(_LATENESS, (event["end"] - event["start"]) / 2)
    during = Window(start, event["end"])
    down = set(nodes_down_during(dataset, series, during)["node"])
    if downtime := dataset.timeline(series.name).downtime:
        down |= downtime.nodes_down(during)
    return sorted(down) or None


def _maintenance(series: SnapshotTimeline, settings: Settings) -> list[Window]:
    """The settings' windows, and the time in which most offline cores were reserved for it."""
    windows = spans_of(*maintenance_of(settings, series.name.cluster, series.clock))
    reserved = parts_of(series).filter(pl.col(PLANNED) > 0.5).select(start="time", end=ENDS)
    return [Window(*span) for span in joined(windows, reserved).rows()]


def _planned(listed: pl.DataFrame, maintenance: list[Window]) -> pl.Series:
    """The percentage of each event that lies in maintenance."""
    starts, ends = (listed[name].to_numpy() for name in ("start", "end"))
    ends = np.maximum(ends, starts + np.timedelta64(1, "us"))
    inside = np.zeros(listed.height, "m8[us]")
    for each in maintenance:
        start, end = np.datetime64(each.start, "us"), np.datetime64(each.end, "us")
        inside += ends.clip(start, end) - starts.clip(start, end)
    return pl.Series(100 * (inside / (ends - starts)))


def _all_events(series: SnapshotTimeline, limits: Thresholds) -> pl.DataFrame:
    parts = parts_of(series)
    seconds = parts[SECONDS].to_numpy()
    starts = (parts["time"] - series.first).dt.total_microseconds().to_numpy() / 1e6
    samples = Samples(starts, starts + seconds)
    ends = parts.select(ENDS).to_series()

    def listed(kind: str, first: Places, last: Places) -> pl.DataFrame:
        times = {"start": parts["time"].gather(first), "end": ends.gather(last)}
        return pl.DataFrame({"kind": kind, **times, "first": first, "after": last + 1})

    tables = []
    for kind, part in _PART.items():
        percent, minutes = (getattr(limits, f"{kind}_{unit}") for unit in ("percent", "minutes"))
        share = (100 * parts[part] / parts["total"]).round(9).to_numpy()
        over = np.where(share < _NEARLY * percent, 1, _HARDLY * (share < percent))
        first, last = _intervals(samples, share >= percent, over, 60 * minutes)
        if len(first):
            spans = np.column_stack([first, last + 1]).ravel()
            lost = np.append(parts[part].fill_null(0).to_numpy() * seconds, 0)
            known = np.append(parts[part].is_not_null().to_numpy() * seconds, 0)
            length = samples.ends[last] - samples.starts[first]
            tables.append(
                listed(kind, first, last).with_columns(
                    has_gaps=np.add.reduceat(known, spans)[::2] < length - 1,
                    core_hours_lost=np.add.reduceat(lost, spans)[::2] / 3600,
                    peak_percent=np.fmax.reduceat(np.append(share, 0), spans)[::2],
                )
            )
    empty = _unanswered(series)
    first, last = _intervals(samples, empty, (~empty).astype(float), 60 * limits.no_answer_minutes)
    tables += [listed("no_answer", first, last)] if len(first) else []

    missing = samples.starts[1:] - samples.ends[:-1]
    before = np.flatnonzero((missing >= 60 * limits.gap_minutes) & (missing > 1.5 * seconds[:-1]))
    gaps = {"start": ends.gather(before), "end": parts["time"].gather(before + 1)}
    tables.append(pl.DataFrame(gaps).with_columns(kind=pl.lit("gap"), first=0, after=0))

    for time, old, new in _resizes(series, limits.resize_percent, 60 * limits.resize_minutes):
        row = parts["time"].search_sorted(time)
        change = {"kind": "resize", "start": time, "end": time, "first": row, "after": row + 1}
        tables.append(pl.DataFrame(change | {"cores_before": old, "cores_after": new}))
    return pl.concat([_SCHEMA.to_frame(), *tables], how="diagonal_relaxed").with_columns(
        pl.col("has_gaps").fill_null(False)
    )


def _unanswered(series: SnapshotTimeline) -> Flags:
    counts_any = not {"cpu_used", "cpu_total", "nodes_total"}.isdisjoint(series.logged)
    blank = pl.all_horizontal(pl.col(series.keys).is_null())
    return (~series.answered if counts_any else series.samples.select(blank).to_series()).to_numpy()


class Samples(NamedTuple):
    starts: Values
    ends: Values


def _intervals(samples: Samples, holds: Flags, over: Values, least: float) -> tuple[Places, Places]:
    """The first and last sample of each interval in which a condition holds, noise aside.

    `over` says, from 0 to 1, how surely the condition is over in a sample. Where that is 0 and it
    does not hold, as in a gap, it is in doubt.

    It must hold for `least` seconds and two samples, with no break of more than one sample. It
    then goes on until it has been over for as long, or in doubt for a day.
    """
    starts, ends = samples
    at = np.flatnonzero(holds)
    if not len(at):
        return at, at
    lengths = ends - starts
    pause = starts[at[1:]] - ends[at[:-1]]
    first, last = _groups((np.diff(at) <= 2) & (pause <= 1.5 * lengths[at[:-1]]))
    held = np.add.reduceat(lengths[at], first)
    several = last > first
    first, last, enough = at[first[several]], at[last[several]], held[several] >= _JITTER * least
    if not len(first):
        return first, last
    over_until = np.cumsum(lengths * over)
    was_over = over_until[first[1:]] - over_until[last[:-1]]
    pause = starts[first[1:]] - ends[last[:-1]]
    opens, closes = _groups((was_over < _JITTER * least) & (pause < _LONGEST_DOUBT))
    kept = np.logical_or.reduceat(enough, opens)
    return first[opens[kept]], last[closes[kept]]


def _groups(joins_next: Flags) -> tuple[Places, Places]:
    breaks = np.flatnonzero(~joins_next)
    return np.append(0, breaks + 1), np.append(breaks, len(joins_next))


def _resizes(
    series: SnapshotTimeline, percent: float, least: float
) -> Iterator[tuple[datetime, int, int]]:
    """Each lasting change in size: when it began, the size before, and that `least` seconds on."""
    size = pl.col("cpu_total")
    known = series.samples.select("time", size, SECONDS).filter(size > 0)
    if known.height < 3:
        return
    # A size lasts only while it is seen to, and the median of three passes over a lone odd sample.
    steady = size.rolling_median(3, center=True).forward_fill().backward_fill().cast(pl.Int64)
    known = known.with_columns(steady, seen=pl.col(SECONDS).cum_sum() - pl.col(SECONDS))
    steps = known.filter(size.ne_missing(size.shift()))
    times, sizes = [*steps["seen"], float(known[SECONDS].sum())], steps["cpu_total"].to_list()
    at_first = known.head(_OPENING_SAMPLES).select(size.quantile(0.5, "lower")).item()
    lasting, index = int(at_first), 0

    def direction(cores: int) -> int:
        far = 100 * abs(cores - lasting) >= percent * lasting
        return (1 if cores > lasting else -1) if far else 0

    while index < len(sizes):
        first, start, way = index, times[index], direction(sizes[index])
        while way and index + 1 < len(sizes) and times[index + 1] - start < least:
            if direction(sizes[index + 1]) != way:
                break
            index += 1
        if times[index + 1] - start >= least:
            if way:
                yield steps["time"][first], lasting, sizes[index]
            lasting = sizes[index]
        index += 1
