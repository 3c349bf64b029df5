"""Take one sample of a scheduler: run its commands, count, and append the lines."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from time import monotonic
from typing import TypeVar

from clusteruse.collect import counting, pbs, slurm
from clusteruse.collect.causes import NodeLog, WaitingLog
from clusteruse.collect.counting import Counts, Job, Node, by_queue, count_reasons
from clusteruse.collect.logfiles import LOCK_TIMEOUT, append_line, format_line, writing
from clusteruse.collect.running import (
    CommandTimeout,
    Outcome,
    SchedulerError,
    environment,
    run_command,
)
from clusteruse.errors import InputError

Command = tuple[str, ...]
Record = TypeVar("Record")
Parsed = TypeVar("Parsed")

_HIDDEN_JOBS = (
    "nodes are running jobs but none is listed, so the job counts are empty; "
    "collect as a user who may see everyone's jobs"
)


@dataclass(frozen=True)
class Scheduler:
    """A scheduler's commands, and the parsers of their output."""

    node_commands: tuple[Command, ...]  # tried in turn, until one gives a readable answer
    job_command: Command
    parse_nodes: Callable[[str], list[Node]]
    parse_jobs: Callable[[str], list[Job]]
    filters: tuple[str, ...]  # prefixes of environment variables that would narrow the answer
    # For a scheduler whose job listing lacks cores and reasons, and node listing some queues.
    full_job_commands: tuple[Command, ...] = ()
    queues: tuple[Command, Callable[[str], list[str]]] | None = None

    @property
    def programs(self) -> tuple[str, str]:
        return self.node_commands[0][0], self.job_command[0]

    def ask(self, deadline: float) -> tuple[list[Node], list[Job]]:
        """List every node and job before a `time.monotonic` deadline. Raises SchedulerError."""
        nodes = self._query_first(self.node_commands, self.parse_nodes, deadline)
        if not nodes:
            raise SchedulerError(f"{self.programs[0]} lists no nodes")
        jobs = self._query(self.job_command, self.parse_jobs, deadline)
        return counting.with_shared_gpus(nodes, jobs), counting.with_whole_nodes(jobs, nodes)

    def job_details(self, jobs: list[Job], by_queue: bool, deadline: float) -> list[Job]:
        """List the jobs again with their cores and reasons. Raises SchedulerError.

        The full listing costs the server more, so it is asked for only if the sample needs it.
        """
        incomplete = (
            job.cpus_awaited is None or (by_queue and job.cpus_held is None) for job in jobs
        )
        if not (self.full_job_commands and any(incomplete)):
            return jobs
        if full := self._query_first(self.full_job_commands, self.parse_jobs, deadline):
            return full
        raise SchedulerError(f"{' '.join(self.full_job_commands[-1])} lists no jobs")

    def queue_names(self, deadline: float) -> list[str]:
        """List the queues, as some may have neither a node nor a job. Raises SchedulerError."""
        return self._query(*self.queues, deadline) if self.queues else []

    def _query_first(
        self, commands: Sequence[Command], parse: Callable[[str], list[Record]], deadline: float
    ) -> list[Record]:
        for command in commands[:-1]:
            try:
                if records := self._query(command, parse, deadline):
                    return records
            except CommandTimeout:
                raise
            except SchedulerError:
                continue
        return self._query(commands[-1], parse, deadline)

    def _query(self, command: Command, parse: Callable[[str], Parsed], deadline: float) -> Parsed:
        # Epoch times cannot be misread in the hour that happens twice.
        output = run_command(command, environment(self.filters, SLURM_TIME_FORMAT="%s"), deadline)
        try:
            return parse(output)
        except SchedulerError as error:
            raise SchedulerError(f"cannot read the output of {command[0]}: {error}") from error


SCHEDULERS = {
    "slurm": Scheduler(
        # --all adds hidden partitions, --local drops a federation's other clusters,
        # and --details adds the GPUs in use.
        node_commands=(
            ("scontrol", "--all", "--local", "--details", "--oneliner", "show", "nodes"),
        ),
        job_command=(
            *("squeue", "--all", "--local", "--array", "--noheader"),
            f"--Format={slurm.SQUEUE_FORMAT}",
        ),
        parse_nodes=slurm.parse_nodes,
        parse_jobs=slurm.parse_jobs,
        filters=("SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML"),
    ),
    "pbs": Scheduler(
        node_commands=(
            ("pbsnodes", "-av"),  # first, because only the text form lists each job's cores
            ("pbsnodes", "-av", "-F", "json"),  # where a comment with line breaks spoils the text
            ("pbsnodes", "-a"),  # Torque has no -v
        ),
        job_command=("qstat", "-t"),
        parse_nodes=pbs.parse_nodes,
        parse_jobs=pbs.parse_jobs,
        filters=("PBS_QSTAT_",),
        full_job_commands=(
            ("qstat", "-f", "-t", "-F", "json"),  # first, because no job's text can pose as a job
            ("qstat", "-f", "-t"),  # Torque has no JSON, and some releases of PBS spoil theirs
        ),
        queues=(("qstat", "-Q"), pbs.parse_queues),
    ),
}


def installed_schedulers() -> list[str]:
    return [name for name, each in SCHEDULERS.items() if all(map(shutil.which, each.programs))]


def scheduler_on_path() -> str:
    if not (installed := installed_schedulers()):
        raise InputError(
            "no scheduler found: PATH has neither scontrol and squeue (Slurm) "
            "nor pbsnodes and qstat (PBS)"
        )
    if len(installed) > 1:
        raise InputError("PATH has the commands of both Slurm and PBS; choose with --scheduler")
    return installed[0]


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
        """Take a sample. A scheduler or disk that fails is reported in the outcome, not raised."""
        sample, deadline = Outcome(), monotonic() + self.timeout
        node_log = NodeLog(self.folder, time, self.cluster)
        try:
            nodes, jobs = self.scheduler.ask(deadline)
        except SchedulerError as error:
            sample = Outcome(failed=True, messages=[str(error)])
            self._write(sample, time, {None: {}})
            return sample
        if hidden := counting.jobs_are_hidden(nodes, jobs):
            sample.messages.append(_HIDDEN_JOBS)
        queues = self._queues(sample, nodes, deadline) if self.by_queue else []
        try:
            jobs = self.scheduler.job_details(jobs, self.by_queue, deadline)
        except SchedulerError as error:
            sample.messages.append(f"jobs' cores and reasons for waiting are unknown: {error}")
        queues += sorted(by_queue(jobs).keys() - set(queues)) if self.by_queue else []
        sample.messages += self._warnings(nodes, jobs)
        counts = counting.count_nodes(nodes) | ({} if hidden else counting.count_jobs(jobs))
        in_queues = counting.count_queues(nodes, None if hidden else jobs, queues)
        self._write(sample, time, dict([(None, counts), *in_queues.items()]))
        if sample.failed:
            return sample
        with writing(sample, node_log.file):
            node_log.record(nodes, LOCK_TIMEOUT)
        if not hidden:
            self._record_waiting(sample, time, jobs, queues)
        return sample

    def _warnings(self, nodes: list[Node], jobs: list[Job]) -> Iterator[str]:
        """Warn of each state or count that was not understood, once for each run."""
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
        """List the queues, those with nodes first; see `format_line` on a cut last value."""
        with_nodes, others = by_queue(nodes).keys(), set()
        try:
            others.update(self.scheduler.queue_names(deadline))
        except SchedulerError as error:
            sample.messages.append(f"queues without a job are left out: {error}")
        return [*sorted(with_nodes), *sorted(others - with_nodes)]

    def _write(self, sample: Outcome, time: datetime, counts: dict[str | None, Counts]) -> None:
        sample.line = "\n".join(
            format_line(
                time, values, with_seconds=self.with_seconds, cluster=self.cluster, queue=name
            )
            for name, values in counts.items()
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
