"""One cluster's or queue's samples, each with the time that it stands for."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from clusteruse.memo import Memo
from clusteruse.settings import Settings
from clusteruse.windows import EARLIEST, LATEST, Clock, Window
from logparse.segment import beside
from logparse.snapshots import columns

if TYPE_CHECKING:
    from logparse.snapshots.reconcile import Snapshots

UNNAMED = "Cluster"
# Working columns. Keys are lower-cased, so these never meet one.
SECONDS, GAP_AFTER, COVERED, ACCOUNTED = "Seconds", "Gap after", "Covered", "Accounted"
PLANNED = "Planned cores"  # those in the scheduler's maintenance reservations
ENDS = pl.col("time") + (pl.col(SECONDS) * 1e6).round().cast(pl.Duration("us"))
_LONE_SAMPLE_SECONDS = 300.0
_FEWEST_FOR_A_DAY = 12
_FEWEST_FOR_A_PACE = 6  # long intervals in a row, which are then a slower pace and no gaps
# Some scripts write zeros, and not empty values, when the scheduler does not answer.
_ZEROS = pl.col("cpu_total").eq_missing(0) & ~(pl.col("cpu_used") > 0).fill_null(False)


class SeriesName(NamedTuple):
    cluster: str
    queue: str | None = None  # None for the whole cluster

    @property
    def title(self) -> str:
        return f"{self.cluster} / {self.queue}" if self.queue else self.cluster


@dataclass(frozen=True, eq=False)
class SnapshotTimeline:
    name: SeriesName
    as_logged: pl.DataFrame  # never empty
    clock: Clock
    files: pl.Series
    memo: Memo = field(default_factory=Memo, init=False)

    @cached_property
    def samples(self) -> pl.DataFrame:
        """The samples with SECONDS, GAP_AFTER and COVERED. Zeros that mean no answer are null."""
        rows = self.as_logged.set_sorted("time")
        if rows["cpu_total"].min() == 0:
            rows = rows.with_columns(
                pl.when(~_ZEROS | (pl.col(key) != 0)).then(key).alias(key) for key in self.keys
            )
        covered = (rows["cpu_used"].is_not_null() & (rows["cpu_total"] > 0)).fill_null(False)
        return beside(rows, *_durations(rows["time"], self.clock), covered.alias(COVERED))

    @cached_property
    def keys(self) -> list[str]:
        return columns.value_columns(self.as_logged)

    @cached_property
    def logged(self) -> list[str]:
        """The keys that have a value somewhere."""
        return [key for key in self.keys if self.as_logged[key].count()]

    @cached_property
    def answered(self) -> pl.Series:
        """For each sample, whether the scheduler gave any count of cores or nodes."""
        counted = pl.any_horizontal(pl.col("^(cpu|nodes)_.*$").is_not_null())
        return self.as_logged.select(counted & ~_ZEROS).to_series()

    @property
    def first(self) -> datetime:
        first: datetime = self.as_logged["time"][0]
        return first

    @property
    def newest(self) -> datetime:
        newest: datetime = self.as_logged["time"][-1]
        return newest

    @property
    def interval(self) -> timedelta:
        """The usual interval around the newest sample."""
        return timedelta(seconds=self.samples[SECONDS][-1])

    @property
    def end(self) -> datetime:
        return self.newest + self.interval

    def staleness(self, now: datetime) -> timedelta | None:
        """The newest sample's age, if three samples and a quarter of an hour have been missed."""
        age = now - self.newest
        return age if abs(age) > max(3 * self.interval, timedelta(minutes=15)) else None

    def places(self, window: Window) -> tuple[int, int]:
        """The place of the first sample that was taken in a window, and how many were."""
        bounds = pl.Series([window.start, window.end], dtype=pl.Datetime("us"))
        side = "right" if window.includes_end else "left"
        first, last = self.samples["time"].search_sorted(bounds, side=side)  # type: ignore[call-overload]
        return first, last - first

    def taken_in(self, window: Window) -> pl.DataFrame:
        return self.samples.slice(*self.places(window))

    def during(self, window: Window, rows: pl.DataFrame | None = None) -> pl.DataFrame:
        """The samples whose time lies in a window, or the `rows` that go with those samples.

        A period that counts back from a sample takes whole ones. Any other window cuts the
        SECONDS of those at its edges.
        """
        rows, (first, length) = self.samples if rows is None else rows, self.places(window)
        if window.includes_end:
            return rows.slice(first, length)

        def seconds_inside(place: int) -> float:
            time, seconds = rows["time"][place], rows[SECONDS][place]
            start, end = ((edge - time).total_seconds() for edge in window.ends)
            return float(min(seconds, end) - max(start, 0))

        if first and seconds_inside(first - 1) > 0:
            first, length = first - 1, length + 1
        inside = rows.slice(first, length)
        edges = {place: seconds_inside(first + place) for place in {0, length - 1} if length}
        if all(inside[SECONDS][place] == seconds for place, seconds in edges.items()):
            return inside
        cut = inside[SECONDS].clone().scatter(list(edges), list(edges.values()))
        return beside(inside.drop(SECONDS), cut)

    def gaps(self) -> pl.DataFrame:
        """The `start` and `end` of all time that no sample stands for, to the ends of time."""
        times, before = self.samples["time"], self.samples[GAP_AFTER].arg_true()
        starts = self.samples["time", SECONDS][before].select(ENDS).to_series().to_list()
        ends = times.gather(before + 1).to_list()
        starts, ends = [EARLIEST, *starts, self.end], [self.first, *ends, LATEST]
        return pl.DataFrame({"start": starts, "end": ends})


def timelines_in(snapshots: "Snapshots", settings: Settings) -> dict[SeriesName, SnapshotTimeline]:
    """Split the samples, which are in order of cluster, queue and time."""
    samples, unnamed = snapshots.samples, settings.cluster or UNNAMED
    lengths: list[tuple[int, dict[str, str]]] = [(samples.height, {})] if samples.height else []
    if keys := [key for key in columns.SERIES_KEYS if key in samples.columns]:
        lengths = samples.select(pl.struct(keys).rle()).unnest(keys[0]).rows()
    # A named cluster's lines may call it something else.
    renamed = settings.is_named and len({key.get("cluster") for _, key in lengths}) == 1
    timelines: dict[SeriesName, SnapshotTimeline] = {}
    start, clock = 0, Clock(snapshots.zone)
    for length, key in lengths:
        name = SeriesName(unnamed if renamed else key.get("cluster") or unnamed, key.get("queue"))
        if key.get("cluster") == UNNAMED and name in timelines:
            name = name._replace(cluster=f"{name.cluster} (named so)")
        rows = samples.slice(start, length)
        timelines[name] = SnapshotTimeline(name, rows, clock, snapshots.files)
        start += length
    return timelines


def _durations(times: pl.Series, clock: Clock) -> tuple[pl.Series, pl.Series]:
    """A sample stands for the time until the next, or before a gap for one usual interval."""
    interval, intervals = pl.col("interval"), -times.to_physical().diff(-1) / 1e6
    day = clock.walls(times).to_physical() // 86_400_000_000
    frame = pl.DataFrame({"interval": intervals, "day": day})
    # Only the newest sample, and those well over the shortest interval, can come before a gap.
    rows = (intervals > 1.5 * (frame.select(interval.min()).item() or 0)).fill_null(True).arg_true()
    long = frame[rows].with_columns(row=rows)
    median = pl.when(pl.len() >= _FEWEST_FOR_A_DAY).then(interval.median())
    days = (
        frame.filter(pl.col("day").is_in(long["day"].implode())).group_by("day").agg(usual=median)
    )
    if days["usual"].has_nulls():
        days = days.with_columns(
            pl.col("usual").fill_null(intervals.median() or _LONE_SAMPLE_SECONDS)
        )
    long = long.join(days, on="day", maintain_order="left")
    long = long.filter((interval > 1.5 * pl.col("usual")).fill_null(True))
    # The interval may have been changed in the middle of a day.
    long = long.with_columns(stretch=(pl.col("row").diff() != 1).fill_null(True).cum_sum())
    long = long.with_columns(pace=interval.median().over("stretch"))
    on_pace = ((interval / pl.col("pace") - 1).abs() < 0.1).sum().over("stretch")
    long = long.with_columns(
        usual=pl.when(on_pace >= _FEWEST_FOR_A_PACE).then("pace").otherwise("usual")
    )
    long = long.filter((interval > 1.5 * pl.col("usual")).fill_null(True))
    gaps = pl.zeros(len(times), pl.Boolean, eager=True).scatter(long["row"].head(-1), True)
    return intervals.scatter(long["row"], long["usual"]).alias(SECONDS), gaps.alias(GAP_AFTER)
