"""One cluster's or queue's samples, each with the time that it stands for."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from weakref import WeakKeyDictionary

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.windows import Clock
from logparse.segment import beside
from logparse.snapshots import columns

UNNAMED = "Cluster"
# Working columns. Keys are lower-cased, so these never meet one.
SECONDS, GAP_AFTER = "Seconds", "Gap after"
_LONE_SAMPLE_SECONDS = 300.0
_FEWEST_FOR_A_DAY = 12


class SeriesName(NamedTuple):
    cluster: str
    queue: str | None = None  # None for the whole cluster

    @property
    def title(self) -> str:
        return f"{self.cluster} / {self.queue}" if self.queue else self.cluster


@dataclass(frozen=True, eq=False)
class Series:
    name: SeriesName
    samples: pl.DataFrame  # never empty
    keys: list[str]
    logged: list[str]  # the keys that have a value somewhere
    clock: Clock
    files: pl.Series

    @property
    def first(self) -> datetime:
        first: datetime = self.samples["time"][0]
        return first

    @property
    def newest(self) -> datetime:
        newest: datetime = self.samples["time"][-1]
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


_lock = threading.Lock()
_built: WeakKeyDictionary[Dataset, dict[SeriesName, Series | pl.DataFrame]] = WeakKeyDictionary()


def sampled_names(dataset: Dataset) -> list[SeriesName]:
    return list(_parts(dataset))


def series_of(dataset: Dataset, name: SeriesName) -> Series:
    """Built once for each Dataset, and shared."""
    parts = _parts(dataset)
    with _lock:
        if isinstance(part := parts[name], pl.DataFrame):
            clock, keys = Clock(dataset.snapshots.zone), columns.value_columns(part)
            samples = beside(part.set_sorted("time"), *_durations(part["time"], clock))
            logged = [key for key in keys if part[key].null_count() < part.height]
            part = parts[name] = Series(name, samples, keys, logged, clock, dataset.snapshots.files)
        return part


def _parts(dataset: Dataset) -> dict[SeriesName, Series | pl.DataFrame]:
    with _lock:
        if dataset not in _built:
            samples, unnamed = dataset.snapshots.samples, dataset.settings.cluster or UNNAMED
            parts: dict[SeriesName, Series | pl.DataFrame] = {}
            if keys := [key for key in columns.SERIES_KEYS if key in samples.columns]:
                start = 0
                runs = samples.select(pl.struct(keys).rle()).unnest(keys[0]).rows()
                # A named cluster's lines may call it something else.
                renamed = (
                    dataset.settings.is_named and len({k.get("cluster") for _, k in runs}) == 1
                )
                for length, key in runs:
                    cluster = unnamed if renamed else key.get("cluster") or unnamed
                    if (
                        key.get("cluster") == UNNAMED
                        and SeriesName(cluster, key.get("queue")) in parts
                    ):
                        cluster += " (named so)"
                    parts[SeriesName(cluster, key.get("queue"))] = samples.slice(start, length)
                    start += length
            elif samples.height:
                parts[SeriesName(unnamed)] = samples
            _built[dataset] = parts
        return _built[dataset]


def _durations(times: pl.Series, clock: Clock) -> pl.DataFrame:
    """A sample stands for the time until the next, or before a gap for one usual interval."""
    interval = pl.col("interval")
    intervals = -times.to_physical().diff(-1) / 1e6
    frame = pl.DataFrame({"interval": intervals, "day": clock.walls(times).dt.date().rle_id()})
    days = (
        frame.set_sorted("day")
        .group_by("day", maintain_order=True)
        .agg(samples=pl.len(), usual=interval.median())
    )
    sparse = days["samples"] < _FEWEST_FOR_A_DAY
    usual = days["usual"]
    if sparse.any():
        overall = intervals.median()
        usual = usual.set(sparse, overall if isinstance(overall, float) else _LONE_SAMPLE_SECONDS)
    frame = frame.with_columns(usual=usual.gather(frame["day"]))
    gap = (interval > 1.5 * pl.col("usual")).fill_null(False)
    seconds = pl.when(gap | interval.is_null()).then("usual").otherwise(interval)
    return frame.select(seconds.alias(SECONDS), gap.alias(GAP_AFTER))
