"""One pilot, or all of a session, over time. Times are seconds from the session's first event."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.questions.pilots.report import task_count
from clusteruse.questions.pilots.spans import LEAST, Span
from clusteruse.questions.pilots.usage import Usage, busy_levels, may_have_held, micros
from clusteruse.timeline.levels import Level, levels_of
from logparse.pilots.model import EXECUTED, EXECUTING, FINAL_STATES, NEW, TASK_STATES, Session

# Fifteen states are too many colours. Each phase runs from its state to that of the next.
PHASES = {
    "submitted": NEW,
    "waiting": "AGENT_SCHEDULING_PENDING",
    "executing": EXECUTING,
    "staging": EXECUTED,
}
_ENDS = dict(zip(PHASES, [*PHASES, "final"][1:], strict=True))
_POINTS, _NAVIGATOR_SPAN, _MARGIN = 700, 8, 1.06
_MOST_LANES, _GROUPS = 400, 200


class Lanes(NamedTuple):
    rows: pl.DataFrame  # `first` and `last` place, uid, and `<phase>_from` and `_to`, in ms
    tasks: int
    grouped: bool
    starting: bool  # whether it has only the tasks that start in the window


class Course:
    def __init__(self, session: Session, usages: list[Usage], tasks: pl.DataFrame) -> None:
        self.usages, self.tasks = usages, tasks
        self.task_count = task_count(tasks, described=session.tasks_described)
        self._origin = origin = session.first or 0.0
        self.whole = Span(0, max((session.last or 0) - origin, LEAST))
        self._holding = [usage for usage in usages if may_have_held(usage)]
        holds = [usage.hold for usage in usages if usage.hold]
        held = holds and Span(
            min(h.start for h in holds) - origin, max(h.end for h in holds) - origin
        )
        # Hours in the batch queue would leave the work a sliver.
        self.home = held.widened(_MARGIN, self.whole) if held else self.whole

    @cached_property
    def levels(self) -> dict[str, Level]:
        """`cores_busy`, `cores_held` and `cores_unknown`, and so for `gpus`, where known."""
        found: dict[str, Level] = {}
        if not self._holding:
            return found
        runs = pl.concat(usage.runs for usage in self._holding)
        if all(usage.executing["cores"] is not None for usage in self._holding):
            for name, own in (
                ("busy", runs.filter("timed")),
                ("unknown", runs.filter(timed=False)),
            ):
                if own.height or name == "busy":
                    levels = busy_levels(own, self._origin)
                    found |= {f"{unit}_{name}": level for unit, level in levels.items()}
        for unit in ("cores", "gpus"):
            held = [(*u.hold[:2], u.pilot[unit]) for u in self._holding if u.hold]
            if len(held) == len(self._holding) and None not in (size for *_, size in held):
                since, until, sizes = np.array(held, dtype=float).T
                ends = micros(since, self._origin), micros(until, self._origin)
                found |= levels_of(*ends, {f"{unit}_held": sizes})
        if not any(level.values.any() for key, level in found.items() if key.startswith("gpus")):
            return {key: level for key, level in found.items() if key.startswith("cores")}
        return found

    @cached_property
    def phases(self) -> pl.DataFrame:
        """When each task entered each phase and ended, in the order in which they started."""
        later = [*TASK_STATES, "final"]
        # A state that was skipped, or logged late, lasts no time at all.
        entered = {
            phase: pl.min_horizontal(later[later.index(state) :]) - self._origin
            for phase, state in (PHASES | {"final": "final"}).items()
        }
        ran = pl.col(EXECUTING).is_not_null()
        rows = self.tasks.select("uid", "state", "cores", "gpus", ran=ran, **entered)
        rows = rows.filter(pl.col("submitted").is_not_null())
        return rows.with_columns(pl.col(list(entered)).fill_null(self.whole.end + 1e9)).sort(
            ~pl.col("ran"), "executing", "uid"
        )

    @cached_property
    def counts(self) -> dict[str, Level]:
        """Tasks in each phase, and in each final state."""
        rows, found = self.phases, dict[str, Level]()
        for phase, end in _ENDS.items():
            ones = {phase: np.ones(rows.height, np.int64)}
            found |= levels_of(micros(rows[phase], 0), micros(rows[end], 0), ones)
        ended = {
            state: (rows["state"] == state).cast(pl.Int64).to_numpy() for state in FINAL_STATES
        }
        never = np.full(rows.height, micros(self.whole.end + 2e9, 0))
        found |= levels_of(micros(rows["final"], 0), never, ended)
        return {k: level for k, level in found.items() if k in PHASES or ended[k].any()}

    def axes(self, window: Span) -> dict[str, Any]:
        """What every message for plots/timeline.js has."""
        around = window.widened(_NAVIGATOR_SPAN, self.whole)
        edges = around.edges(_POINTS)
        level = self.levels.get("cores_busy") or self.counts["executing"]
        return {
            "elapsed": True,
            "start": window.start * 1e3,
            "end": window.end * 1e3,
            "around": [around.start * 1e3, around.end * 1e3],
            "overview": {
                "at": pl.Series((edges[:-1] + edges[1:]) / 2e3),
                "value": pl.Series(level.over(edges)[0]),
            },
            "shaded": {"left": [], "right": []},
        }

    def lines(self, window: Span, keys: list[str]) -> dict[str, Any]:
        edges = window.edges(_POINTS)
        drawn = (map(pl.Series, self.levels[key].over(edges)) for key in keys)
        return self.axes(window) | {
            "step": float(edges[1] - edges[0]) / 1e3,
            "sampled": False,
            "time": pl.Series(edges[:-1] / 1e3),
            "samples": pl.Series(np.ones(len(edges) - 1)),
            "lines": [dict(zip(("mean", "low", "high"), each, strict=True)) for each in drawn],
        }

    def areas(self, window: Span) -> tuple[dict[str, Any], dict[str, pl.Series]]:
        """A last row without width or values closes the last step."""
        edges = window.edges(_POINTS)
        times = {"time": edges / 1e3, "ends": np.append(edges[1:], edges[-1]) / 1e3}
        means = {key: np.append(each.over(edges)[0], np.nan) for key, each in self.counts.items()}
        return (
            self.axes(window) | {key: pl.Series(each) for key, each in times.items()},
            {key: pl.Series(each) for key, each in means.items()},
        )

    def lanes(self, window: Span) -> Lanes:
        """The tasks that execute in the window. Too many are drawn in groups, by their medians."""
        start = pl.col("executing")
        rows = self.phases.filter("ran", start <= window.end, pl.col("staging") >= window.start)
        # On a large pilot too many run at once for any zoom to part them, but few start at once.
        starters = rows.filter(start >= window.start)
        starting = rows.height > _MOST_LANES >= starters.height > 0
        rows = (starters if starting else rows).with_row_index("first")
        tasks, times = rows.height, pl.col(*PHASES, "final")
        rows = rows.with_columns(times.clip(upper_bound=self.whole.end), last=pl.col("first") + 1)
        if grouped := tasks > _MOST_LANES:
            rows = (
                rows.group_by(pl.col("first").alias("group") // -(-tasks // _GROUPS))
                .agg(
                    times.median(),
                    pl.col("first").min(),
                    pl.col("last").max(),
                    earliest=start.min(),
                    latest=pl.col("staging").max(),
                )
                .sort("first")
            )
        stretches = {f"{phase}_from": phase for phase in PHASES}
        stretches |= {f"{phase}_to": end for phase, end in _ENDS.items()}
        rows = rows.with_columns(**{name: pl.col(time) * 1e3 for name, time in stretches.items()})
        return Lanes(rows, tasks, grouped, starting)
