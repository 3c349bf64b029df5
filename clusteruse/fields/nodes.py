"""The figures of a node. questions/node_use.py works them out."""

from clusteruse.fields.model import Metric, Unit, by_key

# A node can cause these. It cannot make a job ask for too little time or memory.
FAILED_STATES = ("FAILED", "NODE_FAIL", "BOOT_FAIL")

NODE_METRICS: dict[str, Metric] = by_key(
    Metric(
        "busy_percent",
        "Busy",
        Unit.PERCENT,
        "The share of the time, within the span of the job records, with a job on the node.",
    ),
    Metric(
        "core_hours",
        "Core-hours",
        Unit.HOURS,
        "The core-hours of its jobs. Those of a job on several nodes are split evenly.",
    ),
    Metric("jobs", "Jobs", Unit.JOBS, "The jobs that ended on the node. Each attempt counts."),
    Metric(
        "failed_jobs",
        "Failed jobs",
        Unit.JOBS,
        "Those of its jobs that ended as FAILED, NODE_FAIL or BOOT_FAIL.",
    ),
    Metric(
        "outages",
        "Outages",
        Unit.COUNT,
        "How often the node went down or was drained, unless for maintenance.",
    ),
    Metric("hours_down", "Hours down", Unit.HOURS, "Its hours down or drained, less maintenance."),
)
