"""Nodes and jobs in terms that fit every scheduler, and the one rule that counts them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import cache
from typing import TypeVar

from clusteruse.collect.running import excerpt
from logparse.causes.meanings import UNKNOWN

Counts = dict[str, int | float | None]  # None is unknown
Number = TypeVar("Number", int, float)


@dataclass(frozen=True, slots=True)
class Node:
    """A Slurm or Torque node, or a PBS vnode. Those of one `host` count as one node.

    A count or `out_of_service` is None where it is unknown.
    """

    host: str
    cpus: int | None
    cpus_used: int | None = 0
    cpus_reserved: int | None = 0
    has_job: bool = False
    out_of_service: bool | None = False  # takes no new job; it may still run old ones
    gpus: int | None = 0
    gpus_used: int | None = 0
    gpus_shared: int = 0  # those of the used that are split between jobs
    queues: tuple[str, ...] | None = None  # None where it is tied to none, and may serve any
    faults: frozenset[str] = frozenset()  # the states that put it out of service, in lower case
    reason: str = ""
    since: datetime | None = None  # with a zone
    unknown: tuple[str, ...] = ()  # what was not understood, as a warning names it


class JobState(Enum):
    RUNNING = auto()
    QUEUED = auto()
    HELD = auto()
    EXITING = auto()
    OTHER = auto()  # suspended, finished, in transit: counted under no key
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Job:
    """A job or one task of an array. A count is None where it is unknown."""

    state: JobState
    cpus_awaited: int | None = 0  # if only resources or priority keep it queued
    queues: tuple[str, ...] = ()
    why: str | None = None  # one word for what it waits for, where the listing says
    cpus_held: int | None = 0
    gpus_held: int | None = 0
    shares_gpu_on: str = ""  # its node, if it holds a part of a GPU
    whole_nodes: int = 0  # how many it waits for, if it shares none
    unknown: tuple[str, ...] = ()  # what was not understood, as a warning names it

    @property
    def waits(self) -> bool:
        return self.state in (JobState.QUEUED, JobState.HELD)


def parse_count(text: str) -> int | None:
    """Read a whole number; None for any other text."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


def count_or_warn(text: str, what: str, unknown: list[str]) -> int | None:
    """Read a whole number. For any other text, add a warning to `unknown` and return None."""
    if (count := parse_count(text)) is None:
        unknown.append(f"{what} {excerpt(text)}")
    return count


def sum_if_known(values: Iterable[int | None]) -> int | None:
    counts = list(values)
    return None if None in counts else sum(filter(None, counts))


def parse_time(text: str, pattern: str) -> datetime | None:
    """Read epoch seconds, or this host's wall clock in a `strptime` format; else None."""
    try:
        time = (
            datetime.fromtimestamp(int(text))
            if text.isdigit()
            else datetime.strptime(text, pattern)
        )
        return time.astimezone() if 1971 <= time.year < 2199 else None
    except (ValueError, OverflowError, OSError):
        return None


Member = TypeVar("Member", Node, Job)


def by_host(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    hosts: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        hosts[node.host].append(node)
    return hosts


def count_nodes(nodes: Sequence[Node]) -> Counts:
    hosts = by_host(nodes)
    busy = {node.host for node in nodes if node.has_job}
    used = sum_if_known(node.cpus_used for node in nodes)
    total = sum_if_known(node.cpus for node in nodes)
    counts: Counts = {
        "nodes_running": len(busy),
        "nodes_offline": sum_if_known(is_offline(hosts[host]) for host in hosts.keys() - busy),
        "nodes_total": len(hosts),
        "nodes_running_percent": _percent(len(busy), len(hosts)),
        "cpu_used": used,
        "cpu_total": total,
        "cpu_percent": _percent(used, total),
        "cpu_offline": sum_if_known(map(_offline_cpus, nodes)),
        "cpu_reserved": sum_if_known(map(_reserved_cpus, nodes)),
    }
    if (gpus := sum_if_known(node.gpus for node in nodes)) != 0:
        counts["gpu_used"] = sum_if_known(node.gpus_used for node in nodes)
        counts["gpu_total"] = gpus
    return counts


def count_jobs(jobs: Sequence[Job]) -> Counts:
    states = Counter(job.state for job in jobs)
    counts: Counts = {
        "jobs_running": states[JobState.RUNNING],
        "jobs_queued": states[JobState.QUEUED],
        "jobs_held": states[JobState.HELD],
        "jobs_exiting": states[JobState.EXITING],
        "cpu_queued": sum_if_known(job.cpus_awaited for job in jobs),
    }
    # Beside a job in an unknown state, nothing says that there are none of a kind.
    return {key: n or None for key, n in counts.items()} if states[JobState.UNKNOWN] else counts


def count_queues(
    nodes: Sequence[Node], jobs: Sequence[Job] | None, queues: Sequence[str]
) -> dict[str, Counts]:
    """Count each queue's nodes, and the use of its own jobs. `jobs` is None if they are hidden."""
    nodes_in, jobs_in = by_queue(nodes), by_queue(jobs or [])
    shared_in = by_queue([node for node in nodes if len(node.queues or ()) > 1])

    def by_jobs(queue: str, in_use: Callable[[Node], int | None]) -> bool:
        # The nodes' own counts serve, unless another queue's jobs may be in them.
        return queue not in nodes_in or any(in_use(n) != 0 for n in shared_in.get(queue, []))

    sharing_gpus = {q: jobs_in.get(q, []) for q in queues if by_jobs(q, lambda n: n.gpus_used)}
    gpus = {} if jobs is None else _gpus_by_queue(nodes, sharing_gpus)
    counted = {}
    for queue in queues:
        # A PBS queue with no nodes of its own runs on whichever are free.
        counts = counted[queue] = count_nodes(nodes_in[queue]) if queue in nodes_in else {}
        queue_jobs, on_nodes = jobs_in.get(queue, []), counts.get("cpu_used")
        if jobs is not None:
            counts |= count_jobs(queue_jobs)
        if by_jobs(queue, lambda node: node.cpus_used):
            used = None if jobs is None else sum_if_known(job.cpus_held for job in queue_jobs)
            counts |= {"cpu_used": used, "cpu_percent": _percent(used, counts.get("cpu_total"))}
        if queue in shared_in:
            counts["cpu_other"] = _excess(on_nodes, counts["cpu_used"])
        if queue in sharing_gpus and any(node.gpus != 0 for node in nodes_in.get(queue, nodes)):
            counts["gpu_used"] = gpus.get(queue)
    return counted


def _gpus_by_queue(nodes: Sequence[Node], jobs_in: dict[str, list[Job]]) -> Counts:
    """Count each queue's GPUs. Where jobs do not say theirs, infer them from the nodes' use."""
    known = {queue: sum(job.gpus_held or 0 for job in jobs) for queue, jobs in jobs_in.items()}
    uncertain = [q for q, jobs in jobs_in.items() if any(job.gpus_held is None for job in jobs)]
    queue_nodes = (n for n in nodes if not n.queues or not jobs_in.keys().isdisjoint(n.queues))
    rest = _excess(sum_if_known(node.gpus_used for node in queue_nodes), sum(known.values()))
    counts: Counts = dict(known)
    for queue in uncertain:
        counts[queue] = None
        if rest is not None and (rest == 0 or len(uncertain) == 1):
            counts[queue] = known[queue] + rest
    return counts


def with_shared_gpus(nodes: Sequence[Node], jobs: Sequence[Job]) -> list[Node]:
    """Mark a GPU as in use on each node where a job holds a part of one.

    Slurm 22.05 lists a shared GPU as free once any of its jobs has ended.
    """
    sharing = {job.shares_gpu_on for job in jobs}
    return [
        replace(node, gpus_used=min(node.gpus_used + 1, node.gpus or 0))
        if node.host in sharing and not node.gpus_shared and node.gpus_used is not None
        else node
        for node in nodes
    ]


def with_whole_nodes(jobs: Sequence[Job], nodes: Sequence[Node]) -> list[Job]:
    """Make each exclusive job wait for all cores of the smallest nodes that would hold it."""

    @cache
    def sizes(queues: tuple[str, ...]) -> list[int]:
        queue_nodes = (n for n in nodes if not (queues and n.queues) or set(queues) & set(n.queues))
        return sorted(node.cpus for node in queue_nodes if node.cpus)

    @cache
    def cores(queues: tuple[str, ...], count: int, asked: int) -> int | None:
        fitting = [size for size in sizes(queues) if size * count >= asked][:count]
        if not (fitting := fitting or sizes(queues)[-1:]):
            return None
        return max(sum(fitting) + fitting[0] * (count - len(fitting)), asked)

    return [
        replace(job, cpus_awaited=cores(job.queues, job.whole_nodes, job.cpus_awaited))
        if job.whole_nodes and job.cpus_awaited
        else job
        for job in jobs
    ]


def count_reasons(jobs: Sequence[Job]) -> dict[str, int]:
    """Count the queued and held jobs by their reason for waiting."""
    return dict(sorted(Counter(job.why or UNKNOWN for job in jobs if job.waits).items()))


def by_queue(members: Sequence[Member]) -> dict[str, list[Member]]:
    """Group nodes or jobs by queue. One that is in several queues is in each list."""
    queues: dict[str, list[Member]] = {}
    for member in members:
        for queue in member.queues or ():
            queues.setdefault(queue, []).append(member)
    return queues


def jobs_are_hidden(nodes: Sequence[Node], jobs: Sequence[Job]) -> bool:
    """Whether nodes are at work on jobs that the scheduler does not show to this user."""
    return not jobs and any(node.has_job for node in nodes)


def is_offline(parts: Sequence[Node]) -> bool | None:
    """Whether a host takes no new job. None if that rests on an unknown state."""
    # A host's parent vnode has no cores, so its state says nothing about capacity.
    states = {part.out_of_service for part in [part for part in parts if part.cpus != 0] or parts}
    return False if False in states else None if None in states else True


def _offline_cpus(node: Node) -> int | None:
    free = _excess(node.cpus, node.cpus_used)
    if node.out_of_service is False or free == 0:
        return 0
    return free if node.out_of_service else None


def _reserved_cpus(node: Node) -> int | None:
    if node.out_of_service or node.has_job or node.cpus == 0:
        return 0
    if node.out_of_service is None or node.cpus_reserved is None:
        return None
    return min(node.cpus_reserved, node.cpus or node.cpus_reserved)


def _excess(whole: Number | None, part: Number | None) -> Number | None:
    """Subtract `part` from `whole`, stopping at 0 since a node can be oversubscribed."""
    return None if whole is None or part is None else max(whole - part, 0)


def _percent(part: float | None, whole: float | None) -> float | None:
    return 100 * part / whole if part is not None and whole else None
