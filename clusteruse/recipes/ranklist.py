"""Sets of ranks or steps as people write them: 0,2,8-15."""

import re
from collections.abc import Iterable

from clusteruse.errors import InputError
from logparse.ranks.events import MOST_RANKS

_ITEM = re.compile(r"\s*([0-9]{1,9})\s*(?:[-–]\s*([0-9]{1,9})\s*)?")
_MOST_SHOWN = 12


def parse_rank_list(text: str) -> tuple[int, ...] | None:
    """The ranks that a list names, in order, or None for all."""
    if text.strip().lower() in ("", "all"):
        return None
    spans = []
    for item in text.strip().removesuffix(",").split(","):
        match = _ITEM.fullmatch(item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f'"{item.strip()[:40]}" is no rank or range; write as in 0,2,8-15')
        spans.append((int(match[1]), int(match[2] or match[1])))
    ranks: list[int] = []
    for first, last in sorted(spans):
        if last > MOST_RANKS:
            raise InputError(f"ranks go up to {MOST_RANKS:,}")
        ranks += range(max(first, ranks[-1] + 1 if ranks else 0), last + 1)
    return tuple(ranks)


def as_ranges(numbers: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for number in sorted(set(numbers)):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in spans]
    rest = sum(last - first + 1 for first, last in spans[_MOST_SHOWN:])
    return ",".join(shown[:_MOST_SHOWN]) + (f" and {rest:,} more" if rest else "")


def named(ranks: Iterable[int]) -> str:
    """Name ranks in a sentence, as "rank 3" or "ranks 0-2"."""
    ranks = set(ranks)
    return f"rank{'s' * (len(ranks) > 1)} {as_ranges(ranks)}"
