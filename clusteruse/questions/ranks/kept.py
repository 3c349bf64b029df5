"""The jobs among the logs, and the latest results of recipes, shared by all viewers."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from clusteruse.anonymize.files import file_names
from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.questions.sharing import Recent
from clusteruse.recipes import Job, Result, find_jobs, run_recipes
from clusteruse.recipes.ranklist import parse_rank_list
from logparse.files.find import readable

OVERVIEW: dict[str, dict[str, object]] = {
    "step_trace_time": {},
    "slow_rank": {},
    "compute_op_sum": {"by_name": False},
    "hccl_sum": {},
}
_jobs: Recent[list[Job]] = Recent(8)
_results: Recent[dict[str, Result]] = Recent(8)


class Question(NamedTuple):
    job: Job
    ranks: tuple[int, ...] | None
    step: int | None
    sizes: tuple[int, ...]  # tp, pp and dp, or none


def jobs_of(dataset: Dataset) -> dict[str, Job]:
    """By the name to show, the newest first."""
    jobs = _jobs(dataset.ranks, lambda: find_jobs(found.path for found in dataset.ranks))
    roots, shown = [item.root for item in dataset.listings], file_names(dataset.settings)
    named: dict[str, Job] = {}
    for job in sorted(jobs, key=lambda job: -max(source.modified for source in job.sources)):
        name = first = shown(_name(readable(str(job.path)), roots))
        while name in named:
            name = f"{first} ({len(named) + 1})"
        named[name] = job
    return named


def _name(path: str, roots: list[str]) -> str:
    roots = [os.path.normpath(root) for root in roots]
    root = next((root for root in roots if path.startswith(f"{root}/")), None)
    if root is None:
        return os.path.basename(path)
    return os.path.relpath(path, os.path.dirname(root) if len(roots) > 1 else root)


def question(job: Job, ranks: str, step: str, sizes: str) -> tuple[Question, list[str]]:
    """From text as typed. What cannot be used is left out, with the reason."""
    faults, chosen = [], None
    try:
        chosen = parse_rank_list(ranks)
        if chosen and set(chosen).isdisjoint(job.ranks):
            raise InputError("none of those ranks has a profile")
    except InputError as error:
        chosen = None
        faults.append(f"All ranks are shown: {error}.")
    if step and not re.fullmatch(r"-?[0-9]{1,18}", step):
        step = ""
        faults.append("All steps are shown: a step is a whole number.")
    three = re.fullmatch(r"[\s,x×]+".join([r"([1-9][0-9]{0,5})"] * 3), sizes.strip())
    if sizes.strip() and not three:
        faults.append("Give tp, pp and dp as three whole numbers, such as 2,4,16.")
    given = tuple(map(int, three.groups())) if three else ()
    return Question(job, chosen, int(step) if step else None, given), faults


def answer(
    dataset: Dataset,
    asked: Question,
    recipe: str | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> dict[str, Result]:
    """Of the OVERVIEW, or of one recipe. It has its default options, since one may name a file."""
    tp, pp, dp = asked.sizes or (None, None, None)

    def run() -> dict[str, Result]:
        return run_recipes(
            [recipe] if recipe else OVERVIEW,
            asked.job,
            ranks=asked.ranks,
            step=asked.step,
            tp=tp,
            pp=pp,
            dp=dp,
            progress=progress,
            file_name=file_names(dataset.settings),
        )

    return _results((asked, recipe, dataset.settings.anonymize), run)
