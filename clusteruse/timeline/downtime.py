"""A cluster's size and its offline and reserved cores over time, from slurmdbd's events.

With the jobs' use, they stand in for snapshots wherever there are none.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clusteruse.timeline.accounting import AccountingTimeline
from clusteruse.timeline.levels import Level, Times, Values
from clusteruse.timeline.run_levels import levels_of_runs
from clusteruse.timeline.snapshots import (
    ACCOUNTED,
    COVERED,
    ENDS,
    GAP_AFTER,
    PLANNED,
    SECONDS,
    SeriesName,
    SnapshotTimeline,
)
from clusteruse.timeline.spans import common, joined
from clusteruse.windows import Window
from logparse.events import hostlist, lines

_STEP = 300_000_000  # the longest row, in microseconds; every zone's hours begin at a multiple
_KIND, _START, _END = pl.col("kind"), pl.col("start"), pl.col("end")


class _Cores(NamedTuple):
    """The cluster at one moment. No node is in two of `down`, `maintenance` and `reserved`."""

    total: float  # NaN where no size is on record
    gpus: float
    down: float
    maintenance: float  # in a maintenance reservation, and not down
    reserved: float
    planned: float  # in a maintenance reservation, down or not


@dataclass(frozen=True, eq=False)
class Downtime:
    events: pl.DataFrame  # one cluster's rows of `Events.rows`, with a `start` and an `end`

    @cached_property
    def pulled(self) -> pl.DataFrame:
        """The spans for which every event is on file."""
        return joined(self.events.filter(kind=lines.PULLED))

    @cached_property
    def levels(self) -> dict[str, Level]:
        """A level for each field of `_Cores`."""
        changes: dict[datetime, list[dict[str, Any]]] = defaultdict(list)
        for number, event in enumerate(self.events.sort("start").to_dicts()):
            for edge in ("start", "end"):
                changes[event[edge]].append(event | {"number": number, "opens": edge == "start"})
        times, state, steps = sorted(changes), _State(), []
        for time in times:
            for event in changes[time]:
                state.change(event)
            steps.append(state.cores())
        values = np.array(steps, float).reshape(-1, len(_Cores._fields))
        edges = pl.Series(times, dtype=pl.Datetime("us")).dt.epoch("us").to_numpy()
        return {
            name: Level.of_steps(edges, column).without_repeats()
            for name, column in zip(_Cores._fields, values.T, strict=True)
        }

    def sizes(self, others: dict[str, Level]) -> dict[str, Level]:
        """The sizes on record, and `others` before them and between. The last one lasts."""
        sizes = dict(others)
        for key, name in (("cpu_total", "total"), ("gpu_total", "gpus")):
            own = self.levels[name]
            if not len(known := np.flatnonzero(own.values > 0)):
                continue
            own = Level(own.times[: known[-1] + 1], own.values[: known[-1] + 1])
            other = others.get(key, own)
            times = np.union1d(own.times, other.times)
            values = pl.Series(np.where(own.at(times) > 0, own.at(times), other.at(times)))
            sizes[key] = Level(times, values.fill_nan(None).forward_fill().to_numpy())
            sizes[key] = sizes[key].without_repeats()
        return sizes

    def without_unanswered(
        self, snapshots: SnapshotTimeline, jobs_pulled: pl.DataFrame
    ) -> SnapshotTimeline:
        """Less the empty samples of the time that slurmctld was down, which is then rebuilt.

        They would keep the largest outages out of the availability.
        """
        stopped = joined(self.events.filter(kind=lines.CONTROLLER_DOWN))
        spans = common(common(jobs_pulled, self.pulled), stopped)
        if spans.is_empty():
            return snapshots
        times = snapshots.as_logged["time"]
        begun, ended = (spans[edge].search_sorted(times, "right") for edge in ("start", "end"))
        kept = snapshots.answered | (begun == ended) | (times == snapshots.newest)
        if kept.all():
            return snapshots
        gap_after = pl.col(GAP_AFTER) | ~kept.shift(-1, fill_value=True)
        samples = snapshots.samples.with_columns(gap_after).filter(kept)
        rows = snapshots.as_logged.filter(kept)
        return _SomeSamples(snapshots.name, rows, snapshots.clock, snapshots.files, samples)

    def nodes_down(self, window: Window) -> set[str]:
        """The nodes that were down or in maintenance at some time in a window."""
        during = self.events.filter(window.end > _START, window.start < _END)
        reserved = during.filter("maintenance")["nodes"].unique()
        absent = during.filter(window.start >= _START, kind=lines.NODE_FUTURE)["node"]
        in_maintenance = {node for nodes in reserved for node in hostlist.expand(nodes)}
        return set(during.filter(kind=lines.NODE_DOWN)["node"]) | (in_maintenance - set(absent))


@dataclass(frozen=True, eq=False)
class _SomeSamples(SnapshotTimeline):
    """Each stands for as long as it did among all the others."""

    kept: pl.DataFrame

    @cached_property
    def samples(self) -> pl.DataFrame:
        return self.kept


class _State:
    """The events that hold at one moment."""

    def __init__(self) -> None:
        self._open: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        # For each node that is out, its events: files that overlap may tell of one twice.
        self._nodes: dict[str, dict[str, dict[int, dict[str, Any]]]] = defaultdict(dict)
        self._cores: dict[str, dict[str, int]] = defaultdict(dict)
        self._gpus: dict[str, int] = {}  # of the future nodes

    def change(self, event: dict[str, Any]) -> None:
        kind, node = event["kind"], event["node"]
        holding = self._nodes[kind].setdefault(node, {}) if node else self._open[kind]
        if not event["opens"]:
            del holding[event["number"]]
        elif kind == lines.RESERVATION:
            holding[event["number"]] = event | {"nodes": set(hostlist.expand(event["nodes"]))}
        else:
            holding[event["number"]] = event
        if node and holding:
            self._cores[kind][node] = holding[max(holding)]["cores"]
        elif node:
            del self._cores[kind][node]
        if kind == lines.NODE_FUTURE:
            self._gpus[node] = holding[max(holding)]["gpus"] if holding else 0

    def cores(self) -> _Cores:
        future, sizes = self._cores[lines.NODE_FUTURE], self._open[lines.SIZE]
        down = self._cores[lines.NODE_DOWN]
        cores_down: float = sum(down.values()) - sum(
            down[node] for node in down.keys() & future.keys()
        )
        total = gpus = np.nan
        if sizes:
            total = sizes[max(sizes)]["cores"] - sum(future.values())
            gpus = sizes[max(sizes)]["gpus"] - sum(self._gpus.values())
        free, planned, taken = {True: 0.0, False: 0.0}, 0.0, set[str]()
        # Maintenance may overlap other reservations, and then takes their nodes.
        for each in sorted(self._open[lines.RESERVATION].values(), key=_rank):
            nodes = each["nodes"] - taken
            taken |= nodes
            cores = each["cores"] * len(nodes) / len(each["nodes"])
            cores = max(cores - sum(future[node] for node in future.keys() & nodes), 0)
            lost = sum(down[node] for node in (down.keys() & nodes) - future.keys())
            free[each["maintenance"]] += max(cores - lost, 0)
            planned += cores * each["maintenance"]
        if self._open[lines.CONTROLLER_DOWN]:
            cores_down = np.inf  # all that run no job
        return _Cores(total, gpus, cores_down, free[True], free[False], planned)


def _rank(reservation: dict[str, Any]) -> tuple[bool, int]:
    return not reservation["maintenance"], -reservation["cores"]


@dataclass(frozen=True, eq=False)
class BackfilledTimeline(SnapshotTimeline):
    """Snapshots, with rows rebuilt from slurmdbd between them. Those are marked ACCOUNTED."""

    @cached_property
    def samples(self) -> pl.DataFrame:
        return self.as_logged

    @cached_property
    def keys(self) -> list[str]:
        working = {"time", SECONDS, COVERED, GAP_AFTER, ACCOUNTED, PLANNED}
        return [name for name in self.as_logged.columns if name not in working]


def backfilled(
    name: SeriesName,
    snapshots: SnapshotTimeline | None,
    accounting: AccountingTimeline,
    downtime: Downtime,
) -> SnapshotTimeline | None:
    """The snapshots, and rows for the other time of which both jobs and events are on file."""
    spans = common(accounting.pulled, downtime.pulled)
    spans = common(spans, snapshots.gaps()) if snapshots else spans
    sources = [_rebuilt(accounting, downtime, spans)] if spans.height else []
    if snapshots:
        sources.append(snapshots.samples.select("time", *snapshots.keys, SECONDS, COVERED))
    if not sources:
        return None
    rows = pl.concat(sources, how="diagonal_relaxed").sort("time")
    planned = downtime.levels["planned"].at(rows["time"].dt.epoch("us").to_numpy())
    rows = rows.with_columns(
        pl.Series(PLANNED, planned).fill_nan(0),
        ((pl.col("time").shift(-1) - ENDS).dt.total_milliseconds() > 0)
        .fill_null(False)
        .alias(GAP_AFTER),
    )
    clock = snapshots.clock if snapshots else accounting.runs.clock
    return BackfilledTimeline(name, rows, clock, pl.Series(dtype=pl.String))


def _rebuilt(
    accounting: AccountingTimeline, downtime: Downtime, spans: pl.DataFrame
) -> pl.DataFrame:
    """Rows with the keys of snapshots, cut wherever an event begins or ends."""
    first, last = (spans[edge].dt.epoch("us") for edge in ("start", "end"))
    grid = np.arange(first[0] // _STEP * _STEP, last[-1], _STEP)
    edges = np.concatenate([grid, *(level.times[1:] for level in downtime.levels.values())])
    rows = accounting.rows(spans, [], pl.Series(edges).cast(pl.Datetime("us")))
    starts = rows["time"].dt.epoch("us").to_numpy()
    down, maintenance, reserved = (
        downtime.levels[name].at(starts) for name in ("down", "maintenance", "reserved")
    )
    # A job's record does not say which kind its reservation was. Few run in maintenance.
    inside = _used_in_reservations(accounting, starts, rows.select(ENDS.dt.epoch("us")).to_series())
    offline = down + (maintenance - (inside - reserved).clip(0)).clip(0)
    return rows.select(
        *("time", "cpu_used", "cpu_total", SECONDS, ACCOUNTED),
        (pl.col("cpu_used").is_not_null() & (pl.col("cpu_total") > 0))
        .fill_null(False)
        .alias(COVERED),
        cpu_offline=pl.lit(pl.Series(offline)).clip(upper_bound=pl.col("cpu_total").fill_null(0)),
        cpu_reserved=pl.Series((reserved - inside).clip(0)),
    )


def _used_in_reservations(accounting: AccountingTimeline, starts: Times, ends: pl.Series) -> Values:
    """The mean cores of the jobs that ran in any reservation, from each start to its end."""
    runs = accounting.runs
    if not runs.jobs.recorded >= {"reservation", "cores"}:
        return np.zeros(len(starts))
    cuts = np.union1d(starts, ends.to_numpy())
    level = runs.shared(
        "reserved", lambda own: levels_of_runs(own.where(pl.col("reservation").is_not_null()))
    )
    return level["cpu_used"].over(cuts)[0][cuts.searchsorted(starts)]
