"""Nodes and jobs to the values of one sample. Every scheduler is counted here, by one rule."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from clusteruse.collect.records import Job, JobState, Node
from logparse.causes.meanings import UNKNOWN

Counts = dict[str, int | float | None]  # None is unknown
Member = TypeVar("Member", Node, Job)


def by_host(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    hosts: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        hosts[node.host].append(node)
    return hosts


def count_nodes(nodes: Sequence[Node]) -> Counts:
    hosts = by_host(nodes)
    busy = {node.host for node in nodes if node.has_job}
    used, total = sum(node.cpus_used for node in nodes), sum(node.cpus for node in nodes)
    counts: Counts = {
        "nodes_running": len(busy),
        "nodes_offline": sum(is_offline(hosts[host]) for host in hosts.keys() - busy),
        "nodes_total": len(hosts),
        "nodes_running_percent": _percent(len(busy), len(hosts)),
        "cpu_used": used,
        "cpu_total": total,
        "cpu_percent": _percent(used, total),
        "cpu_offline": sum(_free_cpus(node) for node in nodes if node.out_of_service),
        "cpu_reserved": sum(
            min(node.cpus_reserved, _free_cpus(node))
            for node in nodes
            if not node.out_of_service and not node.has_job
        ),
    }
    if gpus := sum(node.gpus for node in nodes):
        counts["gpu_used"] = _sum_if_known(node.gpus_used for node in nodes)
        counts["gpu_total"] = gpus
    return counts


def count_jobs(jobs: Sequence[Job]) -> Counts:
    states = Counter(job.state for job in jobs)
    return {
        "jobs_running": states[JobState.RUNNING],
        "jobs_queued": states[JobState.QUEUED],
        "jobs_held": states[JobState.HELD],
        "jobs_exiting": states[JobState.EXITING],
        "cpu_queued": _sum_if_known(job.cpus_awaited for job in jobs),
    }


def count_reasons(jobs: Sequence[Job]) -> dict[str, int]:
    """They add up to the queued and held jobs."""
    return dict(sorted(Counter(job.why or UNKNOWN for job in jobs if job.waits).items()))


def by_queue(members: Sequence[Member]) -> dict[str, list[Member]]:
    """One that is in several queues is in each list."""
    queues: dict[str, list[Member]] = {}
    for member in members:
        for queue in member.queues or ():
            queues.setdefault(queue, []).append(member)
    return queues


def jobs_are_hidden(nodes: Sequence[Node], jobs: Sequence[Job]) -> bool:
    """Whether nodes are at work on jobs that the scheduler does not show to this user."""
    return not jobs and any(node.has_job for node in nodes)


def is_offline(parts: Sequence[Node]) -> bool:
    # A host's parent vnode has no cores, so its state says nothing about capacity.
    return all(part.out_of_service for part in [part for part in parts if part.cpus] or parts)


def _free_cpus(node: Node) -> int:
    return max(node.cpus - node.cpus_used, 0)  # an oversubscribed node has none


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _sum_if_known(values: Iterable[int | None]) -> int | None:
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
