"""Who used how much: in all, by group, and over time."""

from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from clusteruse.questions.jobs.runs import IS_FINISHED, IS_RUNNING, TASKS, Runs, hours
from clusteruse.windows import Window, month_edges
from clusteruse.words import NOT_RECORDED
from logparse.jobs.records import WAITING

LOST_STATES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE")
OTHER, STILL_RUNNING = "other", "still running"

_SIZE_LIMITS = (1, 4, 16, 64, 256, 1024, 4096)
SIZES = [
    "1 core",
    *(f"{a + 1}-{b} cores" for a, b in pairwise(_SIZE_LIMITS)),
    f"over {_SIZE_LIMITS[-1]} cores",
]
_CORES, _SECONDS, _SHARE = pl.col("cores"), pl.col("seconds"), pl.col("share")
SIZE = (
    pl.when(_CORES > 0)
    .then(sum((limit < _CORES).cast(pl.UInt8) for limit in _SIZE_LIMITS))
    .cast(pl.UInt8)
)


def _ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """Over the finished runs that record both."""
    known = IS_FINISHED & part.is_not_null() & (whole > 0)
    above, below = (pl.when(known).then(value * _SHARE).sum() for value in (part, whole))
    return pl.when(below > 0).then(100 * above / below)


def _total(column: str, chosen: pl.Expr, recorded: bool) -> pl.Expr:
    """Null where some of the chosen runs started, and none of those records the column."""
    if not recorded:
        return pl.lit(None, pl.Float64).first()
    values = pl.when(chosen).then(hours(column))
    started = (chosen & _SECONDS.is_not_null()).any()
    return pl.when((values.count() > 0) | ~started).then(values.sum())


def _figures(runs: Runs) -> dict[str, pl.Expr]:
    recorded = runs.jobs.recorded
    unknown = pl.lit(None, pl.Float64).first()
    used, asked, held = map(pl.col, ("memory_used", "memory_requested", "core_seconds"))
    cpu, ran, limit = (
        pl.col(c) * pl.col("weight") for c in ("cpu_seconds", "run_seconds", "time_limit")
    )
    has_cpu, has_cores = "cpu_seconds" in recorded, "cores" in recorded
    has_memory = recorded >= {"memory_used", "memory_requested"}
    idle = (held - cpu).clip(lower_bound=0) * _SHARE / 3600
    wasted = pl.when(IS_FINISHED).then(idle)
    users = pl.when(IS_FINISHED).then("user")
    lost = pl.col("state").is_in(LOST_STATES)
    return {
        "jobs": pl.col("ended").sum(),
        "users": (users.n_unique() - users.is_null().any()) if "user" in recorded else unknown,
        "core_hours": _total("cores", IS_FINISHED, has_cores),
        "gpu_hours": _total("gpus", IS_FINISHED, "gpus" in recorded),
        "running_core_hours": _total("cores", IS_RUNNING, has_cores),
        "first_start": pl.when(IS_FINISHED).then("start").min(),
        "last_end": pl.when(_SECONDS.is_not_null()).then("end").max(),
        "cpu_efficiency_percent": _ratio(cpu, held) if has_cpu else unknown,
        "memory_efficiency_percent": (
            _ratio(used * _SECONDS, asked * _SECONDS) if has_memory else unknown
        ),
        "time_limit_efficiency_percent": _ratio(ran, limit),
        "lost_core_hours": _total("cores", IS_FINISHED & lost, has_cores and "state" in recorded),
        "wasted_core_hours": (
            pl.when(wasted.count() > 0).then(wasted.sum()) if has_cpu else unknown
        ),
    }


def _chosen(runs: Runs, keys: list[str] | None) -> dict[str, pl.Expr]:
    figures = _figures(runs)
    return figures if keys is None else {key: figures[key] for key in keys}


def totals(runs: Runs, window: Window, keys: list[str] | None = None) -> pl.DataFrame:
    """One row. docs/jobs.md defines each figure. `keys` picks some; all by default."""
    return runs.within(window).select(**_chosen(runs, keys)).collect()


def groups(runs: Runs, window: Window, by: str, keys: list[str] | None = None) -> pl.DataFrame:
    """The `totals` for each `name`: months and sizes in order, others by core-hours."""
    figures = _chosen(runs, keys)
    if by == "month":
        edges = month_edges(window, runs.clock)
        found = runs.cut(edges).group_by(name="bucket").agg(**figures).collect().sort("name")
        names = runs.clock.walls(edges).dt.strftime("%Y-%m").gather(found["name"])
        return found.with_columns(name=names)
    found = runs.within(window).group_by(name=key_of(by)).agg(**figures).collect()
    if by == "size":
        return found.sort("name", nulls_last=True).with_columns(name=named(by))
    found = found.with_columns(name=named(by))
    return found.sort("core_hours", "name", descending=[True, False], nulls_last=True)


def key_of(by: str) -> pl.Expr:
    return SIZE if by == "size" else pl.col(by)


def named(by: str) -> pl.Expr:
    """The `name` column, which holds the values of a grouping, as text."""
    name = pl.col("name")
    if by == "size":
        name = name.replace_strict(dict(enumerate(SIZES)), default=None, return_dtype=pl.String)
    return name.cast(pl.String).fill_null(NOT_RECORDED)


@dataclass(frozen=True)
class Layer:
    name: str
    hours: pl.Series  # for each bucket
    is_group: bool = True


def stacked(runs: Runs, edges: pl.Series, by: str, resource: str, top: int) -> list[Layer]:
    """Hours of `cores` or `gpus`: the largest groups, then the others, then running jobs."""
    sums = (
        runs.cut(edges)
        .group_by("bucket", name=key_of(by), running=IS_RUNNING)
        .agg(hours=hours(resource).sum())
        .collect()
        .filter(pl.col("hours") > 0)
        .with_columns(name=named(by))
    )
    finished = sums.filter(~pl.col("running"))
    ranked = finished.group_by("name").agg(pl.col("hours").sum())
    names = ranked.sort("hours", "name", descending=[True, False])["name"].head(top).to_list()
    if by == "size":
        names.sort(key=[*SIZES, NOT_RECORDED].index)

    def by_bucket(rows: pl.DataFrame) -> pl.Series:
        rows = rows.group_by("bucket").agg(pl.col("hours").sum())
        return pl.zeros(len(edges) - 1, eager=True).scatter(rows["bucket"], rows["hours"])

    layers = [Layer(name, by_bucket(finished.filter(name=name))) for name in names]
    rest = {
        OTHER: finished.filter(~pl.col("name").is_in(names)),
        STILL_RUNNING: sums.filter("running"),
    }
    return layers + [
        Layer(name, by_bucket(rows), False) for name, rows in rest.items() if rows.height
    ]


def at_newest(runs: Runs) -> dict[str, int | None]:
    """The jobs that had not ended by the newest time in the data, and their cores."""
    waiting = pl.col("phase") == WAITING
    running = IS_RUNNING & ~pl.col("runaway") & pl.col("state").ne_missing("SUSPENDED")
    running &= pl.col("closes")
    counts = {}
    for name, chosen in (("running", running), ("waiting", waiting)):
        cores = pl.when(chosen).then(_CORES.cast(pl.Int64) * TASKS)
        counts[f"{name}_jobs"] = pl.when(chosen).then(TASKS).sum()
        counts[f"{name}_cores"] = pl.when((cores.count() > 0) | ~chosen.any()).then(cores.sum())
    return runs.rows.filter(waiting | running).select(**counts).collect().row(0, named=True)
