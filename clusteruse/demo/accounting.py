"""The simulated jobs, as `sacct -P` would print them."""

from pathlib import Path

import polars as pl

from clusteruse.demo.simulation import History
from clusteruse.demo.text import duration, stamp

_ON_STEPS_TOO = ("Account", "Start", "End", "Elapsed", "NNodes", "NCPUS", "TotalCPU")


def write_jobs(history: History, folder: Path) -> None:
    """One file a month, of the jobs that ended in it. The last also has those that have not."""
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


def _job_fields() -> dict[str, pl.Expr]:
    ended = pl.col("end").is_not_null()
    gpus = pl.when(pl.col("gpus") > 0).then(pl.format("gres/gpu={},", "gpus")).otherwise(pl.lit(""))
    resources = pl.format("cpu={},{}mem={}M,node={}", "cores", gpus, "megabytes", "nodes")
    cpu_seconds = (pl.col("elapsed") * pl.col("cores") * pl.col("cpu_share")).cast(int)
    return {
        "JobID": pl.col("id"),
        "User": pl.col("user"),
        "Account": pl.col("account"),
        "Partition": pl.col("queue"),
        "State": pl.col("state"),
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
        "AllocTRES": pl.when(pl.col("start").is_not_null()).then(resources),
        "TotalCPU": duration(cpu_seconds * ended),  # Slurm knows it only at the end
        "MaxRSS": pl.lit(None, pl.String),
        "NTasks": pl.lit(None, pl.Int64),
        "JobName": pl.col("name"),
    }


def _step_fields() -> dict[str, pl.Expr]:
    """One step stands for all of a job's work, with a task on each node."""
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
