"""What went wrong, found in the samples."""

from typing import Any

import numpy as np
import polars as pl

from clusteruse.questions.capacity.maintenance import maintenance_of
from clusteruse.questions.capacity.parts import ANSWERED, parts_of, shared
from clusteruse.questions.capacity.resizes import resizes
from clusteruse.questions.capacity.stretches import Flags, Places, Samples, stretches
from clusteruse.questions.causes import node_list
from clusteruse.questions.series import SECONDS, Series
from clusteruse.settings import Settings, Thresholds
from clusteruse.windows import Window
from clusteruse.words import count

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
    }
)


def events(series: Series, window: Window, settings: Settings) -> pl.DataFrame:
    """Those that touch the window, costliest first, and then longest. Each is told whole.

    Columns: `kind`, `start`, `end`, `core_hours_lost`, `core_hours_lost_in_window`, `planned`,
    `planned_percent`, `peak_percent` of the cores, and for a resize, which ends as it starts,
    `cores_before` and `cores_after`.
    """
    every = shared(series, settings.events, lambda: _found(series, settings.events))
    first, length = window.rows(series)
    start, end = pl.col("start"), pl.col("end")
    by_samples = (pl.col("first") < first + length) & (pl.col("after") > first)
    found = every.filter(by_samples | ((start < window.end) & (end > window.start)))
    inside, parts = [], parts_of(series)
    for kind, a, b, lost in found.select("kind", "first", "after", "core_hours_lost").iter_rows():
        if lost is not None and (a < first or b > first + length):
            rows = parts[max(a, first) : max(min(b, first + length), a, first)]
            lost = (rows[_PART[kind]] * rows[SECONDS]).sum() / 3600
        inside.append(lost)
    return (
        found.with_columns(
            core_hours_lost_in_window=pl.Series(inside, dtype=pl.Float64),
            planned_percent=_planned(found, maintenance_of(settings, series.name, series.clock)),
        )
        .with_columns(planned=pl.col("planned_percent") > 50)
        .sort("core_hours_lost", end - start, start, descending=True, nulls_last=True)
        .drop("first", "after")
    )


def described(event: dict[str, Any]) -> str:
    """What a row of `events` says beyond its kind, times and cost. It may have `nodes` too."""
    share = round(event["planned_percent"])
    said = ["planned" if share == 100 else f"{share}% planned"] if share else []
    if event["kind"] == "resize":
        said.append(f"{event['cores_before']:,} to {event['cores_after']:,} cores")
    elif event["peak_percent"] is not None:
        said.append(f"up to {event['peak_percent']:.0f}% of the cores")
    if nodes := event.get("nodes"):
        said.append(f"{count(len(nodes), 'node')}: {node_list(nodes)}")
    return "; ".join(said)


def _planned(found: pl.DataFrame, maintenance: list[Window]) -> pl.Series:
    """The percentage of each that lies in maintenance."""
    starts, ends = (found[name].to_numpy() for name in ("start", "end"))
    ends = np.maximum(ends, starts + np.timedelta64(1, "us"))
    inside = np.zeros(found.height, "m8[us]")
    for each in maintenance:
        start, end = np.datetime64(each.start, "us"), np.datetime64(each.end, "us")
        inside += ends.clip(start, end) - starts.clip(start, end)
    return pl.Series(100 * (inside / (ends - starts)))


def _found(series: Series, limits: Thresholds) -> pl.DataFrame:
    parts = parts_of(series)
    seconds = parts[SECONDS].to_numpy()
    starts = (parts["time"] - series.first).dt.total_microseconds().to_numpy() / 1e6
    samples = Samples(starts, starts + seconds)
    ends = parts["time"] + (parts[SECONDS] * 1e6).round().cast(pl.Duration("us"))

    def listed(kind: str, first: Places, last: Places) -> pl.DataFrame:
        times = {"start": parts["time"].gather(first), "end": ends.gather(last)}
        return pl.DataFrame({"kind": kind, **times, "first": first, "after": last + 1})

    found = []
    for kind, part in _PART.items():
        percent, minutes = (getattr(limits, f"{kind}_{unit}") for unit in ("percent", "minutes"))
        share = (100 * parts[part] / parts["total"]).round(9).to_numpy()
        over = np.where(share < _NEARLY * percent, 1, _HARDLY * (share < percent))
        first, last = stretches(samples, share >= percent, over, 60 * minutes)
        if len(first):
            spans = np.column_stack([first, last + 1]).ravel()
            lost = np.append(parts[part].fill_null(0).to_numpy() * seconds, 0)
            found.append(
                listed(kind, first, last).with_columns(
                    core_hours_lost=np.add.reduceat(lost, spans)[::2] / 3600,
                    peak_percent=np.fmax.reduceat(np.append(share, 0), spans)[::2],
                )
            )
    empty = _unanswered(series)
    first, last = stretches(samples, empty, (~empty).astype(float), 60 * limits.no_answer_minutes)
    found += [listed("no_answer", first, last)] if len(first) else []

    missing = samples.starts[1:] - samples.ends[:-1]
    before = np.flatnonzero((missing >= 60 * limits.gap_minutes) & (missing > 1.5 * seconds[:-1]))
    gaps = {"start": ends.gather(before), "end": parts["time"].gather(before + 1)}
    found.append(pl.DataFrame(gaps).with_columns(kind=pl.lit("gap"), first=0, after=0))

    for time, old, new in resizes(series, limits.resize_percent, 60 * limits.resize_minutes):
        row = parts["time"].search_sorted(time)
        change = {"kind": "resize", "start": time, "end": time, "first": row, "after": row + 1}
        found.append(pl.DataFrame(change | {"cores_before": old, "cores_after": new}))
    return pl.concat([_SCHEMA.to_frame(), *found], how="diagonal_relaxed")


def _unanswered(series: Series) -> Flags:
    counts_any = not {"cpu_used", "cpu_total", "nodes_total"}.isdisjoint(series.logged)
    empty = ~ANSWERED if counts_any else pl.all_horizontal(pl.col(series.keys).is_null())
    return series.samples.select(empty).to_series().to_numpy()
