"""What a report is about: a cluster, a queue or all clusters, and maybe only some of the jobs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.fields import Dimension, own_dimensions
from clusteruse.query import Answer, Query
from clusteruse.questions import explore, jobs, usage
from clusteruse.questions.explore import ALL_CLUSTERS
from clusteruse.questions.grouping import Part
from clusteruse.render.report.periods import on_clock
from clusteruse.settings import Settings
from clusteruse.timeline import Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import UNNAMED
from clusteruse.windows import Clock, Window


class Cluster(NamedTuple):
    dataset: Dataset
    timeline: Timeline  # with filters, of those jobs alone
    runs: Runs | None

    @property
    def name(self) -> str:
        return words.name(self.dataset.settings.full_name(self.timeline.name.cluster))

    def has_records_in(self, window: Window) -> bool:
        return bool(self.runs and self.runs.first < window.end and self.runs.end > window.start)


@dataclass(frozen=True, eq=False)
class Subject:
    clusters: Sequence[Cluster]  # the first has the report's clock
    query: Query
    left_out: Sequence[str] = ()  # the clusters that were asked for, and have nothing to tell

    @property
    def is_centre(self) -> bool:
        return len(self.clusters) > 1

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(each.dataset for each in self.clusters))

    @property
    def settings(self) -> Settings:
        return self.clusters[0].dataset.settings

    @property
    def clock(self) -> Clock:
        return self.clusters[0].timeline.clock

    @property
    def first(self) -> datetime:
        return min(each.timeline.first for each in self.clusters)

    @property
    def newest(self) -> datetime:
        return max(each.timeline.newest for each in self.clusters)

    @property
    def end(self) -> datetime:
        return max(each.timeline.end for each in self.clusters)

    @property
    def target(self) -> float | None:
        """The utilization to compare with. A centre has one only if its clusters agree."""
        targets = {each.settings.target_percent for each in self.datasets}
        is_queue = self.clusters[0].timeline.name.queue
        return targets.pop() if len(targets) == 1 and not is_queue else None

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        return explore.dimensions_in(self.datasets)

    @property
    def levels(self) -> list[str]:
        """The keys of the organization's levels, from the top."""
        trees = (each.organization for each in self.datasets)
        keys = (key for tree in trees for key in list(own_dimensions(tree))[: len(tree.levels)])
        return list(dict.fromkeys(keys))

    @property
    def title(self) -> str:
        name = self.clusters[0].timeline.name
        return "All clusters" if self.is_centre else words.name(name.title)

    @property
    def place(self) -> str:
        """The machines, for a sentence."""
        if self.is_centre:
            return f"the {words.counted(len(self.clusters), 'cluster')}"
        cluster, queue = self.clusters[0].timeline.name
        said = "the cluster" if cluster == UNNAMED else words.name(cluster)
        return f"the {words.name(queue)} queue of {said}" if queue else said

    @property
    def chosen(self) -> str | None:
        """The filters in words, as `account bio and queue gpu`. A real name needs no noun."""
        said = []
        for key, values in self.query.where.items():
            dimension = self.dimensions[key]
            known = dict(dimension.real_names)
            known |= {dimension.withheld: "other people"} if dimension.withheld else {}
            names = [words.name(known.get(each, each)) for each in values]
            is_named = all(each in known for each in values)
            noun = "" if is_named else f"{words.within_prose(dimension.label)} "
            said += [noun + words.joined(names, "or")] if names else []
        return words.joined(said) if said else None

    @property
    def may_hide_jobs(self) -> bool:
        """Whether the filters ask for names that are masked in some of their jobs."""
        if (viewer := self.clusters[0].dataset.viewer) is None:
            return False
        whole = {"user": {viewer.user}, "account": viewer.accounts}
        return any(
            self.dimensions[key].personal and not set(values) <= whole.get(key, set())
            for key, values in self.query.where.items()
        )

    @property
    def has_accounts_below(self) -> bool:
        asked = self.query.where.get("account", ())
        return any(set(asked) & set(each.organization.parents) for each in self.datasets)

    def on_its_clock(self, cluster: Cluster, window: Window) -> Window:
        """Each cluster keeps its own days, so that a centre's month is the sum of its clusters'."""
        return on_clock(window, self.clock, cluster.timeline.clock)

    def offered(self, *keys: str) -> tuple[str, ...]:
        """Those of these metrics and dimensions that some cluster has."""
        has = {key for c in self.clusters if c.runs for key in jobs.offered(c.runs, keys)}
        has |= {"co2_kg"} if self.settings.co2_kg_per_kwh is not None else set()
        has |= {"charge"} if self.settings.rates else set()
        return tuple(key for key in keys if key in has)

    def ask(
        self,
        window: Window,
        metrics: Sequence[str],
        by: str | None = None,
        only: pl.Expr | None = None,
    ) -> Answer | None:
        """As `clusteruse query` would answer. None where no job record reaches the window."""
        parts = []
        for cluster in self.clusters:
            own, runs = self.on_its_clock(cluster, window), cluster.runs
            if runs and cluster.has_records_in(own):
                columns = explore.settings_columns(cluster.dataset)
                part = Part(runs if only is None else runs.where(only), own, columns)
                parts.append((cluster.dataset, part))
        if not parts:
            return None
        selection = explore.Selection(parts, window, self.clock, window, [], is_on_record=True)
        return explore.answer_for(selection, Query(metrics=tuple(metrics), by=(by,) if by else ()))


def subject_of(datasets: Sequence[Dataset], query: Query) -> Subject:
    """One series of the first Dataset, or with the cluster `all`, every cluster of them all."""
    names = {name.cluster for each in datasets for name in each.series}
    if query.cluster != ALL_CLUSTERS or ALL_CLUSTERS in names or not names:
        return Subject([_cluster(datasets[0], query)], query)
    clusters, left_out, faults = [], [], []
    for dataset in datasets:
        own = list(dict.fromkeys(name.cluster for name in dataset.series))
        left_out += [] if own else [dataset.settings.cluster or UNNAMED]
        for name in own:
            try:
                clusters.append(_cluster(dataset, query.but(cluster=name)))
            except InputError as fault:  # as with a filter, where it has no accounting
                faults.append(fault)
                left_out.append(dataset.settings.full_name(name))
    if not clusters:
        raise faults[0]
    return Subject(clusters, query, left_out)


def _cluster(dataset: Dataset, query: Query) -> Cluster:
    timeline, runs = usage.timeline_for(dataset, query), None
    cluster, queue = timeline.name
    with suppress(InputError):  # it has no accounting
        runs = jobs.filtered(dataset.runs(cluster), query)
    if runs and queue is not None:
        is_known = queue in jobs.values_of(runs, "queue")
        runs = jobs.filtered(runs, Query(where={"queue": [queue]})) if is_known else None
    return Cluster(dataset, timeline, runs)
