"""Cores in use, jobs running and jobs queued over time, rebuilt from the runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clusteruse.settings import Capacity
from clusteruse.timeline.levels import ChunkedLevel, Level, Times, Values
from clusteruse.timeline.run_levels import levels_of_runs
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import ACCOUNTED, COVERED, SECONDS
from clusteruse.timeline.spans import spans_of
from clusteruse.windows import EARLIEST, Window, micros

# Each percentage, with what it is of.
RATIOS = {"cpu_percent": ("cpu_used", "cpu_total"), "gpu_percent": ("gpu_used", "gpu_total")}
_DAY = 86_400_000_000


@dataclass(frozen=True, eq=False)
class AccountingTimeline:
    """Has the keys of snapshot lines, so that it can stand in for them."""

    runs: Runs
    capacity: dict[str, Level]  # under cpu_total and gpu_total, where they are known
    # The spans for which every job is known to be on file, so that one without any was idle.
    pulled: pl.DataFrame = field(default_factory=spans_of)

    @cached_property
    def levels(self) -> dict[str, ChunkedLevel]:
        return levels_of_runs(self.runs)

    @cached_property
    def first(self) -> datetime:
        """The first run's start, unless only the early parts of pulled jobs lie before the pull."""
        runs = self.runs
        if self.pulled.is_empty() or (start := self.pulled["start"][0]) <= runs.first:
            return runs.first
        earlier = runs.within(Window(runs.first, start))
        ended = earlier.select((pl.col("ended") & (pl.col("until") < micros(start))).any())
        return runs.first if ended.collect().item() else start

    @property
    def logged(self) -> list[str]:
        known = [*self.levels, *self.capacity]
        return known + [key for key, parts in RATIOS.items() if set(known).issuperset(parts)]

    @property
    def keys(self) -> list[str]:
        always = ["jobs_running", "jobs_queued", "cpu_used", "cpu_total", "cpu_percent"]
        return list(dict.fromkeys(always + self.logged))

    @property
    def has_gpus(self) -> bool:
        size = self.capacity.get("gpu_total")
        return "gpu_used" in self.levels or (size is not None and bool((size.values > 0).any()))

    def has_percent(self, used: str) -> bool:
        """Whether `cpu_used` or `gpu_used` has a capacity from the first day on."""
        total = self.capacity.get(dict(RATIOS.values())[used])
        return total is not None and total.times[1] < micros(self.first + timedelta(days=1))

    def with_jobs(self, gaps: pl.DataFrame, sampled_from: datetime) -> pl.DataFrame:
        """The gaps between samples, less those with no job and any day or more without one.

        Both kinds of log may be missing there. The time before the first sample stays whole.
        """
        if gaps.is_empty():
            return gaps
        running = self.levels["jobs_running"]
        since, until = running.zeros()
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
        cuts, inside = self._cuts(spans, *self._resizes)
        for start, end, used in self.levels["cpu_used"].chunks(cuts[0], cuts[-1]):
            own = [times[slice(*times.searchsorted([start, end]))] for times in (used.times, cuts)]
            times = np.sort(np.concatenate([*own, [start, end]]), kind="stable")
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
