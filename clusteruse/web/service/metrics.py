"""/metrics: each cluster's and queue's newest sample, for Prometheus."""

from collections.abc import Iterator
from datetime import UTC

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from starlette.responses import Response

from clusteruse.fields import PERCENT_KEYS
from clusteruse.questions.gpus.report import gpu_gauges
from clusteruse.settings import Settings
from clusteruse.timeline.snapshots import UNNAMED, SnapshotTimeline
from clusteruse.web.service.access import NOBODY, Visitor
from clusteruse.web.service.readings import read
from clusteruse.web.sites import view_of

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
# Prometheus keeps _total for counters, and wants ratios where the logs have percentages.
_OF_KEY = {
    "jobs_running": ("jobs_running", "Jobs running."),
    "jobs_queued": ("jobs_queued", "Jobs queued."),
    "jobs_held": ("jobs_held", "Jobs held."),
    "jobs_exiting": ("jobs_exiting", "Jobs exiting."),
    "nodes_running": ("nodes_running", "Nodes that run a job."),
    "nodes_offline": ("nodes_offline", "Nodes offline, as logged."),
    "nodes_total": ("nodes_installed", "Nodes in any state."),
    "nodes_running_percent": ("nodes_running_ratio", "Share of the nodes that run a job."),
    "cpu_used": ("cores_used", "Cores allocated to jobs."),
    "cpu_total": ("cores_installed", "Cores in any state."),
    "cpu_percent": ("cores_used_ratio", "Share of the cores that are allocated to jobs."),
    "cpu_offline": ("cores_offline", "Cores out of service."),
    "cpu_reserved": ("cores_reserved", "Free cores in reservations."),
    "cpu_other": ("cores_used_by_other_queues", "Cores that other queues hold on its nodes."),
    "cpu_queued": ("cores_queued", "Cores that queued jobs ask for."),
    "gpu_used": ("gpus_used", "GPUs allocated to jobs."),
    "gpu_total": ("gpus_installed", "GPUs in any state."),
    "gpu_percent": ("gpus_used_ratio", "Share of the GPUs that are allocated to jobs."),
}
HELP = {
    "logs_up": "1 if logs were found and the last reading of them worked.",
    "sample_timestamp_seconds": "When the newest sample was taken.",
    "sample_age_seconds": "How old the newest sample is.",
    "scheduler_up": "0 if the newest sample counts neither cores nor nodes.",
    **dict(_OF_KEY.values()),
    "other_value": "The value of one of the site's own keys.",
}
GPU_HELP = {
    "gpu_devices": "A server's GPUs on the board, by state: free, in_use, stale or unknown.",
    "gpu_reading_age_seconds": "How old a server's newest GPU reading is.",
}
Point = tuple[str, dict[str, str], float]


def metrics_response(settings: Settings, visitor: Visitor = NOBODY) -> Response:
    registry, gauges = CollectorRegistry(), {}
    for name, labels, value in _points(settings, visitor):
        if name not in gauges:
            gauges[name] = Gauge(
                f"clusteruse_{name}", (HELP | GPU_HELP)[name], labels, registry=registry
            )
        gauges[name].labels(**labels).set(value)
    return Response(generate_latest(registry), media_type=_TEXT_FORMAT)


def _points(settings: Settings, visitor: Visitor) -> Iterator[Point]:
    views = [view_of(own, visitor, settings) for own in settings.each_store]
    for own, (dataset, trouble) in zip(settings.each_store, read(views), strict=True):
        title = own.cluster or UNNAMED
        yield "logs_up", {"cluster": title}, trouble is None
        if dataset is None:
            continue
        for gauge, labels, value in gpu_gauges(dataset):
            yield gauge, {"cluster": title, **labels}, value
        for name, series in dataset.sampled.items():
            cluster = name.cluster
            # The lines of two named clusters may well call themselves the same.
            if own.is_named and cluster != title:
                cluster = f"{title}/{cluster}"
            labels = {"cluster": cluster, "queue": name.queue or ""}
            yield from _newest(series, labels)


def _newest(series: SnapshotTimeline, labels: dict[str, str]) -> Iterator[Point]:
    newest, sample = series.newest, series.samples.tail(1)
    # Without a zone, a time is on this host's clock, as it is for the age.
    taken = newest.replace(tzinfo=UTC) if series.clock.zone else newest
    yield "sample_timestamp_seconds", labels, taken.timestamp()
    yield "sample_age_seconds", labels, round((series.clock.now() - newest).total_seconds())
    yield "scheduler_up", labels, series.answered[-1]
    for key, value in sample.select(series.keys).row(0, named=True).items():
        if value is None:
            continue
        if key in _OF_KEY:
            yield _OF_KEY[key][0], labels, round(value / 100, 9) if key in PERCENT_KEYS else value
        else:
            yield "other_value", labels | {"key": key}, value
