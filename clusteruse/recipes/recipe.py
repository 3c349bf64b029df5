"""What a recipe is, and what it is handed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec
import polars as pl

from logparse.ranks.events import KINDS, Kind, Profile, Sizes

Part = TypeVar("Part")
Tables = dict[str, pl.DataFrame]


class Rank:
    """One rank's profile, within the chosen step. Only what is asked for is read."""

    def __init__(self, number: int, family: str, profile: Profile, step: int | None) -> None:
        self.number, self.family = number, family
        self._profile, self._step = profile, step
        self._read: dict[Kind, pl.DataFrame] = {}

    @property
    def steps(self) -> pl.DataFrame:
        return self._within_step(self._profile.steps())

    @property
    def knows_communication(self) -> bool:
        """False where there were collectives whose kernels cannot be told from the others."""
        return self._profile.knows_communication()

    def events(self, *kinds: Kind) -> pl.DataFrame:
        """Of the given kinds, or of all."""
        if unknown := set(kinds) - set(KINDS):
            raise ValueError(f"no event is of kind {unknown.pop()!r}")
        for kind in kinds or KINDS:
            if kind not in self._read:
                self._read[kind] = self._within_step(self._profile.events(kind))
        return pl.concat(self._read[kind] for kind in kinds or KINDS)

    def step_trace(self) -> pl.DataFrame | None:
        """The profiler's own breakdown of each step, where it wrote one."""
        table = self._profile.step_trace()
        if table is None or self._step is None:
            return table
        return table.filter(pl.col("step") == str(self._step))

    def _within_step(self, table: pl.DataFrame) -> pl.DataFrame:
        return table if self._step is None else table.filter(pl.col("step") == self._step)


@dataclass(frozen=True)
class Run:
    """What is known once all ranks are mapped."""

    stages: Mapping[int, int | None]  # of each rank that was read; None where unknown
    sizes: Sizes | None
    whole_job: bool  # as far as the profiles tell, no rank is missing
    notes: list[str] = field(default_factory=list)  # append what the reader must know
    one_run: bool = True  # false where the ranks were profiled at different times


class Recipe(msgspec.Struct, Generic[Part], frozen=True, forbid_unknown_fields=True):
    """A subclass's fields are its options, and its docstring's first line is its summary."""

    def map(self, rank: Rank) -> Part | None:
        """Something small that pickles, or None if the rank has nothing for this recipe."""
        raise NotImplementedError

    def reduce(self, parts: Mapping[int, Part], run: Run) -> Tables:
        """Tables by name, from the parts of one or more ranks, in order of rank."""
        raise NotImplementedError
