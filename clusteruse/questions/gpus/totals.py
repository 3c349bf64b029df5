"""GPU-hours and energy in a window, from every poll."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from clusteruse.questions.gpus.history import History
from clusteruse.questions.gpus.holders import FREE, NOBODY
from clusteruse.windows import Window, micros

HOUR = 3.6e9  # microseconds


@dataclass(frozen=True)
class Totals:
    hours: dict[str, float]  # by holder, most first
    kwh: float | None
    power_percent: float | None  # of the GPU-time, how much has a power reading
    coverage_percent: float  # of the window, how much has data from any GPU

    @property
    def by_user(self) -> dict[str, float]:
        return {name: hours for name, hours in self.hours.items() if name not in NOBODY}

    @property
    def free_hours(self) -> float | None:
        return self.hours.get(FREE, 0.0) if self.hours else None


def totals(history: History, window: Window) -> Totals:
    start, end = micros(window.start), micros(window.end)
    at, power = pl.col("at"), pl.col("power_w").cast(pl.Float64)
    until = at + (pl.col("seconds").cast(pl.Float64) * 1e6).round().cast(pl.Int64)
    inside = (until.clip(start, end) - at.clip(start, end)) / HOUR
    watt_hours, powered, every = (
        history.polls.lazy()
        .filter(at < end, at > start - int(36 * HOUR))  # no reading stands for longer
        .select(inside.alias("hours"), power)
        .select(
            watt_hours=(pl.col("hours") * power).sum(),
            powered=(pl.col("hours") * power.is_not_null()).sum(),
            every=pl.col("hours").sum(),
        )
        .collect(engine="streaming")
        .row(0)
    )
    starts, ends = (times.clip(start, end) for times in history.covered)
    return Totals(
        gpu_hours(history, window),
        watt_hours / 1000 if powered else None,
        100 * powered / every if every else None,
        100 * int((ends - starts).sum()) / (end - start),
    )


def gpu_hours(history: History, window: Window) -> dict[str, float]:
    """By holder, FREE among them, most first."""
    start, end = micros(window.start), micros(window.end)
    inside = pl.col("end").clip(start, end) - pl.col("start").clip(start, end)
    by_state = (
        history.spells.lazy()
        .filter(pl.col("end") > start, pl.col("start") < end)
        .group_by("state")
        .agg(inside.cast(pl.Float64).sum() / HOUR)
        .collect(engine="streaming")
    )
    found: dict[str, float] = defaultdict(float)
    for state, hours in by_state.sort("state").iter_rows():
        for holder, share in history.states[state].items():
            found[holder] += share * hours
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))
