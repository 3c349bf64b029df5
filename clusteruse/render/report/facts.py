"""What the analysis says about one period. The rest of the report only puts it into words."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.events import events
from clusteruse.questions.capacity.totals import Capacity, capacity
from clusteruse.questions.figures import Figures, figures
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.jobs.runs import Runs, values_of
from clusteruse.questions.jobs.usage import totals
from clusteruse.questions.series import Series
from clusteruse.questions.sources import job_clusters, runs_of
from clusteruse.render.report.periods import Period
from clusteruse.windows import Window, step_edges

COMPLETE_PERCENT = 99.0  # with less coverage, a sentence says how much there is


@dataclass(frozen=True)
class Accounting:
    totals: dict[str, Any]
    span_percent: float  # of the window, between the first record and the newest
    days: int  # the whole ones in that span
    silent_days: int  # on which no job ended: accounting's only sign of a missing file

    @property
    def coverage_percent(self) -> float:
        return self.span_percent * (1 - self.silent_days / self.days if self.days else 1)


@dataclass(frozen=True)
class Facts:
    period: Period
    use: Figures
    sampled: bool
    capacity: Capacity | None  # None without snapshots
    events: list[dict[str, Any]]
    accounting: Accounting | None  # None where no record reaches the window

    @property
    def has_data(self) -> bool:
        return self.use.first is not None or self.accounting is not None

    @property
    def coverage_percent(self) -> float:
        """Of the records that `use.core_hours` comes from."""
        if self.sampled:
            return self.use.coverage_percent
        return self.accounting.coverage_percent if self.accounting else 0.0

    @property
    def outages(self) -> list[dict[str, Any]] | None:
        if self.capacity is None or self.capacity.availability_percent is None:
            return None
        return [event for event in self.events if event["kind"] == "outage"]


def runs_for(dataset: Dataset, series: Series | Rebuilt) -> Runs | None:
    cluster, queue = series.name
    if cluster not in job_clusters(dataset):
        return None
    runs = runs_of(dataset, cluster)
    if queue is None:
        return runs
    return runs.filtered({"queue": [queue]}) if queue in values_of(runs, "queue") else None


def facts_of(
    dataset: Dataset, series: Series | Rebuilt, runs: Runs | None, period: Period
) -> Facts:
    window, settings = period.window, dataset.settings
    use = figures(series, window, ["cpu_used", "jobs_running", "jobs_queued"])
    accounting = _accounting(runs, window) if runs else None
    if not isinstance(series, Series):
        return Facts(period, use, False, None, [], accounting)
    found = events(series, window, settings).to_dicts()
    return Facts(period, use, True, capacity(series, window, settings), found, accounting)


def _accounting(runs: Runs, window: Window) -> Accounting | None:
    span = Window(max(window.start, runs.first), min(window.end, runs.end))
    if span.length <= timedelta():
        return None
    midnights = step_edges(span, timedelta(days=1), runs.clock).unique(maintain_order=True)
    midnights = midnights.filter(midnights.is_between(span.start, span.end))
    days, active = max(len(midnights) - 1, 0), 0
    if days:
        # One quiet queue is no sign of missing records, so all of the cluster's count.
        ended = Runs.of(runs.jobs, runs.clusters).cut(midnights).filter("ended")
        active = ended.select(pl.col("bucket").n_unique()).collect().item()
    found = totals(runs, window).row(0, named=True)
    return Accounting(found, 100 * (span.length / window.length), days, days - active)
