"""What if: the site's jobs replayed as things are and with a change, beside what was recorded."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from clusteruse import words
from clusteruse.errors import InputError
from clusteruse.fields import METRICS
from clusteruse.fields.planning import WAIT_KEYS
from clusteruse.memo import Memo
from clusteruse.query import expressions
from clusteruse.questions.planning import fitting, workers, workload
from clusteruse.questions.planning.machine import Queues, machine_for, pools_of
from clusteruse.questions.planning.model import Amount, Model, Rules, Scenario, model_of
from clusteruse.questions.planning.subject import NOUNS, Subject
from clusteruse.timeline.runs import WAITS
from clusteruse.windows import Window, months_later

FITTED, EASY = "fitted", "easy"
CURVE = (0, 10, 25, 50, 100)  # percent
FEWEST_JOBS = 100
_SLACK_SECONDS = 60  # a scheduler's own cycle, within which waits are alike
_FITTED_MONTHS, _FITTED_JOBS = 12, 60_000  # the most of each to fit to, but at least two months


class Agreement(StrEnum):
    """How like the recorded waits those of the replay are."""

    CLOSE = "close"
    ROUGH = "rough"
    UNLIKE = "unlike"
    TOO_FEW_JOBS = "too_few_jobs"


# How many times the recorded waits a replay's may be, either way; and the most `error_percent`.
_LIMITS = {Agreement.CLOSE: (1.25, 30), Agreement.ROUGH: (2, 60)}


@dataclass(frozen=True)
class Outcome:
    waits: dict[str, Any]  # by WAIT_KEYS
    jobs: int  # that these are the waits of
    sizes: dict[str, int] = field(default_factory=dict)  # by resource, when the last job came
    narrowed: int = 0
    is_overloaded: bool = False
    error_percent: float | None = None  # of the replay of today, as `fitting` measures it


@dataclass(frozen=True, eq=False)
class WhatIf:
    model: str
    recorded: Outcome
    replay: Outcome
    scenarios: dict[Scenario, Outcome]
    fit: fitting.Fit | None
    notes: list[str]  # what the replay is built from

    @property
    def explained_percent(self) -> float | None:
        """The replay's mean wait, as a share of the recorded one."""
        recorded, replayed = (each.waits["wait_mean_s"] for each in (self.recorded, self.replay))
        return 100 * replayed / recorded if recorded and replayed is not None else None

    @property
    def error_percent(self) -> float:
        """In the window, or on the months that the rules were not fitted to, if that is worse."""
        unseen = [each.error_percent for each in self.fit.kept[-1:]] if self.fit else []
        return max([self.replay.error_percent or 0, *unseen])

    @property
    def agreement(self) -> Agreement:
        if self.replay.jobs < FEWEST_JOBS:
            return Agreement.TOO_FEW_JOBS
        pairs = (
            sorted(each.waits[key] + _SLACK_SECONDS for each in (self.recorded, self.replay))
            for key in ("wait_mean_s", "wait_p95_s")
        )
        apart = max(high / low for low, high in pairs)
        for agreement, (times, error) in _LIMITS.items():
            if apart <= times and self.error_percent <= error:
                return agreement
        return Agreement.UNLIKE

    @property
    def is_conclusive(self) -> bool:
        return self.agreement in (Agreement.CLOSE, Agreement.ROUGH)

    def change_percent(self, outcome: Outcome, key: str) -> float | None:
        """Against the replay of today, and never against the records."""
        then, now = self.replay.waits[key], outcome.waits[key]
        if then is None or now is None:
            return None
        return 100 * (now / then - 1) if then else None if now else 0.0


def curve_of(resources: Sequence[str]) -> dict[int, Scenario]:
    """For each of several percentages, the scenario that adds it to these resources."""

    def added(percent: int, resource: str) -> Amount:
        return Amount(percent, True) if percent and resource in resources else Amount()

    return {each: Scenario(added(each, "cores"), added(each, "gpus")) for each in CURVE}


def why_not(subject: Subject) -> str | None:
    """What keeps these logs from being replayed, whatever the window."""
    if (runs := subject.cluster_runs) is None:
        return "A replay needs job accounting, and these logs have only snapshots."
    if not runs.knows_waits:
        return "A replay needs to know when jobs were submitted, which these records do not say."
    if "cores" not in runs.recorded:
        return "A replay needs to know the cores of jobs, which these records do not say."
    return None


@dataclass(frozen=True, eq=False)
class Study:
    """The replays of one window under one model. It holds nothing of the Dataset."""

    model: Model
    trial: Model | None  # the months to fit to
    version: int  # of the Dataset that it was made from
    memo: Memo = field(default_factory=lambda: Memo(64))


def ask(
    subject: Subject,
    model: str = FITTED,
    scenarios: Sequence[Scenario] = (),
    progress: workers.Progress | None = None,
    niceness: int = 0,
    studies: dict[str, Study] | None = None,
) -> WhatIf | str:
    """The answer, or a sentence that says why there is none. Raises InputError for a scenario.

    The model's entry in `studies` is used in place of the logs, and is made if there is none.
    """
    work = partial(_ask, subject, model, scenarios, {} if studies is None else studies)
    return why_not(subject) or workers.watched(work, progress, niceness)


def _ask(
    subject: Subject,
    name: str,
    scenarios: Sequence[Scenario],
    studies: dict[str, Study],
    task: workers.Task,
) -> WhatIf | str:
    study = studies.get(name) or subject.kept(
        "replays", 2, name, lambda: _study(subject, name, task)
    )
    if study is None:
        return "No job with a wait on record started in this window, so there is none to replay."
    studies[name] = study
    model, trial, wanted = study.model, study.trial, list(dict.fromkeys([Scenario(), *scenarios]))
    for scenario in scenarios:
        _check(model, scenario)
    fitted = fitting.REPLAYS * trial.jobs.height if trial else 0
    task.expected = fitted + len(wanted) * model.jobs.height
    clock = subject.timeline.clock
    fit = study.memo("fit", partial(fitting.fit, trial, clock, task)) if trial else None
    task.done = {"fit": fitted}

    counts = model.jobs["pool"].value_counts().rows()

    def outcome(scenario: Scenario) -> Outcome:
        rules = fit.rules if fit else Rules()
        found = study.memo(scenario, lambda: _outcome(model, rules, scenario, task))
        task.done |= {(scenario, number): count for number, count in counts}
        return found

    with ThreadPoolExecutor(workers.MOST_AT_ONCE) as pool:
        outcomes = dict(zip(wanted, pool.map(outcome, wanted), strict=True))
    recorded = study.memo("recorded", lambda: Outcome(*_figures(model.jobs["wait"])))
    chosen = {each: outcomes[each] for each in scenarios}
    return WhatIf(name, recorded, outcomes[Scenario()], chosen, fit, _notes(subject, model))


def _study(subject: Subject, name: str, task: workers.Task) -> Study | None:
    task.check()
    runs = subject.cluster_runs
    if runs is None or (jobs := workload.jobs_in(runs, subject.window)).is_empty():
        return None
    task.check()
    pools = pools_of(subject, jobs, estimated=name == FITTED)
    model = model_of(jobs, machine_for(subject, jobs, pools), subject.name.queue)
    if not model.jobs["wait"].count():
        return None
    task.check()
    trial = trial_for(subject, pools) if name == FITTED else None
    return Study(model, trial, subject.dataset.version)


def trial_for(subject: Subject, pools: Sequence[Queues]) -> Model | None:
    """The last months up to the window's end, whatever its start."""
    runs = subject.cluster_runs
    assert runs is not None
    clock, end = runs.clock, min(subject.window.end, runs.end)
    month = clock.wall(end).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    firsts = [clock.instant(months_later(month, -back)) for back in range(2, _FITTED_MONTHS + 1)]
    since = pl.col("since")
    edges = pl.Series([*firsts, end]).dt.epoch("us")
    rows = runs.rows_of(runs.touching(edges[-2], edges[-1]))
    counts = rows.select(since.is_between(e, edges[-1]).sum().alias(str(e)) for e in edges[:-1])
    few_enough = sum(count <= _FITTED_JOBS for count in counts.collect().row(0))
    return model_for(replace(subject, window=Window(firsts[max(0, few_enough - 1)], end)), pools)


def model_for(subject: Subject, pools: Sequence[Queues]) -> Model | None:
    """The window's jobs on these pools. None if it has none."""
    runs = subject.cluster_runs
    if runs is None or (jobs := workload.jobs_in(runs, subject.window)).is_empty():
        return None
    return model_of(jobs, machine_for(subject, jobs, pools), subject.name.queue)


def _check(model: Model, scenario: Scenario) -> None:
    for resource, noun in NOUNS.items():
        amount, installed = scenario.amount(resource), model.installed(resource)
        if amount.size and not installed.any():
            raise InputError(f"none of these jobs could use {noun}, so adding them changes nothing")
        if (sizes := installed[installed > 0]).size and (sizes * amount.factor(sizes)).min() < 0.5:
            raise InputError(f"that leaves no {noun}: there were only {sizes.min():,.0f}")


def _figures(waits: pl.Series) -> tuple[dict[str, Any], int]:
    figures = expressions([METRICS[key] for key in WAIT_KEYS], [WAITS])
    return waits.to_frame("waited").select(figures).row(0, named=True), waits.count()


def _outcome(model: Model, rules: Rules, scenario: Scenario, task: workers.Task) -> Outcome:
    task.check()
    waits, narrowed, is_overloaded = model.replay(rules, scenario, task, scenario)
    last = model.machine.step_at(np.array([model.jobs["release"][-1]]))
    pools = model.sizes(scenario).values()
    sizes = {each: size for each in NOUNS if (size := round(sum(p[each][last][0] for p in pools)))}
    error = fitting.error_percent(model.jobs, waits) if scenario == Scenario() else None
    counted = waits.filter(model.jobs["wait"].is_not_null())
    return Outcome(*_figures(counted), sizes, narrowed, is_overloaded, error)


def _notes(subject: Subject, model: Model) -> list[str]:
    notes, jobs = list(model.machine.notes), model.jobs
    if subject.name.queue and (jobs["queue"] != subject.name.queue).any():
        notes.append(
            "Other queues may share this one’s nodes. Their jobs are replayed too, and can use "
            "what is added, but only this queue’s waits are counted."
        )
    if model.gpu_pools:
        notes.append("GPUs that are added to a set of GPU nodes bring their share of its cores.")
    if unlimited := jobs.height - int(jobs["has_limit"].sum()):
        notes.append(
            f"No time limit is on record for {words.percent(100 * unlimited / jobs.height)} of the "
            "jobs, so the replay knows their run times in advance."
        )
    return notes
