"""Checks for what is impossible, or not understood, in the records of all the files."""

from datetime import timedelta

import polars as pl

from logparse import plausible
from logparse.jobs.records import FINISHED, RUNNING, SCHEMA, WAITING
from logparse.problems import REJECTED, WARNING, problems
from logparse.segment import beside

_SUBMIT, _START, _END, _PHASE = map(pl.col, ("submit", "start", "end", "phase"))
_CLOCK_SKEW = timedelta(days=1)  # between the hosts that note a job's times
_SHORT_SECONDS = 3600  # PBS's walltime is often minutes short. Past this, it is told.
_JOB = ("cluster", "id")


class Checks:
    """Checks on records. Each returns its rows, repaired or thinned, and adds to `listed`."""

    def __init__(self, dated: bool = True) -> None:
        """`dated` says whether the logs have real dates, beside which one in 1970 is impossible."""
        self.listed: list[pl.DataFrame] = []
        self.has_dates = self.has_resets = False  # what these records show of that
        self._dated = dated

    def times(self, rows: pl.DataFrame, undated: list[int]) -> pl.DataFrame:
        """Repair or reject impossible times. `undated` are the files that count from 1970."""
        early, latest = plausible.EARLIEST, plausible.latest()
        planned = (_PHASE == RUNNING) & (latest < _START) & pl.col("state").is_null()
        waiting = pl.lit(WAITING, SCHEMA["phase"])
        rows = self._repair(rows, planned, None, start=pl.lit(None), phase=waiting)

        dated, last = ~pl.col("file").is_in(undated), pl.coalesce(_END, _START)
        sound = dated & last.is_between(early, latest)
        for name in ("submit", "eligible"):
            odd = sound & (pl.col(name) < early)
            if name == "submit":
                odd |= sound & (_END + plausible.LONGEST < _SUBMIT) | sound & (latest < _SUBMIT)
            reason = f"the {name} time is impossible for this job; left out"
            rows = self._repair(rows, odd, reason, **{name: pl.lit(None)})

        length = _duration(pl.coalesce("elapsed", pl.col("^walltime$")))
        too_long = (_END - _START > plausible.LONGEST) & (latest >= _END)
        ends_later = (_SUBMIT <= _END + _CLOCK_SKEW).fill_null(latest >= _SUBMIT)
        before_submit = (_START < _SUBMIT - _CLOCK_SKEW) & ends_later
        bad_start = before_submit | (too_long & (_START >= _SUBMIT).is_null())
        has_length = (length <= plausible.LONGEST) & _END.is_not_null()
        reason = "the start time is impossible; taken as the end less the time that the job ran"
        rows = self._repair(rows, bad_start & has_length, reason, start=_END - length)
        reason = "the end time is impossible; taken as the start and the time that the job ran"
        rows = self._repair(rows, too_long & has_length, reason, end=_START + length)
        rows = self._reject(rows, before_submit, "the job starts days before it was submitted")
        years = plausible.LONGEST.days // 365
        rows = self._reject(rows, too_long, f"the job runs for over {years} years")

        # Only with the zone is it known whether the clocks went back.
        backwards, elapsed = _END < _START, _duration(pl.col("elapsed"))
        rows = self._repair(rows, backwards & elapsed.is_not_null(), None, end=_START + elapsed)
        reason = "the job ends before it starts. If the clocks went back, set timezone"
        rows = self._reject(rows, backwards, reason)

        times = [pl.when(dated).then(time) for time in (_SUBMIT, _START, _END)] if undated else []
        rows = self._possible(rows, *(times or (_SUBMIT, _START, _END)))
        reaches = pl.coalesce(_END + _CLOCK_SKEW, pl.lit(latest)) - _START
        reason = "Elapsed is longer than the job can have run; left out"
        return self._repair(rows, elapsed > reaches, reason, elapsed=pl.lit(None))

    def changes(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._possible(rows, _END) if rows.height else rows

    def _possible(self, rows: pl.DataFrame, *times: pl.Expr) -> pl.DataFrame:
        dates, resets = rows.select(
            dates=pl.max_horizontal(times).is_between(plausible.EARLIEST, plausible.latest()).any(),
            resets=pl.any_horizontal(time.min() < plausible.EARLIEST for time in times),
        ).row(0)
        self.has_dates |= bool(dates)
        self.has_resets |= bool(resets)
        rows, rejected, _ = plausible.with_possible_times(rows, *times, dated=self._dated)
        self.listed.append(rejected)
        return rows

    def lengths(self, rows: pl.DataFrame, explained: pl.Series) -> pl.DataFrame:
        """Check each run's own length against its start and end.

        `explained` has the `row` of each run whose pauses are in the logs.
        """
        span = (_END - _START).dt.total_seconds()
        paused = pl.col("suspended").fill_null(0) if "suspended" in rows else 0
        length, unexplained = pl.col("elapsed") + paused, ~pl.col("row").is_in(explained.implode())
        if "walltime" in rows:
            length = length.fill_null(pl.when(unexplained).then("walltime"))
        false_end = (_PHASE == FINISHED) & (span - length > plausible.FAR_TOO_SHORT_SECONDS)
        text = (
            "it ran for over 30 days less than from start to end; "
            "the end is taken as the start and the time that it ran"
        )
        end = _START + _duration(length)
        rows = self._repair(rows, false_end & pl.col("counted"), text, end=end)
        rows = self._repair(rows, false_end, None, end=end)  # its repeats, without a word more
        if "walltime" not in rows:
            return rows
        missing = span - pl.col("walltime")
        own = pl.col("counted") & (_PHASE == FINISHED) & unexplained
        short = rows.filter(own, missing > _SHORT_SECONDS, missing > span / 10)
        reason = pl.format(
            "the walltime used is {} h less than the time from start to end, which is counted. "
            "It may have been suspended",
            (missing / 3600).round(1),
        )
        self.listed.append(problems(short, WARNING, reason))
        return rows

    def usage(self, rows: pl.DataFrame, core_seconds: pl.Expr) -> pl.DataFrame:
        cpu, cores = pl.col("cpu_seconds"), pl.col("cores")
        reason = pl.format(
            "{} h of CPU time is over ten times what its cores allow; left out",
            (cpu / 3600).round(1),
        )
        impossible = (_PHASE == FINISHED) & plausible.cpu_is_impossible(
            cpu, cores, core_seconds / cores
        )
        impossible &= pl.col("counted") & (cores > 0)
        rows = self._repair(rows, impossible, reason, cpu_seconds=pl.lit(None))
        for name in ("memory_requested", "memory_used"):
            reason_text = f"the {name.replace('_', ' ')} is more than any machine has; left out"
            too_much = pl.col(name) > plausible.MOST_BYTES
            rows = self._repair(rows, too_much, reason_text, **{name: pl.lit(None)})
        return rows

    def lost_attempts(self, rows: pl.DataFrame, absorbed: pl.Series) -> pl.DataFrame:
        """Warn of each job that started again with no record of its earlier attempt's end."""
        narrow = rows.select("row", "file", "line", *_JOB, "submit", "start", "phase", "counted")
        unended = narrow.filter(_PHASE == RUNNING, ~pl.col("counted"))
        unended = unended.filter(~pl.col("row").is_in(absorbed.implode())).sort(
            "start", maintain_order=True
        )
        if unended.is_empty():
            return rows
        others = narrow.filter(pl.col("id").is_in(unended["id"].implode()), _START.is_not_null())
        others = others.filter(pl.col("counted") | pl.col("row").is_in(absorbed.implode()))

        def nearest(these: pl.DataFrame, **how: object) -> pl.DataFrame:
            keyed = [
                f.with_columns(pl.col("cluster").cast(pl.String).fill_null(""))
                for f in (these, others.sort("start", maintain_order=True))
            ]
            return keyed[0].join_asof(keyed[1], on="start", by=_JOB, check_sortedness=False, **how)  # type: ignore[arg-type]

        twins = nearest(unended, strategy="nearest", tolerance="5s")
        lost = unended.filter(twins["row_right"].is_null())
        lost = lost.unique([*_JOB, "start"], keep="first", maintain_order=True)
        reason = pl.format(
            "this attempt of job {} has no end in the logs, so its use is not counted", "id"
        )
        self.listed.append(problems(lost, WARNING, reason))
        # The next attempt has the job's first times, and would seem to have waited all along.
        later = nearest(lost, strategy="forward").filter(pl.col("submit_right") <= _START)
        is_later = pl.col("row").is_in(later["row_right"].implode())
        return self._repair(rows, is_later, None, submit=pl.lit(None), eligible=pl.lit(None))

    def _repair(
        self, rows: pl.DataFrame, test: pl.Expr, reason: str | pl.Expr | None, **values: pl.Expr
    ) -> pl.DataFrame:
        if not (chosen := rows.select(test.fill_null(False)).to_series()).any():
            return rows
        if reason is not None:
            self.listed.append(problems(rows.filter(chosen), WARNING, reason))
        repaired = rows.select(
            pl.when(test).then(value).otherwise(name).cast(rows[name].dtype).alias(name)
            for name, value in values.items()
        )
        return beside(rows.drop(values), *repaired)

    def _reject(self, rows: pl.DataFrame, test: pl.Expr, reason: str) -> pl.DataFrame:
        if not (chosen := rows.select(test.fill_null(False)).to_series()).any():
            return rows
        self.listed.append(problems(rows.filter(chosen), REJECTED, reason))
        return rows.filter(~chosen)


def _duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds.cast(pl.Float64).clip(upper_bound=1e10) * 1e6).cast(pl.Duration("us"))
