"""What the logs hold for each cluster, and the choice between snapshots and accounting."""

from typing import TYPE_CHECKING

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.questions.series import UNNAMED, Series, SeriesName, sampled_names, series_of

# Accounting's modules load where they are used, which spares `summary` on snapshots their time.
if TYPE_CHECKING:
    from clusteruse.questions.jobs.rebuilt import Rebuilt
    from clusteruse.questions.jobs.runs import Runs

SNAPSHOTS, ACCOUNTING = "snapshots", "accounting"


def series_names(dataset: Dataset) -> list[SeriesName]:
    names = {*sampled_names(dataset), *map(SeriesName, job_clusters(dataset))}
    return sorted(names, key=lambda name: (name.cluster, name.queue or ""))


def job_clusters(dataset: Dataset) -> dict[str, list[str | None]]:
    """For each cluster that has accounting, what its records call it."""
    recorded = list(dataset.jobs.spans) if dataset.jobs else []
    sampled = {name.cluster for name in sampled_names(dataset)}
    unnamed = dataset.settings.cluster or UNNAMED
    if len(recorded) == 1:
        # One of each is one cluster, unless both kinds of log name theirs, and differently.
        if len(sampled) == 1 and (recorded == [None] or sampled == {unnamed}):
            return {sampled.pop(): recorded}
        if not sampled and dataset.settings.cluster:
            return {unnamed: recorded}
    found: dict[str, list[str | None]] = {}
    for name in recorded:
        found.setdefault(name or unnamed, []).append(name)
    return dict(sorted(found.items()))


def sources_of(dataset: Dataset, name: SeriesName) -> list[str]:
    held = {
        SNAPSHOTS: name in sampled_names(dataset),
        ACCOUNTING: name.queue is None and name.cluster in job_clusters(dataset),
    }
    return [source for source, there in held.items() if there]


def choose(dataset: Dataset, cluster: str | None = None, queue: str | None = None) -> SeriesName:
    """The series that the user means. Series are never merged, so a doubt is an error."""
    names = series_names(dataset)
    clusters = list(dict.fromkeys(name.cluster for name in names))
    if cluster is None:
        sampled = {name.cluster for name in sampled_names(dataset)}
        meant = sampled if len(sampled) == 1 else clusters
        usual = dataset.settings.cluster
        cluster = next(iter(meant)) if len(meant) == 1 else usual if usual in clusters else None
    cluster = _own_name(dataset, cluster)
    if cluster not in clusters:
        cause = f"no cluster {cluster!r}" if cluster else "several clusters"
        raise InputError(f"the logs hold {cause}; pick with --cluster from: {', '.join(clusters)}")
    names = [name for name in names if name.cluster == cluster]
    for name in names:
        if name.queue == queue or (queue is None and len(names) == 1):
            return name
    cause = f"no queue {queue!r}" if queue else "no lines for the whole cluster"
    queues = ", ".join(name.queue for name in names if name.queue)
    advice = f"; pick with --queue from: {queues}" if queues else ""
    raise InputError(f"the logs hold {cause}{advice}")


def _own_name(dataset: Dataset, cluster: str | None) -> str | None:
    """A cluster may also be asked for by the name in its records."""
    known = job_clusters(dataset).items()
    return next((name for name, recorded in known if cluster and cluster in recorded), cluster)


def runs_of(dataset: Dataset, cluster: str | None = None) -> "Runs":
    """One cluster's, or all."""
    from clusteruse.questions.jobs.runs import Runs

    clusters, cluster = job_clusters(dataset), _own_name(dataset, cluster)
    if cluster is None and dataset.settings.is_named and dataset.settings.cluster in clusters:
        cluster = dataset.settings.cluster
    if dataset.jobs is None or not clusters:
        raise InputError(dataset.why_empty("job accounting"))
    if cluster is not None and cluster not in clusters:
        raise InputError(
            f"the accounting holds no cluster {cluster!r}; pick from: {', '.join(clusters)}"
        )
    return Runs.of(dataset.jobs, clusters[cluster] if cluster else list(dataset.jobs.spans))


def source_for(dataset: Dataset, name: SeriesName, source: str | None = None) -> "Series | Rebuilt":
    """Snapshots where there are any, unless `source` says otherwise."""
    sources = sources_of(dataset, name)
    if source is not None and source not in sources:
        raise InputError(f"the logs hold no {source} for {name.title}")
    sampled = (source or sources[0]) == SNAPSHOTS
    return series_of(dataset, name) if sampled else rebuilt_for(dataset, name)


def rebuilt_for(dataset: Dataset, name: SeriesName) -> "Rebuilt":
    from clusteruse.questions.jobs.rebuilt import Rebuilt, capacity_of

    runs = runs_of(dataset, name.cluster)
    samples = series_of(dataset, name).samples if name in sampled_names(dataset) else None
    given, meant = dataset.settings.capacity, {name.cluster, *runs.clusters} - {None}
    own = [size for size in given if size.cluster in meant]
    sizes = own or [size for size in given if size.cluster is None]
    return Rebuilt(name, runs, capacity_of(runs, sizes, samples))
