"""How waits, sizes and run times are spread."""

import polars as pl

from clusteruse.questions.jobs.runs import WAIT_SECONDS, Runs
from clusteruse.questions.jobs.usage import SIZE, SIZES, key_of, named
from clusteruse.windows import Window, micros

# Each class of lengths reaches up to, but not including, its limit.
_LIMITS = {"under 1 min": 60, "1-10 min": 600, "10-60 min": 3600, "1-4 h": 14_400}
_LIMITS |= {"4-12 h": 43_200, "12-24 h": 86_400, "1-3 d": 259_200}
_LENGTHS = [*_LIMITS, "3 d or more"]


def _started_in(runs: Runs, window: Window) -> pl.LazyFrame:
    """A wait belongs to the window in which it ends."""
    began = pl.col("opens") & (pl.col("since") >= micros(window.start))
    return runs.started().within(window).filter(began)


def waits(runs: Runs, window: Window, by: str) -> pl.DataFrame:
    """For each `name`: how many `jobs` started, and their `median` and `p95` wait in seconds."""
    wait = pl.col("wait")
    found = (
        _started_in(runs, window)
        .select(name=key_of(by), wait=WAIT_SECONDS)
        .drop_nulls("wait")
        .group_by("name")
        .agg(jobs=pl.len(), median=wait.median(), p95=wait.quantile(0.95, "linear"))
        .collect()
    )
    if by == "size":
        return found.sort("name", nulls_last=True).with_columns(name=named(by))
    return found.with_columns(name=named(by)).sort("jobs", "name", descending=[True, False])


def histograms(runs: Runs, window: Window) -> dict[str, dict[str, int]]:
    """Jobs in each class of `size` and `run time` that ended in the window, and of `wait`."""
    ended = runs.started().within(window).filter("ended")

    def length(seconds: pl.Expr) -> pl.Expr:
        passed = ((seconds >= limit).cast(pl.UInt8) for limit in _LIMITS.values())
        return pl.sum_horizontal(passed, ignore_nulls=False)

    counted = {
        "size": (ended, SIZE, SIZES),
        "run time": (ended, length(pl.col("run_seconds")), _LENGTHS),
        "wait": (_started_in(runs, window), length(WAIT_SECONDS), _LENGTHS),
    }
    found = {}
    for name, (rows, number, labels) in counted.items():
        counts = dict(rows.group_by(number.alias("class")).len().collect().iter_rows())
        found[name] = {label: counts.get(index, 0) for index, label in enumerate(labels)}
    return found
