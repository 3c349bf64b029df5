"""One replay: some jobs on a machine, under some rules, with a change to try."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from clusteruse.errors import InputError
from clusteruse.questions.planning import workers
from clusteruse.questions.planning.easy import NEVER, NOT_STARTED
from clusteruse.questions.planning.machine import Machine, Pool
from clusteruse.questions.planning.subject import NOUNS
from clusteruse.timeline.levels import Values

_AMOUNT = re.compile(r"([-+]?)\s*(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(\.\d{1,6})?\s*(%?)", re.ASCII)
_MOST_PERCENT = 10_000


class Amount(NamedTuple):
    """Capacity to add, or to take away if it is negative."""

    size: float = 0
    is_percent: bool = False

    @classmethod
    def parse(cls, text: str, flag: str) -> "Amount":
        if not text.strip():
            return cls()
        typed = _AMOUNT.fullmatch(text.strip().replace("−", "-"))
        if not typed or (typed[3] and not typed[4]):
            raise InputError(f"{flag}: {text[:40]!r} is no amount. Write 512, 25% or -10%.")
        size = float(typed[1] + typed[2].replace(",", "") + (typed[3] or ""))
        if typed[4] and not -100 < size <= _MOST_PERCENT:
            raise InputError(f"{flag}: give more than -100% and at most {_MOST_PERCENT:,}%.")
        return cls(size, bool(typed[4])) if size else cls()

    def factor(self, installed: Values) -> Values:
        added = installed * self.size / 100 if self.is_percent else self.size
        factor: Values = (installed + added).clip(0) / installed.clip(1)
        return factor


class Scenario(NamedTuple):
    cores: Amount = Amount()
    gpus: Amount = Amount()
    accurate_limits: bool = False

    @property
    def changes_something(self) -> bool:
        return self != Scenario()

    def amount(self, resource: str) -> Amount:
        return self.cores if resource == "cores" else self.gpus


@dataclass(frozen=True, eq=False)
class Rules:
    """What was fitted. The caps have `pool`, `user` and `most`."""

    usable: Mapping[int, float] = field(default_factory=dict)  # the share of each pool's cores
    job_caps: pl.DataFrame | None = None
    core_caps: pl.DataFrame | None = None


class Replayed(NamedTuple):
    waits: pl.Series  # of each job; null for one that was not replayed or never started
    narrowed: int  # the jobs that were larger than their pool
    is_overloaded: bool  # whether some pool had more work than it could have done


@dataclass(frozen=True, eq=False)
class Model:
    jobs: pl.DataFrame  # as `workload.jobs_in` gives them, with each one's `pool`
    machine: Machine
    pools: tuple[int, ...]  # those that are replayed, and that added capacity goes to

    def installed(self, resource: str) -> Values:
        sizes: Values = np.sum([self.machine.pools[n].installed[resource] for n in self.pools], 0)
        return sizes

    def sizes(self, scenario: Scenario) -> dict[int, dict[str, Values]]:
        """What each pool has installed in a scenario. Each gets its share of what is added."""
        factors = {each: scenario.amount(each).factor(self.installed(each)) for each in NOUNS}
        sizes = {}
        for number in self.pools:
            own = dict(factors)
            if scenario.gpus.size > 0 and number in self.gpu_pools:
                own["cores"] = np.maximum(own["cores"], own["gpus"])
            installed = self.machine.pools[number].installed
            sizes[number] = {each: installed[each] * own[each] for each in NOUNS}
        return sizes

    @cached_property
    def gpu_pools(self) -> list[int]:
        """The separate pools that mostly run GPU jobs. More GPUs there means more such nodes."""
        if len(self.machine.pools) < 2:
            return []
        use = pl.col("cores") * pl.col("run")
        pools = self.jobs.group_by("pool").agg(
            mostly=(use * (pl.col("gpus") > 0)).sum() > use.sum() / 2
        )
        return pools.filter("mostly")["pool"].to_list()

    def replay(
        self, rules: Rules, scenario: Scenario, task: workers.Task, key: Hashable
    ) -> Replayed:
        """`key` names it in the task's progress."""
        waits, narrowed, is_overloaded = np.full(self.jobs.height, np.nan), 0, False
        for number, sizes in self.sizes(scenario).items():
            places = np.flatnonzero(self.jobs["pool"].to_numpy() == number)
            if not len(places):
                continue
            pool, jobs = self.machine.pools[number], self.jobs[places]
            sizes["cores"] = sizes["cores"] * rules.usable.get(number, 1)
            jobs, count = self._narrowed(jobs, pool, sizes)
            sizes["cores"] = sizes["cores"] * pool.up
            sizes = {each: size.round() for each, size in sizes.items()}
            if scenario.accurate_limits:
                jobs = jobs.with_columns(limit="run")
            columns = partial(self._columns, jobs, sizes, rules)
            starts = workers.replayed(columns, task, (key, number))
            waited = starts + self.machine.steps[0] - jobs["release"].to_numpy()
            waits[places] = np.where(starts == NOT_STARTED, np.nan, waited)
            narrowed += count
            is_overloaded |= any(self._is_overloaded(jobs, *each) for each in sizes.items())
        return Replayed(pl.Series("replayed", waits, nan_to_null=True), narrowed, is_overloaded)

    def _narrowed(
        self, jobs: pl.DataFrame, pool: Pool, sizes: dict[str, Values]
    ) -> tuple[pl.DataFrame, int]:
        """A job larger than its pool runs on all of it, for as much longer. Also how many do.

        Some nodes are nearly always down, so the whole is what is up three quarters of the time.
        """
        lengths = np.append(np.diff(self.machine.steps), 1)
        usual = np.quantile(pool.up, 0.25, weights=lengths * (pool.up > 0), method="inverted_cdf")
        steps = self.machine.step_at(jobs["start"].to_numpy())
        most = {"cores": sizes["cores"][steps] * usual, "gpus": sizes["gpus"][steps]}
        held = {r: np.minimum(jobs[r].to_numpy(), most[r].round().clip(1)) for r in NOUNS}
        stretch = np.max([jobs[r].to_numpy() / held[r].clip(1) for r in NOUNS], axis=0).clip(1)
        jobs = jobs.with_columns(
            (pl.col("run", "limit") * pl.Series(stretch)).ceil().cast(pl.Int64),
            **{each: pl.Series(amounts).cast(pl.Int64) for each, amounts in held.items()},
        )
        return jobs, int((stretch > 1).sum())

    def _is_overloaded(self, jobs: pl.DataFrame, resource: str, sizes: Values) -> bool:
        offered = np.diff(self.machine.steps) @ sizes[:-1]
        return bool(jobs[resource].to_numpy().astype(float) @ jobs["run"].to_numpy() > offered)

    def _columns(
        self, jobs: pl.DataFrame, sizes: dict[str, Values], rules: Rules
    ) -> Iterator[Values]:
        """Those of an `easy.Problem`."""
        origin, deadlines = self.machine.steps[0], self.machine.deadlines
        owners = jobs.select("pool", "user").drop_nulls().unique()
        for name, caps in (("jobs", rules.job_caps), ("cores", rules.core_caps)):
            if caps is None:
                owners = owners.with_columns(pl.lit(None, pl.Int64).alias(name))
            else:
                owners = owners.join(caps.rename({"most": name}), ["pool", "user"], "left")
        owners = owners.filter(pl.any_horizontal(pl.col("jobs", "cores").is_not_null()))
        numbered = owners.select("user", owner=pl.int_range(pl.len()))
        yield jobs["release"].to_numpy() - origin
        yield from (jobs[name].to_numpy() for name in ("run", "limit", "cores", "gpus"))
        owned = jobs.select("user").join(numbered, "user", "left", maintain_order="left")
        yield owned["owner"].fill_null(-1).to_numpy()
        yield from (owners[name].fill_null(NEVER).to_numpy() for name in ("jobs", "cores"))
        yield self.machine.steps - origin
        yield from sizes.values()
        yield np.where(deadlines < NEVER, deadlines - origin, NEVER)


def model_of(jobs: pl.DataFrame, machine: Machine, queue: str | None) -> Model:
    """With a queue, only its pool is replayed, and only its own jobs keep their `wait`."""
    jobs = jobs.with_columns(pool=machine.pool_numbers(jobs))
    if queue is None:
        return Model(jobs, machine, tuple(range(len(machine.pools))))
    own = next((n for n, pool in enumerate(machine.pools) if queue in pool.queues), 0)
    jobs = jobs.filter(pool=own).with_columns(pl.when(pl.col("queue") == queue).then("wait"))
    return Model(jobs, machine, (own,))
