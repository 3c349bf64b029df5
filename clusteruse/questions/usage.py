"""How full the cluster was. Figures come from its samples or runs, and never from buckets."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import LENGTH, PERCENT_KEYS, USAGE_METRICS, share_of_window, time_mean
from clusteruse.query import Answer, Query, expressions
from clusteruse.questions import jobs
from clusteruse.timeline import MIXED, SNAPSHOTS, Timeline
from clusteruse.timeline.resample import Resampled, longest_interval, resample
from clusteruse.timeline.snapshots import COVERED, ENDS, SECONDS
from clusteruse.windows import Clock, Window, finest_step, span_of

_COMPARED_POINTS = 400
OTHER_CLOCKS = (
    "Of the snapshots and the accounting, one has its times in UTC and the other as logged, so "
    "they may be hours apart. Set timezone."
)


def timeline_for(dataset: Dataset, query: Query) -> Timeline:
    """The query's series. Only accounting can be filtered, and it then has no capacity."""
    name = dataset.choose(query.cluster, query.queue)
    if not query.is_filtered:
        return dataset.timeline(name, query.source)
    from clusteruse.timeline.accounting import AccountingTimeline

    where = {**query.where, **({"queue": [name.queue]} if name.queue else {})}
    runs = jobs.filtered(dataset.runs(name.cluster), query.but(where=where))
    return Timeline(name, None, AccountingTimeline(runs, {}))


def ask(dataset: Dataset, query: Query) -> Answer:
    return ask_timeline(timeline_for(dataset, query), query)


def ask_timeline(timeline: Timeline, query: Query) -> Answer:
    """Besides its metrics, the total says what they rest on:

    source         snapshots, accounting or mixed
    first, last    the first and last sample or accounted time; None without any
    samples        how many were taken in the window
    measured       how many of those give both the cores in use and the cores installed
    above_100      how many have a percentage above 100
    silent_days    the whole days from accounting on which no job ended
    """
    window = query.window_in(timeline)
    metrics = [USAGE_METRICS[key] for key in query.metrics or USAGE_METRICS]
    rows = timeline.rows(window, list(dict.fromkeys(key for each in metrics for key in each.needs)))
    length = pl.lit(window.length.total_seconds()).alias(LENGTH)
    known = share_of_window(pl.col("cpu_used").is_not_null()).alias("known_percent")
    figures = expressions(metrics, rows.columns)
    frame = rows.lazy().with_columns(length).select(*figures, known).collect()
    total = frame.row(0, named=True) | _basis(timeline, window)
    missing = 100 * (timedelta(days=total["silent_days"]) / window.length)
    notes = (*_uncounted(timeline), *_caveats(timeline, window, total))
    coverage = max(0.0, total["known_percent"] - missing)
    partial = resting_on_less(
        rows, window, [key for each in metrics for key in each.needs], total["known_percent"]
    )
    fields = tuple(metrics)
    return Answer(frame, fields, window, timeline.clock, lambda: total, coverage, notes, partial)


def resting_on_less(
    rows: pl.DataFrame, window: Window, keys: Iterable[str], usual: float
) -> dict[str, float]:
    """The percentage of a window that has each key, where that is well under the `usual` one."""
    seconds = window.length.total_seconds()
    gappy = (key for key in keys if key in rows and rows[key].has_nulls())
    shares = {
        k: 100 * float(rows[SECONDS].filter(rows[k].is_not_null()).sum()) / seconds for k in gappy
    }
    return {key: share for key, share in shares.items() if 0 < share < 0.9 * usual}


def offered(timeline: Timeline, keys: Iterable[str]) -> tuple[str, ...]:
    """Those of these metrics that the series has, whatever the window."""
    logged = set(timeline.logged)
    is_sized = logged >= {"cpu_used", "cpu_total"}
    has = {
        "utilization_percent": is_sized,
        "cpu_percent": "cpu_percent" in logged and not is_sized,
        "core_hours": "cpu_used" in logged,
        "coverage_percent": is_sized or not timeline.snapshots,
    }
    return tuple(key for key in keys if has.get(key, logged.issuperset(USAGE_METRICS[key].needs)))


def _basis(timeline: Timeline, window: Window) -> dict[str, Any]:
    samples = timeline.taken_in(window, [*PERCENT_KEYS, "cpu_used", "cpu_total"])
    over = pl.any_horizontal(pl.col(PERCENT_KEYS) > 100, pl.col("cpu_used") > pl.col("cpu_total"))
    counts = samples.select(samples=pl.len(), measured=pl.col(COVERED).sum(), above_100=over.sum())
    filled, times, silent = timeline.filled(window), samples["time"], 0
    if timeline.accounting:
        long = filled.filter(pl.col("end") - pl.col("start") >= timedelta(hours=23))
        silent = sum(timeline.accounting.runs.silent_days(Window(*span))[0] for span in long.rows())
    return counts.row(0, named=True) | {
        "source": timeline.source(window),
        "first": min([*times.head(1), *filled["start"].head(1)], default=None),
        "last": max([*times.tail(1), *filled["end"].tail(1)], default=None),
        "silent_days": silent,
    }


def _uncounted(timeline: Timeline) -> list[str]:
    lacking = [key for key in ("cpu_used", "cpu_total") if key not in timeline.logged]
    if not (timeline.snapshots and lacking):
        return []
    what = "utilization and core-hours" if "cpu_used" in lacking else "utilization"
    return [f"For {what}, the samples need {words.joined(lacking)}."]


def _caveats(timeline: Timeline, window: Window, total: dict[str, Any]) -> list[str]:
    """What keeps the part that comes from accounting from giving sound figures."""
    accounting = timeline.accounting
    if accounting is None or total["source"] == SNAPSHOTS:
        return []
    notes = jobs.runaway_notes(accounting.runs)
    if total["source"] == MIXED and accounting.runs.clock != timeline.clock:
        notes.append(OTHER_CLOCKS)
    if timeline.snapshots and (silent := total["silent_days"]):
        notes.append(
            f"No job is recorded as ending on {words.count(silent, 'day')} taken from accounting, "
            "so records may be missing and these figures too low."
        )
    rows = timeline.accounted(window, ["cpu_percent"])
    if "cpu_total" not in accounting.capacity and not accounting.runs.is_filtered:
        notes.append(
            "Accounting does not say how large the machine is. For percentages, give --cores, "
            "set capacity in clusteruse.toml, or collect snapshots."
        )
    elif accounting.capacity and rows is not None and rows["cpu_total"].has_nulls():
        last = rows.filter(pl.col("cpu_total").is_null()).select(ENDS.max()).item()
        unsized = words.minute(timeline.clock.wall(last))
        notes.append(
            f"The machine's size is not on record before {unsized}, so utilization and coverage "
            "leave that time out. Give --cores, or set capacity in clusteruse.toml."
        )
    peak = None if rows is None else rows.select(pl.col("cpu_percent max").max()).item()
    if peak is not None and peak > 100 + 1e-6:
        notes.append(
            f"Use reaches {words.percent(peak)} of capacity, and is shown as it is. The capacity "
            "may be too low, or jobs shared cores or were suspended."
        )
    return notes


def nothing_in(timeline: Timeline) -> str:
    return f"No {'samples' if timeline.snapshots else 'records'} in this window"


def basis_in_words(timeline: Timeline, answer: Answer) -> list[str]:
    """Say what an answer rests on: its source, and how many samples it has."""
    total = answer.total
    said = [sources_in_words(timeline, answer.window) or "Rebuilt from job accounting"]
    if total["source"] == SNAPSHOTS:
        measured, coverage = total["measured"], total["coverage_percent"]
        said = [words.count(total["samples"], "sample")]
        if measured and coverage:
            expected = words.count(round(100 * measured / coverage), "expected sample")
            said = [f"{measured:,} of {expected}"]
    if total["above_100"]:
        said.append(f"{words.count(total['above_100'], 'sample')} above 100%, counted as logged")
    return said


def sources_in_words(timeline: Timeline, window: Window) -> str | None:
    """Say which source is where, for a window that is made of both."""
    if timeline.source(window) != MIXED:
        return None
    spans = [Window(*span) for span in timeline.filled(window).rows()]
    longest = max(spans, key=lambda span: span.length)
    where = f"from {span_of(longest, timeline.clock)}"
    if rest := [span.length for span in spans if span is not longest]:
        length = words.length(sum(rest, timedelta()))
        where += f" and in {words.count(len(rest), 'other gap')} ({length})"
    return f"Accounting is used {where}, and snapshots elsewhere"


def statistics(timeline: Timeline, window: Window) -> dict[str, dict[str, float | None]]:
    """Each key's `mean`, `time_mean` and `max`. The first is over samples, if all are samples."""
    keys, logged = timeline.keys, timeline.logged
    samples, rows = timeline.taken_in(window, keys)[keys], timeline.sampled(window)
    mean, peaks = samples.mean().row(0, named=True), samples.max()
    accounted, seconds = timeline.accounted(window, logged), rows[SECONDS]
    if accounted is None and rows.height == samples.height and seconds.min() == seconds.max():
        return {"mean": mean, "time_mean": mean, "max": peaks.row(0, named=True)}
    weights = {key: pl.col(SECONDS) for key in logged}
    if accounted is not None:
        rows = pl.concat([rows, accounted], how="diagonal_relaxed")
        most = accounted.select(pl.col(f"{key} max").alias(key) for key in logged)
        peaks = pl.concat([peaks, most], how="diagonal_relaxed").max()
        if samples.is_empty():  # as utilization, accounting weighs a percentage by the size
            weights = {key: pl.coalesce(f"{key} weight", SECONDS) for key in logged}
    means = rows.select(time_mean(pl.col(k), weights[k]).alias(k) for k in logged if k in rows)
    over_time = dict.fromkeys(keys) | next(means.iter_rows(named=True), {})
    mean = mean if accounted is None else over_time
    return {"mean": mean, "time_mean": over_time, "max": peaks.row(0, named=True)}


class Agreement(NamedTuple):
    """Core-hours over the samples that both snapshots and accounting cover."""

    samples: int
    sampled: float
    accounted: float
    apart: float  # the differences at each sample, added up without their signs

    @property
    def apart_percent(self) -> float:
        return 100 * self.apart / max(self.sampled, self.accounted)


def agreement(timeline: Timeline, window: Window) -> Agreement | None:
    """Accounting is read at each sample's time, so what sampling misses is no disagreement."""
    if (accounting := timeline.accounting) is None:
        return None
    covered = pl.col("time").is_between(accounting.first, accounting.runs.end, closed="left")
    samples = timeline.taken_in(window, ["cpu_used"]).filter(covered).drop_nulls()
    if samples.is_empty() or "cpu_used" not in accounting.levels:
        return None
    sampled, hours = samples["cpu_used"].to_numpy(), samples[SECONDS].to_numpy() / 3600
    accounted = accounting.levels["cpu_used"].at(samples["time"].dt.epoch("us").to_numpy())
    sums = (float(values @ hours) for values in (sampled, accounted, abs(sampled - accounted)))
    return Agreement(samples.height, *sums)


def together(every: Mapping[str, Timeline], window: Window, clock: Clock) -> Resampled:
    """Each timeline's CPU % under its key, in the same buckets of one clock."""
    least = max(longest_interval(each.sampled(window)) for each in every.values())
    step = finest_step(window, _COMPARED_POINTS, least)
    lines = (
        resample(timeline, window, step, ["cpu_percent"], clock)
        .rows.select("time", pl.col("cpu_percent").alias(key))
        .unique("time", keep="last")
        for key, timeline in every.items()
    )
    rows = pl.concat(lines, how="align")
    known = pl.any_horizontal(pl.col(list(every)).is_not_null()).cast(pl.UInt32)
    return Resampled(rows.with_columns(samples=known), step, {})
