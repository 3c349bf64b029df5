"""Each sample's cores, split into parts that add up to those installed."""

import polars as pl

from clusteruse.questions.series import SECONDS, Series
from clusteruse.questions.sharing import Shared
from clusteruse.windows import Window

# In the order in which they take from what is left. Use beyond the total stands apart.
PARTS = {
    "used": "Used",
    "offline": "Offline",
    "reserved": "Reserved",
    "stranded": "Stranded on busy nodes",
    "idle_with_queue": "Idle while jobs queued",
    "idle": "Idle",
}
OVER = "over_capacity"
# The key without which a part is an estimate. Stranded cores always are.
MEASURED_BY = {"offline": "cpu_offline", "stranded": None, "idle_with_queue": "cpu_queued"}
# Some scripts write zeros, and not empty values, when the scheduler does not answer.
ANSWERED = pl.any_horizontal(pl.col("^(cpu|nodes)_.*$").is_not_null()) & (
    pl.col("cpu_total").ne_missing(0) | (pl.col("cpu_used") > 0).fill_null(False)
)

shared = Shared()  # by series


def parts_of(series: Series) -> pl.DataFrame:
    """For each sample: `time`, SECONDS, and the cores in `total`, in each of PARTS, and OVER.

    A part that a sample says nothing of is null, and its cores fall to the later parts.
    """
    return shared(series, "parts", lambda: _split(series.samples))


def parts_in(series: Series, window: Window) -> pl.DataFrame:
    return parts_of(series).slice(*window.rows(series))


def _split(samples: pl.DataFrame) -> pl.DataFrame:
    def logged(key: str) -> pl.Expr:
        return (pl.col(key) if key in samples.columns else pl.lit(None)).cast(pl.Float64)

    in_use, nodes = logged("cpu_used"), logged("nodes_total")
    total = pl.when(in_use.is_not_null(), logged("cpu_total") > 0).then(logged("cpu_total"))
    running, offline = logged("nodes_running"), logged("nodes_offline")
    per_node = pl.when(nodes > 0).then(total / nodes)
    # A scheduler may count a node as both running and offline.
    down = pl.when(offline > nodes - running).then(nodes - running).otherwise(offline)
    others = logged("cpu_other").fill_null(0)
    left = pl.col("Left")  # keys are in lower case, so working columns never meet one
    claims = {
        "offline": pl.coalesce(logged("cpu_offline"), per_node * down),
        # What other queues hold on a queue's nodes is as much out of its reach as a reservation.
        "reserved": pl.coalesce(logged("cpu_reserved") + others, logged("cpu_other")),
        "stranded": per_node * running - in_use - others,
        "idle_with_queue": pl.coalesce(logged("cpu_queued"), left * (logged("jobs_queued") > 0)),
        "idle": left,
    }
    rows = samples.lazy().with_columns(
        Total=total,
        Used=pl.when(total.is_not_null()).then(in_use.clip(upper_bound=total)),
        Over=(in_use - total).clip(lower_bound=0),
    )
    rows = rows.with_columns(Left=pl.col("Total") - pl.col("Used"))
    for part, claim in claims.items():
        taken = pl.when(left.is_not_null()).then(claim.clip(0, left))
        rows = rows.with_columns(taken.alias(part.capitalize()))
        # Rounded, or a trace of the estimates' fractions would be left as idle.
        rows = rows.with_columns((left - pl.col(part.capitalize()).fill_null(0)).round(9))
    named = {name: pl.col(name.capitalize()) for name in ("total", *PARTS)}
    return rows.select("time", SECONDS, **named, **{OVER: "Over"}).collect().rechunk()
