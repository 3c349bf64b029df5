"""Synthetic `sacct -P` output, in Open XDMoD's 26 columns and three more, under a header.

make_jobs.py PATH ROWS [--monthly] [--packed] [--clusters N] [--months N]

It prints each user's core-seconds.
"""

import argparse
import gzip
import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

HEADER = (
    "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|Eligible|Start|End|"
    "Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|Timelimit|NodeList|"
    "Reservation|WCKey|ConsumedEnergyRaw|JobName"
)
USERS = 500
_FIRST_YEAR = 2020
_EPOCH = datetime(1970, 1, 1)
_NODE_CORES = 64
_SIZES = {1: 0.4, 2: 0.1, 4: 0.14, 8: 0.12, 16: 0.1, 32: 0.06, 64: 0.05, 128: 0.02, 512: 0.01}
_STATES = {"COMPLETED": 0.76, "FAILED": 0.11, "CANCELLED": 0.08, "TIMEOUT": 0.04, "NODE_FAIL": 0.01}
_LIMIT_HOURS = np.array([1, 2, 4, 8, 12, 24, 48, 72, 120])
_QOS = ["normal", "normal", "normal", "high", "normal", "low", "debug"]
_NAMES = ["relax", "train_resnet", "md-production", "bash", "Job", "align sample", "wrf.exe"]


def write_sacct(
    path: Path,
    rows: int,
    *,
    months: int = 48,
    monthly: bool = False,
    packed: bool = False,
    clusters: int = 1,
    seed: int = 1,
) -> dict[str, int]:
    """Write that many finished jobs, and return each user's core-seconds.

    With `monthly`, `path` is a folder of exports, and a job is in each month that it touches.
    With `packed`, they are compressed by gzip.
    """
    rng = np.random.default_rng(seed)
    totals: Counter[str] = Counter()
    (path if monthly else path.parent).mkdir(parents=True, exist_ok=True)
    carried = None
    for index, (first, after) in enumerate(_months(months)):
        numbers = np.arange(rows * index // months, rows * (index + 1) // months)
        jobs = _jobs(rng, numbers, first, after)
        used = jobs.group_by("User").agg((pl.col("cores") * pl.col("seconds")).sum())
        totals.update(dict(used.rows()))
        if monthly and carried is not None:
            jobs = pl.concat([carried, jobs])
        carried = jobs.filter(pl.col("end") >= (after - _EPOCH).total_seconds())
        opens = monthly or index == 0
        target = path / f"{first:%Y-%m}.txt{'.gz' * packed}" if monthly else path
        text = (
            _as_text(jobs, clusters)
            .write_csv(separator="|", quote_style="never", include_header=opens)
            .encode()
        )
        with target.open("wb" if opens else "ab") as file:
            file.write(gzip.compress(text, 1) if packed else text)
    return dict(totals)


def _months(count: int) -> Iterator[tuple[datetime, datetime]]:
    for index in range(count):
        first = datetime(_FIRST_YEAR + index // 12, index % 12 + 1, 1)
        yield first, (first + timedelta(days=31)).replace(day=1)


def _jobs(
    rng: np.random.Generator, numbers: np.ndarray, first: datetime, after: datetime
) -> pl.DataFrame:
    count = len(numbers)
    span = (int((moment - _EPOCH).total_seconds()) for moment in (first, after))
    submit = np.sort(rng.integers(*span, count))
    start = submit + rng.lognormal(4.5, 2.2, count).clip(0, 5 * 86400).astype(np.int64)
    state = rng.choice(len(_STATES), count, p=list(_STATES.values()))
    seconds = rng.lognormal(7.3, 1.9, count).clip(1, 120 * 3600).astype(np.int64)
    asked = np.searchsorted(_LIMIT_HOURS * 3600, seconds) + rng.integers(0, 3, count)
    limit = _LIMIT_HOURS[asked.clip(max=len(_LIMIT_HOURS) - 1)] * 3600
    seconds = np.where(state == list(_STATES).index("TIMEOUT"), limit, seconds)
    started = (state != list(_STATES).index("CANCELLED")) | (rng.random(count) < 0.7)
    seconds *= started
    cores = rng.choice(list(_SIZES), count, p=list(_SIZES.values()))
    user = (USERS * rng.random(count) ** 3).astype(np.int64)
    return pl.DataFrame(
        {
            "number": numbers + 1_000_000,
            "user": user,
            "submit": submit,
            "start": start,
            "end": start + seconds,
            "started": started,
            "seconds": seconds,
            "limit": limit,
            "state": pl.Series(list(_STATES)).gather(state),
            "cores": cores,
            "nodes": -(-cores // _NODE_CORES),
            "gpus": rng.choice([0, 1, 2, 4], count, p=[0.88, 0.07, 0.03, 0.02]),
            "megabytes": cores * rng.choice([500, 1000, 2000, 3900, 4000, 8000], count),
            "host": rng.integers(100, 900, count),
            "name": pl.Series(_NAMES).gather(rng.integers(0, len(_NAMES), count)),
        }
    ).with_columns(User=pl.format("user{}", pl.col("user").cast(pl.String).str.zfill(3)))


def _as_text(jobs: pl.DataFrame, clusters: int) -> pl.DataFrame:
    number, user, gpus, nodes, host = map(pl.col, ("number", "user", "gpus", "nodes", "host"))
    started, state = pl.col("started"), pl.col("state")
    gres = pl.when(gpus > 0).then(pl.format("gres/gpu:a100={},gres/gpu={},", gpus, gpus))
    first = pl.format("billing={},cpu={},", pl.col("cores") + 16 * gpus, "cores")
    rest = pl.format("{}mem={}M,node={}", gres.fill_null(""), "megabytes", nodes)
    # Nearly every job has an energy of its own, and so a list of resources of its own.
    joules = pl.col("seconds") * (7 * pl.col("cores") + 300 * gpus) + number % 1000 * started
    in_array = number // 50 % 5 == 0
    return jobs.select(
        JobID=pl.when(in_array)
        .then(pl.format("{}_{}", number // 50 * 50, number % 50))
        .otherwise(number.cast(pl.String)),
        JobIDRaw=number,
        Cluster=pl.format("synthetic{}", number % clusters)
        if clusters > 1
        else pl.lit("synthetic"),
        Partition=pl.when(gpus > 0)
        .then(pl.lit("gpu"))
        .when(pl.col("limit") > 86400)
        .then(pl.lit("long"))
        .otherwise(pl.lit("general")),
        QOS=pl.lit(pl.Series(_QOS)).gather(number // 50 % len(_QOS)),
        Account=pl.format("project{}", user % 60),
        Group=pl.format("lab{}", user % 90),
        GID=user % 90 + 5000,
        User="User",
        UID=user + 20000,
        Submit=_stamp("submit"),
        Eligible=_stamp("submit"),
        Start=pl.when(started).then(_stamp("start")).otherwise(pl.lit("None")),
        End=_stamp("end"),
        Elapsed=_duration(pl.col("seconds")),
        ExitCode=pl.when(state == "FAILED").then(pl.lit("1:0")).otherwise(pl.lit("0:0")),
        State=pl.when(state == "CANCELLED")
        .then(pl.format("CANCELLED by {}", user + 20000))
        .otherwise(state),
        NNodes=nodes,
        NCPUS=pl.col("cores") * started,
        ReqCPUS="cores",
        ReqMem=pl.format("{}M", "megabytes"),
        ReqTRES=first + rest,
        AllocTRES=pl.when(started).then(pl.format("{}energy={},{}", first, joules, rest)),
        Timelimit=_duration(pl.col("limit")),
        NodeList=pl.when(~started)
        .then(pl.lit("None assigned"))
        .when(nodes > 1)
        .then(pl.format("node[{}-{}]", host, host + nodes - 1))
        .otherwise(pl.format("node{}", host)),
        Reservation=pl.when(number % 200 == 0).then(pl.lit("course")),
        WCKey=pl.format("*key{}", user % 20),
        ConsumedEnergyRaw=joules,
        JobName=pl.format("{}_{}", "name", number % 997),
    )


def _stamp(name: str) -> pl.Expr:
    return pl.from_epoch(name).dt.to_string("%Y-%m-%dT%H:%M:%S")


def _duration(seconds: pl.Expr) -> pl.Expr:
    days = pl.when(seconds >= 86400).then(pl.format("{}-", seconds // 86400)).fill_null("")
    return days + pl.from_epoch(seconds).dt.to_string("%H:%M:%S")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("rows", type=int)
    parser.add_argument("--monthly", action="store_true")
    parser.add_argument("--packed", action="store_true")
    parser.add_argument("--clusters", type=int, default=1)
    parser.add_argument("--months", type=int, default=48)
    print(json.dumps(write_sacct(**vars(parser.parse_args()))))
