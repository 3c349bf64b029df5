"""One sample as a line of a snapshot log."""

import re
from datetime import datetime

from clusteruse.collect.counting import Counts

# On every line, in the order of existing archives, whose readers may go by position.
KEYS = (
    *("jobs_running", "jobs_queued", "jobs_held", "jobs_exiting"),
    *("nodes_running", "nodes_offline", "nodes_total", "nodes_running_percent"),
    *("cpu_used", "cpu_total", "cpu_percent", "cpu_offline", "cpu_reserved", "cpu_queued"),
)


def format_line(
    time: datetime,
    counts: Counts,
    *,
    with_seconds: bool,
    cluster: str | None = None,
    queue: str | None = None,
) -> str:
    """A key that `counts` lacks is written with an empty value."""
    stamp = format_time(time, with_seconds=with_seconds)
    values = dict.fromkeys(KEYS) | counts
    if queue:
        # A cut last value is told by its digits against the line before, which is another queue's.
        values["cpu_percent"] = values.pop("cpu_percent")
    # Names come first, so that no part of a line can pass for a line of another series.
    names = {"cluster": cluster, "queue": queue and logged_name(queue)}
    pairs = [f"{key}={_quoted(name)}" for key, name in names.items() if name]
    return ", ".join([stamp, *pairs, *(f"{key}={_text(key, v)}" for key, v in values.items())])


def format_time(time: datetime, *, with_seconds: bool) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S" if with_seconds else "%Y-%m-%d %H:%M")


def logged_name(name: str) -> str:
    """What could end a value, or be stripped from it, is written as in a URL: a|b is a%7Cb."""
    return re.sub(
        r"[^\w .:/@+*()-]|^ | $",
        lambda odd: "".join(f"%{byte:02X}" for byte in odd[0].encode(errors="replace")),
        name,
    )


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", name) else f'"{name}"'


def _text(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}%" if key.endswith("_percent") else str(value)
