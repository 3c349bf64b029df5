"""Run recipes over a job: choose the ranks, map them, and reduce."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from clusteruse.errors import InputError
from clusteruse.recipes.ranklist import as_ranges, named
from clusteruse.recipes.recipe import PLAIN_NAME, Recipe, Run, Tables, describe, load_recipe
from clusteruse.recipes.workers import PLUGIN_FAULTS, Mapped, Work, map_locally
from logparse.files.find import readable
from logparse.ranks.events import Sizes
from logparse.ranks.jobs import Job

NO_RANK = "has no rank to work on."
_LISTED_RANKS = 16
_UNTIMED = "for having no usable time"
_LEAST_DATE_NS = 10**18  # a smaller time counts from its host's boot
_APART_NS = 600 * 10**9  # far more than clocks differ by


class _Layout(NamedTuple):
    """What all recipes of a run share: the stages, the steps, and which ranks are missing."""

    sizes: Sizes | None
    stages: dict[int, int | None]
    steps: tuple[int, ...]
    without_step: set[int]  # ranks that lack the chosen step, while others have it
    whole_job: bool
    one_run: bool
    notes: list[str]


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
    """Run one recipe, with the choices of `run_recipes`. Raises InputError without tables."""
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
    """Run several recipes, given by name or by name with options, reading each rank once.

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
    layout = _layout_of(job, mapped, None if ranks is None else wanted, work.step, (tp, pp, dp))

    def shown(path: str) -> str:
        return file_name(readable(os.path.relpath(path, job.folder)))

    layout.notes.extend(_impossible_times(mapped, {s.rank: s.path for s in sources}, shown))
    for stray in job.strays:
        name = shown(stray.path)
        layout.notes.append(f"Left out {name}: {stray.fault or 'it has no profiler database'}.")
    return {name: _reduced(name, recipe, mapped, layout) for name, recipe in loaded.items()}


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


def _reduced(name: str, recipe: Recipe[Any], mapped: list[Mapped], layout: _Layout) -> Result:
    parts, left_out = {}, {}
    for each in mapped:
        part = each.parts.pop(name, None)
        if part is not None and each.rank not in layout.without_step:
            parts[each.rank] = part
        elif each.steps and each.rank in layout.without_step:
            left_out[each.rank] = f"it has only steps {as_ranges(each.steps)}"
        else:
            left_out[each.rank] = each.faults.get(name, "it has no steps")
    losses = [f"Left out {named(own)}: {why}." for why, own in _ranks_by_text(left_out.items())]
    stages = {rank: layout.stages[rank] for rank in parts}
    run = Run(stages, layout.sizes, layout.whole_job and not left_out, one_run=layout.one_run)
    tables: Tables = {}
    fault = None
    if not parts:
        fault = f"{name} {NO_RANK} {' '.join(losses[:3])}"
    else:
        try:
            tables = _checked(recipe.reduce(parts, run))
        except PLUGIN_FAULTS as error:
            fault = f"the recipe {name} failed: {describe(error)}"
    notes = (*losses, *layout.notes, *map(str, run.notes))
    return Result(name, tables, notes, left_out, layout.stages, layout.steps, fault)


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


def _layout_of(
    job: Job,
    mapped: list[Mapped],
    asked: set[int] | None,
    step: int | None,
    given: tuple[int | None, int | None, int | None],
) -> _Layout:
    """Work out the job's stages and steps, and note what is missing or does not fit."""
    notes = []
    stated = next((each.facts.sizes for each in mapped if each.facts.sizes), None)
    world_size = next((each.facts.world_size for each in mapped if each.facts.world_size), None)
    tp, pp, dp = given
    sizes = Sizes(tp, pp, dp) if tp and pp and dp else stated
    if any(given) and not all(given):
        notes.append("tp, pp and dp count only when all three are given, so they were not used.")
    placed = math.prod(sizes) if sizes else 0
    known = max(world_size or 0, job.ranks[-1] + 1)
    if sizes and (placed < known or (world_size and placed != world_size)):
        notes.append(
            f"tp × pp × dp is {placed:,}, but the job has {known:,} ranks: stages may be wrong."
        )
    stages = {
        each.rank: each.rank // (sizes.tp * sizes.dp) if sizes and each.rank < placed else None
        for each in mapped
    }

    everyone = range(max(known, 0 if world_size else min(placed, 2 * known + 4096)))
    if absent := set(everyone if asked is None else asked) - set(job.ranks):
        notes.append(f"There is no profile of {named(absent)}.")
    if not job.numbered:
        notes.append("The profile states no rank, and is shown as rank 0.")
    if older := set(job.older) & stages.keys():
        notes.append(f"Of several profiles of {named(older)}, the newest is used.")
    own_notes = ((each.rank, note) for each in mapped for note in each.notes)
    notes += [f"In {named(ranks)}, {note}." for note, ranks in _ranks_by_text(own_notes)]

    steps = tuple(sorted({step for each in mapped for step in each.steps}))
    without_step = set()
    if step in steps:
        without_step = {each.rank for each in mapped if step not in each.steps}
    elif step is not None:
        valid = f"the steps are {as_ranges(steps)}" if steps else "the profiles mark no steps"
        notes.append(f"There is no step {step}, so everything is shown; {valid}.")
    whole_job = len(mapped) == len(everyone) and not job.strays
    if earlier := _of_an_earlier_run(mapped):
        notes.append(
            f"The profile of {named(earlier)} ends long before another's begins, so these are "
            "not one run. Keep each run in a folder of its own."
        )
    return _Layout(sizes, stages, steps, without_step, whole_job, not earlier, notes)


def _of_an_earlier_run(mapped: list[Mapped]) -> list[int]:
    spans = {m.rank: m.span for m in mapped if m.span and m.span[0] > _LEAST_DATE_NS}
    latest = max((start for start, _ in spans.values()), default=0)
    return [rank for rank, (_, end) in spans.items() if end < latest - _APART_NS]


def _ranks_by_text(texts: Iterable[tuple[int, str]]) -> list[tuple[str, list[int]]]:
    """Group ranks by their message, so that a thousand with one fault take one line."""
    ranks = defaultdict(list)
    for rank, text in texts:
        ranks[text].append(rank)
    return list(ranks.items())
