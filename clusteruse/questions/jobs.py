"""Who used the cluster: any job metric by any dimension, and the list of runs behind it."""

from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import DIMENSIONS, JOB_METRICS, RECORD_METRICS, WAIT_METRICS, Dimension
from clusteruse.query import Answer, Query, expressions
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, IS_WAITING, TASKS, Runs, hours
from clusteruse.windows import Window
from clusteruse.words import NOT_RECORDED
from logparse.jobs.records import TIMES

_METRICS = JOB_METRICS | WAIT_METRICS | RECORD_METRICS
_NAMED_RUNAWAYS = 5
# What each order of the list sorts by, largest first.
ORDERS = {"usage": hours("cores"), "latest": pl.col("until"), "wait": pl.col("wait_seconds")}
_NAMES = ("cluster", "id", "name", "user", "group", "account", "queue", "state")
_TEXTS = ("id", "name")
_LABELS = tuple(name for name in _NAMES if name not in _TEXTS)


def ask(dataset: Dataset, query: Query) -> Answer:
    runs = runs_for(dataset, query)
    return replace(ask_runs(runs, query), notes=tuple(notes_on(dataset, runs)))


def notes_on(dataset: Dataset, runs: Runs) -> list[str]:
    clusters = [name for name, own in dataset.accounted.items() if own[0] in runs.clusters]
    added = [f"this adds up {', '.join(clusters)}; pick one with --cluster"] * (len(clusters) > 1)
    return added + runaway_notes(runs)


def ask_runs(runs: Runs, query: Query) -> Answer:
    """Groups of time or of classes come in order, and others by their core-hours."""
    window = query.window_in(runs)
    metrics = [_METRICS[key] for key in query.metrics or JOB_METRICS]
    dimensions = [DIMENSIONS[key] for key in query.by]
    figures, counted = expressions(metrics, runs.jobs.recorded), IS_FINISHED | query.running
    span = Window(max(window.start, runs.first), min(window.end, runs.end))
    records = {"span_percent": max(0.0, 100 * (span.length / window.length)), "silent_days": 0}
    coverage = records["span_percent"]
    if "silent_days" in query.metrics and span.length > timedelta():
        records["silent_days"], days = runs.silent_days(span)
        coverage *= 1 - records["silent_days"] / max(days, 1)

    @cache
    def total() -> pl.DataFrame:
        return runs.within(window).with_columns(counted=counted).select(figures).collect()

    def totalled() -> dict[str, Any]:
        return total().row(0, named=True) | {
            key: records[key] for key in query.metrics if key in records
        }

    if not dimensions:
        return Answer(total(), tuple(metrics), window, runs.clock, totalled, coverage)
    edges = next((each.edges(window, runs.clock) for each in dimensions if each.edges), None)
    rows = runs.within(window) if edges is None else runs.cut(edges)
    keys = {each.key: each.expr for each in dimensions}
    if WAIT_METRICS.keys() >= set(query.metrics or JOB_METRICS):  # a group without a wait is none
        rows = rows.select("waited", **keys).drop_nulls("waited")
    else:
        rows = rows.with_columns(counted=counted, **keys)
    frame = _in_order(rows.group_by(*keys).agg(figures).collect(), dimensions, metrics[0].key)
    if "month" in frame and edges is not None:
        months = runs.clock.walls(edges).dt.strftime("%Y-%m")
        frame = frame.with_columns(month=months.gather(frame["month"]))
    answer = Answer(frame, (*dimensions, *metrics), window, runs.clock, totalled, coverage)
    return answer if query.top is None else answer.ranked(query.top)


def histogram(runs: Runs, window: Window, by: str) -> dict[str, int]:
    """The jobs in each class: by their wait if they started in the window, else if they ended."""
    metric = "waits" if by == "wait" else "jobs"
    counts = dict(
        ask_runs(runs.started(), Query(window=window, metrics=(metric,), by=(by,))).frame.rows()
    )
    return {label: counts.get(label, 0) for label in DIMENSIONS[by].classes}


def waits(runs: Runs, window: Window, by: str) -> Answer:
    return ask_runs(runs, Query(window=window, metrics=tuple(WAIT_METRICS), by=(by,)))


def _in_order(frame: pl.DataFrame, dimensions: list[Dimension], first: str) -> pl.DataFrame:
    """Sort the groups, and put their values into words."""
    ordered = [each.key for each in dimensions if each.classes or each.edges]
    others = [each.key for each in dimensions if each.key not in ordered]
    frame = frame.with_columns(_named(DIMENSIONS[key], pl.col(key)) for key in others)
    size = ["core_hours" if "core_hours" in frame else first] * bool(others)
    descending = [key in size for key in (*ordered, *size, *others)]
    keys = [*ordered, *(pl.col(key).cast(pl.Float64).round(6) for key in size), *others]
    frame = frame.sort(keys, descending=descending, nulls_last=True)
    return frame.with_columns(_named(each, pl.col(each.key)) for each in dimensions if each.classes)


def _named(dimension: Dimension, value: pl.Expr) -> pl.Expr:
    if dimension.classes:
        labels = dict(enumerate(dimension.classes))
        value = value.replace_strict(labels, default=None, return_dtype=pl.String)
    return value.cast(pl.String).fill_null(NOT_RECORDED)


def runs_for(dataset: Dataset, query: Query) -> Runs:
    """The runs of the query's cluster that pass its filters."""
    return filtered(dataset.runs(query.cluster), query)


def filtered(runs: Runs, query: Query) -> Runs:
    def has(column: pl.Expr, value: str) -> pl.Expr:
        return column.is_null() if value == NOT_RECORDED else column == value

    chosen = ((DIMENSIONS[key].expr, values) for key, values in query.where.items() if values)
    return runs.where(
        *(pl.any_horizontal(has(column, each) for each in values) for column, values in chosen)
    )


def values_of(runs: Runs, key: str) -> list[str]:
    """What a filter can choose from."""

    def distinct(whole: Runs) -> list[str]:
        values = whole.rows.filter(IS_FINISHED | IS_RUNNING).select(DIMENSIONS[key].expr.unique())
        names = values.collect().to_series().cast(pl.String)
        return names.sort(nulls_last=True).fill_null(NOT_RECORDED).to_list()

    return runs.shared(key, distinct)


def runaways(runs: Runs) -> list[str]:
    """The ids of the jobs that have no end long past their time limit, the oldest first."""
    return runs.jobs.runaways.filter(runs.of_these_clusters, *runs.tests)["id"].to_list()


def runaway_notes(runs: Runs) -> list[str]:
    if not (ids := runaways(runs)):
        return []
    named = ", ".join(ids[:_NAMED_RUNAWAYS]) + " and more" * (len(ids) > _NAMED_RUNAWAYS)
    return [
        f"{words.count(len(ids), 'likely runaway')}, with no end long past the time limit, "
        f"counted up to that limit only: {named}."
    ]


def unfinished(runs: Runs) -> dict[str, int | None]:
    """The jobs that had not ended by the newest time in the data, and their cores."""
    running = IS_RUNNING & ~pl.col("runaway") & pl.col("state").ne_missing("SUSPENDED")
    running &= pl.col("closes")
    counts = {}
    for name, chosen in (("running", running), ("waiting", IS_WAITING)):
        cores = pl.when(chosen).then(pl.col("cores").cast(pl.Int64) * TASKS)
        counts[f"{name}_jobs"] = pl.when(chosen).then(TASKS).sum()
        counts[f"{name}_cores"] = pl.when((cores.count() > 0) | ~chosen.any()).then(cores.sum())
    return runs.rows.filter(IS_WAITING | running).select(**counts).collect().row(0, named=True)


def matching(runs: Runs, window: Window, search: str = "") -> pl.LazyFrame:
    """The window's runs that have each word of `search` in one of their names, in any case."""
    rows = runs.listed(window)
    for word in search.split():
        pattern = f"(?i){pl.escape_regex(word)}"
        # All the labels share one short list, which is quicker to search than their columns.
        labels = pl.Categories().to_series()
        labels = labels.filter(labels.str.contains(pattern)).cast(pl.Categorical).implode()
        rows = rows.filter(
            pl.any_horizontal(pl.col(_TEXTS).str.contains(pattern), pl.col(_LABELS).is_in(labels))
        )
    return rows


def page_of(runs: Runs, rows: pl.LazyFrame, order: str, start: int, length: int) -> pl.DataFrame:
    key = ORDERS[order].fill_null(-1)
    # Finding the cut-off first spares carrying every column through the sort.
    cutoff = rows.select(key.top_k(start + length).min()).collect().item()
    leading = rows.filter(key >= (cutoff or -1)).sort(key, "file", "line", descending=True)
    return run_table(runs, leading.slice(start, length))


def run_table(runs: Runs, rows: pl.LazyFrame) -> pl.DataFrame:
    """A row for each run. Its hours are those within the window; the rest is of the whole run."""
    table = rows.select(
        pl.col(_NAMES).cast(pl.String),
        *(runs.clock.zoned(pl.col(name)) for name in TIMES),
        "cores",
        "nodes",
        "gpus",
        pl.col("gpu_type").cast(pl.String),
        core_hours=_hours("cores", IS_FINISHED),
        gpu_hours=_hours("gpus", IS_FINISHED),
        running_core_hours=_hours("cores", IS_RUNNING),
        run_seconds="run_seconds",
        wait_seconds="wait_seconds",
        time_limit_seconds=pl.col("time_limit").cast(pl.Float64),
        cpu_seconds="cpu_seconds",
        memory_requested_bytes=pl.col("memory_requested").cast(pl.Int64, strict=False),
        memory_used_bytes=pl.col("memory_used").cast(pl.Int64, strict=False),
        runaway="runaway",
        file="file",
        line="line",
    ).collect()
    return table.with_columns(file=runs.jobs.files.gather(table["file"]))


def _hours(resource: str, chosen: pl.Expr) -> pl.Expr:
    used = pl.when(chosen & pl.col("seconds").is_not_null()).then(hours(resource)).otherwise(0.0)
    return pl.when(pl.col(resource).is_not_null()).then(used)
