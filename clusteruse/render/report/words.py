"""Numbers, times and names as a reader would write them."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from clusteruse.words import number as number

SPACE = "\u00a0"  # keeps a number with its unit
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_LONGEST_NAME = 60


def beside(value: float, largest: float) -> str:
    """In a column, where all have as many decimals as the largest."""
    if largest < 100:
        return f"{value:.1f}"
    return "<1" if 0 < value <= 0.5 else f"{value:,.0f}"


def roughly(value: float) -> str:
    """For a sentence: 17.2 million."""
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
    """Between two percentages as they are printed, so that a reader's own sum agrees."""
    return round(round(value, 1) - round(other, 1), 1)


def signed(change: float, text: str) -> str:
    return f"{'+' if change > 0 else '−'}{text}"


def counted(count: int, noun: str) -> str:
    return f"{_NUMBERS[count] if count < 10 else f'{count:,}'} {noun}{'s' * (count != 1)}"


def joined(items: Sequence[str], link: str = "and") -> str:
    return f"{', '.join(items[:-1])} {link} {items[-1]}" if len(items) > 1 else items[0]


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def length(span: timedelta) -> str:
    seconds = span.total_seconds()
    for unit, size, least in (("day", 86_400, 3), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= least * size:
            shown = number(round(seconds / size, int(unit != "minute" and seconds < 10 * size)))
            return f"{shown}{SPACE}{unit}{'s' * (shown != '1')}"
    return "under a minute"


def day(wall: datetime, month: str = "%B") -> str:
    return f"{wall.day}{SPACE}{wall:{month} %Y}"


def moment(wall: datetime, month: str = "%B") -> str:
    return f"{day(wall, month)}, {wall:%H:%M}"


def name(text: str) -> str:
    """From a log, without the characters that could reorder or hide the text around it."""
    shown = "".join(c if c.isprintable() else "\ufffd" for c in text[:_LONGEST_NAME])
    return shown + "…" * (len(text) > _LONGEST_NAME)
