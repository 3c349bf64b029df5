"""What `jobs --json` prints. docs/reference.md describes each key."""

from datetime import datetime
from typing import Any

from clusteruse.questions.jobs.runs import Runs
from clusteruse.questions.jobs.usage import at_newest, groups, totals
from clusteruse.windows import Window


def job_report(runs: Runs, window: Window, by: str | None) -> dict[str, Any]:
    def on_wall_clock(figures: dict[str, Any]) -> dict[str, Any]:
        return figures | {
            key: runs.clock.wall(value).isoformat(timespec="seconds")
            for key, value in figures.items()
            if isinstance(value, datetime)
        }

    report = {
        "timezone": runs.clock.zone,
        "period": window.period,
        "from": window.start,
        "to": window.end,
        **totals(runs, window).row(0, named=True),
        "unfinished": at_newest(runs),
        "runaways": runs.rows.filter("runaway", "closes")
        .select("id")
        .collect()["id"]
        .sort()
        .to_list(),
        "rows": runs.jobs.counts,
        "kept_as": runs.jobs.kept_as,
    }
    if by:
        report["groups"] = [on_wall_clock(row) for row in groups(runs, window, by).to_dicts()]
    return on_wall_clock(report)
