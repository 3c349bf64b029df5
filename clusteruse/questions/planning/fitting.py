"""Bring a replay nearer to the records, with rules that the logs reveal.

Each rule is fitted to every other month, and kept only if it helps on the months between.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.fields import DIMENSIONS
from clusteruse.questions.planning import workload
from clusteruse.questions.planning.model import Model, Rules, Scenario
from clusteruse.questions.planning.workers import Task
from clusteruse.windows import Clock

FEWEST_IN_A_MONTH = 100  # jobs
_FEWEST_OF_A_USER = 20  # jobs, for the most that they ran at once to say anything
_LEAST_GAIN = 2  # points of error
_SAMPLE_SECONDS = 600
_BRIEF_SECONDS = 300  # shorter mean waits count as this long, or seconds would be large errors


class Trial(NamedTuple):
    rule: str  # a key of RULES
    error_percent: float  # with it and those kept before it
    kept: bool


@dataclass(frozen=True, eq=False)
class Fit:
    rules: Rules
    fitted_months: list[str]
    tested_months: list[str]
    plain_error_percent: float
    trials: list[Trial]

    @property
    def kept(self) -> list[Trial]:
        return [each for each in self.trials if each.kept]


def error_percent(jobs: pl.DataFrame, replayed: pl.Series) -> float:
    """The hours waited that a replay has too many or too few, by `month` and size of job.

    They are added without their signs, so that a right total of the wrong jobs earns nothing.
    """
    both = jobs.select("month", "cores", "wait", replayed).drop_nulls(["wait", "replayed"])
    sums = both.group_by("month", DIMENSIONS["size"].expr.alias("size")).agg(
        pl.col("wait", "replayed").sum()
    )
    missed = (sums["wait"] - sums["replayed"]).abs().sum()
    return 100 * float(missed) / max(1, _BRIEF_SECONDS * both.height, float(sums["wait"].sum()))


def _usable(model: Model, fitted: pl.Series, clock: Clock) -> dict[int, float] | None:
    """The share of its cores that each pool had in use at its fullest, a hundredth aside."""
    machine, shares = model.machine, {}
    times = np.arange(machine.steps[0], machine.steps[-1], _SAMPLE_SECONDS)
    times = times[workload.months_of(pl.Series(times), clock).is_in(fitted.implode()).to_numpy()]
    for number in model.pools:
        pool, jobs = machine.pools[number], model.jobs.filter(pool=number)
        up = (pool.installed["cores"] * pool.up)[machine.step_at(times)]
        used = workload.recorded_use(jobs)["cores"].at(times)[up > 0] / up[up > 0]
        if len(used) and 0 < (share := float(np.quantile(used, 0.99))) < 0.99:
            shares[number] = share
    return shares or None


def _caps(size: pl.Expr, model: Model, fitted: pl.Series, _: Clock) -> pl.DataFrame | None:
    """The most that each user had running at once."""
    jobs, owner = model.jobs.drop_nulls("user"), ("pool", "user")
    is_fitted = pl.col("month").is_in(fitted.implode())
    changes = pl.concat(
        [
            jobs.select(*owner, time=pl.col("start") + pl.col("run"), change=-size, counts=False),
            jobs.select(*owner, time="start", change=size, counts=is_fitted),
        ]
    )
    levels = changes.sort("time", "change").with_columns(pl.col("change").cum_sum().over(owner))
    caps = levels.filter("counts").group_by(owner).agg(pl.len(), most=pl.col("change").max())
    caps = caps.filter(pl.col("len") >= _FEWEST_OF_A_USER).drop("len")
    return caps if caps.height else None


class Rule(NamedTuple):
    label: str
    fit: Callable[[Model, pl.Series, Clock], Any]  # None where the logs reveal nothing


# By the field of Rules that each sets, in the order in which they are tried.
RULES = {
    "usable": Rule("the share of cores that jobs can use", _usable),
    "job_caps": Rule("each user’s cap on running jobs", partial(_caps, pl.lit(1, pl.Int64))),
    "core_caps": Rule("each user’s cap on cores", partial(_caps, pl.col("cores"))),
}
REPLAYS = 1 + len(RULES)


def fit(model: Model, clock: Clock, task: Task) -> Fit | None:
    """None without two months that have enough jobs."""
    jobs = model.jobs
    counts = jobs.drop_nulls("wait")["month"].value_counts()
    months = counts.filter(pl.col("count") >= FEWEST_IN_A_MONTH)["month"].sort()
    if len(months) < 2:
        return None
    fitted, tested = months.gather_every(2), months.gather_every(2, 1)
    is_tested = pl.col("month").is_in(tested.implode())
    model = replace(model, jobs=jobs.with_columns(pl.when(is_tested).then("wait")))

    def error_with(rules: Rules, name: str) -> float:
        return error_percent(model.jobs, model.replay(rules, Scenario(), task, name).waits)

    rules, trials = Rules(), []
    least = plain = error_with(rules, "plain")
    for key, rule in RULES.items():
        if (value := rule.fit(model, fitted, clock)) is None:
            continue
        error = error_with(tried := replace(rules, **{key: value}), key)
        trials.append(Trial(key, error, kept := error <= least - _LEAST_GAIN))
        if kept:
            rules, least = tried, error
    names = (each.dt.strftime("%Y-%m").to_list() for each in (fitted, tested))
    return Fit(rules, next(names), next(names), plain, trials)
