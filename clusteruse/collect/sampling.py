"""Take one sample: ask the scheduler, count, and append the lines."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from time import monotonic

from clusteruse.collect.appending import append_line
from clusteruse.collect.causes import NodeLog, WaitingLog
from clusteruse.collect.counting import (
    Counts,
    by_queue,
    count_jobs,
    count_nodes,
    count_queues,
    count_reasons,
    jobs_are_hidden,
)
from clusteruse.collect.line import format_line
from clusteruse.collect.records import Job, Node, Outcome, SchedulerError
from clusteruse.collect.schedulers import Scheduler
from clusteruse.collect.stopping import signals_deferred

LOCK_TIMEOUT = 10  # seconds; a writer holds the lock for one write
_HIDDEN_JOBS = (
    "nodes are running jobs but none is listed, so the job counts are empty; "
    "collect as a user who may see everyone's jobs"
)


@dataclass(frozen=True)
class Sampler:
    scheduler: Scheduler
    folder: Path
    timeout: float
    with_seconds: bool = False
    by_queue: bool = False
    cluster: str | None = None  # to be named in every line
    _warned: set[str] = field(default_factory=set, init=False)

    def take(self, time: datetime) -> Outcome:
        """A scheduler or disk that fails is reported in the result, not raised."""
        sample, deadline = Outcome(), monotonic() + self.timeout
        node_log = NodeLog(self.folder, time, self.cluster)
        try:
            nodes, jobs = self.scheduler.ask(deadline)
        except SchedulerError as error:
            sample = Outcome(failed=True, messages=[str(error)])
            self._write(sample, time, {None: {}})
            return sample
        if hidden := jobs_are_hidden(nodes, jobs):
            sample.messages.append(_HIDDEN_JOBS)
        queues = self._queues(sample, nodes, deadline) if self.by_queue else []
        try:
            jobs = self.scheduler.in_full(jobs, self.by_queue, deadline)
        except SchedulerError as error:
            sample.messages.append(f"jobs' cores and reasons for waiting are unknown: {error}")
        queues += sorted(by_queue(jobs).keys() - set(queues)) if self.by_queue else []
        sample.messages += self._warnings(nodes, jobs)
        counts = count_nodes(nodes) | ({} if hidden else count_jobs(jobs))
        in_queues = count_queues(nodes, None if hidden else jobs, queues)
        self._write(sample, time, dict([(None, counts), *in_queues.items()]))
        if sample.failed:
            return sample
        with writing(sample, node_log.file):
            node_log.record(nodes, LOCK_TIMEOUT)
        if not hidden:
            self._record_waiting(sample, time, jobs, queues)
        return sample

    def _warnings(self, nodes: list[Node], jobs: list[Job]) -> Iterator[str]:
        """One for each thing that was not understood, and that no earlier sample has named."""
        hosts: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            for what in node.unknown:
                hosts[what].append(node.host)
        places = {
            f"unknown {what} on node": f" {names[0]}"
            + f" and {len(names) - 1} more" * (len(names) > 1)
            for what, names in hosts.items()
        }
        places |= {f"unknown {what} of a job": "" for job in jobs for what in job.unknown}
        for what in sorted(places.keys() - self._warned):
            self._warned.add(what)
            yield f"{what}{places[what]}; the values that rest on it are left empty"

    def _queues(self, sample: Outcome, nodes: list[Node], deadline: float) -> list[str]:
        """Those with nodes come first; see `format_line` on a cut last value."""
        with_nodes, others = by_queue(nodes).keys(), set()
        try:
            others.update(self.scheduler.queue_names(deadline))
        except SchedulerError as error:
            sample.messages.append(f"queues without a job are left out: {error}")
        return [*sorted(with_nodes), *sorted(others - with_nodes)]

    def _write(self, sample: Outcome, time: datetime, counts: dict[str | None, Counts]) -> None:
        sample.line = "\n".join(
            format_line(time, own, with_seconds=self.with_seconds, cluster=self.cluster, queue=name)
            for name, own in counts.items()
        )
        file = self.folder / f"{time:%Y-%m-%d}.log"
        with writing(sample, file):
            append_line(file, sample.line, LOCK_TIMEOUT)

    def _record_waiting(
        self, sample: Outcome, time: datetime, jobs: list[Job], queues: list[str]
    ) -> None:
        reasons: dict[str | None, dict[str, int]] = {None: count_reasons(jobs)}
        in_queue = by_queue(jobs)
        reasons |= {queue: count_reasons(in_queue.get(queue, [])) for queue in queues}
        # The very time of the snapshot line, by which the two are matched.
        log = WaitingLog(
            self.folder, time if self.with_seconds else time.replace(second=0), self.cluster
        )
        with writing(sample, log.file):
            log.record(reasons, LOCK_TIMEOUT)


@contextlib.contextmanager
def writing(sample: Outcome, file: Path) -> Iterator[None]:
    try:
        with signals_deferred():
            yield
    except OSError as error:
        sample.failed = True
        sample.messages.append(f"cannot write to {file}: {error.strerror}")
