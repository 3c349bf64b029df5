"""Write the simulation as logs: snapshots, `sacct -P` output, and the files of causes."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from clusteruse.demo import machine
from clusteruse.demo.machine import DAY, HOUR, MINUTE, NEVER, Cause, Integers, Pool
from clusteruse.demo.simulation import History
from logparse.causes.lines import Down, Line, Listed, Unchanged, Up, Waiting, encode
from logparse.problems import first_true

_EXITING = 60  # seconds for which an ended job is still listed
_PACKING = 0.9  # how full a shared node in use is

_ON_STEPS_TOO = ("Account", "Start", "End", "Elapsed", "NNodes", "NCPUS", "TotalCPU")

_BILLING_PER_GPU = 16  # where a core is 1
_WATTS_PER_NODE, _WATTS_PER_CORE, _WATTS_PER_GPU = 140, 7.5, 350  # as in the snapshots' power_kw
_SIGNALS = {"CANCELLED": "0:15", "OUT_OF_MEMORY": "0:125"}
_FAILURES = ("1:0", "1:0", "2:0", "1:0", "127:0", "1:0", "0:11", "1:0")

# Back to before the last maintenance. All the years would make the demo slow to start.
_WAITING_DAYS = 60


def write_snapshots(history: History, folder: Path) -> None:
    """Write a snapshot log for each month, counted from the simulated jobs."""
    samples = _samples(history)
    pairs = {key: key_values(key, samples[key]) for key in samples.columns[1:]}
    lines = samples.select(
        month=pl.from_epoch("time").dt.truncate("1mo"),
        time=minute_stamp(pl.col("time")),
        **pairs,
    )
    for (month,), part in lines.partition_by("month", as_dict=True, include_key=False).items():
        file = folder / f"synthetic-{month:%Y-%m}.log"
        part.write_csv(file, include_header=False, quote_style="never")


def key_values(key: str, counts: pl.Series) -> pl.Series:
    """Format counts as ` key=count`. Each count is formatted once, however often it occurs."""
    every = pl.int_range(int(counts.to_numpy().max()) + 1)
    return pl.select(pl.format(f" {key}={{}}", every)).to_series().gather(counts)


def _samples(history: History) -> pl.DataFrame:
    times = history.sample_times
    pools = [
        _counts(pool, history.jobs.filter(pool=pool.kind.name), times) for pool in history.pools
    ]
    counts = {key: sum(pool[key] for pool in pools) for key in pools[0]}
    nodes_up = pl.col("nodes_total") - pl.col("nodes_offline")
    power = 8 + 0.14 * nodes_up + 0.0075 * pl.col("cpu_used") + 0.35 * pl.col("gpu_used")
    return pl.DataFrame({"time": times, **counts}).with_columns(power_kw=power.round().cast(int))


def _counts(pool: Pool, jobs: pl.DataFrame, times: Integers) -> dict[str, Integers]:
    submit, start, end, slots, cores = (
        jobs[name].fill_null(NEVER).to_numpy()
        for name in ("submit", "start", "end", "slots", "cores")
    )

    between = partial(sum_between, times)
    eligible, leaves = _queued(jobs)
    barred = barred_by_maintenance(pool, jobs)
    kind, used = pool.kind, between(start, end, slots)
    nodes, nodes_up = pool.nodes_at(times)
    slots_per_busy_node = max(kind.slots_per_node * _PACKING, 1)
    return {
        "jobs_running": between(start, end),
        "jobs_queued": between(eligible, leaves),
        "jobs_held": between(submit, eligible),
        "jobs_exiting": between(np.maximum(start, end), end + _EXITING),
        "nodes_running": np.minimum(np.ceil(used / slots_per_busy_node).astype(np.int64), nodes_up),
        "nodes_offline": nodes - nodes_up,
        "nodes_total": nodes,
        "cpu_used": between(start, end, cores),
        "cpu_total": nodes * machine.CORES_PER_NODE,
        "cpu_offline": (nodes - nodes_up) * machine.CORES_PER_NODE,
        "cpu_queued": between(eligible, leaves, cores) - between(*barred, cores),
        "gpu_used": used * kind.gpus_per_slot,
        "gpu_total": nodes * kind.slots_per_node * kind.gpus_per_slot,
    }


def write_jobs(history: History, folder: Path) -> None:
    """Write a file for each month, of the jobs that ended in it. The last also has the rest."""
    jobs = history.jobs.with_row_index("row").with_columns(
        month=pl.from_epoch(pl.col("end").fill_null(history.end)).dt.truncate("1mo"),
        elapsed=(pl.col("end").fill_null(history.end) - pl.col("start")).fill_null(0),
    )
    fields = _job_fields()
    jobs = jobs.with_columns(**fields)
    steps = jobs.filter(pl.col("start").is_not_null()).select(
        "row", "month", *_ON_STEPS_TOO, **_step_fields()
    )
    rows = pl.concat([jobs.select("row", "month", *fields), steps], how="diagonal")
    for (month,), part in rows.partition_by("month", as_dict=True).items():
        file = folder / f"synthetic-jobs-{month:%Y-%m}.txt"
        part = part.sort("row", maintain_order=True).select(*fields)
        part.write_csv(file, separator="|", quote_style="never")


def _resources() -> pl.Expr:
    cores, gpus, load = pl.col("cores"), pl.col("gpus"), 0.4 + 0.6 * pl.col("cpu_share")
    share = (
        pl.when(pool=machine.STANDARD.name).then("nodes").otherwise(cores / machine.CORES_PER_NODE)
    )
    watts = _WATTS_PER_NODE * share + (_WATTS_PER_CORE * cores + _WATTS_PER_GPU * gpus) * load
    joules = pl.when(pl.col("end").is_not_null()).then((watts * pl.col("elapsed")).cast(int))
    typed = pl.when(gpus > 0).then(pl.format("gres/gpu:{}={},gres/gpu={}", "gpu_type", gpus, gpus))
    return pl.concat_str(
        pl.format("billing={},cpu={}", cores + _BILLING_PER_GPU * gpus, cores),
        pl.format("energy={}", joules),
        typed,
        pl.format("mem={}M,node={}", "megabytes", "nodes"),
        separator=",",
        ignore_nulls=True,
    )


def _job_fields() -> dict[str, pl.Expr]:
    ended, started, batch = (
        pl.col("end").is_not_null(),
        pl.col("start").is_not_null(),
        pl.col("batch"),
    )
    qos = first_true(
        {
            "debug": (pl.col("limit") <= HOUR) & (pl.col("nodes") <= 2),
            "high": batch % 11 == 0,
            "low": batch % 7 == 0,
        }
    )
    failure = pl.lit(pl.Series(_FAILURES)).gather(batch % len(_FAILURES))
    signal = pl.when(started).then("state").replace_strict(_SIGNALS, default="0:0")
    cpu_seconds = (pl.col("elapsed") * pl.col("cores") * pl.col("cpu_share")).cast(int)
    return {
        "JobID": pl.col("id"),
        "User": pl.col("user"),
        "Account": pl.col("account"),
        "Partition": pl.col("queue"),
        "QOS": qos.fill_null("normal"),
        "State": pl.col("state"),
        "ExitCode": pl.when(state="FAILED").then(failure).otherwise(signal),
        "Submit": stamp(pl.col("submit")),
        "Eligible": stamp(pl.col("eligible")).fill_null("Unknown"),
        "Start": stamp(pl.col("start")).fill_null(
            pl.when(ended).then(pl.lit("None")).otherwise(pl.lit("Unknown"))
        ),
        "End": stamp(pl.col("end")).fill_null("Unknown"),
        "Elapsed": duration(pl.col("elapsed")),
        "Timelimit": duration(pl.col("limit")),
        "NNodes": pl.col("nodes"),
        "NCPUS": pl.col("cores"),
        "ReqMem": pl.format("{}M", "megabytes"),
        "AllocTRES": pl.when(started).then(_resources()),
        "NodeList": pl.when(started).then("hosts").otherwise(pl.lit("None assigned")),
        "TotalCPU": duration(cpu_seconds * ended),  # Slurm knows it only at the end
        "MaxRSS": pl.lit(None, pl.String),
        "NTasks": pl.lit(None, pl.Int64),
        "JobName": pl.col("name"),
    }


def _step_fields() -> dict[str, pl.Expr]:
    """The fields of the one step that stands for a job's work, with a task on each node."""
    share = pl.when(state="OUT_OF_MEMORY").then(1.0).otherwise("memory_share")
    kilobytes = (share * 1024 * pl.col("megabytes") / pl.col("nodes")).cast(int)
    return {
        "JobID": pl.col("id") + ".batch",
        "State": pl.col("state").replace(["TIMEOUT", "NODE_FAIL"], ["CANCELLED"] * 2),
        "Submit": pl.col("Start"),
        "Eligible": pl.col("Start"),
        "MaxRSS": pl.when(pl.col("end").is_not_null()).then(pl.format("{}K", kilobytes)),
        "NTasks": pl.col("nodes"),
        "JobName": pl.lit("batch"),
    }


def write_causes(history: History, folder: Path) -> None:
    """Write why nodes were down and jobs waited, as `collect` would have at each sample."""
    _write(folder / "synthetic-why-nodes.jsonl", _node_lines(history))
    _write(folder / "synthetic-why-waiting.jsonl", _waiting_lines(history))


def _write(file: Path, lines: Iterable[Line]) -> None:
    file.write_text("".join(f"{encode(line)}\n" for line in lines))


def _node_lines(history: History) -> Iterator[Line]:
    times = history.sample_times
    # A change is seen by the next sample, unless another has undone it by then.
    seen: dict[int, dict[int, dict[str, Cause]]] = {}
    for number, pool in enumerate(history.pools):
        samples = np.searchsorted(times, pool.changes).tolist()
        for sample, down in zip(samples, machine.nodes_down(pool), strict=True):
            if sample < len(times):
                seen.setdefault(sample, {})[number] = down
    before: dict[int, dict[str, Cause]] = {}
    for sample, pools in sorted(seen.items()):
        time = _utc(int(times[sample]))
        for number, down in pools.items():
            was, before[number] = before.get(number, {}), down
            yield from (Up(time, node) for node in was if node not in down)
            for node, cause in down.items():
                if was.get(node) != cause:
                    yield Down(time, node, cause.state, _utc(cause.since), cause.reason)
        if not sample:
            yield Listed(time, sum(map(len, before.values())))
    yield Unchanged(_utc(history.end))


def _waiting_lines(history: History) -> Iterator[Line]:
    times = history.sample_times[history.sample_times > history.end - _WAITING_DAYS * DAY]
    pools = [
        reasons(pool, history.jobs.filter(pool=pool.kind.name), times) for pool in history.pools
    ]
    codes = list(pools[0])
    counts = np.sum([list(pool.values()) for pool in pools], axis=0).T
    for time, row in zip(times.tolist(), counts.tolist(), strict=True):
        yield Waiting(_utc(time), {code: n for code, n in zip(codes, row, strict=True) if n})


def _utc(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def sum_between(
    times: Integers, since: Integers, until: Integers, weights: Integers | None = None
) -> Integers:
    """At each time, the sum over the jobs with since <= time < until."""
    rises, falls = (
        np.bincount(np.searchsorted(times, edge), weights, len(times) + 1)
        for edge in (since, np.maximum(since, until))
    )
    return (rises - falls).cumsum()[:-1].astype(np.int64)


def barred_by_maintenance(pool: Pool, jobs: pl.DataFrame) -> tuple[Integers, Integers]:
    """From and until when each job is queued with a time limit that reaches into maintenance."""
    eligible, leaves = _queued(jobs)
    index = np.searchsorted(pool.maintenance + machine.MAINTENANCE, eligible, side="right")
    begins = np.append(pool.maintenance, NEVER)[index]
    since = np.maximum(eligible, begins - jobs["limit"].to_numpy())
    return since, np.minimum(leaves, begins + machine.MAINTENANCE)


def reasons(pool: Pool, jobs: pl.DataFrame, times: Integers) -> dict[str, Integers]:
    """Count a pool's waiting jobs by reason, at each time."""
    eligible, leaves = _queued(jobs)
    submit, by_owner = jobs["submit"].to_numpy(), jobs["batch"].to_numpy() % 4 == 0
    barred = sum_between(times, *barred_by_maintenance(pool, jobs))
    others = sum_between(times, eligible, leaves) - barred
    foremost = np.minimum(others, 1)
    return {
        "Dependency": sum_between(times, submit[~by_owner], eligible[~by_owner]),
        "JobHeldUser": sum_between(times, submit[by_owner], eligible[by_owner]),
        "Priority": others - foremost,
        "ReservedForMaintenance": barred,
        "Resources": foremost,
    }


def _queued(jobs: pl.DataFrame) -> tuple[Integers, Integers]:
    eligible, start, end = (
        jobs[name].fill_null(NEVER).to_numpy() for name in ("eligible", "start", "end")
    )
    return eligible, np.minimum(start, end)


def stamp(time: pl.Expr, separator: str = "T") -> pl.Expr:
    """Format times as YYYY-MM-DDTHH:MM:SS. A lookup is several times quicker than strftime."""
    day = time // DAY
    dates = pl.int_range(day.min(), day.max() + 1).cast(pl.Date).cast(pl.String)
    return pl.concat_str(dates.gather(day - day.min()), _clock(time), separator=separator)


def minute_stamp(time: pl.Expr) -> pl.Expr:
    """Format times as YYYY-MM-DD HH:MM."""
    return stamp(time, " ").str.head(-len(":00"))


def duration(seconds: pl.Expr) -> pl.Expr:
    """Format seconds as [D-]HH:MM:SS."""
    days = pl.when(seconds >= DAY).then(seconds // DAY)
    return pl.concat_str(days, _clock(seconds), separator="-", ignore_nulls=True)


def _clock(seconds: pl.Expr) -> pl.Expr:
    return pl.lit(_times_of_day()).gather(seconds % DAY)


@cache
def _times_of_day() -> pl.Series:
    second = pl.int_range(DAY)
    parts = (second // HOUR, second % HOUR // MINUTE, second % MINUTE)
    padded = [part.cast(pl.String).str.zfill(2) for part in parts]
    return pl.select(pl.concat_str(padded, separator=":")).to_series()
