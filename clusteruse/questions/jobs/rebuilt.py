"""Cores in use, jobs running and jobs queued over time, rebuilt from the runs."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl

from clusteruse.questions.jobs.runs import QUEUED_SINCE, TASKS, Runs, shared
from clusteruse.questions.series import SeriesName
from clusteruse.settings import Capacity
from clusteruse.timeline.levels import Level, Times, Values, levels_of
from clusteruse.windows import EARLIEST, Clock, micros
from logparse.jobs.records import WAITING

# Each percentage, with what it is of.
_RATIOS = {"cpu_percent": ("cpu_used", "cpu_total"), "gpu_percent": ("gpu_used", "gpu_total")}


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """Stands in for a Series, with the same keys."""

    name: SeriesName
    runs: Runs
    capacity: dict[str, Level]  # under cpu_total and gpu_total, where they are known

    @property
    def clock(self) -> Clock:
        return self.runs.clock

    @property
    def first(self) -> datetime:
        return self.runs.first

    @property
    def newest(self) -> datetime:
        return self.runs.newest

    @property
    def end(self) -> datetime:
        return self.runs.end

    @property
    def levels(self) -> dict[str, Level]:
        return shared(self.runs, "levels", lambda runs: _busy(runs) | _queued(runs))

    @property
    def logged(self) -> list[str]:
        known = [*self.levels, *self.capacity]
        return known + [key for key, parts in _RATIOS.items() if set(known).issuperset(parts)]

    @property
    def keys(self) -> list[str]:
        always = ["jobs_running", "jobs_queued", "cpu_used", "cpu_total", "cpu_percent"]
        return list(dict.fromkeys(always + self.logged))

    def has_percent(self, used: str) -> bool:
        """Whether `cpu_used` or `gpu_used` has a capacity from the first day on."""
        total = self.capacity.get(dict(_RATIOS.values())[used])
        return total is not None and total.times[1] < micros(self.first + timedelta(days=1))

    def over(self, edges: pl.Series, keys: list[str]) -> pl.DataFrame:
        """For each bucket between these times: each key's mean, KEY_min, KEY_max and KEY_seconds.

        The last is for how long the key is known. Outside the records' span nothing is.
        """
        bounds = edges.dt.epoch("us").to_numpy().clip(micros(self.first), micros(self.end))
        # Cut where capacity changes too, so that it is one number in each piece.
        changes = [level.times for level in self.capacity.values()]
        cuts = np.unique(np.concatenate([bounds, *changes]).clip(bounds[0], bounds[-1]))
        pieces = pl.DataFrame(
            {
                "bucket": np.searchsorted(bounds, cuts[:-1], side="right") - 1,
                "seconds": np.diff(cuts) / 1e6,
            }
        )
        statistics = []
        for key in keys:
            mean, low, high, weight = (
                pl.Series(f"{key} {name}", values, pl.Float64, nan_to_null=True)
                for name, values in zip("abcd", self._in_pieces(key, cuts), strict=True)
            )
            pieces = pieces.with_columns(mean, low, high, weight)
            seconds = pl.when(pl.col(mean.name).is_not_null()).then("seconds")
            counts = seconds * pl.col(weight.name)
            statistics += [
                ((pl.col(mean.name) * counts).sum() / counts.sum()).fill_nan(None).alias(key),
                pl.col(low.name).min().alias(f"{key}_min"),
                pl.col(high.name).max().alias(f"{key}_max"),
                seconds.sum().alias(f"{key}_seconds"),
            ]
        found = pieces.group_by("bucket").agg(statistics)
        buckets = pl.int_range(len(edges) - 1, eager=True).to_frame("bucket")
        return buckets.join(found, on="bucket", how="left", maintain_order="left").drop("bucket")

    def _in_pieces(self, key: str, cuts: Times) -> tuple[Values, ...]:
        """The mean, least and greatest value, and what a second of it weighs."""
        ones = np.ones(len(cuts) - 1)
        if key not in self.logged or not len(ones):
            return (ones * np.nan,) * 4
        if key in self.capacity:
            return *(self.capacity[key].at(cuts[:-1]),) * 3, ones
        if key in self.levels:
            return *(values.astype(float) for values in self.levels[key].over(cuts)), ones
        used, total = _RATIOS[key]
        installed = self.capacity[total].at(cuts[:-1])
        installed = np.where(installed > 0, installed, np.nan)
        return *(100.0 * values / installed for values in self.levels[used].over(cuts)), installed


def capacity_of(
    runs: Runs, settings: list[Capacity], samples: pl.DataFrame | None
) -> dict[str, Level]:
    """From the settings, else a header, else snapshots. A size holds until the next is given."""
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
    found = {}
    for key, steps in given.items():
        known = pl.DataFrame(steps, {"time": pl.Datetime("us"), key: pl.Int64}, orient="row")
        if not steps and samples is not None and key in samples.columns:
            known = samples.select("time", key).filter(pl.col(key) > 0)
            known = known.filter(pl.col(key).ne_missing(pl.col(key).shift()))
        if known.height:
            found[key] = Level.of_steps(
                known["time"].dt.epoch("us").to_numpy(), known[key].to_numpy()
            )
    return found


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
    return _levels(started.select(since, until, **rates).collect())


def _queued(runs: Runs) -> dict[str, Level]:
    if not runs.jobs.recorded & {"submit", "eligible"}:
        return {}
    since = QUEUED_SINCE.dt.epoch("us").alias("since")
    started = pl.col("start").is_not_null()
    left = pl.when(pl.col("phase") == WAITING).then("until").otherwise("since").alias("until")
    stretches = [
        runs.rows.filter(chosen, "opens").select(since, left, jobs_queued=tasks.cast(pl.Int32))
        for chosen, tasks in ((started, pl.lit(1)), (~started, TASKS))
    ]
    return _levels(pl.concat(stretches).filter(pl.col("since") < pl.col("until")).collect())


def _levels(stretches: pl.DataFrame) -> dict[str, Level]:
    arrays = {name: stretches.drop_in_place(name).to_numpy() for name in stretches.columns}
    return levels_of(arrays.pop("since"), arrays.pop("until"), arrays)
