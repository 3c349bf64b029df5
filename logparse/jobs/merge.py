"""What one record of a job adds to another, which may lie in another file."""

import polars as pl

from logparse.jobs.records import FINISHED, REVOKED, RUNNING, SCHEMA, WAITING, WITHDRAWN
from logparse.segment import beside

_PHASE, _JOB = pl.col("phase"), ["cluster", "id"]
_ASKED = ("submit", "eligible", "name", "user", "group", "account", "queue", "cores", "gpus")


def closed_by_withdrawals(rows: pl.DataFrame) -> pl.DataFrame:
    """PBS may say no more than that a job left, or was rerun, on a later day than it began."""
    related = jobs_with(rows, _PHASE == WITHDRAWN)
    if related.is_empty():
        return rows
    left = related.filter(_PHASE == WITHDRAWN).drop_nulls("end")
    queued = related.filter(_PHASE == WAITING).select(*_JOB, *_ASKED)
    waited = (
        left.filter(pl.col("submit").is_null())
        .select("row", *_JOB, "end")
        .join(queued, on=_JOB, nulls_equal=True)
        .filter(pl.col("submit") <= pl.col("end"))
        .sort("submit")
        .unique("row", keep="last")
    )
    runs = related.filter(_PHASE.is_in([RUNNING, FINISHED])).drop_nulls("start").sort("start")
    after = pl.when(pl.col("start").shift(-1) > pl.col("start")).then(pl.col("start").shift(-1))
    has_ended = (_PHASE == FINISHED).any().over(*_JOB, "start")
    stopped = (
        runs.with_columns(next=after.backward_fill().over(_JOB))
        .filter(~has_ended)
        .select("row", *_JOB, "start", "next")
        .join(
            left.filter(pl.col("state").ne_missing(REVOKED)).select(*_JOB, "end", "state"),
            on=_JOB,
            nulls_equal=True,
        )
        .filter(pl.col("end").is_between("start", pl.col("next").fill_null(pl.col("end"))))
        .sort("end")
        .unique("row", keep="first")
        .select("row", "end", "state", phase=pl.lit(FINISHED, SCHEMA["phase"]))
    )
    return _patched(_patched(rows, waited.select("row", *_ASKED)), stopped)


def filled_from(rows: pl.DataFrame, lost: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """Exports with other columns each know a part of a run."""
    known = (pl.when(kept[name].is_null()).then(lost[name]).alias(name) for name in _own(rows))
    return _patched(rows, kept.select("row", *known))


def waiting_from_the_attempt_before(rows: pl.DataFrame) -> pl.DataFrame:
    """PBS and Grid Engine give each attempt its job's first times."""
    attempts = jobs_with(rows, pl.col("state") == "REQUEUED")
    attempts = attempts.filter("counted").drop_nulls("start").sort("start")
    if attempts.is_empty():
        return rows
    before = pl.when(pl.col("state") == "REQUEUED").then("end").shift().over(_JOB)
    since = pl.min_horizontal(before, "start")
    early = (pl.coalesce("eligible", "submit") < since).fill_null(True)
    timed = pl.col("submit").count().over(_JOB) > 0
    eligible = pl.when(before.is_not_null() & early & timed).then(since)
    return _patched(rows, attempts.select("row", eligible=eligible))


def _own(rows: pl.DataFrame) -> list[str]:
    return [name for name in SCHEMA if rows[name].has_nulls()]


def jobs_with(rows: pl.DataFrame, test: pl.Expr) -> pl.DataFrame:
    """Every record of the jobs that have such a one."""
    ids = rows["id"].filter(rows.select(test).to_series())
    return rows.filter(pl.col("id").is_in(ids.implode())) if len(ids) else rows.clear()


def _patched(rows: pl.DataFrame, patches: pl.DataFrame) -> pl.DataFrame:
    """With the values of `patches` in each `row`, but for its nulls."""
    for name in patches.columns[1:]:
        found = patches.select("row", name).drop_nulls().unique("row", keep="last")
        if found.height:
            column = rows[name].rechunk().scatter(found["row"], found[name])
            rows = beside(rows.drop(name), column)
    return rows
