"""A session as its reader gives it. Times are Unix seconds, on the clock of whoever wrote them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

NEW, ACTIVE = "NEW", "PMGR_ACTIVE"
EXECUTING, EXECUTED = "AGENT_EXECUTING", "AGENT_STAGING_OUTPUT_PENDING"
DONE, FAILED, CANCELED = FINAL_STATES = ("DONE", "FAILED", "CANCELED")
PILOT_STATES = (NEW, "PMGR_LAUNCHING_PENDING", "PMGR_LAUNCHING", "PMGR_ACTIVE_PENDING", ACTIVE)
_STEPS = (
    "TMGR_SCHEDULING",
    "TMGR_STAGING_INPUT",
    "AGENT_STAGING_INPUT",
    "AGENT_SCHEDULING",
    EXECUTING,
    "AGENT_STAGING_OUTPUT",
    "TMGR_STAGING_OUTPUT",
)
TASK_STATES = (NEW, *(state for step in _STEPS for state in (f"{step}_PENDING", step)))
PILOT_EVENTS = ("bootstrap_0_start", "bootstrap_0_stop")
TASK_EVENTS = ("exec_start", "exec_stop")
KINDS = ("session", "pmgr", "pilot", "tmgr", "task")  # of documents


class Problem(NamedTuple):
    file: str
    line: int | None  # None where the fault is the whole file's
    reason: str


@dataclass(frozen=True, eq=False)
class Session:
    """One session of RADICAL-Pilot.

    `pilots` and `tasks` have a row for each `uid`, with what its document says of it.

    A column for each state and event holds its earliest time, and `final` that of the final
    `state`. For those that never ended, `state` is the last one known.
    """

    id: str
    pilots: pl.DataFrame  # resource, cores, gpus, given_cores, and `last`: its latest record
    tasks: pl.DataFrame  # pilot, cores, gpus, and `nested`: whether it ran inside another task
    managers: dict[str, list[str]]  # the ids of each of pmgr and tmgr
    first: float | None  # of all profile lines
    last: float | None
    skew: float  # between the clocks of its hosts
    described: bool  # whether any of its JSON could be read
    problems: list[Problem]
    unlisted: int  # problems past the limit
    documents: dict[str, dict[str, Any]]  # by kind and id; empty unless asked for

    @property
    def tasks_described(self) -> bool:
        """Whether the tasks' JSON was read. Newer releases keep it apart, and it may be lost."""
        return bool(self.managers["tmgr"] or self.tasks["cores"].count())
