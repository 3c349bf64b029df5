"""What a recipe is and is handed, and finding the built-in and installed ones by name."""

import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import polars as pl

from clusteruse.errors import InputError
from logparse.ranks.events import KINDS, Kind, Profile, Sizes

Part = TypeVar("Part")
Tables = dict[str, pl.DataFrame]

GROUP = "clusteruse.recipes"
# Names of recipes and tables become names of files.
PLAIN_NAME = re.compile(r"(?!(?i:sqlite_))[A-Za-z][A-Za-z0-9_-]{0,99}")
_BUILT_IN = {
    "cluster_time_summary": "step_times:ClusterTimeSummary",
    "step_trace_time": "step_times:StepTraceTime",
    "compute_op_sum": "sums:ComputeOpSum",
    "hccl_sum": "sums:HcclSum",
    "cann_api_sum": "sums:CannApiSum",
    "slow_rank": "slow_rank:SlowRank",
}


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
        """Whether the kernels of the rank's collectives can be told from its other kernels."""
        return self._profile.knows_communication()

    def events(self, *kinds: Kind) -> pl.DataFrame:
        """The rank's events of the given kinds, or of all kinds."""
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
    """The base of all recipes. Fields are options; the docstring's first line is the summary."""

    def map(self, rank: Rank) -> Part | None:
        """Turn a rank into something small that pickles, or None if it has nothing to give."""
        raise NotImplementedError

    def reduce(self, parts: Mapping[int, Part], run: Run) -> Tables:
        """Turn the parts of one or more ranks, in order of rank, into tables by name."""
        raise NotImplementedError


class Installed(NamedTuple):
    name: str
    summary: str
    options: dict[str, Any]  # with their defaults; None where one must be given
    fault: str | None = None  # why it cannot be run


def installed_recipes() -> list[Installed]:
    """List the recipes, built-in ones first. A broken plug-in is listed with its fault."""
    recipes = []
    for name in dict.fromkeys([*_BUILT_IN, *sorted(_declared())]):
        try:
            recipe = _recipe_class(name)
            summary = (recipe.__doc__ or "").strip().partition("\n")[0]
            options = {
                option.name: None if option.default is msgspec.NODEFAULT else option.default
                for option in msgspec.structs.fields(recipe)
            }
            recipes.append(Installed(name, summary, options))
        except InputError as fault:
            recipes.append(Installed(name, "", {}, str(fault)))
    return recipes


def load_recipe(name: str, options: Mapping[str, object]) -> Recipe[Any]:
    """Make a recipe from its name and options. The options may be text, as typed."""
    recipe = _recipe_class(name)
    try:
        loaded: Recipe[Any] = msgspec.convert(dict(options), recipe, strict=False)
    except Exception as error:
        known = ", ".join(recipe.__struct_fields__) or "none"
        raise InputError(f"options of {name} ({known}): {error}") from error
    return loaded


def describe(error: BaseException) -> str:
    """Put a plug-in's exception into one line."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def _declared() -> dict[str, set[str]]:
    from importlib.metadata import entry_points  # slow, and built-in recipes do without

    declared: dict[str, set[str]] = {}
    for point in entry_points(group=GROUP):
        declared.setdefault(point.name, set()).add(point.value)
    return declared


def _recipe_class(name: str) -> type[Recipe[Any]]:
    if name in _BUILT_IN:
        targets = {f"clusteruse.recipes.builtin.{_BUILT_IN[name]}"}
    elif not (targets := _declared().get(name, set())):
        raise InputError(f"no recipe is called {name}; `clusteruse ranks` lists them")
    try:
        if len(targets) > 1:
            raise ValueError("several packages use this name")
        if not PLAIN_NAME.fullmatch(name):
            raise ValueError("a name is letters, digits, _ and -")
        recipe = pkgutil.resolve_name(targets.pop())
        if not (isinstance(recipe, type) and issubclass(recipe, Recipe)):
            raise TypeError("it is no subclass of Recipe")
        msgspec.structs.fields(recipe)
    except (Exception, SystemExit) as error:
        raise InputError(f"the plug-in {name} is broken: {describe(error)}") from error
    return recipe
