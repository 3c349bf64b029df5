"""Usage over time, for one pilot or a session. Times are seconds from the session's first event."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.questions.pilots.usage import Usage, busy_levels, may_have_held, micros, task_count
from clusteruse.timeline.levels import Level, Times, levels_of
from logparse.pilots.model import (
    EXECUTED,
    EXECUTING,
    FAILED,
    FINAL_STATES,
    NEW,
    TASK_STATES,
    Session,
)

LEAST = 0.01
_STEPS = [n * 10**power for power in range(3, 14) for n in (1, 2, 5)]  # microseconds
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


class Span(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def within(self, whole: "Span") -> "Span":
        """Move the span into `whole`, and cut it only if it is longer."""
        length = min(max(self.length, LEAST), whole.length)
        start = min(max(self.start, whole.start), whole.end - length)
        return Span(start, start + length)

    def widened(self, times: float, whole: "Span") -> "Span":
        more = self.length * (times - 1) / 2
        return Span(self.start - more, self.end + more).within(whole)

    def text(self) -> str:
        """The span as a link has it, no finer than a viewer can aim."""
        places = min(max(2 - math.floor(math.log10(max(self.length, LEAST))), 0), 3)
        return ",".join(f"{round(end, places):z.12g}" for end in self)

    def edges(self, most: int) -> Times:
        """The edges of up to about `most` round buckets that cover the span, in microseconds."""
        step = next((s for s in _STEPS if self.length * 1e6 / s <= most), _STEPS[-1])
        first, last = math.floor(self.start * 1e6 / step), math.ceil(self.end * 1e6 / step)
        return np.arange(first * step, max(last, first + 1) * step + 1, step, dtype=np.int64)


def parse_span(text: str, whole: Span) -> Span | None:
    """Read a link's span. None for anything but two rising numbers that touch `whole`."""
    try:
        start, end = map(float, text.split(","))
    except ValueError:
        return None
    if not (start < end and start < whole.end and end > whole.start):
        return None
    return Span(max(start, whole.start), min(end, whole.end)).within(whole)


class Lanes(NamedTuple):
    rows: pl.DataFrame  # `first` and `last` place, uid, and `<phase>_from` and `_to`, in ms
    tasks: int
    grouped: bool  # if so, `any_from` and `any_to` span each group's execution
    starting: bool  # whether it has only the tasks that start in the window


class PilotTimeline:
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
        """The known levels: `cores_busy`, `cores_held`, `cores_unknown`, and so for `gpus`."""
        levels: dict[str, Level] = {}
        if not self._holding:
            return levels
        runs = pl.concat(usage.runs for usage in self._holding)
        if all(usage.executing["cores"] is not None for usage in self._holding):
            for name, own in (
                ("busy", runs.filter("timed")),
                ("unknown", runs.filter(timed=False)),
            ):
                if own.height or name == "busy":
                    busy = busy_levels(own, self._origin)
                    levels |= {f"{unit}_{name}": level for unit, level in busy.items()}
        for unit in ("cores", "gpus"):
            held = [(*u.hold[:2], u.pilot[unit]) for u in self._holding if u.hold]
            if len(held) == len(self._holding) and None not in (size for *_, size in held):
                since, until, sizes = np.array(held, dtype=float).T
                ends = micros(since, self._origin), micros(until, self._origin)
                levels |= levels_of(*ends, {f"{unit}_held": sizes})
        if not any(level.values.any() for key, level in levels.items() if key.startswith("gpus")):
            return {key: level for key, level in levels.items() if key.startswith("cores")}
        return levels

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
        failed = pl.col("state") == FAILED
        rows = self.tasks.select("uid", "state", "cores", "gpus", ran=ran, failed=failed, **entered)
        rows = rows.filter(pl.col("submitted").is_not_null())
        return rows.with_columns(pl.col(list(entered)).fill_null(self.whole.end + 1e9)).sort(
            ~pl.col("ran"), "executing", "uid"
        )

    @cached_property
    def counts(self) -> dict[str, Level]:
        """The number of tasks in each phase, and `done`, `failed` and `canceled`, over time."""
        rows, counts = self.phases, dict[str, Level]()
        for phase, end in _ENDS.items():
            ones = {phase: np.ones(rows.height, np.int64)}
            counts |= levels_of(micros(rows[phase], 0), micros(rows[end], 0), ones)
        ended = {
            state.lower(): (rows["state"] == state).cast(pl.Int64).to_numpy()
            for state in FINAL_STATES
        }
        never = np.full(rows.height, micros(self.whole.end + 2e9, 0))
        counts |= levels_of(micros(rows["final"], 0), never, ended)
        return {k: level for k, level in counts.items() if k in PHASES or ended[k].any()}

    def axes(self, window: Span) -> dict[str, Any]:
        """The part that every message for plots/timeline.js has."""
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
        """The mean `counts` in each bucket. A last row without width or values closes the last."""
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
                    any_from=start.min() * 1e3,
                    any_to=pl.col("staging").max() * 1e3,
                )
                .sort("first")
            )
        intervals = {f"{phase}_from": phase for phase in PHASES}
        intervals |= {f"{phase}_to": end for phase, end in _ENDS.items()}
        rows = rows.with_columns(**{name: pl.col(time) * 1e3 for name, time in intervals.items()})
        return Lanes(rows, tasks, grouped, starting)
