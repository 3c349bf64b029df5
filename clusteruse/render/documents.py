"""The JSON of `summary`, `capacity`, `jobs` and `query`. docs/reference.md describes each key."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.fields import CAPACITY_METRICS, DIMENSIONS, GROUPINGS, METRICS, OVER, PARTS
from clusteruse.query import Answer
from clusteruse.questions import jobs, usage
from clusteruse.questions.explore import Selection, dimensions_in
from clusteruse.render.files import with_text_times
from clusteruse.timeline import ACCOUNTING, MIXED, SNAPSHOTS, Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.windows import Clock

SUMMARY = ("utilization_percent", "core_hours", "coverage_percent")


def summary_document(dataset: Dataset, timeline: Timeline, answer: Answer) -> dict[str, Any]:
    total, window = answer.total, answer.window
    tables = {ACCOUNTING: dataset.jobs, SNAPSHOTS: dataset.snapshots}
    used = tables if total["source"] == MIXED else [total["source"]]
    counts = [table.counts for source in used if (table := tables[source])]
    document = {
        **timeline.name._asdict(),
        "source": total["source"],
        **window_keys(answer),
        **{key: total[key] for key in ("first", "last", "samples")},
        "samples_above_100_percent": total["above_100"],
        **{key: total[key] for key in SUMMARY},
        **usage.statistics(timeline, window),
        "sources": timeline.sources(window).rename({"start": "from", "end": "to"}).to_dicts(),
        "rows": {key: sum(each[key] for each in counts) for key in counts[0]},
        "skipped_files": len(dataset.skipped),
    }
    return on_wall_clock(document, answer.clock)


def capacity_document(
    dataset: Dataset, timeline: Timeline, answer: Answer, events: list[dict[str, Any]]
) -> dict[str, Any]:
    document = {
        **timeline.name._asdict(),
        **window_keys(answer),
        "core_hours": {part: answer.total[part] for part in (*PARTS, OVER.key)},
        **{key: answer.total[key] for key in (*CAPACITY_METRICS, "estimated", "not_recorded")},
        "events": events,
        "rows": dataset.snapshots.counts,
    }
    return on_wall_clock(document, answer.clock)


def jobs_document(runs: Runs, answer: Answer) -> dict[str, Any]:
    document = {
        **window_keys(answer),
        **answer.total,
        "unfinished": jobs.unfinished(runs),
        "runaways": sorted(jobs.runaways(runs)),
        "rows": runs.jobs.counts,
        "kept_as": runs.jobs.kept_as,
    }
    if answer.dimensions:
        document["groups"] = answer.named.to_dicts()
    return on_wall_clock(document, answer.clock, "seconds")


def query_json(datasets: Sequence[Dataset], answer: Answer) -> str:
    counts = [dataset.jobs.counts for dataset in datasets if dataset.jobs]
    document = {
        **window_keys(answer),
        "total": answer.total,
        "rests_on": answer.rests_on,
        "notes": list(answer.notes),
        "rows": {key: sum(each[key] for each in counts) for key in counts[0]},
    }
    return _with_data(on_wall_clock(document, answer.clock), answer.frame)


def job_page_json(selection: Selection, table: pl.DataFrame, **paging: Any) -> str:
    document = {**window_keys(selection), **paging, "notes": selection.notes}
    return _with_data(on_wall_clock(document, selection.clock), with_text_times(table))


def fields_document(datasets: Sequence[Dataset] = ()) -> dict[str, Any]:
    own = [each for key, each in dimensions_in(datasets).items() if key not in DIMENSIONS]
    described = ("key", "label", "help")
    return {
        "metrics": [
            {name: getattr(each, name) for name in (*described, "unit", "adds_up")}
            for each in METRICS.values()
        ],
        "dimensions": [
            {name: getattr(each, name) for name in described}
            for each in (*GROUPINGS.values(), *own)
        ],
    }


def _with_data(document: dict[str, Any], table: pl.DataFrame) -> str:
    """Add a line for each row. Polars writes them, since there may be a million."""
    rows = table.write_ndjson().rstrip("\n").replace("\n", ",\n  ")
    return f'{json.dumps(document, indent=1)[:-2]},\n "data": [\n  {rows}\n ]\n}}\n'


def window_keys(answer: Answer | Selection) -> dict[str, Any]:
    window = answer.window
    span = {"period": window.period, "from": window.start, "to": window.end}
    return {"timezone": answer.clock.zone, **span}


def on_wall_clock(
    document: dict[str, Any], clock: Clock, precision: str = "auto"
) -> dict[str, Any]:
    def written(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: written(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(written, value))
        is_time = isinstance(value, datetime)
        return clock.wall(value).isoformat(timespec=precision) if is_time else value

    return {key: written(value) for key, value in document.items()}
