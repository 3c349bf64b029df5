"""The keys that have a meaning, with their labels and types."""

from typing import NamedTuple

import polars as pl

COUNT_TYPE = pl.Int32  # cast before adding up: Polars sums in the column's own type
COUNT_MAX = 2**31 - 1

SERIES_KEYS = ("cluster", "queue")
# A logged key of one of these names gets a trailing underscore.
RESERVED = ("time", "file", "line", "samples")
KEY_PATTERN = r"\w[\w.:/-]{0,63}"

# While reading, text under a key with no declared meaning is NaN. Only when every file is read
# is it known whether that key is text throughout, or a number with some bad values.
TEXT = float("nan")


class Metric(NamedTuple):
    label: str
    # A percentage names the two counts that it is derived from where it is not logged.
    ratio: tuple[str, str] | None = None
    optional: bool = False


METRICS = {
    "jobs_running": Metric("Jobs running"),
    "jobs_queued": Metric("Jobs queued"),
    "jobs_held": Metric("Jobs held"),
    "jobs_exiting": Metric("Jobs exiting"),
    "nodes_running": Metric("Nodes running"),
    "nodes_offline": Metric("Nodes offline"),
    "nodes_total": Metric("Nodes in total"),
    "nodes_running_percent": Metric("Nodes %", ("nodes_running", "nodes_total")),
    "cpu_used": Metric("Cores used"),
    "cpu_total": Metric("Cores in total"),
    "cpu_percent": Metric("CPU %", ("cpu_used", "cpu_total")),
    "cpu_offline": Metric("Cores offline", optional=True),
    "cpu_reserved": Metric("Cores reserved", optional=True),
    "cpu_other": Metric("Cores used by other queues", optional=True),
    "cpu_queued": Metric("Cores queued", optional=True),
    "gpu_used": Metric("GPUs used", optional=True),
    "gpu_total": Metric("GPUs in total", optional=True),
    "gpu_percent": Metric("GPU %", ("gpu_used", "gpu_total"), optional=True),
}
COUNTS = [key for key, metric in METRICS.items() if not metric.ratio]
PERCENTS = [key for key, metric in METRICS.items() if metric.ratio]


def value_columns(frame: pl.DataFrame) -> list[str]:
    """Declared keys in their order, then the others by name."""
    rest = set(frame.columns) - {*RESERVED, *SERIES_KEYS}
    others = sorted(key for key in rest if key not in METRICS and key == key.lower())
    return [key for key in METRICS if key in rest] + others


def label(key: str) -> str:
    return METRICS[key].label if key in METRICS else key
