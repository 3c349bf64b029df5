#!/usr/bin/env python3
"""Write synthetic daily PBS Pro accounting logs, and print their right answers.

    make_pbs.py OUT [--days 120] [--jobs 1000] [--seed 1]

OUT/YYYYMMDD are the daily files. The answers are taken from the values as they were generated,
and not from parsing the files. The lines follow NCAR's published logs in their keys, length
and mix: one or two Q, an S and an E for each job, with a few reruns, deletions and changes.
Standard library only.
"""

import argparse
import json
import random
import time
from collections import defaultdict
from pathlib import Path

FIRST = 1_735_714_800  # 1 January 2025, on the server's clock
ZONE = -7 * 3600
DAY = 86_400
METERS = ["cpu-", "", "gpu0-", "gpu1-", "gpu2-", "gpu3-", "memory-"]
WORDS = ["wrf", "cesm", "run", "post", "ensemble", "forecast", "analysis", "train", "case"]


def clock(seconds):
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


class Shape:
    """What a user asks for again and again. Three in five take whole nodes, which are metered."""

    def __init__(self, rng):
        user, whole = rng.randrange(400), rng.random() < 0.6
        self.nodes = rng.choice([1, 1, 1, 1, 1, 2, 2, 4, 8, 16, 32]) if whole else 1
        cores = 128 if whole else rng.choice([1, 1, 1, 2, 4, 8, 16, 36])
        gpus = rng.choice([1, 4]) if rng.random() < 0.05 else 0
        memory = 235 if whole else rng.choice([1, 4, 10, 30, 100])
        self.cores, self.limit = cores * self.nodes, rng.choice([600, 1800, 3600, 21_600, 43_200])
        self.queue = "gpu" if gpus else "cpu" if whole else "htc"
        name = "_".join(rng.choices(WORDS, k=rng.randrange(1, 5)))
        self.owner = (
            f'user=user{user:03} group=lab{user % 7} account="PROJ{user % 150:04}" '
            f"project=_pbs_project_default jobname={name}"
        )
        hosts = [f"node{number:04}" for number in rng.sample(range(2500), self.nodes)]
        chunk = f"ncpus={cores}:mem={memory << 20}kb:ngpus={gpus}"
        self.place = (
            f"exec_host={'+'.join(f'{host}/0*{cores}' for host in hosts)} "
            f"exec_vnode={'+'.join(f'({host}:{chunk})' for host in hosts)}"
        )
        asked = {
            **({"job_priority": "regular"} if whole else {}),
            "mem": f"{memory * self.nodes}gb",
            "mpiprocs": self.cores,
            "ncpus": self.cores,
            "ngpus": gpus * self.nodes,
            "nodect": self.nodes,
            "place": "scatter:exclhost" if whole else "scatter",
            "select": f"{self.nodes}:ncpus={cores}:mpiprocs={cores}:mem={memory}GB:ompthreads=1"
            + (f":ngpus={gpus}:gpu_type=a100" if gpus else ""),
            "walltime": clock(self.limit),
        }
        self.asked = " ".join(f"Resource_List.{key}={value}" for key, value in asked.items())
        self.assigned = (
            f"resource_assigned.mem={memory << 20}kb resource_assigned.ncpus={self.cores}"
        )
        self.meters = "".join(
            f" resources_used.x-site-{meter}energy={rng.randrange(10**4)}"
            f" resources_used.x-site-{meter}energy-init={rng.randrange(10**9)}"
            for meter in METERS
            if whole
        )


def job_lines(rng, shape, submit, truth):
    """Each of one job's lines, as its time, type and message."""
    times = f"ctime={submit} qtime={submit} etime="
    if rng.random() < 0.6:
        yield submit, "Q", f"{shape.owner} queue=main {times}0 {shape.asked}"
    known = f"{shape.owner} queue={shape.queue} {times}{submit}"
    yield submit, "Q", f"{known} {shape.asked}"
    start = submit + 2 + int(rng.expovariate(1 / 600))
    if rng.random() < 0.2:
        yield submit + 1, "a", f"Priority={rng.randrange(1024)}"
    if rng.random() < 0.01:
        yield start, "D", "requestor=admin@login1"
        return
    for attempt, type in enumerate("RE" if rng.random() < 0.005 else "E", 1):
        ran = min(shape.limit, 1 + int(rng.expovariate(4 / shape.limit)))
        status = -11 if type == "R" else -29 if ran == shape.limit else int(rng.random() < 0.04)
        placed = f"{known} start={start} {shape.place} {shape.asked}"
        used = rng.randrange(10**7)
        yield start, "S", f"{placed} {shape.assigned}"
        yield (
            start + ran,
            type,
            f"{placed} session={used % 99_991} end={start + ran} Exit_status={status} "
            f"resources_used.cpupercent={used % 100 * shape.cores} "
            f"resources_used.cput={clock(ran * shape.cores * (used % 100) // 100)} "
            f"resources_used.mem={used}kb resources_used.ncpus={shape.cores} "
            f"resources_used.vmem={used * 3}kb resources_used.walltime={clock(ran)}"
            f"{shape.meters} eligible_time={clock(start - submit)} run_count={attempt}",
        )
        truth["jobs"] += 1
        truth["core_seconds"] += ran * shape.cores
        start += ran + 30


def make(folder, days=120, jobs=1000, seed=1):
    """Write `jobs` a day. Returns the finished runs as `jobs`, `core_seconds`, and `bytes`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    shapes = [Shape(rng) for _ in range(3000)]
    truth = {"jobs": 0, "core_seconds": 0, "bytes": 0}
    clocks = [clock(second) for second in range(DAY)]
    by_day, day = defaultdict(list), 0
    while day < days or by_day:
        for index in range(jobs if day < days else 0):
            id = f"{1_000_000 + day * jobs + index}.server1"
            submit = FIRST + day * DAY + index * DAY // jobs
            for when, type, message in job_lines(rng, rng.choice(shapes), submit, truth):
                on, second = divmod(when - FIRST, DAY)
                by_day[on].append((second, f"{type};{id};{message}\n"))
        date = time.gmtime(FIRST + ZONE + day * DAY)
        lines, stamp = by_day.pop(day, []), time.strftime("%m/%d/%Y", date)
        lines.sort(key=lambda line: line[0])
        text = "".join(f"{stamp} {clocks[second]};{line}" for second, line in lines)
        truth["bytes"] += (folder / time.strftime("%Y%m%d", date)).write_bytes(text.encode())
        day += 1
    return truth


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out")
    parser.add_argument("--days", type=int, default=120)
    parser.add_argument("--jobs", type=int, default=1000, help="a day")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    print(json.dumps(make(given.out, given.days, given.jobs, given.seed)))
