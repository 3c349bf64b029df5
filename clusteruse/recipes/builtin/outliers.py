"""Two tests for ranks that stand out from their peers. docs/ranks.md explains them."""

import math
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(4096)
def place_sum_chance(total: int, steps: int, ranks: int) -> float:
    """That `steps` dice with `ranks` sides show `total` or less. Exact, by inclusion-exclusion."""
    if 2 * total > steps * (ranks + 1):
        return 1.0  # over a half, and of no interest
    ways = sum(
        (-1) ** over * math.comb(steps, over) * math.comb(total - over * ranks, steps)
        for over in range((total - steps) // ranks + 1)
    )
    return float(ways / ranks**steps)


def gap_chances(scores: Sequence[float]) -> list[float]:
    """For scores in falling order: the chance that a gap as wide sets each apart from the rest.

    Exact if scores are exponential, and too high if their tail is lighter, as a normal one is.
    Up to a quarter of the scores may stand apart together; the weights of those tries sum to 1.
    """
    count = len(scores)
    chances = [1.0] * count
    for apart in range(count // 4, 0, -1):
        gap, rest = scores[apart - 1] - scores[apart], scores[apart] - scores[-1]
        scaled = apart * gap / max(rest, 1.0)
        chance = math.prod(j / (j + scaled) for j in range(apart + 1, count))
        weight = 1 / (apart * (apart + 1)) / (1 - 1 / (count // 4 + 1))
        chances[apart - 1] = min(chances[apart], chance / weight)
    return chances
