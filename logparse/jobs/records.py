"""The one typed table that every accounting format is read into.

A record is what one line says about one run. Null means "not recorded", and never 0.
"""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from logparse import plausible
from logparse.batch import Batch, piece_of
from logparse.kinds import JOBS
from logparse.lines import LineBatch
from logparse.problems import WARNING, and_more, first_true, problems
from logparse.segment import Member

# WITHDRAWN left the queue by a record that closes no run, as a PBS job deleted while it waited.
WAITING, RUNNING, FINISHED, WITHDRAWN = "waiting", "running", "finished", "withdrawn"
# A CHANGE is something that happened to a run at the record's `end`. Its `state` says what.
CHANGE = "change"
PHASE = pl.Enum([WAITING, RUNNING, FINISHED, WITHDRAWN, CHANGE])
# Slurm's words, and those for changes. With SUSPENDED, cores and GPUs are those given up, if not
# all. With RESIZED they are those held from then on, and with RESIZING those held until then.
SUSPENDED, RESUMED, CHECKPOINTED, RESTARTED = "SUSPENDED", "RESUMED", "CHECKPOINTED", "RESTARTED"
RESIZED, RESIZING, LAST_SIZE, NEW_LIMIT = "RESIZED", "RESIZING", "LAST_SIZE", "NEW_LIMIT"
REVOKED = "REVOKED"  # a federated job's copy, which ran on another cluster

TIMES = ("submit", "eligible", "start", "end")
SCHEMA = pl.Schema(
    {
        "line": pl.UInt32(),
        "cluster": pl.Categorical(),
        "id": pl.String(),  # with an array task's index: 123_4, 123[4], 123.4
        "name": pl.String(),
        "user": pl.Categorical(),
        "group": pl.Categorical(),
        "account": pl.Categorical(),
        "queue": pl.Categorical(),
        "phase": PHASE,
        "state": pl.Categorical(),  # in Slurm's words, whichever the scheduler
        **dict.fromkeys(TIMES, pl.Datetime("us")),  # `start` is null for a job that never started
        "local": pl.Boolean(),  # whether the times are a wall clock's, and not UTC
        "elapsed": pl.Float64(),  # Slurm's Elapsed, in seconds
        "time_limit": pl.Float32(),  # seconds
        "cores": pl.Int32(),  # allocated; asked for, where the job never started
        "nodes": pl.Int32(),
        "gpus": pl.Int32(),
        "gpu_type": pl.Categorical(),
        "cpu_seconds": pl.Float64(),
        "memory_requested": pl.Float32(),  # bytes, for the whole job
        "memory_used": pl.Float32(),
        "qos": pl.Categorical(),
        "exit_code": pl.Categorical(),  # as the scheduler writes it: 1:0 in Slurm, 271 in PBS
        "hosts": pl.String(),  # a list as Slurm writes one, folded or not: n[01-03],gpu1
        "billing": pl.Float64(),  # Slurm's weighted size, for each second that it runs
        "energy_joules": pl.Float64(),
        "reservation": pl.Categorical(),
        "wckey": pl.Categorical(),
        "held_cores": pl.Int32(),  # those kept from others, where the log says; else null
    }
)

FIELDS = tuple(name for name in SCHEMA if name not in ("line", "phase", "local"))
OWN = "own."  # before a field, for the column of what a site's own key or column gives it

# Only some logs have these, and other sites are spared the memory.
OPTIONAL_COLUMNS = pl.Schema(
    {
        "suspended": pl.Float32(),  # Slurm's Suspended, in seconds
        "walltime": pl.Float32(),  # PBS's; unlike `elapsed`, it may be short for no reason
        "stamp_offset": pl.Int16(),  # the minutes by which the line's stamp is ahead of UTC
        **{OWN + name: pl.Boolean() for name in FIELDS},  # true where the site's key had a value
    }
)

_EARLIEST, _LATEST = datetime(1970, 1, 1), datetime(2100, 1, 1)
# What a clock can be set back by. Only with the zone is it known whether it was.
_CLOCK_CHANGE = pl.duration(hours=1)


@dataclass(frozen=True)
class JobFormat:
    def describe(self, member: Member) -> None:
        member.kind = JOBS


def job_batch(records: pl.DataFrame, lines: LineBatch) -> Batch:
    """Type and check a reader's records: any of SCHEMA's columns, in the order of `line`.

    Each line that is not blank must have a record or a rejection, or be among `lines.passed`.
    Null text must be null, and not "".
    """
    # Joining copies text, which would otherwise keep its whole batch in memory.
    copied = [pl.col(name) + "" for name in ("id", "name", "hosts") if name in records.columns]
    schema = SCHEMA | {name: dtype for name, dtype in OPTIONAL_COLUMNS.items() if name in records}
    # A planned start is no fault, and schedulers have odd ways to say "never".
    eligible = pl.when(pl.col("eligible") < _LATEST).then("eligible")
    if own := [name for name in records.columns if name.startswith(OWN)]:
        records = records.with_columns(
            pl.when(pl.col(n).is_not_null()).then(True).alias(n) for n in own
        )
    records = records.select(
        (pl.col(name) if name in records.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in schema.items()
    ).with_columns(*copied, eligible)
    faults = _faults()
    if records.select(pl.any_horizontal(faults.values()).any()).item():
        records = lines.reject(records, first_true(faults))
    return lines.batch(_with_possible_values(records, lines).rechunk())


def warn_left_out(rows: pl.DataFrame, lines: LineBatch, reason: pl.Expr) -> None:
    """Warn once in each piece: a warning for every row would have the whole file refused."""
    if rows.height:
        rows = rows.with_columns(piece=piece_of(rows["line"], lines.ends))
        firsts = rows.group_by("piece").agg(pl.all().first(), more=pl.len() - 1)
        lines.listed.append(
            problems(firsts, WARNING, reason + "; left out" + and_more(pl.col("more")))
        )


def _with_possible_values(records: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    seconds = pl.max_horizontal((pl.col("end") - pl.col("start")).dt.total_seconds(), "elapsed")
    impossible = {
        "billing": ~pl.col("billing").is_between(0, plausible.MOST_BILLING),
        "energy_joules": plausible.energy_is_impossible(
            pl.col("energy_joules"), pl.coalesce("nodes", "cores"), seconds
        ),
        "held_cores": ~pl.col("held_cores").is_between(
            pl.col("cores").fill_null(0), plausible.MOST_CORES
        ),
    }
    for name, test in impossible.items():
        if records[name].count() and (odd := records.select(test).to_series()).any():
            value = pl.col(name).cast(pl.String).str.strip_suffix(".0")
            reason = (
                pl.when(value == "NaN")
                .then(pl.lit(f"cannot read {name}"))
                .otherwise(f"{name} " + value + " is impossible for this job")
            )
            warn_left_out(records["line", name].filter(odd), lines, reason)
            records = records.with_columns(pl.when(~odd.fill_null(False)).then(name))
    return records


def _faults() -> dict[str, pl.Expr]:
    phase, start, end, times = pl.col("phase"), pl.col("start"), pl.col("end"), pl.col(TIMES)
    backwards = (end < start) & ~(pl.col("local") & (end > start - _CLOCK_CHANGE))
    return {
        "no job id": pl.col("id").is_null(),
        "a time is not between 1970 and 2100": pl.any_horizontal(
            ~times.is_between(_EARLIEST, _LATEST)
        ),
        "the job ends before it starts": backwards,
        "the job has no time": (phase != WAITING) & pl.all_horizontal(times.is_null()),
        "a running job has no start": (phase == RUNNING) & start.is_null(),
        "a finished job has no end": (phase == FINISHED) & start.is_not_null() & end.is_null(),
        "a count or length of time is negative": pl.any_horizontal(
            pl.col("cores", "nodes", "gpus", "elapsed", "cpu_seconds") < 0
        ),
        f"more than {plausible.MOST_CORES:,} cores, nodes or GPUs": pl.any_horizontal(
            pl.col("cores", "nodes", "gpus") > plausible.MOST_CORES
        ),
    }
