"""Who used the cluster: one set of runs, narrowed by filters, and its figures by any dimension."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import (
    DIMENSIONS,
    JOB_METRICS,
    METRICS,
    RECORD_METRICS,
    WAIT_METRICS,
    Dimension,
    Field,
    dimension_of,
)
from clusteruse.query import Answer, Query
from clusteruse.questions.grouping import Grouping, Part
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, IS_WAITING, TASKS, Runs
from clusteruse.windows import Window
from clusteruse.words import NOT_RECORDED
from logparse.parse_report import are_few

_METRICS = METRICS | JOB_METRICS | WAIT_METRICS | RECORD_METRICS
_NAMED_RUNAWAYS = 5
FOLDED = "An account includes the unnamed accounts under it."


def ask(dataset: Dataset, query: Query) -> Answer:
    runs = runs_for(dataset, query)
    return replace(ask_runs(runs, query), notes=tuple(notes_on(dataset, runs)))


def notes_on(dataset: Dataset, runs: Runs) -> list[str]:
    clusters = [name for name, own in dataset.accounted.items() if own[0] in runs.clusters]
    added = [f"this adds up {words.listed(clusters)}; pick one with --cluster"] * (
        len(clusters) > 1
    )
    return added + runaway_notes(runs)


def of_others(dataset: Dataset, query: Query) -> list[str]:
    """What a viewer who is not staff must know of a question that is about names."""
    named = (dataset.dimensions.get(key) for key in (*query.by, *query.where, *query.exclude))
    if not (dataset.viewer and any(each and each.personal for each in named)):
        return []
    said = "Only your own jobs and accounts are named. The rest count as “others”."
    return [words.Aside(said + f" {FOLDED}" * dataset.viewer.has_unseen_below)]


def dimension(runs: Runs, key: str) -> Dimension:
    return dimension_of(runs.organization, key)


def ask_runs(runs: Runs, query: Query) -> Answer:
    """Groups of time or of classes come in order, and others by their core-hours."""
    window = query.window_in(runs)
    metrics = [_METRICS[key] for key in query.metrics or JOB_METRICS]
    dimensions = [dimension(runs, key) for key in query.by]
    span = Window(max(window.start, runs.first), min(window.end, runs.end))
    records = {"span_percent": max(0.0, 100 * (span.length / window.length)), "silent_days": 0}
    coverage = records["span_percent"]
    if "silent_days" in query.metrics and span.length > timedelta():
        records["silent_days"], days = runs.silent_days(span)
        coverage *= 1 - records["silent_days"] / max(days, 1)
    asked = {key: records[key] for key in query.metrics if key in records}
    grouping = Grouping([Part(runs, window)], metrics, dimensions, query.running)
    frame = grouping.groups
    if dimensions:
        frame = grouping.in_order(frame, "core_hours" if "core_hours" in frame else metrics[0].key)
    fields: tuple[Field, ...] = (*dimensions, *metrics)
    answer = Answer(frame, fields, window, runs.clock, lambda: grouping.total | asked, coverage)
    return answer.in_words() if query.top is None else answer.in_words().ranked(query.top)


def offered(runs: Runs, keys: Iterable[str]) -> tuple[str, ...]:
    """Those of these metrics and dimensions that the cluster has, whatever the window and filters.

    Pages and tables show no others, unless one is asked for by name.
    """
    recorded, has_running = runs.shared("offered", _what_it_has)
    return tuple(
        key
        for key in keys
        if recorded.issuperset((_METRICS.get(key) or dimension(runs, key)).needs)
        and (has_running or key != "running_core_hours")
    )


def site_has(runs: Runs) -> frozenset[str]:
    """The columns that the cluster has anything in."""
    return runs.shared("offered", _what_it_has)[0]


def _what_it_has(runs: Runs) -> tuple[frozenset[str], bool]:
    recorded = runs.recorded if runs.has_gpus else runs.recorded - {"gpus", "gpu_type"}
    return recorded, runs.open_rows.select(IS_RUNNING.any()).collect().item()


def histogram(runs: Runs, window: Window, by: str) -> dict[str, int]:
    """The jobs in each class: by their wait if they started in the window, else if they ended."""
    metric = "waits" if by == "wait" else "jobs"
    counts = dict(
        ask_runs(runs.started(), Query(window=window, metrics=(metric,), by=(by,))).frame.rows()
    )
    return {label: counts.get(label, 0) for label in DIMENSIONS[by].classes}


def waits(runs: Runs, window: Window, by: str) -> Answer:
    return ask_runs(runs, Query(window=window, metrics=tuple(WAIT_METRICS), by=(by,)))


def runs_for(dataset: Dataset, query: Query) -> Runs:
    """The runs of the query's cluster that pass its filters."""
    return filtered(dataset.runs(query.cluster), query)


def filtered(runs: Runs, query: Query) -> Runs:
    """Filters by time are left to the caller, as they narrow the window and not the runs."""
    tests = [
        _is_among(runs, key, values) == wanted
        for wanted, filters in ((True, query.where), (False, query.exclude))
        for key, values in filters.items()
        if values and not dimension(runs, key).edges
    ]
    return runs.where(*tests)


def _is_among(runs: Runs, key: str, values: Sequence[str]) -> pl.Expr:
    by, named = dimension(runs, key), [each for each in values if each != NOT_RECORDED]
    if key == "exit_code":  # Slurm writes 1:0 for what a user calls 1
        named += [f"{each}:0" for each in named]
    own = [by.classes.index(each) for each in named] if by.classes else named
    if key == "account":
        test = runs.organization.under(named).fill_null(False)
        return test | by.expr.is_null() if NOT_RECORDED in values else test
    # A comparison is quicker than a lookup.
    test = by.expr == own[0] if len(own) == 1 else by.expr.is_in(own)
    return test.fill_null(NOT_RECORDED in values)


def values_of(runs: Runs, key: str) -> list[str]:
    """What a filter can choose from. The accounts include those that others lie under."""
    expr, chosen = dimension(runs, key).expr, IS_FINISHED | IS_RUNNING
    if key in DIMENSIONS:
        values = runs.distinct(key, expr, chosen).cast(pl.String)
    else:  # only what it reads is kept, since the organization may be edited
        read = sorted(set(expr.meta.root_names()))
        rows = runs.distinct(" ".join(["of", *read]), pl.struct(read), chosen).struct.unnest()
        values = rows.select(expr.cast(pl.String)).to_series()
    if key == "account":
        values = pl.concat([values, pl.Series(runs.organization.parents, dtype=pl.String)])
    return values.unique().sort(nulls_last=True).fill_null(NOT_RECORDED).to_list()


def runaways(runs: Runs) -> list[str]:
    """The ids of the jobs that have no end long past their time limit, the oldest first."""
    return runs.jobs.runaways.filter(runs.of_these_clusters, *runs.own.tests)["id"].to_list()


def runaway_notes(runs: Runs) -> list[str]:
    if not (ids := runaways(runs)):
        return []
    named = ", ".join(ids[:_NAMED_RUNAWAYS]) + " and more" * (len(ids) > _NAMED_RUNAWAYS)
    note = (
        f"{words.count(len(ids), 'likely runaway')}, with no end long past the time limit, "
        f"counted up to that limit only: {named}."
    )
    return [words.Aside(note) if are_few(len(ids), runs.jobs.kept_as["runs"]) else note]


def unfinished(runs: Runs) -> dict[str, int | None]:
    """The jobs that had not ended by the newest time in the data, and their cores."""
    running = IS_RUNNING & ~pl.col("runaway") & pl.col("state").ne_missing("SUSPENDED")
    running &= pl.col("closes")
    counts = {}
    for name, chosen in (("running", running), ("waiting", IS_WAITING)):
        cores = pl.when(chosen).then(pl.col("cores").cast(pl.Int64) * TASKS)
        counts[f"{name}_jobs"] = pl.when(chosen).then(TASKS).sum()
        counts[f"{name}_cores"] = pl.when((cores.count() > 0) | ~chosen.any()).then(cores.sum())
    return runs.open_rows.filter(IS_WAITING | running).select(**counts).collect().row(0, named=True)
