"""How well a pilot's cores were filled, where the rest went, and the notes on those figures."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.timeline.levels import Level, Times, levels_of
from clusteruse.words import count, number, percent
from logparse.pilots.model import (
    ACTIVE,
    DONE,
    EXECUTED,
    EXECUTING,
    FINAL_STATES,
    TASK_STATES,
    Session,
)

BOOTSTRAP, LAST_RECORD = "bootstrap", "last_record"
UNUSED = ("start_up", "between_tasks", "tail")
_MOST_UNCOUNTED = 0.1  # of the tasks that ran; past this a total would mislead
_MOST_MISFIT = 0.01  # of the core time held
_LATER = TASK_STATES[TASK_STATES.index(EXECUTED) :]
_START, _STOP = pl.col(EXECUTING), pl.col(EXECUTED)
_ON_AGENT = TASK_STATES[TASK_STATES.index("AGENT_STAGING_INPUT") : TASK_STATES.index(EXECUTED)]
_UNSEEN = pl.all_horizontal(pl.col(_ON_AGENT).is_null()).all()  # the agent's profiles are lost
TIMED = (_STOP >= _START).fill_null(False)
_MOST_SKEW, _ROOMY = 1.0, 0.75
_WHERE = {
    "start_up": "to start-up, before the first task began",
    "between_tasks": "between tasks, while some had yet to start",
    "tail": "to the tail, after the last task had started",
}
_FALLBACKS = {
    ACTIVE: "has no bootstrap events for its start and stop, so its time in PMGR_ACTIVE stands "
    "for how long it held its cores",
    LAST_RECORD: "has no recorded end, so it counts as holding its cores until its last record",
}


class Hold(NamedTuple):
    """The interval in which a pilot held its cores, and the events that show it."""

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
    """Work out one pilot's usage. The `unbound` tasks name no pilot, so may have run on it."""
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
    """The percent of `unit` time held that tasks used. Unknown if it is for any pilot."""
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
    """Whether a pilot may have held cores: false only if it is known to have stayed queued."""
    ran = usage.uncounted or usage.runs.height
    return bool(usage.hold or ran or _may_have_started(usage.pilot))


def _may_have_started(pilot: dict[str, Any]) -> bool:
    started = pilot[ACTIVE] or pilot["bootstrap_0_start"] or pilot["state"] in (ACTIVE, DONE)
    return bool(started or not pilot["last"])


def task_count(tasks: pl.DataFrame, *, described: bool) -> int | None:
    return tasks.height if tasks.height or described else None


def busy_levels(runs: pl.DataFrame, origin: float) -> dict[str, Level]:
    """Cores and GPUs in use, by microseconds from `origin`."""
    since, until = micros(runs["start"], origin), micros(runs["stop"], origin)
    weights = {unit: runs[unit].cast(pl.Float64).to_numpy() for unit in ("cores", "gpus")}
    return levels_of(since, np.maximum(since, until), weights)


def micros(times: Any, origin: float) -> Times:
    rounded: Times = np.rint((np.asarray(times, dtype=float) - origin) * 1e6).astype(np.int64)
    return rounded


def _has_run(unseen: bool) -> pl.Expr:
    """Which tasks may have run. With the agent's profiles `unseen`, any of them may have."""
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
    """Split idle core-seconds: before the first task started, until the last did, and after."""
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


def session_notes(session: Session, usages: list[Usage]) -> list[str]:
    """What a reader must know before trusting a session's figures."""
    notes = []
    if not session.described:
        notes.append("No JSON describes the pilots and tasks, so their sizes are unknown.")
    elif not session.tasks_described:
        notes.append("No JSON describes the tasks, so their sizes are unknown.")
    if session.first is None:
        notes.append("There are no profiles with events, so no times are known.")
    if unbound := session.tasks["pilot"].null_count():
        notes.append(f"No pilot is recorded for {count(unbound, 'task')}.")
    if unfinished := session.tasks.height - session.tasks["state"].is_in(FINAL_STATES).sum():
        notes.append(f"No final state is recorded for {count(int(unfinished), 'task')}.")
    if session.skew > _MOST_SKEW:
        notes.append(
            f"The hosts' clocks differ by {number(session.skew)} s. Times are not corrected, so "
            "those that span two hosts may be off by as much."
        )
    if session.first is not None:
        notes += [f"{u.pilot['uid']} {note}." for u in usages for note in _pilot_notes(u, session)]
    return notes


def _pilot_notes(usage: Usage, session: Session) -> list[str]:
    pilot, notes = usage.pilot, []
    if usage.hold is None:
        return ["has no record of when it held cores" if may_have_held(usage) else "never started"]
    if usage.hold.source in _FALLBACKS:
        notes.append(_FALLBACKS[usage.hold.source])
    if pilot["cores"] is None and session.described:
        notes.append("has no recorded size")
    elif (pilot["given_cores"] or 0) > (pilot["cores"] or 0):
        notes.append(
            f"asked for {count(pilot['cores'], 'core')} and was given {pilot['given_cores']:,}. "
            "Utilization is of those asked for"
        )
    effect = "unknown" if usage.executing["cores"] is None else "a lower bound"
    if usage.uncounted and session.tasks_described:
        tasks = count(usage.uncounted, "task")
        lack = "with no recorded start, size or pilot"
        notes.append(f"may have run {tasks} {lack}, so its utilization is {effect}")
    if usage.unended:
        tasks = count(usage.unended, "task")
        notes.append(f"ran {tasks} with no recorded stop, so its utilization is {effect}")
    if backward := (usage.tasks[EXECUTED] < usage.tasks[EXECUTING]).sum():
        tasks = count(int(backward), "task")
        notes.append(f"has {tasks} whose stop is before the start, and so counts as not recorded")
    if (utilization([usage], "gpus") or 0) > 100 + 1e-6:
        notes.append("has tasks that used more GPU time than it held: they may have shared GPUs")
    if nested := usage.tasks["nested"].sum():
        notes.append(f"ran {count(int(nested), 'task')} in Raptor workers. Only the workers count")
    if usage.misfit:
        notes.append(
            "has tasks that ran outside its lifetime or on more cores than it held, so its "
            "utilization is doubtful and its unused time is not split"
        )
    return notes


def unused_time(usages: list[Usage]) -> dict[str, float] | None:
    """The pilots' unused core-seconds by cause, or None if they are unknown for any."""
    parts = [usage.unused for usage in usages if may_have_held(usage)]
    known = [part for part in parts if part is not None]
    if not known or len(known) < len(parts):
        return None
    return {name: sum(part[name] for part in known) for name in known[0]}


def verdict(usages: list[Usage]) -> str:
    """One sentence on where the unused core time went."""
    if (unused := unused_time(usages)) is None:
        if not any(map(may_have_held, usages)):
            return "No pilot is known to have held any cores."
        why = "the times disagree" if any(u.misfit for u in usages) else "records are missing"
        return f"Where the unused core time went cannot be told, since {why}."
    if not any(usage.runs.height for usage in usages):
        return "No task ran, so all of the core time went unused."
    held, idle = sum(u.held("cores") or 0 for u in usages), sum(unused[name] for name in UNUSED)
    if idle < 0.0005 * held:
        return "Next to no core time is known to have gone unused."
    most = max(UNUSED, key=unused.__getitem__)
    share = 100 * unused[most] / idle
    part = "Most" if share > 50 else "The largest part"
    sentence = f"{part} of the unused core time ({percent(share)}) went {_WHERE[most]}"
    holding = [usage for usage in usages if usage.hold]
    peak = sum(busy_levels(u.runs, u.pilot["last"])["cores"].values.max() for u in holding)
    filled = peak / sum(usage.pilot["cores"] for usage in holding)
    # Then no phase is to blame: the pilot is larger than its tasks, or their GPUs, can fill.
    if filled < _ROOMY:
        at_most = math.ceil(100 * filled)
        return f"{sentence}, but tasks never used over {at_most}% of the cores at once."
    return f"{sentence}."
