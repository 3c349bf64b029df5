"""The headline figures of a window, always from its samples or runs, and never from buckets."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.series import SECONDS, Series
from clusteruse.questions.sources import ACCOUNTING, SNAPSHOTS
from clusteruse.windows import Window
from logparse.snapshots import columns

if TYPE_CHECKING:
    from clusteruse.questions.jobs.rebuilt import Rebuilt


@dataclass(frozen=True)
class Figures:
    first: datetime | None
    last: datetime | None
    samples: int
    measured: int  # the samples that give both cores used and cores in total
    above_100: int
    utilization_percent: float | None
    core_hours: float | None
    coverage_percent: float
    mean: dict[str, float | None]
    max: dict[str, float | None]

    @property
    def expected(self) -> int | None:
        """How many measured samples would fill the window."""
        return round(100 * self.measured / self.coverage_percent) if self.measured else None


def figures(series: "Series | Rebuilt", window: Window, keys: list[str] | None = None) -> Figures:
    """`keys` are those to give a mean and maximum for; all by default."""
    keys = series.keys if keys is None else keys
    if not isinstance(series, Series):
        return _rebuilt_figures(series, window, keys)
    samples = window.samples(series)
    used, total, seconds = pl.col("cpu_used"), pl.col("cpu_total"), pl.col(SECONDS)
    both = used.is_not_null() & total.is_not_null()
    percents = [key for key in columns.PERCENTS if key in series.keys]
    totals = samples.lazy().select(
        used=(used * seconds).sum(),
        used_of_total=(used * seconds).filter(total > 0).sum(),
        total=(total * seconds).filter(both).sum(),
        covered=seconds.filter(both).sum(),
        measured=both.sum(),
        above_100=pl.any_horizontal(pl.col(percents) > 100, used > total).sum(),
    )
    sums, values = totals.collect().row(0, named=True), samples.select(keys)
    return Figures(
        first=samples["time"][0] if samples.height else None,
        last=samples["time"][-1] if samples.height else None,
        samples=samples.height,
        measured=sums["measured"],
        above_100=sums["above_100"],
        utilization_percent=100 * sums["used_of_total"] / sums["total"] if sums["total"] else None,
        core_hours=sums["used"] / 3600 if samples["cpu_used"].count() else None,
        # The last sample's time may reach past the window's end.
        coverage_percent=min(100.0, 100 * sums["covered"] / window.length.total_seconds()),
        mean=values.mean().row(0, named=True),
        max=values.max().row(0, named=True),
    )


def _rebuilt_figures(series: "Rebuilt", window: Window, keys: list[str]) -> Figures:
    ends = pl.Series([window.start, window.end], dtype=pl.Datetime("us"))
    row = series.over(ends, list({*keys, "cpu_used", "cpu_percent"})).row(0, named=True)
    first, last = max(window.start, series.first), min(window.end, series.end)
    used = row["cpu_used"]
    covered = row["cpu_percent_seconds" if series.capacity else "cpu_used_seconds"] or 0
    return Figures(
        first=first if first < last else None,
        last=last if first < last else None,
        samples=0,
        measured=0,
        above_100=0,
        utilization_percent=row["cpu_percent"],
        core_hours=None if used is None else used * row["cpu_used_seconds"] / 3600,
        coverage_percent=100 * covered / window.length.total_seconds(),
        mean={key: row.get(key) for key in keys},
        max={key: row.get(f"{key}_max") for key in keys},
    )


def summary(dataset: Dataset, series: "Series | Rebuilt", window: Window) -> dict[str, Any]:
    """What `summary --json` prints. docs/reference.md describes each key."""
    found = figures(series, window)

    def wall(instant: datetime | None) -> str | None:
        return series.clock.wall(instant).isoformat() if instant else None

    return {
        "cluster": series.name.cluster,
        "queue": series.name.queue,
        "source": SNAPSHOTS if isinstance(series, Series) else ACCOUNTING,
        "timezone": series.clock.zone,
        "period": window.period,
        "from": wall(window.start),
        "to": wall(window.end),
        "first": wall(found.first),
        "last": wall(found.last),
        "samples": found.samples,
        "samples_above_100_percent": found.above_100,
        "utilization_percent": found.utilization_percent,
        "core_hours": found.core_hours,
        "coverage_percent": found.coverage_percent,
        "mean": found.mean,
        "max": found.max,
        "rows": (dataset.snapshots if isinstance(series, Series) else series.runs.jobs).counts,
        "skipped_files": len(dataset.skipped),
    }


def alike(coverage: float, other: float) -> bool:
    """Totals grow with the time that was logged, so they compare only at a like coverage."""
    return coverage > 0 and math.isclose(coverage, other, rel_tol=0.03)
