"""What `capacity --json` prints. docs/reference.md describes each key."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from clusteruse.dataset import Dataset
from clusteruse.questions.capacity.events import events
from clusteruse.questions.capacity.totals import Capacity
from clusteruse.questions.causes import nodes_down_during
from clusteruse.questions.series import Series
from clusteruse.windows import Window

_LATENESS = timedelta(minutes=2)


def capacity_report(
    dataset: Dataset, series: Series, window: Window, found: Capacity
) -> dict[str, Any]:
    def wall(instant: datetime) -> str:
        return series.clock.wall(instant).isoformat()

    listed = [
        event
        | {"start": wall(event["start"]), "end": wall(event["end"])}
        | {"nodes": nodes_of(dataset, series, event)}
        for event in events(series, window, dataset.settings).to_dicts()
    ]
    return {
        "cluster": series.name.cluster,
        "queue": series.name.queue,
        "timezone": series.clock.zone,
        "period": window.period,
        "from": wall(window.start),
        "to": wall(window.end),
        **asdict(found),
        "events": listed,
        "rows": dataset.snapshots.counts,
    }


def nodes_of(dataset: Dataset, series: Series, event: dict[str, Any]) -> list[str] | None:
    """Those that were down in an outage, where that is recorded."""
    if event["kind"] != "outage" or dataset.causes is None:
        return None
    # A node that came back as it began is recorded some seconds after the sample's time.
    start = event["start"] + min(_LATENESS, (event["end"] - event["start"]) / 2)
    down = nodes_down_during(dataset, series, Window(start, event["end"]))
    return down["node"].cast(str).unique().sort().to_list() or None
