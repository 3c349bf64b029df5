"""Recipes over a job: choose the ranks, map them, and reduce."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import polars as pl

from clusteruse.errors import InputError
from clusteruse.recipes.installed import PLAIN_NAME, describe, load_recipe
from clusteruse.recipes.local import map_locally
from clusteruse.recipes.mapping import PLUGIN_FAULTS, Mapped, Work
from clusteruse.recipes.ranklist import as_ranges, named
from clusteruse.recipes.recipe import Recipe, Run, Tables
from clusteruse.recipes.setting import Setting, by_text, settle
from logparse.files.find import readable
from logparse.ranks.jobs import Job

_LISTED_RANKS = 16
_UNTIMED = "for having no usable time"


@dataclass(frozen=True)
class Result:
    recipe: str
    tables: Tables  # none if no rank had data, or the recipe failed
    notes: tuple[str, ...]  # all that a reader must know, the ranks left out included
    left_out: dict[int, str]
    stages: dict[int, int | None]  # of each chosen rank; None where unknown
    steps: tuple[int, ...]  # all that the chosen ranks have, whatever step was chosen
    fault: str | None = None  # why there are no tables


def run_recipe(
    name: str, job: Job, *, options: Mapping[str, object] | None = None, **choices: Any
) -> Result:
    """One recipe, with the choices of `run_recipes`. Raises InputError if it gives no tables."""
    result = run_recipes({name: options or {}}, job, **choices)[name]
    if result.fault:
        raise InputError(result.fault)
    return result


def run_recipes(
    recipes: Iterable[str] | Mapping[str, Mapping[str, object]],
    job: Job,
    *,
    ranks: Iterable[int] | None = None,
    step: int | None = None,
    tp: int | None = None,
    pp: int | None = None,
    dp: int | None = None,
    dask: str | None = None,
    progress: Callable[[float], None] | None = None,
    file_name: Callable[[str], str] = str,
) -> dict[str, Result]:
    """Several recipes, by name or by name with options, while each rank is read once.

    `progress` is called in this thread with the share done. `file_name` masks names in notes.
    """
    options = recipes if isinstance(recipes, Mapping) else {name: {} for name in recipes}
    loaded = {name: load_recipe(name, own) for name, own in options.items()}
    if any(size is not None and size < 1 for size in (tp, pp, dp)):
        raise InputError("tp, pp and dp must be 1 or more")
    wanted = set(job.ranks if ranks is None else ranks)
    sources = [source for source in job.sources if source.rank in wanted]
    if not sources:
        raise InputError(f"none of those ranks has a profile; the job has {named(job.ranks)}")
    work = Work(loaded, None if step == -1 else step)
    if dask is None:
        arriving = map_locally(sources, work)
    else:
        from clusteruse.recipes.cluster import map_on_cluster

        arriving = map_on_cluster(sources, work, dask)
    mapped = []
    with closing(arriving):
        for each in arriving:
            mapped.append(each)
            if progress:
                progress(len(mapped) / len(sources))
    mapped.sort(key=lambda each: each.rank)
    setting = settle(job, mapped, None if ranks is None else wanted, work.step, (tp, pp, dp))

    def shown(path: str) -> str:
        return file_name(readable(os.path.relpath(path, job.folder)))

    setting.notes.extend(_impossible_times(mapped, {s.rank: s.path for s in sources}, shown))
    for stray in job.strays:
        name = shown(stray.path)
        setting.notes.append(f"Left out {name}: {stray.fault or 'it has no profiler database'}.")
    return {name: _reduced(name, recipe, mapped, setting) for name, recipe in loaded.items()}


def _impossible_times(
    mapped: list[Mapped], paths: Mapping[int | None, str], shown: Callable[[str], str]
) -> Iterator[str]:
    faulty = [each for each in mapped if each.rejected]
    for each in faulty[:_LISTED_RANKS]:
        more = each.rejected_count - len(each.rejected)
        listed = "; ".join([*each.rejected, *[f"and {more:,} more"] * bool(more)])
        yield f"Left out of rank {each.rank}, {shown(paths[each.rank])}, {_UNTIMED}: {listed}."
    if rest := [each.rank for each in faulty[_LISTED_RANKS:]]:
        yield f"Events are also left out of {named(rest)} {_UNTIMED}. List only those for details."


def _reduced(name: str, recipe: Recipe[Any], mapped: list[Mapped], setting: Setting) -> Result:
    parts, left_out = {}, {}
    for each in mapped:
        part = each.parts.pop(name, None)
        if part is not None and each.rank not in setting.without_step:
            parts[each.rank] = part
        elif each.steps and each.rank in setting.without_step:
            left_out[each.rank] = f"it has only steps {as_ranges(each.steps)}"
        else:
            left_out[each.rank] = each.faults.get(name, "it has no steps")
    losses = [f"Left out {named(own)}: {why}." for why, own in by_text(left_out.items())]
    stages = {rank: setting.stages[rank] for rank in parts}
    run = Run(stages, setting.sizes, setting.whole_job and not left_out, one_run=setting.one_run)
    tables: Tables = {}
    fault = None
    if not parts:
        fault = f"{name} has no rank to work on. {' '.join(losses[:3])}"
    else:
        try:
            tables = _checked(recipe.reduce(parts, run))
        except PLUGIN_FAULTS as error:
            fault = f"the recipe {name} failed: {describe(error)}"
    notes = (*losses, *setting.notes, *map(str, run.notes))
    return Result(name, tables, notes, left_out, setting.stages, setting.steps, fault)


def _checked(tables: object) -> Tables:
    if not isinstance(tables, Mapping):
        raise TypeError("reduce must return tables by name")
    for name, table in tables.items():
        if not (isinstance(name, str) and PLAIN_NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is no name for a table; use letters, digits, _ and -")
        if not isinstance(table, pl.DataFrame):
            raise TypeError(f"{name} is no Polars DataFrame")
        for column, dtype in table.schema.items():
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
                raise TypeError(f"{name}.{column} is of type {dtype}, which CSV cannot hold")
    if len({name.lower() for name in tables}) < len(tables):
        raise ValueError("two tables' names differ only in case")
    return dict(tables)
