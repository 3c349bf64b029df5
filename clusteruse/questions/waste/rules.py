"""Each rule of waste and its advice. The thresholds are in `notice_settings.py`.

A rule reads the runs that ended, beside `node_cores` and `node_memory`, the most that a job of the
same queue had on a node, and `has_cpu_time`, whether that queue recorded any on the same day.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from clusteruse import words
from clusteruse.notice_settings import JobLimits
from clusteruse.words import count, exact_length

Row = Mapping[str, Any]
GB = 2**30
_ROOM, _ROOM_FOR_TIME = 1.25, 1.5  # what a request should have, over what was used


def enough_cores(busy: float) -> int:
    return max(1, math.ceil(_ROOM * busy))


def enough_memory(used: float) -> int:
    return math.ceil(_ROOM * used / GB) * GB


def enough_time(seconds: float) -> int:
    step = 900 if seconds < 7200 else 3600
    return math.ceil(_ROOM_FOR_TIME * seconds / step) * step


@dataclass(frozen=True, eq=False)
class Rule:
    key: str  # its table under [notices]
    label: str
    unit: str
    verb: str  # what became of those hours
    advice: str
    describe: Callable[[Row], str]  # one job: what it did, and what would have been enough


@dataclass(frozen=True, eq=False)
class JobRule(Rule):
    needs: tuple[str, ...]
    whole: pl.Expr  # a run's hours in the rule's unit; null where the rule cannot judge it
    wasted: pl.Expr
    fires: Callable[[JobLimits], pl.Expr]


_CORES, _NODES, _RAN = pl.col("cores"), pl.col("nodes"), pl.col("run_seconds")
_ASKED, _USED, _LIMIT = (
    pl.col(name).cast(pl.Float64) for name in ("memory_requested", "memory_used", "time_limit")
)
_HOURS = _RAN / 3600
# A GPU job's cores and memory come with its GPUs, and mostly wait for them.
_HAS_NO_GPUS = pl.col("gpus").fill_null(0) == 0

_BUSY = pl.col("cpu_seconds") / _RAN
# Ranks that were started behind the scheduler's back leave the first node's CPU time alone.
_MAY_BE_UNCOUNTED = (_NODES > 1) & (_BUSY * _NODES / _CORES).is_between(0.7, 1.05)
_CORE_HOURS = pl.when(
    _HAS_NO_GPUS, _BUSY.is_not_null(), "has_cpu_time", ~_MAY_BE_UNCOUNTED.fill_null(False)
).then(_CORES * _HOURS)
_IDLE_HOURS = (_CORES - _BUSY) * _HOURS
_ONE_CORE = 1.05  # helper threads add a little

# Whoever fills a node's cores keeps nobody from its memory.
_FILLS_NODES = (_CORES / _NODES).ge(0.8 * pl.col("node_cores")) & (_ASKED / _CORES).le(8 * GB)
_NODES_NEEDED = pl.max_horizontal(
    _CORES / pl.col("node_cores"), pl.coalesce(_ROOM * _USED, _ASKED) / pl.col("node_memory")
).ceil()
_FEW_CORES = 4  # on a node. More may be all that one of a queue's older nodes has


def _usually_under(share: pl.Expr, request: str, limits: JobLimits) -> pl.Expr:
    """A request must fit the largest of the jobs that share it, so nine in ten must be under."""
    usual = share.quantile(0.9, "higher").over("user", "cluster", "queue", request)
    return pl.max_horizontal(share, usual) < limits.percent / 100


def with_most(fired: pl.DataFrame) -> pl.DataFrame:
    """Add what the largest of these jobs with the same request used, which advice must fit."""
    return fired.with_columns(
        most_memory=_USED.max().over("user", "memory_requested"),
        most_seconds=_RAN.max().over("user", "time_limit"),
    )


def _busy(row: Row) -> float:
    return float(row["cpu_seconds"] / row["run_seconds"])


def _held(row: Row) -> str:
    return f"{count(row['cores'], 'core')} for {exact_length(row['run_seconds'])}"


def _of_underuse(row: Row) -> str:
    enough = min(enough_cores(_busy(row)), row["cores"] - 1)
    busy = words.number(_busy(row))
    return f"held {_held(row)}, and kept {busy} of them busy; try {count(enough, 'core')}"


def _of_memory(row: Row) -> str:
    asked, used = (words.memory(row[key]) for key in ("memory_requested", "memory_used"))
    enough = words.memory(enough_memory(row["most_memory"]))
    return f"asked for {asked}, and used {used} at its peak; try {enough} in all"


def _of_time(row: Row) -> str:
    asked, ran = exact_length(row["time_limit"]), exact_length(row["run_seconds"])
    enough = exact_length(enough_time(row["most_seconds"]))
    return f"asked for {asked}, and ran for {ran}; try {enough}"


def _of_spread(row: Row) -> str:
    needed = count(row["nodes"] - round(row["wasted"] * 3600 / row["run_seconds"]), "node")
    return f"spread {count(row['cores'], 'core')} over {row['nodes']:,} nodes; try {needed}"


def _of_gpu(row: Row) -> str:
    where = f" on {words.name(row['server'])}" if row["server"] else ""
    which = f"GPU {words.name(row['device'])}" if row["device"] else "a GPU"
    return f"held {which}{where} with next to no load for {exact_length(row['idle_seconds'])}"


# A run's idle cores count for the first of these three that fires.
CORE_RULES = (
    JobRule(
        *("unused_cores", "Unused cores", "core-hours", "went unused"),
        "These jobs did next to no computing. Check that the program starts, and is not waiting "
        "for input or a licence, and end an interactive session when you are done with it.",
        lambda row: f"held {_held(row)}, and computed for {exact_length(row['cpu_seconds'])}",
        *(("cpu_seconds", "cores"), _CORE_HOURS, _IDLE_HOURS),
        lambda limits: _BUSY.lt(limits.percent / 100),
    ),
    JobRule(
        *("serial_job", "Serial job on many cores", "core-hours", "went unused"),
        "These jobs seem to run on one core, however many they have. Ask for one core, or switch "
        "on the program's threads or MPI. Many such runs can go side by side as a job array.",
        lambda row: f"held {_held(row)}, and kept one of them busy; try 1 core",
        *(("cpu_seconds", "cores"), _CORE_HOURS, _IDLE_HOURS),
        lambda limits: (_CORES >= 4) & _BUSY.is_between(limits.percent / 100, _ONE_CORE),
    ),
    JobRule(
        *("underused_cores", "Underused cores", "core-hours", "went unused"),
        "Most of these jobs' cores had nothing to do. Try a run with fewer cores and compare the "
        "times: it may take hardly longer, and a smaller job usually starts sooner.",
        _of_underuse,
        *(("cpu_seconds", "cores"), _CORE_HOURS, _IDLE_HOURS),
        lambda limits: (_CORES > 1) & (_BUSY / _CORES).lt(limits.percent / 100),
    ),
)
JOB_RULES = (
    *CORE_RULES,
    JobRule(
        *("excess_memory", "Too much memory", "GB-hours", "went unused"),
        "Memory that a job asks for is kept from other jobs, even if it is never used. Ask for "
        "about a quarter more than the largest of your runs needs.",
        _of_memory,
        ("memory_requested", "memory_used"),
        pl.when(_HAS_NO_GPUS, _USED > 0).then(_ASKED / GB * _HOURS),
        (_ASKED - _USED) / GB * _HOURS,
        lambda limits: (
            _usually_under(_USED / _ASKED, "memory_requested", limits)
            & _ASKED.gt(_ROOM * _USED + 4 * GB)
            & ~_FILLS_NODES.fill_null(False)
        ),
    ),
    JobRule(
        *("excess_time", "Too much time", "core-hours", "were asked for and not needed"),
        "The scheduler plans with the time limit, so a job with a shorter one usually starts "
        "sooner. Ask for about half as much again as the longest of your runs needs.",
        _of_time,
        ("time_limit", "cores"),
        _CORES * _LIMIT / 3600,
        _CORES * (_LIMIT - _RAN) / 3600,
        lambda limits: (
            _usually_under(_RAN / _LIMIT, "time_limit", limits)
            & _LIMIT.gt(_ROOM_FOR_TIME * _RAN + 3 * 3600)
        ),
    ),
    JobRule(
        *("thin_spread", "Spread thinly over nodes", "node-hours", "were more than needed"),
        "A few cores on each of many nodes keep those nodes from jobs that need a whole one, and "
        "talk over the network. Ask for fewer nodes, with more tasks on each.",
        _of_spread,
        ("nodes", "cores"),
        # With neither on record, its cores may be tasks, each of which had a node to itself.
        pl.when(_HAS_NO_GPUS, _CORES > 0, (_BUSY > 0) | (_ASKED > 0)).then(_NODES * _HOURS),
        (_NODES - _NODES_NEEDED) * _HOURS,
        lambda limits: (
            (_CORES / _NODES).le(_FEW_CORES)
            & (_CORES / _NODES).le(pl.col("node_cores") * limits.percent / 100)
            & _NODES_NEEDED.le(_NODES / 2)
            & _BUSY.le(_ONE_CORE * _CORES).fill_null(True)
        ),
    ),
)
IDLE_GPUS = Rule(
    *("idle_gpus", "GPUs held but idle", "GPU-hours", "went unused"),
    "Check that the program really runs on the GPU, and end notebooks and other sessions when you "
    "are done with them. Work that needs no GPU can run in a job without one.",
    _of_gpu,
)
RULES: dict[str, Rule] = {rule.key: rule for rule in (*JOB_RULES, IDLE_GPUS)}
