"""Questions about the ranks of a training job. docs/reference/recipes.md describes these names."""

from clusteruse.recipes.recipe import Rank, Recipe, Run, installed_recipes
from clusteruse.recipes.running import Result, run_recipe, run_recipes
from logparse.ranks.jobs import Job, find_jobs

__all__ = [
    "Job",
    "Rank",
    "Recipe",
    "Result",
    "Run",
    "find_jobs",
    "installed_recipes",
    "run_recipe",
    "run_recipes",
]
