"""One sample as a line of a snapshot log."""

from datetime import datetime

from clusteruse.collect.counting import Counts

# On every line, in the order of existing archives, whose readers may go by position.
KEYS = (
    *("jobs_running", "jobs_queued", "jobs_held", "jobs_exiting"),
    *("nodes_running", "nodes_offline", "nodes_total", "nodes_running_percent"),
    *("cpu_used", "cpu_total", "cpu_percent", "cpu_offline", "cpu_reserved", "cpu_queued"),
)


def format_line(time: datetime, counts: Counts, *, with_seconds: bool) -> str:
    """A key that `counts` lacks is written with an empty value."""
    stamp = time.strftime("%Y-%m-%d %H:%M:%S" if with_seconds else "%Y-%m-%d %H:%M")
    values = dict.fromkeys(KEYS) | counts
    return ", ".join([stamp, *(f"{key}={_text(key, value)}" for key, value in values.items())])


def _text(key: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}%" if key.endswith("_percent") else str(value)
