"""A cluster at its newest sample: what is in use, what waits, what is down, and the day before."""

from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.query import Answer, Query
from clusteruse.questions import nodes, usage
from clusteruse.questions.gpus.board import Board
from clusteruse.questions.gpus.report import counts
from clusteruse.questions.gpus.usage import held_but_idle
from clusteruse.timeline.resample import longest_interval, resample
from clusteruse.timeline.snapshots import SeriesName, SnapshotTimeline
from clusteruse.windows import Window, as_range, finest_step, period_window
from logparse.snapshots.columns import METRICS

_RESOURCES = {"Cores": "cpu_percent", "GPUs": "gpu_percent", "Nodes": "nodes_running_percent"}
_JOBS = ("jobs_queued", "jobs_held", "jobs_running")
_DAY_METRICS = ("utilization_percent", "cpu_used", "jobs_queued", "coverage_percent")
_POINTS = 150


class InUse(NamedTuple):
    resource: str
    percent: float | None
    used: int | None
    total: int | None
    unread: int = 0  # of the total, how many gave no reading


class Down(NamedTuple):
    """The nodes that are down for one reason."""

    reason: str | None
    nodes: list[str]
    seconds: int  # that all of them have been down
    or_longer: bool


class Now(NamedTuple):
    """What was not logged in the last day is absent. What only this sample lacks is None."""

    time: datetime  # of the last sample that has any figure
    in_use: list[InUse]
    jobs: dict[str, int | None]  # by the keys of a sample
    waiting: list[tuple[str, int]]  # what queued and held jobs wait for, and how many; most first
    offline: dict[str, int | None]  # `nodes_offline`, where it is logged
    down: list[Down] | None  # the largest first; None unless the record is as new as the sample
    day: Answer  # as the Usage page has it for 1 Day
    charted: Window  # that day, to the end of its newest sample
    history: pl.DataFrame  # `time`, and the means of `cpu_percent`, `cpu_used` and `jobs_queued`


def now_of(dataset: Dataset, name: SeriesName) -> Now:
    """The series must have snapshots."""
    return dataset.memo(("now", name), lambda: _build(dataset, name))


def gpus_in_use(dataset: Dataset, name: SeriesName, board: Board | None) -> InUse | None:
    """By the GPU readings, which name no cluster or queue, and so go only with the one cluster."""
    if board is None or name.queue or len({each.cluster for each in dataset.series}) > 1:
        return None
    if board.age() is not None or not board.gpus:
        return InUse("GPUs", None, None, None)
    held, total = counts(board, held_but_idle(dataset), 0).held, len(board.gpus)
    unread = total - held - board.free
    if unread == total:
        return InUse("GPUs", None, None, None)
    return InUse("GPUs", 100 * held / total, held, total, unread)


def _build(dataset: Dataset, name: SeriesName) -> Now:
    series, timeline = dataset.sampled[name], dataset.timeline(name)
    sample = _last_answer(series)
    last_day = period_window(series, "1d")
    lately = series.taken_in(last_day)
    logged = {key for key in series.keys if lately[key].count() or sample[key] is not None}
    window = period_window(timeline, "1d")
    # Well over the logging interval, or a late sample would be drawn as a gap.
    step = finest_step(window, _POINTS, 1.5 * longest_interval(timeline.sampled(window)))
    keys = ["cpu_percent", "cpu_used", "jobs_queued"]
    charted = as_range(window, timeline)
    history = resample(timeline, charted, step, keys).rows.select("time", *keys)
    return Now(
        sample["time"],
        _in_use(sample, logged),
        {key: sample[key] for key in _JOBS if key in logged},
        _waiting(dataset, series, last_day),
        {key: sample[key] for key in logged & {"nodes_offline"}},
        _down(dataset, series),
        usage.ask_timeline(timeline, Query(window=window, metrics=_DAY_METRICS)),
        charted,
        history,
    )


def _last_answer(series: SnapshotTimeline) -> dict[str, Any]:
    """The newest sample, passing over those for which the scheduler did not answer."""
    known = [pl.col(key).is_not_null() for key in series.keys if key in METRICS]
    last = series.samples.select(pl.any_horizontal(False, *known).arg_true().last()).item()
    return series.samples.row(-1 if last is None else last, named=True)


def _in_use(sample: dict[str, Any], logged: set[str]) -> list[InUse]:
    found = []
    for resource, percent in _RESOURCES.items():
        used, total = METRICS[percent].ratio or ("", "")
        has_none = sample.get(total) == 0 and not sample.get(used)
        if logged & {percent, used} and not has_none:
            found.append(InUse(resource, sample.get(percent), sample.get(used), sample.get(total)))
    return found


def _waiting(dataset: Dataset, series: SnapshotTimeline, day: Window) -> list[tuple[str, int]]:
    if (reasons := nodes.wait_reasons(dataset, series, day)) is None:
        return []
    jobs = reasons.filter(pl.col("now") > 0).group_by("meaning").agg(pl.col("now").sum())
    return jobs.sort("now", "meaning", descending=[True, False]).rows()


def _down(dataset: Dataset, series: SnapshotTimeline) -> list[Down] | None:
    recorded, down = nodes.nodes_recorded(dataset, series), nodes.down_now(dataset, series)
    if recorded is None or down is None or series.newest > recorded.end:
        return None
    seconds = pl.col("seconds")
    groups = down.group_by("reason", maintain_order=True).agg(
        "node", seconds.min(), or_longer=(seconds.max() > seconds.min()) | ~pl.col("dated").all()
    )
    return sorted((Down(*row) for row in groups.rows()), key=lambda group: -len(group.nodes))
