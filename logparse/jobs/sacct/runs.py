"""Making job records from a table of sacct's text, with whichever columns it has."""

from functools import partial

import polars as pl

from logparse import batch
from logparse.batch import Batch, piece_of
from logparse.jobs import field_values, mapping, records
from logparse.jobs.records import FINISHED, OWN, PHASE, REVOKED, RUNNING, WAITING, WITHDRAWN
from logparse.jobs.sacct import values
from logparse.jobs.sacct.columns import CUT_SHORT, EXTRAS, NO_TIME, NO_VALUE, STEP, TIMES, Layout
from logparse.jobs.sacct.values import typed
from logparse.lines import LineBatch
from logparse.problems import REJECTED, WARNING, problems, quoted
from logparse.times import read_job_times

_LIVE = ["RUNNING", "SUSPENDED", "CONFIGURING", "STOPPED", "SIGNALING"]
_NAMED_STEP = r"\.(?:batch|extern|interactive)$"
_STEPS_ONLY = ("maxrss", "ntasks", "tresusageintot")

_READ = ("totalcpu", "usercpu", "systemcpu", "maxrss", "ntasks", "tresusageintot", "energy_joules")


def batch_of(cells: LineBatch, layout: Layout | None = None, jobcomp: bool = False) -> Batch:
    """Make records from cells. `jobcomp` says that they come from the job completion log."""
    layout = layout or Layout(())
    date_order = layout.date_order
    table = cells.rows.rename({"jobid": "id", "jobidraw": "id"}, strict=False)
    table = _from_jobcomp(table) if jobcomp else table
    table = _from_job_table(table) if layout.written else table
    table, is_step = _with_steps_told(table, cells.ends, layout)
    steps_count = is_step.any() and any(name in table for name in _READ)
    if steps_count:
        table = table.with_row_index("row").with_columns(piece=piece_of(table["line"], cells.ends))
    jobs, listed = typed(table.drop(_STEPS_ONLY, strict=False).filter(~is_step), date_order)
    if layout.padded:
        listed += _cut_labels(jobs, cells.ends)
    jobs = mapping.typed(
        field_values.typed(jobs, cells, {n: n for n in EXTRAS if n in jobs}), cells
    )
    if steps_count and jobs.height:
        jobs, more = _with_steps(jobs, table.filter(is_step), cells, date_order)
        listed += more
    if "nodelist" in jobs and not {"allocnodes", "nnodes", "alloctres"} & set(table.columns):
        hosts = values.once_each(
            jobs["nodelist"], values.hosts, pl.Schema({"host_count": pl.Int32})
        )
        jobs = jobs.with_columns(hosts["host_count"])
    zones = [f"{name}.local" for name in TIMES if name in jobs]
    jobs = jobs.with_columns(local=pl.all_horizontal(pl.col(zones).fill_null(True)))
    mixed = ~pl.col("local") & pl.any_horizontal(pl.col(zones).fill_null(False))
    if not jobs["local"].all() and (both := jobs.filter(mixed)).height:
        listed.append(problems(both, REJECTED, "some of its times have a zone, and some none"))
        jobs = jobs.filter(~mixed)
    cells.passed.append((batch.STEP, table["line"].filter(is_step)))
    cells.listed.extend(listed)
    if "nodelist" in jobs:
        jobs = _with_hosts(jobs, cells)
    if jobcomp and "alloctres.billing" in jobs:
        jobs = _billed_as_asked(jobs)
    elif layout.bills and "alloctres.billing" in jobs:  # Slurm leaves a billing of 0 out
        free = pl.when(pl.col("alloctres.cores").is_not_null()).then(0)
        jobs = jobs.with_columns(pl.col("alloctres.billing").fill_null(free))
    # A site's column that places a run has been read under sacct's name for it.
    placing = {OWN + field: True for field, _ in layout.own if OWN + field not in jobs}
    return records.job_batch(mapping.preferred(_records(jobs.with_columns(**placing))), cells)


def _with_hosts(jobs: pl.DataFrame, cells: LineBatch) -> pl.DataFrame:
    text = pl.col("nodelist")
    if (cut := jobs["nodelist"].str.ends_with("+")).any():
        reason = "cannot read hosts " + quoted(text) + CUT_SHORT
        records.warn_left_out(jobs["line", "nodelist"].filter(cut), cells, reason)
    listed = pl.when(~cut & ~text.is_in([*values.NO_NODES, *NO_VALUE])).then(text)
    return jobs.with_columns(hosts=pl.coalesce(listed, pl.col("^hosts$")))


def _billed_as_asked(jobs: pl.DataFrame) -> pl.DataFrame:
    """The completion log has only the request, whose billing is wrong for a job that got more."""
    as_asked = pl.col("alloctres.cores") == _Columns(jobs)("alloccpus", "ncpus", dtype=pl.Int32)
    return jobs.with_columns(pl.when(as_asked).then("alloctres.billing"))


def _from_jobcomp(table: pl.DataFrame) -> pl.DataFrame:
    """Adapt the completion log: ana(1001) for a user, PENDING if requeued, GPUs as asked for."""
    has = _Columns(table)
    task = pl.format("{}_{}", *(has(n, dtype=pl.String) for n in ("arrayjobid", "arraytaskid")))
    table = table.with_columns(
        pl.col("^(user|group)$").str.replace(r"\([0-9]+\)$", ""),
        pl.col("^state$").replace("PENDING", "REQUEUED"),
        pl.col("^(cluster|account|partition)$").replace(["unknown", "(null)"], None),
        id=pl.coalesce(task.str.replace_all(r"\.0", ""), "id"),
    )
    return table.with_columns(alloctres="reqtres") if "reqtres" in table else table


def _from_job_table(table: pl.DataFrame) -> pl.DataFrame:
    """Respell a job table's states and times as sacct's."""
    # Each scheduler numbers its states in its own way, so a number is a state that is unknown.
    state = pl.col("^state$").str.replace(r"^(-?[0-9]+)(?:\.0)?$", "CODE_$1")
    times = pl.col(f"^({'|'.join(TIMES)})$")
    return table.with_columns(
        state.str.replace_all(r"\b-\b", "_"),
        times.str.replace("^([0-9]{10})([0-9]{6})$", "$1.$2"),  # epochs in microseconds
    ).with_columns(pl.col("^start$").replace(["-1", "-1.0", "0.0"], None))


def _cut_labels(jobs: pl.DataFrame, ends: list[int]) -> list[pl.DataFrame]:
    """Warn of each name that sacct cut short, at its first line in each piece."""
    listed = []
    for name in ("user", "group", "account", "partition", "cluster", "qos", "reservation", "wckey"):
        if name in jobs and (cut := jobs.filter(pl.col(name).str.ends_with("+"))).height:
            cut = cut.with_columns(piece=piece_of(cut["line"], ends))
            firsts = cut.unique(["piece", name], keep="first")
            reason = f"several may share the {name} " + quoted(pl.col(name)) + CUT_SHORT
            listed.append(problems(firsts, WARNING, reason))
    return listed


def _with_steps_told(
    table: pl.DataFrame, ends: list[int], layout: Layout
) -> tuple[pl.DataFrame, pl.Series]:
    """The table with its ids as sacct wrote them, and which of its rows are steps."""
    is_step = table["id"].str.contains(".", literal=True)
    if is_step.any():
        is_step = table["id"].str.contains(f"{STEP}$")
    if not layout.quotes:
        return table, is_step
    # Only jobs have a user and a partition.
    marks = [name for name in ("user", "partition") if name in table]
    owned = pl.any_horizontal(pl.col(marks).is_not_null()) if marks else pl.lit(True)
    id, rows = pl.col("id"), table.with_columns(piece=piece_of(table["line"], ends), step=is_step)
    # pandas turns job 123 into 123.0, and a spreadsheet turns step 123.0 into 123.
    number = id.str.strip_suffix(".0")
    floated = id.str.contains(r"^[0-9]+\.0$") & owned & (id != number).all().over("piece", number)
    step = pl.col("step") & ~floated
    if layout.written:  # whose ids may be as 123.head, or 123.4 for a task
        step &= id.str.contains(_NAMED_STEP) | (~owned & id.str.contains(r"\.[0-9]+$"))
    job = pl.when(owned).then("id").forward_fill().over("piece")
    told = rows.select(
        pl.when(floated).then(number).otherwise(id), step=step | (~owned & job.eq_missing(id))
    )
    return table.with_columns(told["id"]), told["step"]


class _Columns:
    """A lookup of the first of some columns to have a value. Any may be absent."""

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

    limit = has("timelimit", "timelimitraw", "timelimitseconds", dtype=pl.Float64)
    counted = has("alloccpus", "ncpus", "alloctres.cores", dtype=pl.Int32)
    gpus = pl.max_horizontal(
        has("gpus", dtype=pl.Int32),
        has("alloctres.gpus", dtype=pl.Int32),
        has("allocgres.gpus", dtype=pl.Int32),
        pl.when(has("allocgres.gpu_type").is_null() & ("allocgres.gpus" in jobs)).then(0),
    )
    table = _with_times(jobs, has).with_columns(
        cores=granted(counted, has("reqcpus", "reqtres.cores", dtype=pl.Int32)),
        nodes=granted(
            has("allocnodes", "nnodes", "alloctres.nodes", "host_count", dtype=pl.Int32),
            has("reqtres.nodes", dtype=pl.Int32),
        ),
    )
    if "cputime" in jobs or "cputimeraw" in jobs or "suspended" in jobs:
        table = _with_run_time_derived(table, has, "elapsed" in jobs or "elapsedraw" in jobs)
    return table.select(
        *("line", "id", "phase", "local", "start", "end", "cores", "nodes"),
        pl.col("^(suspended|qos|reservation|wckey|held_cores|own[.].*)$"),
        elapsed=pl.when(started).then("elapsed"),
        name=has("jobname"),
        cluster=has("cluster"),
        user=has("user", "uid"),
        group=has("group", "gid"),
        account=has("account"),
        queue=has("partition"),
        state=has("state"),
        # The job did its waiting on the cluster that ran it.
        submit=pl.when(pl.col("phase") == WITHDRAWN).then("end").otherwise(has("submit")),
        eligible=has("eligible"),
        time_limit=pl.when(limit.is_between(0, values.NO_VAL * 60, "none")).then(limit),
        gpus=pl.when(started).then(gpus).otherwise(has("reqtres.gpus", "gpus", dtype=pl.Int32)),
        gpu_type=pl.when(started)
        .then(has("alloctres.gpu_type", "allocgres.gpu_type"))
        .otherwise(has("reqtres.gpu_type")),
        cpu_seconds=pl.when(started).then(_cpu_seconds(has)),
        memory_requested=_memory_requested(has, cores, nodes),
        memory_used=_memory_used(has, nodes),
        # sacct prints 0:0 until a job has ended, and for one that never ran.
        exit_code=pl.when(started & (pl.col("phase") == FINISHED)).then(has("exit_code")),
        hosts=pl.when(started).then(has("hosts")),
        billing=pl.when(started)
        .then(has("billing", "alloctres.billing"))
        .otherwise(has("billing", "reqtres.billing")),
        energy_joules=pl.when(started).then(_energy(has)),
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
    # They may also leave the start that was planned for it.
    unplaced = [
        has("nodelist", dtype=pl.String).is_in(values.NO_NODES),
        has("allocnodes", dtype=pl.Int32) == 0,
    ]
    given = ("alloctres.cores", "alloctres.nodes", "nodelist")
    granted = pl.any_horizontal(has(name).is_not_null() for name in given)
    left = state.is_in(["CANCELLED", "DEADLINE"]).fill_null("alloctres.cores" in jobs)
    unplaced.append(left & ~granted)
    instant = (start == end) | ((start > end) & (elapsed == 0))
    revoked = (state == REVOKED).fill_null(False)
    never_ran = pending | revoked | (instant & pl.any_horizontal(unplaced)).fill_null(False)
    phase = (
        pl.when(revoked & ended)
        .then(pl.lit(WITHDRAWN, PHASE))
        .when(ended)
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
    """Derive cores or Elapsed, whichever is missing, from CPUTime, which is their product."""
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


def _cpu_seconds(has: _Columns) -> pl.Expr:
    """A job's CPU time, or else its steps'. Slurm prints 0 until a step has ended."""
    parts = has("usercpu", dtype=pl.Float64) + has("systemcpu", dtype=pl.Float64)
    own, of_steps = has("totalcpu").fill_null(parts), has("steps.cpu", dtype=pl.Float64)
    ended = pl.col("phase") == FINISHED
    return pl.when(own > 0).then(own).when(ended | (of_steps > 0)).then(of_steps)


def _energy(has: _Columns) -> pl.Expr:
    """A job's energy, or else its steps' once all have ended. ConsumedEnergy is rounded."""
    exact = has("alloctres.energy", dtype=pl.Float64)
    of_steps = pl.when(pl.col("phase") == FINISHED).then(has("steps.energy", dtype=pl.Float64))
    return pl.coalesce(pl.when(exact != 0).then(exact), has("energy_joules"), of_steps)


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
    """The memory that a job's steps used. Null for the 0 of a site that gathers no figures."""
    whole, task = has("steps.memory", dtype=pl.Float64), has("steps.task", dtype=pl.Float64)
    used = pl.when(task.is_null() | (nodes == 1)).then(pl.max_horizontal(whole, task))
    return pl.when(used > 0).then(used)


def _with_steps(
    jobs: pl.DataFrame, steps: pl.DataFrame, cells: LineBatch, date_order: str | None
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Add the `steps.` columns to typed jobs. `steps` are text. Both have `row` and `piece`.

    Steps lie inside their job's allocation, so they are no runs.
    """
    owners = _owners(jobs, steps, date_order)
    steps, listed = typed(steps.select("line", "id", *(n for n in _READ if n in steps)), date_order)
    steps = field_values.typed(steps, cells, {n: n for n in EXTRAS if n in steps})
    has = partial(_Columns(steps), dtype=pl.Float64)
    total, largest = has("tresusageintot"), has("maxrss")
    memory = pl.coalesce(total, largest * has("ntasks"))
    cpu = pl.coalesce(has("totalcpu"), has("usercpu") + has("systemcpu"))
    use = (
        steps.with_columns(
            row=owners,
            cpu=cpu,
            memory=memory,
            task=pl.when(memory.is_null()).then(largest),
            energy=has("energy_joules"),
            extern=pl.col("id").str.ends_with(".extern"),
        )
        .with_columns(extern_energy=pl.when("extern").then("energy"))
        .group_by("row")
        .agg(
            pl.when(pl.col("cpu").count() > 0).then(pl.col("cpu").sum()).alias("steps.cpu"),
            pl.col("memory").max().alias("steps.memory"),
            # The largest task of the steps that do not say how many tasks they had.
            pl.col("task").max().alias("steps.task"),
            pl.col("energy").sum(),
            pl.col("extern", "extern_energy").max(),
        )
        # The extern step spans the job, and then Slurm counts no other.
        .with_columns(energy=pl.when("extern").then("extern_energy").otherwise("energy"))
        .select(
            "row",
            "^steps[.].*$",
            pl.when(pl.col("energy") != 0).then("energy").alias("steps.energy"),
        )
    )
    return jobs.join(use, on="row", how="left", maintain_order="left"), listed


def _owners(jobs: pl.DataFrame, steps: pl.DataFrame, date_order: str | None) -> pl.Series:
    """The `row` of each step's job. sacct prints each attempt of a job and then its steps."""
    keys, timed = ["piece", "id"], "start" in jobs and "start" in steps
    attempts = jobs.select(*keys, "row", *["start"] * timed, owner="row")
    job = pl.col("id").str.replace(r"\..*", "")
    steps = steps.select("piece", "row", *["start"] * timed, id=job, step="id")
    before = (attempts["row"].search_sorted(steps["row"]).cast(pl.Int64) - 1).clip(0)
    above = attempts[before]
    in_place = ((above["id"] == steps["id"]) & (above["piece"] == steps["piece"])) & (
        above["row"] < steps["row"]
    )
    # Steps that follow two attempts in a row may be either's, as in a file that was sorted.
    alone = (attempts["id"] != attempts["id"].shift()).fill_null(True)
    if in_place.all() and (not timed or alone.gather(before).all()):
        return above["owner"]
    steps = steps.with_columns(near=pl.when(in_place).then(above["owner"]))
    only = attempts.filter(pl.len().over(keys) == 1).select(*keys, only="owner")
    steps = steps.join(only, on=keys, how="left", maintain_order="left")
    if not timed:
        return steps.select(pl.coalesce("near", "only")).to_series()
    steps = steps.with_columns(start=read_job_times(steps["start"], date_order, NO_TIME)["value"])
    started = attempts.drop_nulls("start").drop("row").sort("start", maintain_order=True)
    steps = steps.sort("start").join_asof(started, on="start", by=keys, check_sortedness=False)
    steps = steps.sort("row").with_columns(sure=in_place & alone.gather(before))
    owner = pl.coalesce(pl.when("sure").then("near"), "only", "owner", "near")
    steps = steps.with_columns(owner=owner)
    # Overlapping exports that were sorted together list a step twice.
    first = pl.struct("owner", "step", "start").is_first_distinct()
    return steps.select(pl.when(first | pl.col("sure")).then("owner")).to_series()
