"""The accounts, groups and users that the organization leaves out."""

from collections.abc import Iterator

import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import own_dimensions
from clusteruse.organization import UNASSIGNED
from clusteruse.query import Query
from clusteruse.questions import jobs
from clusteruse.timeline.runs import Runs


def unassigned(dataset: Dataset) -> Iterator[str]:
    """A line for each, with what it lacks, from the most core-hours to the fewest."""
    if not dataset.accounted:
        return
    organization, runs = dataset.organization, dataset.runs()
    own = own_dimensions(organization).values()
    placed = [each for each in own if "user" not in each.expr.meta.root_names()]
    if placed:
        by = ("group", "account") if organization.groups else ("account",)
        groups = _use(runs, by)
        is_missing = groups.select(each.expr.eq(UNASSIGNED).alias(each.label) for each in placed)
        for group, missing in zip(groups.to_dicts(), is_missing.to_dicts(), strict=True):
            if lacks := [label for label, is_so in missing.items() if is_so]:
                named = ", ".join(f"{key} {group[key]!r}" for key in by)
                yield f"{named} has no {words.joined(lacks, 'or')} ({_hours(group['core_hours'])})"
    if organization.people:
        for user, hours in _use(runs, ("user",)).rows():
            if user not in organization.people and user != words.NOT_RECORDED:
                yield f"user {user!r} is not among the people ({_hours(hours)})"


def _use(runs: Runs, by: tuple[str, ...]) -> pl.DataFrame:
    frame = jobs.ask_runs(runs, Query(metrics=("core_hours",), by=by)).frame
    return frame.with_columns(pl.col(by).cast(pl.Categorical))


def _hours(hours: float | None) -> str:
    return "core-hours not recorded" if hours is None else f"{words.number(hours)} core-hours"
