"""Small synthetic workloads for planning."""

import json
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.support.logs import cli, write

HOUR = 3600
_HEADER = "JobID|User|Partition|State|Submit|Start|End|Timelimit|AllocTRES|NodeList"


class Job(NamedTuple):
    """Times are hours since 2024 began, and the limit is the run time unless it is given."""

    submit: float
    start: float
    hours: float
    cores: int
    gpus: int = 0
    limit: float | None = None
    user: str = "user1"
    queue: str = "batch"
    hosts: str = "n1"


def write_jobs(path, jobs):
    def time(hours):
        return (datetime(2024, 1, 1) + timedelta(hours=hours)).isoformat(timespec="seconds")

    def line(number, job):
        days, minutes = divmod(round(60 * (job.limit or job.hours)), 1440)
        times = map(time, (job.submit, job.start, job.start + job.hours))
        limit = f"{days}-{minutes // 60:02}:{minutes % 60:02}:00"
        held = f"cpu={job.cores},node=1" + f",gres/gpu={job.gpus}" * bool(job.gpus)
        return "|".join(
            [str(number), job.user, job.queue, "COMPLETED", *times, limit, held, job.hosts]
        )

    return write(path, _HEADER, *(line(*each) for each in enumerate(jobs, 1)))


def pairs(days, **more):
    """Each day, two jobs of 4 cores for 8 hours come at midnight, and run one after the other."""
    return [Job(24 * day, 24 * day + wait, 8, 4, **more) for day in range(days) for wait in (0, 8)]


def plan(*arguments):
    result = cli("plan", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)
