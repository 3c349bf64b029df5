"""Numbers, times and names, as every page, command and report writes them."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice

from clusteruse.errors import InputError

NOT_RECORDED, WITHHELD = "not recorded", "(withheld)"
SPACE = "\u00a0"  # keeps a number with its unit
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_LONGEST_NAME, _MOST_LISTED = 60, 10


class Figure(str):
    """A number in words, which a table still sets to the right."""


class Aside(str):
    """A note about so little that a page gives it in small print, and not as a warning."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def amount(value: float) -> str:
    """A number for a tile, which has little room: 17.2 M."""
    return f"{value / 1e6:,.1f} M" if value >= 1e7 else number(value)


def places(largest: float) -> int:
    """The decimals for a column of numbers, in which all have as many as the largest."""
    return 0 if largest >= 100 else 1 if largest >= 1 else 3


def beside(value: float, largest: float) -> str:
    """A number in such a column."""
    return "<1" if 0 < value <= 0.5 and largest >= 100 else f"{value:,.{places(largest)}f}"


def roughly(value: float) -> str:
    """A number for a sentence: 17.2 million."""
    for word, size in (("billion", 1e9), ("million", 1e6)):
        if value >= size:
            return f"{value / size:,.{2 if value < 10 * size else 1}f}{SPACE}{word}"
    return number(value)


def percent(value: float) -> str:
    """Only nothing is 0.0 %, and only everything 100.0 %."""
    if 1e-9 < value < 0.05:
        return "<0.1%"
    return ">99.9%" if 99.95 <= value < 100 - 1e-9 else f"{value:,.1f}%"


def points(value: float, other: float) -> float:
    """The difference of two percentages as printed, so that a reader's own sum agrees."""
    return round(round(value, 1) - round(other, 1), 1)


def counted(count: int, noun: str) -> str:
    return f"{_NUMBERS[count] if count < 10 else f'{count:,}'} {noun}{'s' * (count != 1)}"


def joined(items: Sequence[str], link: str = "and") -> str:
    return f"{', '.join(items[:-1])} {link} {items[-1]}" if len(items) > 1 else items[0]


def listed(names: Collection[str], *, in_prose: bool = False) -> str:
    """Names for a message, which stays short however many there are."""
    shown = list(islice(names, _MOST_LISTED))
    if more := len(names) - len(shown):
        return f"{', '.join(shown)} and {more:,} more"
    return joined(shown) if in_prose else ", ".join(shown)


def nearest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A question that offers the most like of the choices; empty if none is like enough."""
    import difflib

    close = difflib.get_close_matches(name[:_LONGEST_NAME], list(choices), 1, cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def within_prose(label: str) -> str:
    """A label in the middle of a sentence: `account`, but `QOS`."""
    return label[:1].lower() + label[1:] if label[1:2].islower() else label


def length(span: timedelta) -> str:
    """A length for a sentence: 10 hours."""
    seconds = span.total_seconds()
    for unit, size, least in (("day", 86_400, 3), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= least * size:
            shown = number(round(seconds / size, int(unit != "minute" and seconds < 10 * size)))
            return f"{shown}{SPACE}{unit}{'s' * (shown != '1')}"
    return "under a minute"


def duration(seconds: float) -> str:
    """A length for a table: 45 s, 12 min, 3.5 h or 2.0 d."""
    for limit, size, unit in ((100, 1, "s"), (6000, 60, "min"), (2 * 86_400, 3600, "h")):
        if seconds < limit:
            return f"{seconds / size:.{int(unit == 'h')}f} {unit}"
    return f"{seconds / 86_400:.1f} d"


def exact_length(seconds: float) -> str:
    """A length in its two largest units, as a request would have it: 1 h 30 min."""
    left, parts = round(seconds), list[str]()
    for unit in ("d", "h", "min", "s"):
        whole, left = divmod(left, _SECONDS[unit])
        if whole or parts:
            parts.append(f"{whole:,} {unit}" * bool(whole))
    return " ".join(filter(None, parts[:2])) or "0 s"


def memory(size: float) -> str:
    """Bytes as schedulers count them, with 1,024 MB in a GB."""
    power = next((n for n in (4, 3, 2, 1) if size >= 1024**n), 0)
    return f"{number(size / 1024**power)} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"


def minute(wall: datetime) -> str:
    return f"{wall:%Y-%m-%d %H:%M}"


def day(wall: datetime, month: str = "%B") -> str:
    return f"{wall.day}{SPACE}{wall:{month} %Y}"


def moment(wall: datetime, month: str = "%B") -> str:
    return f"{day(wall, month)}, {wall:%H:%M}"


def name(text: str, longest: int = _LONGEST_NAME) -> str:
    """A name from a log, without the characters that could reorder or hide what is around it."""
    shown = "".join(c if c.isprintable() else "\ufffd" for c in text[:longest])
    return shown + "…" * (len(text) > longest)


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
    return "".join(c if c.isprintable() or c == SPACE else ascii(c)[1:-1] for c in text)
