"""Several records of one job: which repeat or outdate another, and what they add to it.

They may lie in different files. Each has a `row` number.
"""

import polars as pl

from logparse.jobs import records
from logparse.jobs.records import FINISHED, RUNNING, SCHEMA, WAITING, WITHDRAWN
from logparse.segment import beside

_PHASE = pl.col("phase")
_RUN = ["cluster", "id", "moment"]
# Ids come round again, so a run is told by its start, or by its end if it never had one.
_MOMENT = pl.coalesce("start", "end", "submit").alias("moment")
_FOLDED = pl.col("id").str.contains("_[", literal=True)

_JOB = ["cluster", "id"]
_ASKED = ("submit", "eligible", "name", "user", "group", "account", "queue", "cores", "gpus")


def told_apart(rows: pl.DataFrame, files: list[int]) -> tuple[pl.DataFrame, pl.Series]:
    """Give its own id to each row that shares one within these files. Also returns the old ids.

    They are array tasks with no index. A copy of such a file still meets its twin.
    """
    if not files:
        return rows, rows["id"]
    id, place = pl.col("id"), pl.int_range(pl.len())
    finished = pl.when(_PHASE == FINISHED).then(place.over("file", "id", _MOMENT, order_by="end"))
    nth = finished.otherwise(
        pl.when(pl.len().over("file", "id") > 1).then(-1 - place.over("file", "id"))
    )
    marked = pl.when(pl.col("file").is_in(files), nth != 0).then(pl.format("{}#{}", id, nth))
    ids = rows.select(id=marked.otherwise(id)).to_series()
    return beside(rows.drop("id"), ids), rows["id"]


def repeated_runs(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The finished records that lose, and those that they lose to: the fullest, then the last."""
    hashes = rows.select(
        pl.col("id").hash().xor(_MOMENT.to_physical().hash(1)).alias("hash")
    ).to_series()
    in_order = hashes.sort()
    twice = in_order.filter(in_order == in_order.shift())
    suspects = rows.filter(hashes.is_in(twice.implode()) & (rows["phase"] == FINISHED))
    # A job that is resized in the second of its start has two records with that start.
    fleeting = (pl.col("state") == records.RESIZING) & (pl.col("start") == pl.col("end"))
    fullness = pl.sum_horizontal(pl.col(*SCHEMA).is_not_null())
    ranked = suspects.with_columns(_MOMENT).sort(fullness, "row").with_row_index("rank")
    # An export without the Cluster column meets the one cluster that has such a run.
    cluster, twin = pl.col("cluster"), _RUN[1:]
    only = pl.when(cluster.drop_nulls().n_unique() == 1).then(cluster.drop_nulls().first())
    named = ranked
    if 0 < ranked["cluster"].null_count() < ranked.height:
        named = ranked.with_columns(cluster.fill_null(only.over(twin)))
    pairs = named.select("rank", winner=pl.col("rank").max().over(*_RUN, fleeting.fill_null(False)))
    pairs = pairs.filter(pl.col("rank") != pl.col("winner"))
    return ranked[pairs["rank"]], ranked[pairs["winner"]]


def outdated(rows: pl.DataFrame) -> pl.Series:
    """The `row` of each record of an unfinished job that another record has overtaken."""
    narrow = rows.select("row", "cluster", "id", "phase", *records.TIMES)
    related = jobs_with(narrow, _PHASE != FINISHED)
    if related.is_empty():
        return related["row"]
    started, ended = pl.col("start"), pl.col("end")

    def latest(time: pl.Expr, *phases: str) -> pl.Expr:
        return pl.when(_PHASE.is_in(phases)).then(time).max().over(_JOB)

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
        .then(_PHASE.is_in([FINISHED, RUNNING]).any().over(_JOB))
    )
    same_start = (_PHASE == RUNNING) & (_PHASE == FINISHED).any().over([*_JOB, "start"])
    judged = related.with_columns(gone=overtaken.fill_null(False) | same_start)
    judged = judged.filter(_PHASE != FINISHED).sort("start", "submit", "row")
    left = judged.filter(~pl.col("gone"))
    # A job waits, or runs, only once at a time.
    seen_again = left.filter(~pl.struct(*_JOB, "phase").is_last_distinct())
    dropped = [judged.filter("gone"), seen_again, _unfolded_since(narrow, left)]
    return pl.concat([frame["row"] for frame in dropped])


def _unfolded_since(rows: pl.DataFrame, unfinished: pl.DataFrame) -> pl.DataFrame:
    """Waiting tasks such as 123_[5-9], where another record shows that the first has left."""
    id, submit = pl.col("id"), pl.col("submit")
    folded = unfinished.filter(_FOLDED, _PHASE == WAITING)
    if folded.is_empty():
        return folded
    folded = folded.with_columns(
        array=id.str.extract("^([0-9]+)_"), first=id.str.extract(r"_\[([0-9]+)")
    ).with_columns(task=pl.format("{}_{}", "array", "first"))
    told = rows.filter(id.is_in(folded["task"].implode())).select("cluster", task=id, then=submit)
    overtaken = folded.join(told, on=["cluster", "task"], nulls_equal=True).filter(
        (pl.col("then") >= submit).fill_null(True)
    )
    first = pl.col("first").cast(pl.Int64, strict=False)
    earlier = folded.filter(first < first.max().over("cluster", "array", "submit"))
    return pl.concat([overtaken.select("row"), earlier.select("row")])


def tasks_under_two_ids(runs: pl.LazyFrame, raw_files: list[int]) -> dict[str, int]:
    """Warn of array tasks that count twice, since JobIDRaw numbers them in an unrelated way."""
    if not raw_files:
        return {}
    runs = runs.filter("closes")
    id, is_raw = pl.col("id"), pl.col("file").is_in(raw_files)
    tasks = runs.filter(~is_raw, id.str.contains("[_+]"))
    twins = tasks.join(runs.filter(is_raw), on=["start", "end"], how="semi")
    count, example = twins.select(pl.len(), id.min()).collect().row(0)
    warning = (
        f"{count:,} of the array tasks, such as {example}, seem to count twice: one export has "
        "only JobIDRaw, which numbers them otherwise. Export it again with JobID."
    )
    return {warning: count} if count else {}


def closed_by_withdrawals(rows: pl.DataFrame) -> pl.DataFrame:
    """Close the jobs of which PBS says no more than that they left or were rerun, maybe days on."""
    related = jobs_with(rows, _PHASE == WITHDRAWN)
    if related.is_empty():
        return rows
    left = related.filter(_PHASE == WITHDRAWN).drop_nulls("end")
    queued = related.filter(_PHASE == WAITING).select(*_JOB, *_ASKED, queued="row")
    waited = (
        left.filter(pl.col("submit").is_null())
        .select("row", *_JOB, "end")
        .join(queued, on=_JOB, nulls_equal=True)
        .filter(pl.col("submit") <= pl.col("end"))
        .sort("submit", "queued")
        .unique("row", keep="last")
    )
    runs = (
        related.filter(_PHASE.is_in([RUNNING, FINISHED])).drop_nulls("start").sort("start", "row")
    )
    after = pl.when(pl.col("start").shift(-1) > pl.col("start")).then(pl.col("start").shift(-1))
    has_ended = (_PHASE == FINISHED).any().over(*_JOB, "start")
    stopped = (
        runs.with_columns(next=after.backward_fill().over(_JOB))
        .filter(~has_ended)
        .select("row", *_JOB, "start", "next")
        .join(
            left.filter(pl.col("state").ne_missing(records.REVOKED)).select(
                *_JOB, "end", "state", left="row"
            ),
            on=_JOB,
            nulls_equal=True,
        )
        .filter(pl.col("end").is_between("start", pl.col("next").fill_null(pl.col("end"))))
        .sort("end", "left")
        .unique("row", keep="first")
        .select("row", "end", "state", phase=pl.lit(FINISHED, SCHEMA["phase"]))
    )
    return _patched(_patched(rows, waited.select("row", *_ASKED)), stopped)


def filled_from(rows: pl.DataFrame, lost: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """Fill a kept record's nulls from its repeats, as exports may have different columns."""
    gaps = [name for name in (*SCHEMA, "suspended") if name in rows and rows[name].has_nulls()]
    known = (pl.when(kept[name].is_null()).then(lost[name]).alias(name) for name in gaps)
    return _patched(rows, kept.select("row", *known))


def waiting_from_the_attempt_before(rows: pl.DataFrame) -> pl.DataFrame:
    """Start each attempt's wait at the end of the one before, unlike PBS and Grid Engine."""
    attempts = jobs_with(rows, pl.col("state") == "REQUEUED")
    attempts = attempts.filter("counted").drop_nulls("start").sort("start", "row")
    if attempts.is_empty():
        return rows
    before = pl.when(pl.col("state") == "REQUEUED").then("end").shift().over(_JOB)
    since = pl.min_horizontal(before, "start")
    early = (pl.coalesce("eligible", "submit") < since).fill_null(True)
    timed = pl.col("submit").count().over(_JOB) > 0
    eligible = pl.when(before.is_not_null() & early & timed).then(since)
    return _patched(rows, attempts.select("row", eligible=eligible))


def jobs_with(rows: pl.DataFrame, test: pl.Expr) -> pl.DataFrame:
    """Every record of the jobs that have a record for which `test` holds."""
    ids = rows["id"].filter(rows.select(test).to_series())
    return rows.filter(pl.col("id").is_in(ids.implode())) if len(ids) else rows.clear()


def _patched(rows: pl.DataFrame, patches: pl.DataFrame) -> pl.DataFrame:
    """Write the values of `patches`, but for its nulls, into each `row`."""
    for name in patches.columns[1:]:
        known = patches.select("row", name).drop_nulls().unique("row", keep="last")
        if known.height:
            column = rows[name].rechunk().scatter(known["row"], known[name])
            rows = beside(rows.drop(name), column)
    return rows
