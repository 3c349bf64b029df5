"""The event table that every kind of profile is read into, and what a profile says of its job."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from statistics import median_high
from typing import Any, Literal, NamedTuple, Protocol, get_args

import polars as pl

from logparse import plausible

Kind = Literal["compute", "communication", "memory", "host"]
KINDS: tuple[Kind, ...] = get_args(Kind)

EVENTS: dict[str, pl.DataType] = {
    "kind": pl.String(),
    "name": pl.String(),
    "op_type": pl.String(),
    "task_type": pl.String(),
    "shapes": pl.String(),
    "group": pl.String(),
    "group_size": pl.Int64(),
    "start_ns": pl.Int64(),
    "duration_ns": pl.Int64(),
    "step": pl.Int64(),
}
STEPS = {"step": pl.Int64, "start_ns": pl.Int64, "end_ns": pl.Int64}
STEP_TRACE_TIMES = (
    "computing",
    "communication_not_overlapped",
    "overlapped",
    "communication",
    "free",
    "stage",
    "bubble",
    "communication_not_overlapped_and_exclude_receive",
    "preparing",
)

# Far above real use. docs/reference/ranks.md states them.
MOST_RANKS = 1_000_000
MOST_EVENTS = 30_000_000  # of one kind in one rank
LONGEST_NS = 30 * 86_400 * 10**9  # tighter than for a job, since a profile covers minutes


class Unreadable(Exception):
    """One rank cannot be read. The reason names no file, since a name may be somebody's."""


class Sizes(NamedTuple):
    tp: int
    pp: int
    dp: int


class Facts(NamedTuple):
    sizes: Sizes | None = None
    world_size: int | None = None


class Profile(Protocol):
    """One open rank. Any method may raise Unreadable."""

    notes: list[str]
    times: "TimeCheck"

    def facts(self) -> Facts: ...

    def steps(self) -> pl.DataFrame: ...

    def events(self, kind: Kind) -> pl.DataFrame: ...

    def knows_communication(self) -> bool:
        """Whether the time on the device can be told for all the collectives that there were."""

    def step_trace(self) -> pl.DataFrame | None:
        """The profiler's own breakdown in microseconds, where it wrote one."""

    def close(self) -> None: ...


def whole(value: object, least: int = 0) -> int | None:
    """A rank or a size, which profilers write as a number or as text."""
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 10:
        value = int(value)
    return value if type(value) is int and least <= value <= MOST_RANKS else None


def facts_of(arguments: object, world_size: object = None) -> Facts:
    """Read a job's sizes from Megatron's `distributed_args`."""
    if not isinstance(arguments, dict):
        return Facts(None, whole(world_size, 1))
    keys = [f"{way}_parallel_size" for way in ("tensor_model", "pipeline_model", "data")]
    tp, pp, dp = (whole(arguments.get(key, 1), 1) for key in keys)
    sizes = Sizes(tp, pp, dp) if tp and pp and dp and arguments.keys() & keys else None
    return Facts(sizes, whole(arguments.get("world_size", world_size), 1))


class TimeCheck:
    """Finds the events of one profile whose times cannot be, and keeps the list of them."""

    def __init__(self, some_starts: Iterable[object]) -> None:
        self._latest = int(plausible.latest().replace(tzinfo=UTC).timestamp()) * 10**9
        starts = [s for s in some_starts if type(s) is int and 0 <= s <= self._latest]
        # Some profilers count from their host's boot, so a time is judged by the others.
        middle, reach = (median_high(starts), LONGEST_NS) if starts else (0, self._latest)
        self._first, self._last = max(middle - reach, 0), min(middle + reach, self._latest)
        self.rejected: list[str] = []

    def fault(self, start: object, duration: object) -> str | None:
        if type(start) is not int or type(duration) is not int:
            return "lacks a start or a duration"
        if not 0 <= duration <= LONGEST_NS:
            return "has a negative duration" if duration < 0 else "lasts over 30 days"
        if self._first <= start <= self._last:
            return None
        return "is in the future" if start > self._latest else "is over 30 days from the others"


def step_table(spans: Iterable[tuple[int, int, int]]) -> pl.DataFrame:
    """One row for each step, in order of time."""
    merged: dict[int, tuple[int, int]] = {}
    for step, start, end in spans:
        first, last = merged.get(step, (start, end))
        merged[step] = min(first, start), max(last, end)
    rows = sorted(((step, *span) for step, span in merged.items()), key=lambda row: row[1])
    return pl.DataFrame(rows, STEPS, orient="row")


def event_table(
    kind: Kind, columns: Mapping[str, Sequence[Any]], at: Sequence[int | None], steps: pl.DataFrame
) -> pl.DataFrame:
    """Build events, each in the step that holds its time in `at`; on a border, the later one."""
    given = {"kind": [kind] * len(at), **columns}
    table = pl.DataFrame([pl.Series(name, values, EVENTS[name]) for name, values in given.items()])
    table = pl.concat([pl.DataFrame(schema=EVENTS), table], how="diagonal")
    if steps.is_empty() or table.is_empty():
        return table
    time = pl.lit(pl.Series(at, dtype=pl.Int64))
    begun = pl.lit(steps["start_ns"]).search_sorted(time.fill_null(-1), side="right").cast(pl.Int64)
    index = (begun - 1).clip(0)
    inside = (begun > 0) & (time <= pl.lit(steps["end_ns"]).gather(index))
    return table.with_columns(step=pl.when(inside).then(pl.lit(steps["step"]).gather(index)))


SEVERAL_DEVICES = "the profile holds work of several devices, which is counted together"
