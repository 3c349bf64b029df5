"""Expand Slurm's host lists, such as `login,r[1-2]n[01-03,07]`."""

import math
import re
from itertools import product

MOST_HOSTS = 200_000  # Slurm's own limit is lower

_RANGE = r"[0-9]{1,18}(?:-[0-9]{1,18})?"
HOSTS = rf"(?:[^\s,\[\]]|\[{_RANGE}(?:,{_RANGE})*\])+"


def expand(text: str) -> list[str]:
    """Each host once, in order. Raises ValueError unless it is a list of at most MOST_HOSTS."""
    if not re.fullmatch(rf"{HOSTS}(?:,{HOSTS})*", text):
        raise ValueError("not a host list")
    hosts: list[str] = []
    for pattern in re.findall(HOSTS, text):
        parts = re.split(r"\[(.*?)\]", pattern)
        brackets = [list(map(_numbers, ranges.split(","))) for ranges in parts[1::2]]
        counts = (sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if len(hosts) + math.prod(counts) > MOST_HOSTS:
            raise ValueError(f"a host list of over {MOST_HOSTS:,} hosts")
        choices = [[part] for part in parts]
        choices[1::2] = [
            [f"{number:0{width}}" for numbers, width in ranges for number in numbers]
            for ranges in brackets
        ]
        hosts += map("".join, product(*choices))
    return list(dict.fromkeys(hosts))


def _numbers(text: str) -> tuple[range, int]:
    """The numbers of `08-11`, and the width to pad them to."""
    first, _, last = text.partition("-")
    if not (numbers := range(int(first), int(last or first) + 1)):
        raise ValueError("a host list with a range that runs backwards")
    return numbers, len(first)
