"""What a plan is about: one cluster or one of its queues, over a window."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.memo import Built, Memo
from clusteruse.query import Query
from clusteruse.questions import jobs, usage
from clusteruse.timeline import Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.windows import Window

# Each resource's name in a sentence, and how its keys begin in a timeline.
NOUNS, PREFIXES = {"cores": "cores", "gpus": "GPUs"}, {"cores": "cpu", "gpus": "gpu"}


@dataclass(frozen=True, eq=False)
class Subject:
    dataset: Dataset
    name: SeriesName  # its queue may be one of the accounting's, with no snapshots
    timeline: Timeline
    window: Window

    @property
    def cluster_runs(self) -> Runs | None:
        """With those of the other queues, which compete for the same nodes."""
        is_accounted = self.name.cluster in self.dataset.accounted
        return self.dataset.runs(self.name.cluster) if is_accounted else None

    @property
    def runs(self) -> Runs | None:
        runs, queue = self.cluster_runs, self.name.queue
        return jobs.filtered(runs, Query(where={"queue": [queue]})) if runs and queue else runs

    @property
    def resources(self) -> list[str]:
        shown = self.timeline.shown
        return [each for each, prefix in PREFIXES.items() if f"{prefix}_used" in shown]

    def kept(self, topic: str, size: int, key: Hashable, build: Callable[[], Built]) -> Built:
        """Build something once for all viewers. The Dataset keeps the last few of each topic."""
        memo = self.dataset.memo(("planning", topic), lambda: Memo(size))
        return memo((self.name, self.window, key), build)


def queues_of(dataset: Dataset, cluster: str) -> list[str]:
    sampled = [name.queue for name in dataset.sampled if name.cluster == cluster and name.queue]
    recorded = (
        jobs.values_of(dataset.runs(cluster), "queue") if cluster in dataset.accounted else []
    )
    return sorted({*sampled, *recorded} - {words.NOT_RECORDED})


def subject_of(dataset: Dataset, query: Query) -> Subject:
    if dataset.viewer:  # the caps that are fitted need every user's name
        raise InputError("planning is for staff")
    is_sampled = any(name.queue == query.queue for name in dataset.sampled)
    name = dataset.choose(query.cluster, query.queue if is_sampled else None)
    if query.queue in (None, name.queue):
        timeline = dataset.timeline(name)
        return Subject(dataset, name, timeline, query.window_in(timeline))
    if query.queue not in (known := queues_of(dataset, name.cluster)):
        advice = f"; pick from: {words.listed(known)}" if known else ""
        raise InputError(f"the logs hold no queue {query.queue!r}{advice}")
    timeline = usage.timeline_for(dataset, Query(name.cluster, where={"queue": [query.queue]}))
    window = query.window_in(dataset.timeline(name))
    return Subject(dataset, name._replace(queue=query.queue), timeline, window)
