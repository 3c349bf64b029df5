"""A session's figures, under the names that `pilots --json` gives them."""

from collections.abc import Collection
from itertools import pairwise
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.questions.pilots.usage import (
    Usage,
    session_notes,
    task_count,
    usage_of,
    utilization,
    verdict,
)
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

# The labels that the page and the command share, by the figure's key in the JSON.
LABELS = {
    "resource": "Resource",
    "tasks": "Tasks",
    "task_rate_per_s": "Task rate",
    "core_utilization_pct": "Core utilization",
    "gpu_utilization_pct": "GPU utilization",
    "executing": "Executing tasks",
    "start_up": "Unused in start-up",
    "between_tasks": "Unused between tasks",
    "tail": "Unused in the tail",
    "unknown": "Tasks with no recorded stop",
}
SECONDS_PLACES = 3


def small_number(value: float) -> str:
    """Write a rate or core-hours, which may be far below 1, to three significant digits."""
    return words.number(value) if value >= 10 else f"{value:.3g}" if value >= 0.001 else "< 0.001"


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


def session_report(session: Session, modes: Collection[str]) -> dict[str, Any]:
    """A session's entry in `pilots --json`, with what each of the command's modes adds."""
    report = statistics(session, usages_of(session))
    if "stat" not in modes:
        report = {key: value for key, value in report.items() if key not in ("t_h", "t_x", "t_xy")}
        report["pilots"] = [{key: pilot[key] for key in _LISTED} for pilot in report["pilots"]]
    if "sort" in modes:
        report["objects"] = {
            "pmgr": session.managers["pmgr"],
            "pilot": session.pilots["uid"].to_list(),
            "tmgr": session.managers["tmgr"],
            "task": session.tasks["uid"].to_list(),
        }
    if "tree" in modes:
        report["tree"] = _key_tree(session.documents)
    if "dump" in modes:
        report["dump"] = session.documents
    return report


def _key_tree(node: Any) -> Any:
    """A document without its values."""
    return {key: _key_tree(each) for key, each in node.items()} if isinstance(node, dict) else None


def task_times(tasks: pl.DataFrame, t_0: float | None) -> dict[str, float | None]:
    start = pl.col(EXECUTING)
    times = tasks.drop_nulls([EXECUTING, "final"]).select(
        t_h=start.min() - pl.lit(t_0, pl.Float64),
        t_x=pl.col("final").max() - start.min(),
        t_xy=start.max() - start.min(),
    )
    return times.row(0, named=True)


def task_rate(tasks: pl.DataFrame) -> float | None:
    """Tasks started per second. Only those behind `t_xy` count, or a crash would raise it."""
    starts = tasks.drop_nulls([EXECUTING, "final"])[EXECUTING].to_numpy()
    return float(len(starts) / (starts.max() - starts.min())) if len(set(starts)) > 1 else None


def _state_seconds(states: tuple[str, ...]) -> list[pl.Expr]:
    """The seconds from entering each state to entering the next one that is recorded.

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
        for each in tasks.select(_state_seconds(TASK_STATES))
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
    """Utilization as radical.analytics has it: only the time inside each task's own script."""
    ran = usage.tasks.filter(~pl.col("nested"), pl.col(EXECUTING).is_not_null())
    spent = (ran["exec_stop"] - ran["exec_start"]) * ran[unit]
    unknown = usage.uncounted or spent.has_nulls() or (spent < 0).any() or not len(spent)
    if not (held := usage.held(unit)) or unknown:
        return None
    total = float(spent.sum())
    return {"provided_s": held, "exec_cmd_s": total, "pct": 100 * total / held}


def task_table(tasks: pl.DataFrame, origin: float) -> pl.DataFrame:
    """When each task entered each state, in seconds from `origin`."""
    times = (pl.col(*TASK_STATES, "final") - origin).round(6)
    return tasks.select(pl.col("uid").alias("task"), "pilot", "state", "cores", "gpus", times)
