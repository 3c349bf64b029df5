"""The built-in recipes, and those that other packages declare."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from clusteruse.errors import InputError
from clusteruse.recipes.recipe import Recipe

GROUP = "clusteruse.recipes"
# Names of recipes and tables become names of files.
PLAIN_NAME = re.compile(r"(?!(?i:sqlite_))[A-Za-z][A-Za-z0-9_-]{0,99}")
_BUILT_IN = {
    "cluster_time_summary": "time_summary:ClusterTimeSummary",
    "step_trace_time": "step_trace:StepTraceTime",
    "compute_op_sum": "sums:ComputeOpSum",
    "hccl_sum": "sums:HcclSum",
    "cann_api_sum": "sums:CannApiSum",
    "slow_rank": "slow_rank:SlowRank",
}


class Installed(NamedTuple):
    name: str
    summary: str
    options: dict[str, Any]  # with their defaults; None where one must be given
    fault: str | None = None  # why it cannot be run


def installed_recipes() -> list[Installed]:
    """Built-in ones first. A broken plug-in is listed with its fault."""
    found = []
    for name in dict.fromkeys([*_BUILT_IN, *sorted(_declared())]):
        try:
            recipe = _recipe_class(name)
            summary = (recipe.__doc__ or "").strip().partition("\n")[0]
            options = {
                option.name: None if option.default is msgspec.NODEFAULT else option.default
                for option in msgspec.structs.fields(recipe)
            }
            found.append(Installed(name, summary, options))
        except InputError as fault:
            found.append(Installed(name, "", {}, str(fault)))
    return found


def load_recipe(name: str, options: Mapping[str, object]) -> Recipe[Any]:
    """Options may be text, as typed."""
    recipe = _recipe_class(name)
    try:
        loaded: Recipe[Any] = msgspec.convert(dict(options), recipe, strict=False)
    except Exception as error:
        known = ", ".join(recipe.__struct_fields__) or "none"
        raise InputError(f"options of {name} ({known}): {error}") from error
    return loaded


def describe(error: BaseException) -> str:
    """One line of a plug-in's fault."""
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
