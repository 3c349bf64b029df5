"""Cores in use, jobs running and jobs queued over time, rebuilt from the runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clusteruse.settings import Capacity
from clusteruse.timeline.levels import Level, Times, Values, levels_of
from clusteruse.timeline.runs import IS_WAITING, QUEUED_SINCE, TASKS, Runs
from clusteruse.timeline.snapshots import ACCOUNTED, COVERED, SECONDS
from clusteruse.windows import EARLIEST, micros

# Each percentage, with what it is of.
RATIOS = {"cpu_percent": ("cpu_used", "cpu_total"), "gpu_percent": ("gpu_used", "gpu_total")}
_STEPS_AT_ONCE, _DAY = 1_000_000, 86_400_000_000


@dataclass(frozen=True, eq=False)
class AccountingTimeline:
    """Has the keys of snapshot lines, so that it can stand in for them."""

    runs: Runs
    capacity: dict[str, Level]  # under cpu_total and gpu_total, where they are known

    @cached_property
    def levels(self) -> dict[str, Level]:
        if self.runs.is_filtered:
            return _levels(self.runs)
        return self.runs.shared("levels", _levels)

    @property
    def logged(self) -> list[str]:
        known = [*self.levels, *self.capacity]
        return known + [key for key, parts in RATIOS.items() if set(known).issuperset(parts)]

    @property
    def keys(self) -> list[str]:
        always = ["jobs_running", "jobs_queued", "cpu_used", "cpu_total", "cpu_percent"]
        return list(dict.fromkeys(always + self.logged))

    def has_percent(self, used: str) -> bool:
        """Whether `cpu_used` or `gpu_used` has a capacity from the first day on."""
        total = self.capacity.get(dict(RATIOS.values())[used])
        return total is not None and total.times[1] < micros(self.runs.first + timedelta(days=1))

    def with_jobs(self, gaps: pl.DataFrame, sampled_from: datetime) -> pl.DataFrame:
        """The gaps between samples, less those with no job and any day or more without one.

        Both kinds of log may be missing there. The time before the first sample stays whole.
        """
        if gaps.is_empty():
            return gaps
        running = self.levels["jobs_running"]
        idle = np.flatnonzero(running.values[:-1] == 0)
        since, until = running.times[idle], running.times[idle + 1]
        long = (until - since >= _DAY) & (until > micros(sampled_from))
        bounds = np.concatenate([since[long], until[long]]).clip(micros(sampled_from))
        cuts, inside = self._cuts(gaps, bounds)
        times = pl.Series(cuts).cast(pl.Datetime("us"))
        pieces = pl.DataFrame({"start": times[:-1], "end": times[1:]})
        return pieces.filter(pl.Series(inside & (running.over(cuts)[2] > 0)))

    def rows(
        self, spans: pl.DataFrame, keys: Sequence[str], edges: pl.Series | None
    ) -> pl.DataFrame:
        """These spans in pieces: `time`, SECONDS, COVERED, each key's mean, KEY min and KEY max.

        They are cut at `edges`, and where capacity changes, so that it is one number in each.
        KEY weight is what a piece counts for in a mean of several.
        """
        more = [] if edges is None else [edges.dt.epoch("us").to_numpy()]
        cuts, inside = self._cuts(spans, *self._resizes, *more)
        columns: dict[str, Any] = {
            "time": pl.Series(cuts[:-1]).cast(pl.Datetime("us")),
            SECONDS: np.diff(cuts) / 1e6,
        }
        for key in dict.fromkeys([*keys, "cpu_used", "cpu_total"]):
            columns |= zip((key, f"{key} min", f"{key} max"), self._over(key, cuts), strict=True)
            columns[f"{key} weight"] = columns[SECONDS] * self._relative_size(key, cuts)
        known = pl.col("cpu_used", *["cpu_total"] * bool(self.capacity)).is_not_null()
        rows = pl.DataFrame(columns, nan_to_null=True).filter(pl.Series(inside))
        return rows.with_columns(pl.all_horizontal(known).alias(COVERED), **{ACCOUNTED: True})

    def steps(self, spans: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each level of `cpu_used` and `cpu_total` in these spans with its SECONDS, in batches."""
        if "cpu_percent" not in self.logged:
            return
        used, (cuts, inside) = self.levels["cpu_used"], self._cuts(spans, *self._resizes)
        steps = used.times[slice(*used.times.searchsorted(cuts[[0, -1]]))]
        stops = np.unique([cuts[0], *steps[::_STEPS_AT_ONCE], cuts[-1]])
        for start, end in zip(stops[:-1], stops[1:], strict=True):  # noqa: RUF007
            own = [times[slice(*times.searchsorted([start, end]))] for times in (steps, cuts)]
            times = np.sort(np.concatenate([*own, [end]]), kind="stable")
            columns = {
                "cpu_used": used.at(times[:-1]).astype(float),
                "cpu_total": self.capacity["cpu_total"].at(times[:-1]),
                SECONDS: np.diff(times) / 1e6 * inside[cuts.searchsorted(times[:-1], "right") - 1],
            }
            yield pl.DataFrame(columns, nan_to_null=True).filter(pl.col(SECONDS) > 0)

    @property
    def _resizes(self) -> list[Times]:
        return [level.times for level in self.capacity.values()]

    def _cuts(self, spans: pl.DataFrame, *more: Times) -> tuple[Times, Values]:
        """The times at which pieces begin and end, and which of the pieces lie in a span."""
        starts, ends = (spans[edge].dt.epoch("us").to_numpy() for edge in ("start", "end"))
        cuts = np.unique(np.concatenate([starts, ends, *more]).clip(starts[0], ends[-1]))
        return cuts, cuts[:-1] < ends[starts.searchsorted(cuts[:-1], "right") - 1]

    def _relative_size(self, key: str, cuts: Times) -> Values | float:
        """A percentage of a larger machine weighs more."""
        if key not in RATIOS or key not in self.logged:
            return 1.0
        total = self.capacity[RATIOS[key][1]]
        return total.at(cuts[:-1]) / max(1.0, total.values[-1])

    def _over(self, key: str, cuts: Times) -> tuple[Values, ...]:
        """A key's mean, least and greatest value between each two cuts."""
        if key not in self.logged:
            return (np.full(len(cuts) - 1, np.nan),) * 3
        if key in self.capacity:
            return (self.capacity[key].at(cuts[:-1]),) * 3
        if key in self.levels:
            return tuple(values.astype(float) for values in self.levels[key].over(cuts))
        used, total = RATIOS[key]
        installed = self.capacity[total].at(cuts[:-1])
        installed = np.where(installed > 0, installed, np.nan)
        return tuple(100.0 * values / installed for values in self.levels[used].over(cuts))


def capacity_of(
    runs: Runs, settings: list[Capacity], samples: pl.DataFrame | None
) -> dict[str, Level]:
    """The machine's sizes over time: from the settings, else a header, else snapshots."""
    dated = sorted(
        (
            (runs.clock.instant(datetime.combine(c.start, time())) if c.start else EARLIEST, c)
            for c in settings
        ),
        key=lambda item: item[0],
    )
    given = {
        "cpu_total": [(start, c.cores) for start, c in dated] or runs.jobs.cores,
        "gpu_total": [(start, c.gpus) for start, c in dated if c.gpus is not None],
    }
    capacity = {}
    for key, steps in given.items():
        known = pl.DataFrame(steps, {"time": pl.Datetime("us"), key: pl.Int64}, orient="row")
        if not steps and samples is not None and key in samples.columns:
            known = samples.select("time", key).filter(pl.col(key) > 0)
            known = known.filter(pl.col(key).ne_missing(pl.col(key).shift()))
        if known.height:
            times = known["time"].dt.epoch("us").to_numpy()
            capacity[key] = Level.of_steps(times, known[key].to_numpy())
    return capacity


def _levels(runs: Runs) -> dict[str, Level]:
    return _busy(runs) | _queued(runs)


def _busy(runs: Runs) -> dict[str, Level]:
    since, until, seconds = pl.col("since"), pl.col("until"), pl.col("seconds")
    started = runs.rows.filter((seconds > 0) | (pl.col("weight") < 1))
    has_gpus = (
        bool(runs.jobs.most_gpus) and started.select((pl.col("gpus") > 0).any()).collect().item()
    )
    used = {"jobs_running": "seconds"}
    used |= {"cpu_used": "core_seconds"} if "cores" in runs.jobs.recorded else {}
    used |= {"gpu_used": "gpu_seconds"} if has_gpus else {}
    # Slurm does not say when a suspended job paused, so its use is spread evenly.
    rates = {key: (pl.col(name) * 1e6 / (until - since)).fill_null(0) for key, name in used.items()}
    rates["jobs_running"] = (seconds > 0).cast(pl.Int32)
    whole = pl.all_horizontal((rate - rate.round()).abs() < 1e-6 for rate in list(rates.values()))
    if started.select(whole.all()).collect().item():
        rates = {key: rate.round().cast(pl.Int32) for key, rate in rates.items()}
    return _summed(started.select(since, until, **rates).collect())


def _queued(runs: Runs) -> dict[str, Level]:
    if not runs.knows_waits:
        return {}
    since = QUEUED_SINCE.dt.epoch("us").alias("since")
    started = pl.col("start").is_not_null()
    left = pl.when(IS_WAITING).then("until").otherwise("since").alias("until")
    intervals = [
        runs.rows.filter(chosen, "opens").select(since, left, jobs_queued=tasks.cast(pl.Int32))
        for chosen, tasks in ((started, pl.lit(1)), (~started, TASKS))
    ]
    return _summed(pl.concat(intervals).filter(pl.col("since") < pl.col("until")).collect())


def _summed(intervals: pl.DataFrame) -> dict[str, Level]:
    arrays = {name: intervals.drop_in_place(name).to_numpy() for name in intervals.columns}
    return levels_of(arrays.pop("since"), arrays.pop("until"), arrays)
