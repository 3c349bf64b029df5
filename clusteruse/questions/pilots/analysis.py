"""What the Pilots page shows of a session: its row in the list, its tiles and its core time."""

from typing import Any, NamedTuple

import polars as pl

from clusteruse.memo import Memo
from clusteruse.profiles import SessionIndex
from clusteruse.questions.pilots.report import LABELS, statistics, task_rate, task_times, usages_of
from clusteruse.questions.pilots.timeline import PilotTimeline
from clusteruse.questions.pilots.usage import (
    BOOTSTRAP,
    Usage,
    may_have_held,
    session_notes,
    unused_time,
    utilization,
)
from clusteruse.windows import Clock
from logparse.pilots.model import CANCELED, FAILED, NEW, Session

_SUMMARY = {
    **dict.fromkeys(("session", "resource"), pl.String),
    **dict.fromkeys(("pilots", "tasks"), pl.Int64),
    **dict.fromkeys(("t_0", "span_s", "utilization"), pl.Float64),
    "lower_bound": pl.Boolean,
}


class Analysis:
    """A session with its pilots' usage, which all viewers share."""

    def __init__(self, session: Session) -> None:
        self.session, self.usages = session, usages_of(session)
        self.notes = session_notes(session, self.usages)
        self._timelines = Memo(4)

    def timeline(self, pilot: str | None) -> PilotTimeline:
        """Usage over time, for one pilot or the whole session."""
        own = [usage for usage in self.usages if pilot in (None, usage.pilot["uid"])]
        tasks = self.session.tasks if pilot is None else own[0].tasks
        return self._timelines(pilot, lambda: PilotTimeline(self.session, own, tasks))

    def summary(self) -> dict[str, Any]:
        """The session's row in a list of sessions."""
        figures = statistics(self.session, [])
        resources = self.session.pilots["resource"].drop_nulls().unique(maintain_order=True)
        return {key: figures[key] for key in ("session", "t_0", "span_s", "tasks")} | {
            "resource": ", ".join(resources) or None,
            "pilots": len(self.usages),
            "utilization": utilization(self.usages, "cores"),
            "lower_bound": _lacks_tasks(self.usages),
        }


def analyze(index: SessionIndex, session: str) -> Analysis:
    analysis = index.analysis(session, Analysis)
    if not (summary := index.summary(session)):
        summary.update(analysis.summary())
    return analysis


def summaries(index: SessionIndex, ids: list[str], clock: Clock) -> pl.DataFrame:
    """A row for each session. Those not yet cached are read together, as they may share a file."""
    rows = {session: index.summary(session) for session in ids}
    for session in index.read(each for each, row in rows.items() if not row):
        rows[session.id].update(Analysis(session).summary())
    table = pl.DataFrame(list(rows.values()), _SUMMARY)
    began = clock.walls((table["t_0"] * 1e6).cast(pl.Int64).cast(pl.Datetime("us")))
    return table.with_columns(t_0=began)


class Headline(NamedTuple):
    """The main figures of one pilot or a session. None is unknown."""

    utilization: dict[str, float | None]  # of `cores`, and of `gpus` where any were held
    sizes: dict[str, int | None]  # the same keys
    lower_bound: bool  # whether tasks are missing from the utilization
    core_hours: float | None  # held
    held_seconds: float | None  # known only for a single pilot
    estimated: bool  # whether any pilot's bootstrap events are missing
    ended: dict[str, int]  # the tasks that `failed` or were `canceled`
    first_wait: float | None
    task_rate: float | None


def headline(timeline: PilotTimeline) -> Headline:
    tasks, holding = timeline.tasks, list(filter(may_have_held, timeline.usages))
    units = ["cores", "gpus"] if any(usage.pilot["gpus"] for usage in holding) else ["cores"]
    core_seconds = _total([usage.held("cores") for usage in holding])
    created = [usage.pilot[NEW] for usage in timeline.usages] + [tasks[NEW].min()]
    return Headline(
        utilization={unit: utilization(holding, unit) for unit in units},
        sizes={unit: _total([usage.pilot[unit] for usage in holding]) for unit in units},
        lower_bound=_lacks_tasks(holding),
        core_hours=None if core_seconds is None else core_seconds / 3600,
        held_seconds=holding[0].hold.seconds if len(holding) == 1 and holding[0].hold else None,
        estimated=any(usage.hold and usage.hold.source != BOOTSTRAP for usage in holding),
        ended={state.lower(): int((tasks["state"] == state).sum()) for state in (FAILED, CANCELED)},
        first_wait=task_times(tasks, min(filter(None, created), default=None))["t_h"],
        task_rate=task_rate(tasks),
    )


def _lacks_tasks(usages: list[Usage]) -> bool:
    return any(usage.uncounted or usage.unended for usage in filter(may_have_held, usages))


def _total(values: list[Any]) -> Any:
    return sum(values) if values and None not in values else None


def core_time(usages: list[Usage]) -> pl.DataFrame | None:
    """Where the core time went: each `part`, with its `hours` and its `share` in percent."""
    if (unused := unused_time(usages)) is None:
        return None
    executing = sum(usage.executing["cores"] or 0 for usage in filter(may_have_held, usages))
    parts = {"executing": executing} | unused
    rows = [
        (LABELS[k], seconds / 3600) for k, seconds in parts.items() if seconds or k != "unknown"
    ]
    table = pl.DataFrame(rows, {"part": pl.String, "hours": pl.Float64}, orient="row")
    return table.with_columns(share=100 * pl.col("hours") / pl.col("hours").sum())
