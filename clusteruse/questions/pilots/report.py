"""A session's figures, under the names that `pilots --json` gives them."""

from itertools import pairwise
from typing import Any

import polars as pl

from clusteruse.questions.pilots.notes import session_notes, verdict
from clusteruse.questions.pilots.usage import Usage, usage_of, utilization
from logparse.pilots.model import (
    EXECUTED,
    EXECUTING,
    FINAL_STATES,
    NEW,
    PILOT_STATES,
    TASK_STATES,
    Session,
)

_LISTED = ("pilot", "resource", "cores", "gpus", "tasks", "core_utilization_pct")


def usages_of(session: Session) -> list[Usage]:
    own = session.tasks.partition_by("pilot", as_dict=True)
    none, described = session.tasks.clear(), session.tasks_described
    return [
        usage_of(pilot, own.get((pilot["uid"],), none), own.get((None,), none), described=described)
        for pilot in session.pilots.iter_rows(named=True)
    ]


def statistics(session: Session, usages: list[Usage]) -> dict[str, Any]:
    first, last = session.first, session.last
    t_0 = pl.select(pl.concat([session.pilots[NEW], session.tasks[NEW]]).min()).item()
    return {
        "session": session.id,
        "tasks": task_count(session.tasks, described=session.tasks_described),
        "t_0": t_0,
        **task_times(session.tasks, t_0),
        "span_s": None if first is None or last is None else last - first,
        "core_utilization_pct": utilization(usages, "cores"),
        "pilots": [_pilot(usage, t_0, session.tasks_described) for usage in usages],
        "notes": session_notes(session, usages),
        "problems": [problem._asdict() for problem in session.problems],
        "problems_not_listed": session.unlisted,
    }


def listed(figures: dict[str, Any]) -> dict[str, Any]:
    """The few of `statistics` that a list of sessions has."""
    brief = {key: value for key, value in figures.items() if key not in ("t_h", "t_x", "t_xy")}
    return brief | {"pilots": [{key: each[key] for key in _LISTED} for each in figures["pilots"]]}


def objects(session: Session) -> dict[str, list[str]]:
    return {
        "pmgr": session.managers["pmgr"],
        "pilot": session.pilots["uid"].to_list(),
        "tmgr": session.managers["tmgr"],
        "task": session.tasks["uid"].to_list(),
    }


def key_tree(value: Any) -> Any:
    """A document without its values."""
    return {key: key_tree(each) for key, each in value.items()} if isinstance(value, dict) else None


def task_count(tasks: pl.DataFrame, *, described: bool) -> int | None:
    return tasks.height if tasks.height or described else None


def task_times(tasks: pl.DataFrame, t_0: float | None) -> dict[str, float | None]:
    start = pl.col(EXECUTING)
    times = tasks.drop_nulls([EXECUTING, "final"]).select(
        t_h=start.min() - pl.lit(t_0, pl.Float64),
        t_x=pl.col("final").max() - start.min(),
        t_xy=start.max() - start.min(),
    )
    return times.row(0, named=True)


def task_rate(tasks: pl.DataFrame) -> float | None:
    """Of the tasks that `t_xy` is taken from, or a crash would raise it."""
    starts = tasks.drop_nulls([EXECUTING, "final"])[EXECUTING].to_numpy()
    return float(len(starts) / (starts.max() - starts.min())) if len(set(starts)) > 1 else None


def state_seconds(states: tuple[str, ...]) -> list[pl.Expr]:
    """From entering each state to entering the next one that is recorded.

    A stop before its start makes the states on both sides of that stop unknown.
    """
    sound = (pl.col(EXECUTED) >= pl.col(EXECUTING)).fill_null(True)
    return [
        pl.when(sound if state in (EXECUTING, EXECUTED) else True)
        .then(pl.coalesce(*states[n + 1 :], "final") - pl.col(state))
        .alias(state)
        for n, state in enumerate(states)
    ]


def task_durations(tasks: pl.DataFrame) -> dict[str, dict[str, Any]]:
    return {
        each.name: {"n": each.count(), "mean": each.mean(), "std": each.std(ddof=0)}
        for each in tasks.select(state_seconds(TASK_STATES))
        if each.count()
    }


def pilot_durations(pilot: dict[str, Any]) -> dict[str, float]:
    times = [
        (state, pilot[state]) for state in (*PILOT_STATES, "final") if pilot[state] is not None
    ]
    return {state: end - start for (state, start), (_, end) in pairwise(times)}


def _pilot(usage: Usage, t_0: float | None, described: bool) -> dict[str, Any]:
    pilot, tasks, hold = usage.pilot, usage.tasks, usage.hold
    number = task_count(tasks, described=described)
    return {
        "pilot": pilot["uid"],
        **{key: pilot[key] for key in ("resource", "cores", "gpus")},
        "tasks": number,
        "tasks_with_final_state": number and int(tasks["state"].is_in(FINAL_STATES).sum()),
        "sum_task_cores": None if tasks["cores"].has_nulls() else number and tasks["cores"].sum(),
        **task_times(tasks, t_0),
        "task_rate_per_s": task_rate(tasks),
        "pilot_last_state": pilot["state"],
        "agent_runtime_s": hold and hold.seconds,
        "agent_runtime_source": hold and hold.source,
        "executing_core_s": usage.executing["cores"],
        "executing_gpu_s": usage.executing["gpus"],
        "core_utilization_pct": utilization([usage], "cores"),
        "gpu_utilization_pct": utilization([usage], "gpus"),
        "library_utilization_cpu": _as_the_library(usage, "cores"),
        "library_utilization_gpu": _as_the_library(usage, "gpus"),
        "unused_core_s": usage.unused,
        "summary": verdict([usage]),
        "pilot_state_s": pilot_durations(pilot),
        "task_state_s": task_durations(tasks),
    }


def _as_the_library(usage: Usage, unit: str) -> dict[str, float] | None:
    """radical.analytics counts only the time inside each task's own script."""
    ran = usage.tasks.filter(~pl.col("nested"), pl.col(EXECUTING).is_not_null())
    spent = (ran["exec_stop"] - ran["exec_start"]) * ran[unit]
    unknown = usage.uncounted or spent.has_nulls() or (spent < 0).any() or not len(spent)
    if not (held := usage.held(unit)) or unknown:
        return None
    total = float(spent.sum())
    return {"provided_s": held, "exec_cmd_s": total, "pct": 100 * total / held}


def task_table(tasks: pl.DataFrame, origin: float) -> pl.DataFrame:
    """For a download: when each task entered each state, in seconds from `origin`."""
    times = (pl.col(*TASK_STATES, "final") - origin).round(6)
    return tasks.select(pl.col("uid").alias("task"), "pilot", "state", "cores", "gpus", times)
