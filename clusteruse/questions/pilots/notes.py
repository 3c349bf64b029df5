"""What a reader must know before trusting a session's figures, and what they come to."""

import math

from clusteruse.questions.pilots.usage import (
    LAST_RECORD,
    UNUSED,
    Usage,
    busy_levels,
    may_have_held,
    utilization,
)
from clusteruse.words import count
from logparse.pilots.model import ACTIVE, EXECUTED, EXECUTING, FINAL_STATES, Session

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


def session_notes(session: Session, usages: list[Usage]) -> list[str]:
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
            f"The hosts' clocks differ by {session.skew:,.1f} s. Times are not corrected, so "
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
    said = f"{part} of the unused core time ({share:.0f}%) went {_WHERE[most]}"
    holding = [usage for usage in usages if usage.hold]
    peak = sum(busy_levels(u.runs, u.pilot["last"])["cores"].values.max() for u in holding)
    filled = peak / sum(usage.pilot["cores"] for usage in holding)
    # Then no phase is to blame: the pilot is larger than its tasks, or their GPUs, can fill.
    if filled < _ROOMY:
        return f"{said}, but tasks never used over {math.ceil(100 * filled)}% of the cores at once."
    return f"{said}."
