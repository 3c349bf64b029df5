"""What went wrong, found in the samples."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from clusteruse.analysis.capacity.maintenance import maintenance_of
from clusteruse.analysis.capacity.parts import parts_of, shared
from clusteruse.analysis.capacity.resizes import resizes
from clusteruse.analysis.capacity.stretches import Flags, Places, Samples, stretches
from clusteruse.analysis.causes import node_list
from clusteruse.analysis.series import SECONDS, Series
from clusteruse.analysis.windows import Window
from clusteruse.settings import Settings, Thresholds
from clusteruse.store import count

KINDS = {
    "outage": "Outage",
    "idle_with_queue": "Idle while jobs queued",
    "no_answer": "Scheduler not answering",
    "gap": "Gap in logging",
    "resize": "Change in size",
}
_PART = {"outage": "offline", "idle_with_queue": "idle_with_queue"}
_NEARLY = 0.8  # of a threshold: an event that hovers there is not over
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
    `peak_percent` of the cores, and for a resize, which ends as it starts, `cores_before` and
    `cores_after`.
    """
    every = shared(series, settings.events, lambda: _found(series, settings.events))
    first, length = window.rows(series)
    start, end = pl.col("start"), pl.col("end")
    has_samples = pl.col("after") > pl.col("first")
    found = every.filter(
        pl.when(has_samples)
        .then((pl.col("first") < first + length) & (pl.col("after") > first))
        .otherwise((start < window.end) & (end > window.start))
    )
    inside, parts = [], parts_of(series)
    for kind, a, b, lost in found.select("kind", "first", "after", "core_hours_lost").iter_rows():
        if lost is not None and (a < first or b > first + length):
            rows = parts[max(a, first) : min(b, first + length)]
            lost = (rows[_PART[kind]] * rows[SECONDS]).sum() / 3600
        inside.append(lost)
    return (
        found.with_columns(
            core_hours_lost_in_window=pl.Series(inside, dtype=pl.Float64),
            planned=_planned(found, maintenance_of(settings, series.name, series.clock)),
        )
        .sort("core_hours_lost", end - start, start, descending=True, nulls_last=True)
        .drop("first", "after")
    )


def described(event: dict[str, Any]) -> str:
    """What a row of `events` says beyond its kind, times and cost. It may have `nodes` too."""
    said = ["planned"] if event["planned"] else []
    if event["kind"] == "resize":
        said.append(f"{event['cores_before']:,} to {event['cores_after']:,} cores")
    elif event["peak_percent"] is not None:
        said.append(f"up to {event['peak_percent']:.0f}% of the cores")
    if nodes := event.get("nodes"):
        said.append(f"{count(len(nodes), 'node')}: {node_list(nodes)}")
    return "; ".join(said)


def _planned(found: pl.DataFrame, maintenance: list[Window]) -> pl.Series:
    """Whether most of each lies in maintenance."""
    starts, ends = (found[name].to_numpy() for name in ("start", "end"))
    ends = np.maximum(ends, starts + np.timedelta64(1, "us"))
    inside = np.zeros(found.height, "m8[us]")
    for each in maintenance:
        start, end = np.datetime64(each.start, "us"), np.datetime64(each.end, "us")
        inside += ends.clip(start, end) - starts.clip(start, end)
    return pl.Series(2 * inside > ends - starts)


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
        first, last = stretches(samples, share >= percent, share < _NEARLY * percent, 60 * minutes)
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
    first, last = stretches(samples, empty, ~empty, 60 * limits.no_answer_minutes)
    found += [listed("no_answer", first, last)] if len(first) else []

    missing = samples.starts[1:] - samples.ends[:-1]
    before = np.flatnonzero((missing >= 60 * limits.gap_minutes) & (missing > 1.5 * seconds[:-1]))
    gaps = {"start": ends.gather(before), "end": parts["time"].gather(before + 1)}
    found.append(pl.DataFrame(gaps).with_columns(kind=pl.lit("gap"), first=0, after=0))

    lasting = timedelta(minutes=limits.resize_minutes)
    for time, old, new in resizes(series, limits.resize_percent, lasting):
        row = parts["time"].search_sorted(time)
        change = {"kind": "resize", "start": time, "end": time, "first": row, "after": row + 1}
        found.append(pl.DataFrame(change | {"cores_before": old, "cores_after": new}))
    return pl.concat([_SCHEMA.to_frame(), *found], how="diagonal_relaxed")


def _unanswered(series: Series) -> Flags:
    keys = [key for key in ("cpu_used", "cpu_total", "nodes_total") if key in series.logged]
    empty = pl.all_horizontal(pl.col(keys or series.keys).is_null())
    return series.samples.select(empty).to_series().to_numpy()
