"""Numbers as pages, commands and reports write them."""

import re
from datetime import timedelta

from clusteruse.errors import InputError

NOT_RECORDED = "not recorded"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_span(text: str, flag: str) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,6}) ?(s|m|min|h|d|w)", text.strip().lower())
    # 1M could as well be a month.
    if not found or not int(found[1]) or "M" in text:
        raise InputError(f"{flag}: {text!r} is not a time span. Examples: 30s, 5m, 1h, 1d.")
    return timedelta(seconds=int(found[1]) * _SECONDS[found[2]])


def format_step(step: timedelta) -> str:
    """An exact length: 10 min, 24 h, 2 d."""
    seconds = step.total_seconds()
    for unit, least in (("d", 2), ("h", 1), ("min", 1)):
        if seconds % _SECONDS[unit] == 0 and seconds >= least * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.0f} {unit}"
    return f"{seconds:g} s"


def format_roughly(span: timedelta) -> str:
    """A rounded length: 40 minutes, 24 hours, 3 days."""
    seconds = abs(span.total_seconds())
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1 if unit == 'years' else 0):g} {unit}"
    return f"{seconds:.0f} seconds"


def printable(text: str) -> str:
    """Text from a log, with the characters that could steer a terminal spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
