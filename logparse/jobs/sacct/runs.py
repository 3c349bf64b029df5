"""A table of sacct's text to job records, from whichever columns it has."""

import polars as pl

from logparse.batch import Batch
from logparse.jobs import records
from logparse.jobs.records import FINISHED, PHASE, RUNNING, WAITING
from logparse.jobs.sacct import steps, values
from logparse.jobs.sacct.cells import Cells
from logparse.jobs.sacct.columns import STEP, TIMES
from logparse.jobs.sacct.typed import typed
from logparse.problems import REJECTED, problems

_LIVE = ["RUNNING", "SUSPENDED", "CONFIGURING"]
_STEPS_ONLY = ("maxrss", "ntasks", "tresusageintot")


def batch_of(cells: Cells, date_order: str | None = None, saved: bool = False) -> Batch:
    """`saved` says that a spreadsheet may have had the file."""
    table = cells.table.rename({"jobid": "id", "jobidraw": "id"}, strict=False)
    is_step = _are_steps(table, cells.ends, saved)
    with_steps = is_step.any() and steps.tell_of_use(table.columns)
    if with_steps:
        table = table.with_row_index("row").with_columns(piece=_pieces(table, cells.ends))
    jobs, listed = typed(table.drop(_STEPS_ONLY, strict=False).filter(~is_step), date_order)
    if with_steps and jobs.height:
        jobs, more = steps.with_steps(jobs, table.filter(is_step), date_order)
        listed += more
    if "nodelist" in jobs and not {"allocnodes", "nnodes", "alloctres"} & set(table.columns):
        hosts = values.once_each(jobs["nodelist"], values.hosts, pl.Schema({"hosts": pl.Int32}))
        jobs = jobs.with_columns(hosts["hosts"])
    zones = [f"{name}.local" for name in TIMES if name in jobs]
    jobs = jobs.with_columns(local=pl.all_horizontal(pl.col(zones).fill_null(True)))
    mixed = ~pl.col("local") & pl.any_horizontal(pl.col(zones).fill_null(False))
    if not jobs["local"].all() and (both := jobs.filter(mixed)).height:
        listed.append(problems(both, REJECTED, "some of its times have a zone, and some none"))
        jobs = jobs.filter(~mixed)
    return records.job_batch(_records(jobs), [*cells.problems, *listed], cells.blank, cells.ends)


def _pieces(table: pl.DataFrame, ends: list[int]) -> pl.Series:
    return pl.Series(ends, dtype=pl.UInt32).search_sorted(table["line"], side="right")


def _are_steps(table: pl.DataFrame, ends: list[int], saved: bool) -> pl.Series:
    is_step = table["id"].str.contains(".", literal=True)
    if is_step.any():
        is_step = table["id"].str.contains(f"{STEP}$")
    if not saved or not (marks := [n for n in ("user", "partition") if n in table]):
        return is_step
    # A spreadsheet turns step 123.0 into 123. Only jobs have a user and a partition.
    owned = pl.any_horizontal(pl.col(marks).is_not_null())
    job = pl.when(owned).then("id").forward_fill().over("piece")
    table = table.with_columns(piece=_pieces(table, ends))
    return is_step | table.select(~owned & job.eq_missing(pl.col("id"))).to_series()


class _Columns:
    """The first of these columns to have a value. Any may be absent."""

    def __init__(self, table: pl.DataFrame) -> None:
        self._names = set(table.columns)

    def __call__(self, *names: str, dtype: type[pl.DataType] = pl.Null) -> pl.Expr:
        present = [name for name in names if name in self._names]
        return pl.coalesce(present) if present else pl.lit(None, dtype)


def _records(jobs: pl.DataFrame) -> pl.DataFrame:
    has = _Columns(jobs)
    started, cores, nodes = pl.col("start").is_not_null(), pl.col("cores"), pl.col("nodes")

    def granted(allocated: pl.Expr, asked: pl.Expr) -> pl.Expr:
        waited = pl.coalesce(pl.when(asked > 0).then(asked), pl.when(allocated > 0).then(allocated))
        return pl.when(started).then(allocated).otherwise(waited)

    counted = has("alloccpus", "ncpus", "alloctres.cores", dtype=pl.Int32)
    gpus = pl.max_horizontal(
        has("alloctres.gpus", dtype=pl.Int32),
        has("allocgres.gpus").fill_null(0) if "allocgres.gpus" in jobs else has(dtype=pl.Int32),
    )
    table = _with_times(jobs, has).with_columns(
        cores=granted(counted, has("reqcpus", "reqtres.cores", dtype=pl.Int32)),
        nodes=granted(
            has("allocnodes", "nnodes", "alloctres.nodes", "hosts", dtype=pl.Int32),
            has("reqtres.nodes", dtype=pl.Int32),
        ),
    )
    if "cputime" in jobs or "cputimeraw" in jobs or "suspended" in jobs:
        table = _with_run_time_derived(table, has, "elapsed" in jobs or "elapsedraw" in jobs)
    return table.select(
        *("line", "id", "phase", "local", "start", "end", "cores", "nodes"),
        elapsed=pl.when(started).then("elapsed"),
        name=has("jobname"),
        cluster=has("cluster"),
        user=has("user", "uid"),
        group=has("group", "gid"),
        account=has("account"),
        queue=has("partition"),
        state=has("state"),
        submit=has("submit"),
        eligible=has("eligible"),
        time_limit=_time_limit(has("timelimit", "timelimitraw", dtype=pl.Float64)),
        gpus=pl.when(started).then(gpus).otherwise(has("reqtres.gpus", dtype=pl.Int32)),
        gpu_type=pl.when(started)
        .then(has("alloctres.gpu_type", "allocgres.gpu_type"))
        .otherwise(has("reqtres.gpu_type")),
        cpu_seconds=pl.when(started).then(_cpu_seconds(has)),
        memory_requested=_memory_requested(has, cores, nodes),
        memory_used=_memory_used(has, nodes),
    ).collect(engine="in-memory")


def _with_times(jobs: pl.DataFrame, has: _Columns) -> pl.LazyFrame:
    """Set `start`, `end`, `elapsed` and `phase`."""
    state = has("state", dtype=pl.String)
    pending, live = (state == "PENDING").fill_null(False), state.is_in(_LIVE).fill_null(False)
    start, end = pl.col("start"), pl.col("end")
    elapsed = has("elapsed", "elapsedraw", dtype=pl.Float64)
    length = (elapsed.clip(upper_bound=1e10) * 1e6).cast(pl.Int64).cast(pl.Duration("us"))
    ended, began = pl.col("end").is_not_null(), pl.col("start").is_not_null()
    if "end" not in jobs:
        end, ended = start + length, ended | (state.is_not_null() & ~pending & ~live)
    elif "start" not in jobs:
        start, began = pl.when(elapsed > 0).then(end - length), began | live
    # Older releases give a job that was cancelled in the queue its end as a start.
    no_nodes = (has("nodelist", dtype=pl.String) == "None assigned") | (
        has("allocnodes", dtype=pl.Int32) == 0
    )
    never_ran = pending | ((start == end) & no_nodes).fill_null(False)
    phase = (
        pl.when(ended)
        .then(pl.lit(FINISHED, PHASE))
        .when(began)
        .then(pl.lit(RUNNING, PHASE))
        .otherwise(pl.lit(WAITING, PHASE))
    )
    return (
        jobs.lazy()
        .with_columns(
            start=pl.when(~never_ran).then(start),
            end=pl.when(~pending & ~live).then(end),
            elapsed=elapsed,
        )
        .with_columns(phase=phase)
    )


def _with_run_time_derived(table: pl.LazyFrame, has: _Columns, timed: bool) -> pl.LazyFrame:
    """CPUTime is cores x Elapsed, so it gives whichever of the two is missing."""
    cores, product = pl.col("cores"), has("cputime", "cputimeraw", dtype=pl.Float64)
    span = (pl.col("end") - pl.col("start")).dt.total_seconds()
    if not timed:
        paused = has("suspended", dtype=pl.Float64)
        unpaused = pl.when((paused > 0) & (paused <= span)).then(span - paused)
        table = table.with_columns(
            elapsed=pl.coalesce(pl.when(cores > 0).then(product / cores), unpaused)
        )
    ratio = product / pl.coalesce("elapsed", span)
    exact = pl.when(ratio == ratio.round()).then(ratio).cast(pl.Int32, strict=False)
    return table.with_columns(cores=cores.fill_null(exact))


def _time_limit(seconds: pl.Expr) -> pl.Expr:
    return pl.when(seconds.is_between(0, values.NO_VAL * 60, "none")).then(seconds)


def _cpu_seconds(has: _Columns) -> pl.Expr:
    """Slurm adds up a job's CPU time from steps that have ended, so without any it prints 0."""
    parts = has("usercpu", dtype=pl.Float64) + has("systemcpu", dtype=pl.Float64)
    own, of_steps = has("totalcpu").fill_null(parts), has("steps.cpu", dtype=pl.Float64)
    ended = pl.col("phase") == FINISHED
    return pl.when(own > 0).then(own).when(ended | (of_steps > 0)).then(of_steps)


def _memory_requested(has: _Columns, cores: pl.Expr, nodes: pl.Expr) -> pl.Expr:
    size, per = has("reqmem", dtype=pl.Float64), has("reqmem.per", dtype=pl.String)
    scaled = size * pl.when(per == "c").then(cores).when(per == "n").then(nodes)
    return pl.coalesce(
        pl.when(scaled > 0).then(scaled),
        has("alloctres.memory"),
        pl.when(per.is_null()).then(size),
        has("reqtres.memory"),
    )


def _memory_used(has: _Columns, nodes: pl.Expr) -> pl.Expr:
    """A site that gathers no memory figures prints 0."""
    whole, task = has("steps.memory", dtype=pl.Float64), has("steps.task", dtype=pl.Float64)
    used = pl.when(task.is_null() | (nodes == 1)).then(pl.max_horizontal(whole, task))
    return pl.when(used > 0).then(used)
