"""The test for nodes on which jobs fail more than the same users' jobs do elsewhere.

It is Page's CUSUM of log-likelihood ratios. docs/reference/helpdesk.md states it for readers.
"""

import math
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.fields.nodes import FAILED_STATES
from clusteruse.timeline import hosts
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.spans import joined
from clusteruse.windows import TICK, Clock, Window

COLUMNS = ("user", "queue", "state", "submit", "start", "end", "run_seconds")
FALSE_ALARMS = 0.01  # the chance that one look at a whole healthy cluster accuses any node
QUICK_SECONDS = 60
HAS_FAILED = pl.col("state").is_in(FAILED_STATES).fill_null(False)
_OUTCOMES = {"failed": HAS_FAILED, "quick": HAS_FAILED & (pl.col("run_seconds") < QUICK_SECONDS)}
_KILLED = (0.2, 0.8)  # the share of sound jobs that an ailing node kills, and a broken one
_TESTS = tuple(product(_OUTCOMES, _KILLED))
_USER_SHARE = 0.4  # of the threshold, which so takes three users to reach
_SUBMISSION, _HOUR, _DAY = 600_000_000, 3_600_000_000, 86_400_000_000
_NODE, _WEIGHT, _SCORE = pl.col("node"), pl.col("weight"), pl.col("score")
_TIME = pl.Datetime("us")
_FOUND = pl.Schema({"node": pl.String(), "since": _TIME, "until": _TIME})


@dataclass
class Evidence:
    """Takes a window's slices in order, and keeps only the trials that could yet accuse a node."""

    trials: int = 0
    _kept: dict[tuple[str, float], pl.DataFrame] = field(default_factory=dict)
    _users: list[pl.DataFrame] = field(default_factory=list)

    @property
    def threshold(self) -> float:
        """By Ville's inequality, a sum from any one trial reaches h with a chance below e^-h."""
        return math.log(len(_TESTS) * max(self.trials, 1) / FALSE_ALARMS)

    def add(self, part: hosts.Slice) -> None:
        jobs = _judged(part)
        self._users.append(jobs.group_by("user").agg(pl.len(), pl.col("failed").sum()))
        trials = _trials(jobs, part.nodes, self.trials)
        self.trials += trials.height
        for outcome, killed in _TESTS:
            usual = pl.col(f"usual {outcome}")
            failure = (1 + killed * (1 - usual) / usual).log()
            weight = pl.when(outcome).then(failure).otherwise(math.log(1 - killed))
            rows = trials.select("node", "user", "trial", "end", "first_failure", weight=weight)
            if (earlier := self._kept.get((outcome, killed))) is not None:
                rows = pl.concat([earlier.select(rows.columns), rows])
            self._kept[outcome, killed] = _rises(rows, self.threshold)

    def suspects(self, runs: Runs) -> pl.DataFrame:
        """The accused nodes, the latest first. From `since` to `until`, each had so many `jobs`.

        `failed_jobs` of those failed, of so many `users`, and `quick_jobs` within QUICK_SECONDS.
        `expected_jobs` would have, at the rates of the same users' other jobs.
        """
        accused = self._accused()
        on_node = pl.DataFrame(
            schema={"node": pl.String, "user": pl.Categorical}
            | dict.fromkeys(("len", "failed", "quick"), pl.UInt32)
        )
        for span in _spans(accused):
            for part in hosts.slices(runs, span, COLUMNS):
                jobs = _judged(part).join(
                    part.nodes.join(accused, on="node"), on="list", suffix="_"
                )
                jobs = jobs.filter(pl.col("end").is_between("since_", "until_"))
                counts = jobs.group_by("node", "user").agg(pl.len(), pl.col(*_OUTCOMES).sum())
                on_node = pl.concat([on_node, counts]).group_by("node", "user").sum()
        users = pl.concat([on_node.select("user", "len", "failed").clear(), *self._users])
        number, failed = pl.col("len"), pl.col("failed")
        rate = (pl.col("failed_all") - failed) / (pl.col("len_all") - number).clip(1)
        counts = (
            on_node.join(users.group_by("user").sum(), on="user", suffix="_all")
            .group_by("node")
            .agg(
                jobs=number.sum(),
                failed_jobs=failed.sum(),
                quick_jobs=pl.col("quick").sum(),
                users=(failed > 0).sum(),
                expected_jobs=(number * rate).sum().round(1),
            )
        )
        return accused.join(counts, on="node").sort("until", "node", descending=[True, False])

    def _accused(self) -> pl.DataFrame:
        """A node is cleared if its evidence is in jobs that it shared with a worse one."""
        if not self._kept:
            return _FOUND.to_frame()
        rows = pl.concat(
            rows.with_columns(test=number) for number, rows in enumerate(self._kept.values())
        )
        found = _passing(rows, self.threshold).with_columns(_SCORE.round(6))
        scores = found.select(_NODE.cast(pl.Categorical), "score")
        rows = rows.join(scores, on="node", maintain_order="left")
        blamed = _SCORE.max().over("trial")
        own = rows.filter((blamed == _SCORE) | (_WEIGHT < 0)).drop("score")
        standing = _passing(own, self.threshold)
        return found.join(standing, on="node", how="semi").select(*_FOUND)


def described(suspect: dict[str, Any], clock: Clock) -> str:
    """A row of `Evidence.suspects` as sentences."""
    since, until = (words.minute(clock.wall(suspect[key])) for key in ("since", "until"))
    quick = f", {suspect['quick_jobs']:,} of them within a minute" * bool(suspect["quick_jobs"])
    users = words.count(suspect["users"], "user")
    return (
        f"From {since} to {until}, {suspect['failed_jobs']:,} of the {suspect['jobs']:,} jobs on "
        f"{suspect['node']} failed{quick}. Those belong to {users}. "
        f"Going by the same users' other jobs, {words.number(suspect['expected_jobs'])} would have."
    )


def _judged(part: hosts.Slice) -> pl.DataFrame:
    return (
        part.runs.filter("ended").drop_nulls(["user", "state", "start"]).with_columns(**_OUTCOMES)
    )


def _trials(jobs: pl.DataFrame, nodes: pl.DataFrame, first_number: int) -> pl.DataFrame:
    """A row for each submission and node, in order, with the usual chance of each outcome.

    Jobs that are submitted together fail together, so only the last to start stands for them.
    """
    ended, outcomes = pl.col("end").dt.epoch("us"), list(_OUTCOMES)
    submitted = pl.coalesce("submit", "start").dt.epoch("us") // _SUBMISSION
    user, queue = pl.col("user").to_physical(), pl.col("queue").to_physical()
    # What "elsewhere" is, each with the failures that it is taken to start from, in two trials.
    baselines = {
        "kind": (_key(user, queue, pl.col("size") > 1), 1),
        "day": (_key(user, ended // _DAY), 0),
        "hour": (ended // _HOUR, 0),
    }
    trials = (
        jobs.select(
            *("list", "user", "start", "end", *outcomes),
            *(key.alias(name) for name, (key, _) in baselines.items()),
            submission=_key(user, submitted),
        )
        .sort("start", maintain_order=True)
        .group_by(_key(pl.col("submission"), pl.col("list")).alias("key"), maintain_order=True)
        .agg(pl.all().last(), first_failure=pl.when("failed").then("end").min())
        .with_columns(trial=pl.int_range(pl.len()) + first_number)
    )
    places = nodes.with_columns(_NODE.cast(pl.Categorical))
    rows = trials.with_row_index("row").join(places, on="list", maintain_order="left")
    node, rates = _NODE.to_physical(), []
    for name, (_, failures) in baselines.items():
        everywhere = _sums(trials, pl.col(name))[rows["row"]]
        elsewhere = everywhere - _sums(rows, _key(node, pl.col(name)))
        rates.append(elsewhere.select((pl.col(outcomes) + failures) / (pl.col("len") + 2)))
        if name == "kind":
            rows = rows.with_columns(is_comparable=elsewhere["len"] > 0)
    usual = {f"usual {key}": pl.max_horizontal(each[key] for each in rates) for key in outcomes}
    return (
        rows.select("node", "user", "trial", "end", "first_failure", *outcomes, **usual)
        .filter(
            rows.select(
                pl.col("is_comparable") & _key(node, pl.col("submission")).is_last_distinct()
            ).to_series()
        )
        .sort("end", maintain_order=True)
    )


def _key(*parts: pl.Expr) -> pl.Expr:
    """One number to group by, which is several times quicker than a few columns."""
    return reduce(lambda key, part: (key ^ part.hash(1)).hash(2), parts[1:], parts[0].hash(2))


def _sums(trials: pl.DataFrame, key: pl.Expr) -> pl.DataFrame:
    """For each trial, the `len` of its group and how many of that had each outcome."""
    rows = trials.select(*_OUTCOMES, key=key)
    sums = rows.group_by("key").agg(pl.len(), pl.col(*_OUTCOMES).sum())
    return rows.select("key").join(sums, on="key", maintain_order="left").drop("key")


def _rises(rows: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """Number each `rise` of a node's sum from zero. Keep those still up, or that got this far."""
    total = pl.col("total")
    floor = total.cum_min().clip(upper_bound=0).over("node")
    height = pl.col("height")
    is_new = (height.shift() <= 0) | _NODE.ne(_NODE.shift())
    is_up = _NODE.ne_missing(_NODE.shift(-1)) & (height > 0)
    return (
        rows.lazy()
        .sort(_NODE.to_physical(), maintain_order=True)
        .with_columns(total=_WEIGHT.cum_sum().over("node"))
        .with_columns(height=total - floor)
        .with_columns(rise=is_new.fill_null(True).cum_sum(), matters=is_up | (height >= threshold))
        .filter(pl.col("rise").is_in(pl.col("rise").filter("matters").implode()))
        .drop("total", "height", "matters")
        .collect()
    )


def _passing(rows: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """Each node's latest rise that reaches the threshold with no user counting for too much."""
    rise, most = ("test", "rise"), _USER_SHARE * threshold
    own = _WEIGHT.cum_sum().over(*rise, "user")
    step = own.clip(upper_bound=most) - (own - _WEIGHT).clip(upper_bound=most)
    height = pl.col("height")
    is_rising = pl.int_range(pl.len()) <= height.arg_max()
    counts = is_rising & (_WEIGHT > 0)
    rises = (
        rows.with_columns(step=step)
        .with_columns(height=pl.col("step").cum_sum().over(rise))
        .group_by(*rise, _NODE.cast(pl.String))
        .agg(
            score=height.max(),
            since=pl.col("first_failure").filter(counts).min(),
            until=pl.col("end").filter(height >= height.max() - 1e-9, _WEIGHT > 0).last(),
        )
        .filter(threshold <= _SCORE)
    )
    latest = rises.filter(pl.col("until") >= pl.col("since").max().over("node"))
    return latest.sort("score", "test").unique("node", keep="last").drop(rise)


def _spans(accused: pl.DataFrame) -> list[Window]:
    times = accused.select(start=pl.col("since") - TICK, end=pl.col("until") + TICK)
    return [Window(*span) for span in joined(times).rows()]
