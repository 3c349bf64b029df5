"""The work on one rank, wherever it runs."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from clusteruse.recipes.installed import describe
from clusteruse.recipes.recipe import Rank, Recipe
from logparse.ranks.ascend import AscendProfile
from logparse.ranks.events import Facts, Profile, Unreadable
from logparse.ranks.kineto import KinetoProfile
from logparse.ranks.sources import Source

PLUGIN_FAULTS = (Exception, SystemExit, pl.exceptions.PanicException)
_LISTED = 10


class Work(NamedTuple):
    recipes: Mapping[str, Recipe[Any]]
    step: int | None


@dataclass
class Mapped:
    """All that travels back from a worker."""

    rank: int
    parts: dict[str, Any] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # by recipe, as are the parts
    facts: Facts = field(default_factory=Facts)
    steps: tuple[int, ...] = ()
    span: tuple[int, int] | None = None  # of those steps
    notes: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()  # the first few events with impossible times
    rejected_count: int = 0


def failed(source: Source, work: Work, reason: str) -> Mapped:
    return Mapped(source.rank or 0, faults=dict.fromkeys(work.recipes, reason))


def map_rank(source: Source, work: Work) -> Mapped:
    try:
        reader = AscendProfile if source.family == "ascend" else KinetoProfile
        with closing(reader(source)) as profile:
            return _mapped(source, profile, work)
    except Unreadable as fault:
        return failed(source, work, str(fault))
    except MemoryError:
        return failed(source, work, "there is too little memory to read it")


def _mapped(source: Source, profile: Profile, work: Work) -> Mapped:
    mapped = Mapped(source.rank or 0, facts=profile.facts())
    with suppress(Unreadable):  # the profiler's own table may still serve
        if (steps := profile.steps()).height:
            mapped.steps, mapped.span = (
                tuple(steps["step"]),
                (steps["start_ns"][0], steps["end_ns"][-1]),
            )
    mapped.steps = mapped.steps or _traced_steps(profile)
    step = work.step if work.step in mapped.steps else None
    rank = Rank(mapped.rank, source.family, profile, step)
    for name, recipe in work.recipes.items():
        try:
            if (part := recipe.map(rank)) is None:
                mapped.faults[name] = "it has no data for this recipe"
            else:
                mapped.parts[name] = part
        except Unreadable as fault:
            mapped.faults[name] = str(fault)
        except PLUGIN_FAULTS as error:
            mapped.faults[name] = f"the recipe failed on it: {describe(error)}"
    mapped.notes = tuple(dict.fromkeys(profile.notes))
    rejected = profile.times.rejected
    mapped.rejected, mapped.rejected_count = tuple(rejected[:_LISTED]), len(rejected)
    return mapped


def _traced_steps(profile: Profile) -> tuple[int, ...]:
    try:
        own = profile.step_trace()
    except Unreadable:
        return ()
    return () if own is None else tuple(own["step"].cast(pl.Int64, strict=False).drop_nulls())
