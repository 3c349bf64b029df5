"""Take one sample: ask the scheduler, count, and append the line."""

from datetime import datetime
from pathlib import Path

from clusteruse.collect.appending import append_line
from clusteruse.collect.counting import Counts, count_jobs, count_nodes, jobs_are_hidden
from clusteruse.collect.line import format_line
from clusteruse.collect.records import Outcome, SchedulerError
from clusteruse.collect.schedulers import Scheduler
from clusteruse.collect.stopping import signals_deferred

_LOCK_TIMEOUT = 10  # seconds; a writer holds the lock for one write
_HIDDEN_JOBS = (
    "nodes are running jobs but none is listed, so the job counts are empty; "
    "collect as a user who may see everyone's jobs"
)


def take_sample(
    scheduler: Scheduler, folder: Path, time: datetime, *, timeout: float, with_seconds: bool
) -> Outcome:
    """A scheduler or disk that fails is reported in the result, not raised."""
    sample = Outcome()
    counts: Counts = {}
    try:
        nodes, jobs = scheduler.ask(timeout)
    except SchedulerError as error:
        sample.failed = True
        sample.messages.append(str(error))
    else:
        counts = count_nodes(nodes)
        if jobs_are_hidden(nodes, jobs):
            sample.messages.append(_HIDDEN_JOBS)
        else:
            counts |= count_jobs(jobs)
    sample.line = format_line(time, counts, with_seconds=with_seconds)

    file = folder / f"{time:%Y-%m-%d}.log"
    try:
        with signals_deferred():
            append_line(file, sample.line, _LOCK_TIMEOUT)
    except OSError as error:
        sample.failed = True
        sample.messages.append(f"cannot write to {file}: {error.strerror}")
    return sample
