"""What all recipes of a run share: the stages, the steps, and which ranks are missing."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from clusteruse.recipes.mapping import Mapped
from clusteruse.recipes.ranklist import as_ranges, named
from logparse.ranks.events import Sizes
from logparse.ranks.jobs import Job

_LEAST_DATE_NS = 10**18  # a smaller time counts from its host's boot
_APART_NS = 600 * 10**9  # far more than clocks differ by


class Setting(NamedTuple):
    sizes: Sizes | None
    stages: dict[int, int | None]
    steps: tuple[int, ...]
    without_step: set[int]  # ranks that lack the chosen step, while others have it
    whole_job: bool
    one_run: bool
    notes: list[str]


def settle(
    job: Job,
    mapped: list[Mapped],
    asked: set[int] | None,
    step: int | None,
    given: tuple[int | None, int | None, int | None],
) -> Setting:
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
    notes += [f"In {named(ranks)}, {note}." for note, ranks in by_text(own_notes)]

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
    return Setting(sizes, stages, steps, without_step, whole_job, not earlier, notes)


def _of_an_earlier_run(mapped: list[Mapped]) -> list[int]:
    spans = {m.rank: m.span for m in mapped if m.span and m.span[0] > _LEAST_DATE_NS}
    latest = max((start for start, _ in spans.values()), default=0)
    return [rank for rank, (_, end) in spans.items() if end < latest - _APART_NS]


def by_text(texts: Iterable[tuple[int, str]]) -> list[tuple[str, list[int]]]:
    """So that a thousand ranks with one fault take one line."""
    ranks = defaultdict(list)
    for rank, text in texts:
        ranks[text].append(rank)
    return list(ranks.items())
