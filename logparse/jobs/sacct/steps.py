"""What a job's steps used. Steps lie inside their job's allocation, so they are no runs."""

import polars as pl

from logparse.jobs.sacct.times import read_times
from logparse.jobs.sacct.typed import typed

_READ = ("totalcpu", "usercpu", "systemcpu", "maxrss", "ntasks", "tresusageintot")


def tell_of_use(names: list[str]) -> bool:
    return any(name in names for name in _READ)


def with_steps(
    jobs: pl.DataFrame, steps: pl.DataFrame, date_order: str | None
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Add the `steps.` columns to typed jobs. `steps` are text. Both have `row` and `piece`."""
    owners = _owners(jobs, steps, date_order)
    steps, listed = typed(steps.select("line", *(n for n in _READ if n in steps)), date_order)

    def column(name: str) -> pl.Expr:
        return pl.col(name) if name in steps else pl.lit(None, pl.Float64)

    total, largest = column("tresusageintot"), column("maxrss")
    memory = pl.coalesce(total, largest * column("ntasks"))
    cpu = pl.coalesce(column("totalcpu"), column("usercpu") + column("systemcpu"))
    use = (
        steps.with_columns(
            row=owners, cpu=cpu, memory=memory, task=pl.when(memory.is_null()).then(largest)
        )
        .group_by("row")
        .agg(
            pl.when(pl.col("cpu").count() > 0).then(pl.col("cpu").sum()).alias("steps.cpu"),
            pl.col("memory").max().alias("steps.memory"),
            # The largest task of the steps that do not say how many tasks they had.
            pl.col("task").max().alias("steps.task"),
        )
    )
    return jobs.join(use, on="row", how="left", maintain_order="left"), listed


def _owners(jobs: pl.DataFrame, steps: pl.DataFrame, date_order: str | None) -> pl.Series:
    """The `row` of each step's job. sacct prints each attempt of a job and then its steps."""
    keys, timed = ["piece", "id"], "start" in jobs and "start" in steps
    attempts = jobs.select(*keys, "row", *["start"] * timed, owner="row")
    steps = steps.select(
        "line",
        "piece",
        "row",
        *["start"] * timed,
        id=pl.col("id").str.replace(r"\..*", ""),
        step="id",
    )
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
    steps = steps.with_columns(start=read_times(steps["start"], date_order)["value"])
    started = attempts.drop_nulls("start").drop("row").sort("start", maintain_order=True)
    steps = steps.sort("start").join_asof(started, on="start", by=keys, check_sortedness=False)
    steps = steps.sort("row").with_columns(sure=in_place & alone.gather(before))
    owner = pl.coalesce(pl.when("sure").then("near"), "only", "owner", "near")
    steps = steps.with_columns(owner=owner)
    # Overlapping exports that were sorted together list a step twice.
    first = pl.struct("owner", "step", "start").is_first_distinct()
    return steps.select(pl.when(first | pl.col("sure")).then("owner")).to_series()
