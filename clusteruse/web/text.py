"""Text from logs, made safe for the many Streamlit elements that render Markdown."""

import re

from clusteruse.analysis.clock import Clock


def plain(text: str) -> str:
    """Shows as it is written: no markup, link, emoji code or formula."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links and emoji codes are found after escapes are undone. A word joiner hides them.
    return re.sub(r"(\\:(?!\s|\d\d\b)|\\@|www(?=\\\.))", "\\1\u2060", escaped, flags=re.IGNORECASE)


def code(text: str) -> str:
    """As inline code, which copies exactly."""
    return "`" + " ".join(text.split()).replace("`", "'") + "`"


def zone_of(clock: Clock) -> str:
    return plain(f"Times in {clock.zone}") if clock.zone else "Times as logged"
