"""Which commands each scheduler is asked, and which scheduler a host has."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from clusteruse.collect import pbs, slurm
from clusteruse.collect.counting import with_shared_gpus, with_whole_nodes
from clusteruse.collect.records import Job, Node, SchedulerError
from clusteruse.collect.running import NoAnswerInTime, output_of
from clusteruse.errors import InputError

Command = tuple[str, ...]
Record = TypeVar("Record")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Scheduler:
    node_commands: tuple[Command, ...]  # tried in turn, until one gives a readable answer
    job_command: Command
    parse_nodes: Callable[[str], list[Node]]
    parse_jobs: Callable[[str], list[Job]]
    filters: tuple[str, ...]  # how the names of variables that would narrow the answer begin
    # Where the job listing gives no cores or reasons, and the node listing not every queue.
    full_job_commands: tuple[Command, ...] = ()
    queues: tuple[Command, Callable[[str], list[str]]] | None = None

    @property
    def programs(self) -> tuple[str, str]:
        return self.node_commands[0][0], self.job_command[0]

    def ask(self, deadline: float) -> tuple[list[Node], list[Job]]:
        """Every node and job, by then on the clock of `time.monotonic`. Raises SchedulerError."""
        nodes = self._first_answer(self.node_commands, self.parse_nodes, deadline)
        if not nodes:
            raise SchedulerError(f"{self.programs[0]} lists no nodes")
        jobs = self._answer(self.job_command, self.parse_jobs, deadline)
        return with_shared_gpus(nodes, jobs), with_whole_nodes(jobs, nodes)

    def in_full(self, jobs: list[Job], by_queue: bool, deadline: float) -> list[Job]:
        """The jobs with their cores and reasons. Raises SchedulerError.

        The full listing costs the server more, so it is asked for only if the sample needs it.
        """
        lacking = (job.cpus_awaited is None or (by_queue and job.cpus_held is None) for job in jobs)
        if not (self.full_job_commands and any(lacking)):
            return jobs
        if full := self._first_answer(self.full_job_commands, self.parse_jobs, deadline):
            return full
        raise SchedulerError(f"{' '.join(self.full_job_commands[-1])} lists no jobs")

    def queue_names(self, deadline: float) -> list[str]:
        """Those that may have neither a node nor a job. Raises SchedulerError."""
        return self._answer(*self.queues, deadline) if self.queues else []

    def _first_answer(
        self, commands: Sequence[Command], parse: Callable[[str], list[Record]], deadline: float
    ) -> list[Record]:
        for command in commands[:-1]:
            try:
                if records := self._answer(command, parse, deadline):
                    return records
            except NoAnswerInTime:
                raise
            except SchedulerError:
                continue
        return self._answer(commands[-1], parse, deadline)

    def _answer(self, command: Command, parse: Callable[[str], Answer], deadline: float) -> Answer:
        env = {key: value for key, value in os.environ.items() if not key.startswith(self.filters)}
        # Epoch times cannot be misread in the hour that happens twice.
        output = output_of(command, env | {"SLURM_TIME_FORMAT": "%s"}, deadline)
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


def scheduler_on_path() -> Scheduler:
    found = [each for each in SCHEDULERS.values() if all(map(shutil.which, each.programs))]
    if not found:
        raise InputError(
            "no scheduler found: PATH has neither scontrol and squeue (Slurm) "
            "nor pbsnodes and qstat (PBS)"
        )
    if len(found) > 1:
        raise InputError("PATH has the commands of both Slurm and PBS; choose with --scheduler")
    return found[0]
