"""How well a pilot's cores were filled, and when they were not."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.timeline.levels import Level, Times, levels_of
from logparse.pilots.model import ACTIVE, DONE, EXECUTED, EXECUTING, TASK_STATES

BOOTSTRAP, LAST_RECORD = "bootstrap", "last_record"
UNUSED = ("start_up", "between_tasks", "tail")
_MOST_UNCOUNTED = 0.1  # of the tasks that ran; past this a total would mislead
_MOST_MISFIT = 0.01  # of the core time held
_LATER = TASK_STATES[TASK_STATES.index(EXECUTED) :]
_START, _STOP = pl.col(EXECUTING), pl.col(EXECUTED)
_ON_AGENT = TASK_STATES[TASK_STATES.index("AGENT_STAGING_INPUT") : TASK_STATES.index(EXECUTED)]
_UNSEEN = pl.all_horizontal(pl.col(_ON_AGENT).is_null()).all()  # the agent's profiles are lost
TIMED = (_STOP >= _START).fill_null(False)


class Hold(NamedTuple):
    """While the pilot had its cores."""

    start: float
    end: float
    source: str

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True, eq=False)
class Usage:
    pilot: dict[str, Any]  # its row
    tasks: pl.DataFrame
    hold: Hold | None
    runs: pl.DataFrame  # start, stop, cores, gpus and whether `timed`, of tasks that held cores
    executing: dict[str, float | None]  # core-seconds and GPU-seconds
    uncounted: int  # tasks that ran, but whose start, size or pilot is unknown
    unended: int  # tasks that started, and whose execution has no recorded end
    unused: dict[str, float] | None  # core-seconds of each of UNUSED, and of `unknown`
    misfit: bool  # whether the tasks do not fit in the hold, which is then why `unused` is None

    def held(self, unit: str) -> float | None:
        size = self.pilot[unit]
        return None if size is None or self.hold is None else float(size * self.hold.seconds)


def usage_of(
    pilot: dict[str, Any], tasks: pl.DataFrame, unbound: pl.DataFrame, *, described: bool
) -> Usage:
    """No pilot is recorded for the `unbound` tasks, so they may have run on this one."""
    hold = _hold(pilot)
    unseen = bool(tasks.select(_UNSEEN).item()) and _may_have_started(pilot)
    strays = unbound.filter(_has_run(unseen)).height
    # Raptor's function tasks use the cores of a worker, which is a task itself.
    ran = tasks.filter(~pl.col("nested"), _has_run(unseen))
    counted = ran.filter(_START.is_not_null(), pl.col("cores").is_not_null())
    latest = pl.lit(hold.end if hold else None, pl.Float64)
    guess = pl.min_horizontal(pl.coalesce(*_LATER, "final"), latest)
    runs = counted.select(
        "cores",
        "gpus",
        start=_START,
        stop=pl.when(TIMED).then(_STOP).otherwise(pl.max_horizontal(guess, _START)),
        timed=TIMED,
    )
    uncounted, unended = ran.height - runs.height + strays, int((~runs["timed"]).sum())
    known = uncounted <= _MOST_UNCOUNTED * ran.height and (unended < ran.height or not ran.height)
    # With no word of any task, none may have run or their records may be lost.
    known &= bool(tasks.height) or described
    seconds = (pl.col("stop") - pl.col("start")) * pl.col("timed")
    executing = {
        unit: float(runs.select((seconds * pl.col(unit)).sum()).item()) if known else None
        for unit in ("cores", "gpus")
    }
    unused, misfit = None, False
    if hold and pilot["cores"] and known and not uncounted:
        unused = _unused(hold, pilot["cores"], runs)
        misfit = unused is None
    return Usage(pilot, tasks, hold, runs, executing, uncounted, unended, unused, misfit)


def utilization(usages: list[Usage], unit: str) -> float | None:
    """Of the pilots that ever held anything. Unknown if it is for any of them."""
    held = executing = 0.0
    for usage in filter(may_have_held, usages):
        own, used = usage.held(unit), usage.executing[unit]
        if own == 0:
            continue
        if own is None or used is None:
            return None
        held, executing = held + own, executing + used
    return 100 * executing / held if held else None


def may_have_held(usage: Usage) -> bool:
    """False only for a pilot that is known to have stayed in the batch queue."""
    ran = usage.uncounted or usage.runs.height
    return bool(usage.hold or ran or _may_have_started(usage.pilot))


def _may_have_started(pilot: dict[str, Any]) -> bool:
    started = pilot[ACTIVE] or pilot["bootstrap_0_start"] or pilot["state"] in (ACTIVE, DONE)
    return bool(started or not pilot["last"])


def busy_levels(runs: pl.DataFrame, origin: float) -> dict[str, Level]:
    """Cores and GPUs in use, by microseconds from `origin`."""
    since, until = micros(runs["start"], origin), micros(runs["stop"], origin)
    weights = {unit: runs[unit].cast(pl.Float64).to_numpy() for unit in ("cores", "gpus")}
    return levels_of(since, np.maximum(since, until), weights)


def micros(times: Any, origin: float) -> Times:
    rounded: Times = np.rint((np.asarray(times, dtype=float) - origin) * 1e6).astype(np.int64)
    return rounded


def _has_run(unseen: bool) -> pl.Expr:
    """Without the agent's profiles, a task that failed or never ended may have run for hours."""
    shown = pl.any_horizontal(pl.col(EXECUTING, *_LATER, "exec_start").is_not_null())
    return shown | pl.lit(unseen) | pl.col("state").is_in([EXECUTING, *_LATER, DONE])


def _hold(pilot: dict[str, Any]) -> Hold | None:
    begun, active = pilot["bootstrap_0_start"], pilot[ACTIVE]
    for start, end, source in (
        (begun, pilot["bootstrap_0_stop"], BOOTSTRAP),
        (active, pilot["final"], ACTIVE),
        (active if begun is None else begun, pilot["last"], LAST_RECORD),
    ):
        if start is not None and end is not None and end > start:
            return Hold(start, end, source)
    return None


def _unused(hold: Hold, cores: int, runs: pl.DataFrame) -> dict[str, float] | None:
    """Idle cores before the first task started, until the last one did, and after that."""
    starts = runs["start"].to_numpy() if runs.height else np.array([hold.end])
    inner = np.clip([starts.min(), starts.max()], hold.start, hold.end)
    edges = micros([hold.start, *inner, hold.end], hold.start)
    whole = pl.DataFrame({"start": hold.start, "stop": hold.end, "cores": cores, "gpus": 0.0})
    taken = runs.select("start", "stop", -pl.col("cores"), "gpus")
    idle = busy_levels(pl.concat([whole, taken], how="vertical_relaxed"), hold.start)["cores"]
    idle = Level(idle.times, np.maximum(idle.values, 0))
    parts = [
        float(idle.over(edges[n : n + 2])[0][0] * length / 1e6) if length else 0.0
        for n, length in enumerate(np.diff(edges))
    ]
    spent = (pl.col("stop") - pl.col("start")) * pl.col("cores")
    total, unknown = runs.select(total=spent.sum(), own=(spent * ~pl.col("timed")).sum()).row(0)
    held = cores * hold.seconds
    # Times in whole seconds, and a task that starts as another is wound up, overlap a little.
    if abs(sum(parts) + total - held) > _MOST_MISFIT * held or total > held * (1 + 1e-9):
        return None
    scale = max(held - total, 0) / sum(parts) if sum(parts) else 0
    return {name: part * scale for name, part in zip(UNUSED, parts, strict=True)} | {
        "unknown": unknown
    }
