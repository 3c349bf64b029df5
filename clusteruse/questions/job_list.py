"""The runs behind a figure, a row for each: to search, to page through and to hand out."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

import polars as pl

from clusteruse.fields import dimensions_of
from clusteruse.organization import looked_up
from clusteruse.query import in_natural_order
from clusteruse.timeline.runs import IS_FINISHED, IS_RUNNING, IS_WAITING, Runs, hours
from clusteruse.windows import Window, micros, period_window
from logparse.jobs.records import TIMES

_NAMES = ("cluster", "id", "name", "user", "group", "account", "queue", "state")
_TEXTS = ("id", "name")
_LABELS = tuple(name for name in _NAMES if name not in _TEXTS)
# What each order of the list sorts by.
ORDERS = {
    "usage": hours("cores"),
    "latest": pl.col("until"),
    "wait": pl.col("wait_seconds"),
    "ran": pl.col("run_seconds"),
    "source": pl.col("file").cast(pl.Int64) * 2**32 + pl.col("line"),
    **{name: pl.col(name) for name in ("start", "cores", "gpus")},
    **{name: in_natural_order(pl.col(name)) for name in (*_NAMES, "qos", "exit_code", "hosts")},
}
_RUN = ("file", "line", "id", "since")  # tells runs apart, even on one line of JSON
_RUNS_AT_ONCE, _SAMPLED = 200_000, 1000
# PBS writes its server after an id, and Slurm a step: 123[4].pbs01, 123_4.batch.
_LONG_ID = re.compile(r"(\d+(?:\[\d*\]|[_+]\d+)?)(\..+|(?<=\[\]))", re.ASCII)


def matching(
    runs: Runs, window: Window, search: str = "", also: pl.Expr | None = None
) -> pl.LazyFrame:
    """The runs that have each word of `search` in one of their names, in any case.

    They are the window's, and the jobs that still wait if it reaches the present. A search for a
    job's id finds it at any time, and `is_named` marks its runs. Runs that pass `also` match too.
    """
    runs = runs.own
    if not (wanted := search.split()):
        return runs.listed(window).with_columns(is_named=False)
    tests = [_has(runs, word) | _is_job(word) for word in wanted]
    tests = tests if also is None else [pl.all_horizontal(tests) | also]
    is_id = len(wanted) == 1 and any(map(str.isdigit, wanted[0]))
    # An array's id stands for its tasks.
    tasks = pl.col("id").str.contains(rf"^{pl.escape_regex(wanted[0])}($|[_\[.+])")
    is_named = tasks | _is_job(wanted[0]) if is_id else pl.lit(False)
    frames = [runs.listed(window).filter(tests)]
    waiting = runs.open_rows.filter(IS_WAITING, *tests)
    frames.append(waiting if window.end >= runs.newest else waiting.filter(is_named))
    if is_id and window.period != "all":
        named = runs.where(is_named).listed(period_window(runs, "all"))
        outside = named.join(
            frames[0].filter(is_named), ("cluster", "id", "start"), "anti", nulls_equal=True
        )
        frames.append(outside.with_columns(share=0.0))
    return pl.concat(frames, how="diagonal_relaxed").with_columns(is_named=is_named)


def _is_job(word: str) -> pl.Expr:
    """Whether a run is of the job that a word names in a longer form than the logs keep."""
    if not (found := _LONG_ID.fullmatch(word)):
        return pl.lit(False)
    job = found[1]
    return pl.col("id").str.starts_with(job[:-1]) if job.endswith("[]") else pl.col("id") == job


def _has(runs: Runs, word: str) -> pl.Expr:
    pattern = f"(?i){pl.escape_regex(word)}"
    # The list of labels is short, and quicker to search than their columns.
    labels = pl.concat(map(runs.jobs.labels, _LABELS))
    labels = labels.filter(labels.cast(pl.String).str.contains(pattern)).implode()
    tests = [pl.col(_TEXTS).str.contains(pattern), pl.col(_LABELS).is_in(labels)]
    for key, names in _real_names(runs).items():
        if found := [each for each, name in names.items() if word.casefold() in name.casefold()]:
            tests.append(pl.col(key).is_in(found))
    return pl.any_horizontal(tests)


def _real_names(runs: Runs) -> dict[str, Mapping[str, str]]:
    dimensions = dimensions_of(runs.organization)
    return {key: names for key in ("user", "account") if (names := dimensions[key].real_names)}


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


def ordered(rows: pl.LazyFrame, order: str, descending: bool) -> pl.LazyFrame:
    """What `matching` gave, by one of the ORDERS. The job that was asked for by id is first."""
    directions = [True, *[descending] * (1 + len(_RUN))]
    return rows.sort("is_named", ORDERS[order], *_RUN, descending=directions, nulls_last=True)


def page_of(
    runs: Runs, rows: pl.LazyFrame, order: str, descending: bool, start: int, length: int
) -> pl.DataFrame:
    # Finding the page's runs first spares carrying every column through the sort.
    page = ordered(rows, order, descending).select(_RUN).slice(start, length).collect()
    near = rows.filter(pl.col(name).is_in(page[name].implode()) for name in ("file", "line"))
    return run_table(runs, ordered(near.join(page.lazy(), _RUN, "semi"), order, descending))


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
        **{
            f"{key}_name": looked_up(pl.col(key), names, pl.String)
            for key, names in _real_names(runs).items()
        },
    ).collect()
    return table.with_columns(file=runs.jobs.files.gather(table["file"]))


def _hours(resource: str, chosen: pl.Expr) -> pl.Expr:
    used = pl.when(chosen & pl.col("seconds").is_not_null()).then(hours(resource)).otherwise(0.0)
    return pl.when(pl.col(resource).is_not_null()).then(used)
