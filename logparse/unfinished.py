"""Whether a last line that has no newline yet can be trusted."""

import re

# A writer that finds a half-written line ends it with this, so that it never looks whole.
MARK = " <unfinished>"

_PAIR = re.compile(r"(?<![^\s,;|])([^\s,;|=]+) *= *((?:[^\s,;|]|,(?=\d))*)")


def looks_finished(line: str, before: str) -> bool:
    """Whether a last line is as full as `before`, the nearest that is no blank or comment."""
    line = line.rstrip()
    if line.endswith("%") or any(line.endswith(q) and line.count(q) % 2 == 0 for q in "\"'"):
        return True
    pairs, earlier = dict(_PAIR.findall(line.lower())), dict(_PAIR.findall(before.lower()))
    if not pairs or pairs.keys() != earlier.keys():
        return False
    last = next(reversed(pairs))
    if last in ("cluster", "queue"):
        return bool(pairs[last] == earlier[last])
    return _digits(pairs[last]) >= _digits(earlier[last])


def _digits(value: str) -> int:
    return sum(character.isdigit() for character in value)
