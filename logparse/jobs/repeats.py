"""Records that tell of a run which another record tells of too. Rows have a `row` number."""

import polars as pl

from logparse.jobs.records import FINISHED, RUNNING, SCHEMA, TIMES, WAITING, WITHDRAWN

# Two records of one run are in conflict where both have one of these, and differ.
COMPARED = ["end", "cores", "gpus", "user", "account", "queue", "state"]

_PHASE = pl.col("phase")
_RUN = ["cluster", "id", "moment"]
# Ids come round again, so a run is told by its start, or by its end if it never had one.
_MOMENT = pl.coalesce("start", "end", "submit").alias("moment")
_FOLDED = pl.col("id").str.contains("_[", literal=True)


def repeated_runs(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The finished records that lose, and those that they lose to: the fullest, then the last."""
    hashes = rows.select(
        pl.col("id").hash().xor(_MOMENT.to_physical().hash(1)).alias("hash")
    ).to_series()
    in_order = hashes.sort()
    twice = in_order.filter(in_order == in_order.shift())
    suspects = rows.filter(hashes.is_in(twice.implode()) & (rows["phase"] == FINISHED))
    fullness = pl.sum_horizontal(pl.col(*SCHEMA).is_not_null())
    ranked = suspects.with_columns(_MOMENT).sort(fullness, "row").with_row_index("rank")
    pairs = ranked.select("rank", winner=pl.col("rank").max().over(_RUN))
    pairs = pairs.filter(pl.col("rank") != pl.col("winner"))
    return ranked[pairs["rank"]], ranked[pairs["winner"]]


def outdated(rows: pl.DataFrame) -> pl.Series:
    """The `row` of each record of an unfinished job that another record has overtaken."""
    narrow = rows.select("row", "file", "cluster", "id", "phase", *TIMES)
    unfinished = narrow.filter(_PHASE != FINISHED)
    if unfinished.is_empty():
        return unfinished["row"]
    related = narrow.filter(pl.col("id").is_in(unfinished["id"].unique().implode()))
    job, started, ended = ["cluster", "id"], pl.col("start"), pl.col("end")

    def latest(time: pl.Expr, *phases: str) -> pl.Expr:
        return pl.when(_PHASE.is_in(phases)).then(time).max().over(job)

    last_event = pl.max_horizontal(started, ended)
    closed = latest(pl.coalesce(last_event, "submit"), FINISHED, RUNNING, WITHDRAWN)
    # Slurm moves Submit when it requeues a job, to the end of the attempt before or later.
    requeued = latest(ended, FINISHED) == pl.col("submit")
    requeued &= latest(started, FINISHED, RUNNING) < pl.col("submit")
    overtaken = (
        pl.when(_PHASE == RUNNING)
        .then((latest(started, RUNNING) > started) | (latest(last_event, FINISHED) > started))
        .when(_PHASE == WAITING)
        .then(
            pl.when(pl.col("submit").is_null())
            .then(closed.is_not_null())
            .otherwise((closed >= pl.col("submit")) & ~requeued.fill_null(False))
        )
        .when(_PHASE == WITHDRAWN)
        .then(_PHASE.is_in([FINISHED, RUNNING]).any().over(job))
    )
    same_start = (_PHASE == RUNNING) & (_PHASE == FINISHED).any().over([*job, "start"])
    judged = related.with_columns(gone=overtaken.fill_null(False) | same_start)
    judged = judged.filter(_PHASE != FINISHED).sort("start", "submit", "row")
    left = judged.filter(~pl.col("gone"))
    # A job waits, or runs, only once at a time.
    seen_again = left.filter(~pl.struct(*job, "phase").is_last_distinct())
    dropped = [judged.filter("gone"), seen_again, _unfolded_since(narrow, left)]
    return pl.concat([frame["row"] for frame in dropped])


def _unfolded_since(rows: pl.DataFrame, unfinished: pl.DataFrame) -> pl.DataFrame:
    """Waiting tasks such as 123_[5-9], where a later export tells of the same array."""
    array = pl.col("id").str.split_exact("_", 1).struct[0].alias("array")
    folded = unfinished.filter(_FOLDED, _PHASE == WAITING).with_columns(array)
    if folded.is_empty():
        return folded
    newest = pl.max_horizontal("submit", "start", "end").max().alias("exported")
    exports = rows.group_by("file").agg(newest)
    tasks = rows.lazy().filter(pl.col("id").str.contains("_", literal=True))
    last_told = (
        tasks.select("cluster", array, "file")
        .filter(pl.col("array").is_in(folded["array"].implode()))
        .join(exports.lazy(), on="file")
        .group_by("cluster", "array")
        .agg(last=pl.col("exported").max())
        .collect()
    )
    told = folded.join(exports, on="file").join(last_told, ["cluster", "array"], nulls_equal=True)
    return told.filter(pl.col("exported") < pl.col("last"))
