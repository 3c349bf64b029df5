"""Whether a cluster needs attention now: stale logs, offline nodes, idle cores beside a queue."""

from dataclasses import replace
from datetime import datetime, timedelta
from enum import IntEnum
from statistics import median_low
from typing import NamedTuple

import polars as pl

from clusteruse.questions.capacity import split
from clusteruse.settings import Thresholds
from clusteruse.timeline.snapshots import SnapshotTimeline
from clusteruse.words import format_roughly

_FEWEST_SAMPLES = 3  # of which one odd one is never the median


class State(IntEnum):
    OK = 0
    WARNING = 1
    CRITICAL = 2


class Asked(NamedTuple):
    """Thresholds as the user gave them."""

    warning: float | None = None
    critical: float | None = None

    def over(self, warning: float, critical: float) -> tuple[float, float]:
        """Filled in from defaults, which give way so that the two stay in order."""
        critical = max(critical, self.warning or 0) if self.critical is None else self.critical
        return min(warning, critical) if self.warning is None else self.warning, critical


class Check(NamedTuple):
    name: str
    value: float | None
    unit: str
    limits: tuple[float, float]
    words: str | None  # None where it is not worth a mention
    at_least: State = State.OK

    @property
    def state(self) -> State:
        passed = sum(self.value is not None and self.value > limit for limit in self.limits)
        return max(State(passed), self.at_least)


class Status(NamedTuple):
    checks: list[Check]  # the worst first
    cpu_percent: float | None

    @property
    def state(self) -> State:
        return self.checks[0].state


def status(
    series: SnapshotTimeline,
    now: datetime,
    events: Thresholds,
    *,
    stale: Asked,
    offline: Asked,
    idle: Asked,
) -> Status:
    """`stale` is in seconds, and the others in percent."""
    # A line dated in the future must not hide that the logs have stopped.
    present = series.as_logged.filter(pl.col("time") <= now + timedelta(minutes=15))
    ahead = series.newest - now if present.height < series.as_logged.height else None
    series = replace(series, as_logged=present) if present.height else series
    interval = series.interval.total_seconds()
    limits = stale.over(max(900, 3 * interval), max(3600, 6 * interval))
    heard = series.samples.filter(series.answered)
    idle_from = events.idle_with_queue_percent
    checks = [
        _age(now - series.newest, ahead, limits),
        _silence(series, heard, limits),
        _offline(_lately(heard, events.outage_minutes), offline.over(10, events.outage_percent)),
        _idle(
            _lately(heard, events.idle_with_queue_minutes),
            idle.over(idle_from, min(100, 2 * idle_from)),
        ),
    ]
    return Status(sorted(checks, key=lambda check: -check.state), series.samples["cpu_percent"][-1])


def _age(age: timedelta, ahead: timedelta | None, limits: tuple[float, float]) -> Check:
    age = max(age, timedelta(0))
    words = f"newest sample {format_roughly(age)} old"
    check = Check("age", round(age.total_seconds()), "s", limits, words)
    if ahead is None:
        return check
    warning = f"a sample is dated {format_roughly(ahead)} ahead (is the time zone right?)"
    words = f"{words}, {warning}" if check.state else warning
    return check._replace(words=words, at_least=State.WARNING)


def _silence(series: SnapshotTimeline, heard: pl.DataFrame, limits: tuple[float, float]) -> Check:
    """How long the scheduler has not answered, up to the newest sample."""
    silence = series.newest - (heard["time"][-1] if heard.height else series.first)
    words = f"no answer from the scheduler for {format_roughly(silence)}" if silence else None
    if heard.is_empty():
        words = "no answer from the scheduler in any sample"
    least = State.WARNING if heard.is_empty() else State.OK
    return Check("no_answer", round(silence.total_seconds()), "s", limits, words, least)


def _offline(samples: pl.DataFrame, limits: tuple[float, float]) -> Check:
    offline, total = pl.col("nodes_offline"), pl.col("nodes_total")
    # PBS also calls a node offline while it still runs jobs.
    free = (total - pl.col("nodes_running").fill_null(0)).clip(0)
    share, noun = _usual(samples, offline.clip(upper_bound=free), total), "nodes"
    if share is None and "cpu_offline" in samples.columns:
        share, noun = _usual(samples, pl.col("cpu_offline"), pl.col("cpu_total")), "cores"
    words = None if share is None else f"{share:g}% of {noun} offline"
    return Check("offline", share, "%", limits, words)


def _idle(samples: pl.DataFrame, limits: tuple[float, float]) -> Check:
    share = _usual(split(samples), pl.col("idle_with_queue"), pl.col("total"))
    words = None if share is None else f"{share:g}% of cores idle while jobs queue"
    return Check("idle_with_queue", share, "%", limits, words)


def _lately(samples: pl.DataFrame, minutes: float) -> pl.DataFrame:
    recent = samples.filter(pl.col("time") > pl.col("time").max() - timedelta(minutes=minutes))
    return samples.tail(max(recent.height, _FEWEST_SAMPLES))


def _usual(samples: pl.DataFrame, part: pl.Expr, whole: pl.Expr) -> float | None:
    """The median percentage, so that one odd sample neither raises an alarm nor clears one."""
    shares = samples.filter(whole > 0).select(part / whole).to_series().drop_nulls().to_list()
    return round(100 * median_low(shares), 2) if shares else None
