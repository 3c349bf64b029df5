"""Utilization by any dimension: a group's core-hours, as a share of those installed meanwhile."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from clusteruse import words
from clusteruse.dataset import Dataset
from clusteruse.fields import METRICS, UTILIZATION, Dimension
from clusteruse.fields.model import percent_of
from clusteruse.query import Query
from clusteruse.questions.grouping import Grouping, Part, cut
from clusteruse.timeline import ACCOUNTING
from clusteruse.timeline.levels import Level
from clusteruse.timeline.snapshots import SeriesName
from clusteruse.windows import EPOCH, Window

_HOW = "Give --cores, or set capacity in clusteruse.toml."


def with_utilization(
    groups: pl.DataFrame,
    parts: Sequence[tuple[Dataset, Part]],
    by: Sequence[Dimension],
    query: Query,
) -> tuple[pl.DataFrame, float | None, list[str]]:
    """The groups with their utilization, that of them all, and what it leaves out."""
    sized, installed, notes = [], [], []
    for dataset, part in parts:
        for name, recorded in dataset.accounted.items():
            asked = name in (query.where.get("cluster") or [name])
            if (
                not asked
                or name in query.exclude.get("cluster", ())
                or recorded[0] not in part.runs.clusters
            ):
                continue
            accounting = dataset.timeline(SeriesName(name), ACCOUNTING).accounting
            assert accounting is not None
            runs, cores = accounting.runs, accounting.capacity.get("cpu_total")
            if cores is None:
                notes.append(f"Utilization: the size of {name} is not on record. {_HOW}")
                continue
            sized_from = EPOCH + timedelta(microseconds=int(cores.times[1]))
            if sized_from > max(accounting.first, part.window.start):
                since = words.minute(runs.clock.wall(sized_from))
                notes.append(f"Utilization: the size of {name} is on record from {since}. {_HOW}")
            if SeriesName(name) in dataset.sampled:
                notes.append("Utilization: from job accounting here, and not from the snapshots.")
            if window := part.window.within(Window(max(accounting.first, sized_from), runs.end)):
                own = Part(replace(part.runs, clusters=runs.clusters), window, part.columns)
                sized.append(own)
                installed.append(_installed(own, cores, by).with_columns(cluster=pl.lit(name)))
    notes, key = list(dict.fromkeys(notes)), UTILIZATION.key
    if not sized:
        return groups.with_columns(pl.lit(None, pl.Float64).alias(key)), None, notes
    used, capacity = Grouping(sized, [METRICS["core_hours"]], by), pl.concat(installed)
    whole, hours = used.total["core_hours"], capacity["installed"].sum()
    if by:
        # A group with no run in the time of known size used none of it.
        use = used.groups.select(*query.by, used="core_hours", ran=True)
        groups = groups.join(use, query.by, "left", nulls_equal=True)
        groups = groups.with_columns(used=pl.when("ran").then("used").otherwise(0.0))
    else:
        groups = groups.with_columns(used=pl.lit(whole, pl.Float64))
    if shared := [each for each in query.by if each in capacity]:
        capacity = capacity.group_by(shared).agg(pl.col("installed").sum())
        groups = groups.join(capacity.cast(dict(groups.select(shared).schema)), shared, "left")  # type: ignore[arg-type]
    else:
        groups = groups.with_columns(installed=hours)
    groups = groups.with_columns(percent_of(pl.col("used"), pl.col("installed")).alias(key))
    return groups, None if whole is None else 100 * whole / hours, notes


def _installed(part: Part, cores: Level, by: Sequence[Dimension]) -> pl.DataFrame:
    """The core-hours installed in each of a part's buckets, with the bucket's names."""
    edges, names = cut(part.window, part.runs.clock, by)
    bounds = edges.dt.epoch("us").to_numpy()
    steps = np.union1d(bounds, cores.times.clip(bounds[0], bounds[-1]))
    hours = np.diff(steps) / 3.6e9 * cores.at(steps[:-1])
    return pl.DataFrame(
        {**names, "installed": np.add.reduceat(hours, steps.searchsorted(bounds[:-1]))}
    )
