"""Lines of causes, written out here so that a change to the stored format fails a test."""

import json

import polars as pl

from clusteruse.questions import nodes


def line(why, clock, **more):
    """`clock` is HH:MM on 2025-06-06, two hours ahead of UTC. So is a `since`."""
    if "since" in more:
        more["since"] = f"2025-06-06T{more['since']}:00+02:00"
    return json.dumps({"why": why, "time": f"2025-06-06T{clock}:00+02:00", **more})


def down(clock, node, reason="fan", **more):
    return line("node-down", clock, node=node, reason=reason, **more)


def up(clock, node, **more):
    return line("node-up", clock, node=node, **more)


def listed(clock, number=0, **more):
    return line("nodes-listed", clock, down=number, **more)


def waiting(clock, jobs, **more):
    return line("jobs-waiting", clock, jobs=jobs, **more)


def most_failing(dataset, series, window):
    """The rows of `nodes.downtime` that have an outage, the worst first."""
    timeline = dataset.timeline(series.name)
    if (listed := nodes.outages(dataset, timeline, window)) is None:
        return None
    rows = nodes.downtime(dataset, timeline, window, listed).filter(pl.col("outages") > 0)
    return rows.sort("outages", "hours_down", descending=True)
