"""The runs behind a figure, a row for each: to search, to page through and to hand out."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, Runs, hours
from clusteruse.windows import Window, micros
from logparse.jobs.records import TIMES

# What each order of the list sorts by, largest first.
ORDERS = {"usage": hours("cores"), "latest": pl.col("until"), "wait": pl.col("wait_seconds")}
_NAMES = ("cluster", "id", "name", "user", "group", "account", "queue", "state")
_TEXTS = ("id", "name")
_LABELS = tuple(name for name in _NAMES if name not in _TEXTS)
_RUNS_AT_ONCE, _SAMPLED = 200_000, 1000


def matching(runs: Runs, window: Window, search: str = "") -> pl.LazyFrame:
    """The window's runs that have each word of `search` in one of their names, in any case."""
    rows = runs.listed(window)
    for word in search.split():
        pattern = f"(?i){pl.escape_regex(word)}"
        # The list of labels is short, and quicker to search than their columns.
        labels = pl.concat(map(runs.jobs.labels, _LABELS))
        labels = labels.filter(labels.cast(pl.String).str.contains(pattern)).implode()
        rows = rows.filter(
            pl.any_horizontal(pl.col(_TEXTS).str.contains(pattern), pl.col(_LABELS).is_in(labels))
        )
    return rows


def in_order(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.sort("since", "file", "line")


def in_parts(runs: Runs, window: Window) -> Iterator[pl.DataFrame]:
    """The window's whole `run_table` in order, a stretch of time at once. There is always one."""
    since = pl.col("since")
    sample = runs.within(window).select(since.gather_every(_SAMPLED)).collect().to_series().sort()
    cuts = sample.gather_every(_RUNS_AT_ONCE // _SAMPLED)[1:].unique(maintain_order=True)
    earliest = min(each.extent.since for each in runs.jobs.partitions)
    for start, end in pairwise([earliest, *cuts, micros(window.end)]):
        rows = runs.only(runs.touching(start, end)).listed(window)
        yield run_table(runs, in_order(rows.filter(since >= start, since < end)))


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
        **{name: pl.col(name).cast(pl.String) for name in ("qos", "exit_code", "hosts")},
        billing="billing",
        energy_joules="energy_joules",
        **{name: pl.col(name).cast(pl.String) for name in ("reservation", "wckey")},
        held_cores="held_cores",
    ).collect()
    return table.with_columns(file=runs.jobs.files.gather(table["file"]))


def _hours(resource: str, chosen: pl.Expr) -> pl.Expr:
    used = pl.when(chosen & pl.col("seconds").is_not_null()).then(hours(resource)).otherwise(0.0)
    return pl.when(pl.col(resource).is_not_null()).then(used)
