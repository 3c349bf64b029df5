"""Shares per user over time, as layers of a stack."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import numpy.typing as npt
import polars as pl

from clusteruse.questions.gpus.history import MICROSECOND, History
from clusteruse.questions.gpus.holders import FREE, NOBODY, UNKNOWN, UNKNOWN_USER
from clusteruse.questions.gpus.lengths import Times
from clusteruse.questions.gpus.totals import gpu_hours
from clusteruse.windows import STEPS, Window, clipped, micros, step_edges, steps_within

OTHERS = "other users"
THINNING = timedelta(minutes=180)
_BUCKETS = 400
Values = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Stack:
    edges: pl.Series
    layers: dict[str, pl.Series]  # GPUs between each pair of edges, null in a gap; bottom first
    step: timedelta | None  # None for picked polls


def bucket_means(history: History, window: Window, top: int) -> Stack:
    """The `top` users of the window have layers of their own."""
    return _means(history, window, _groups(history, window, top))


def gpus_in_use(history: History, window: Window) -> Stack:
    held = {name for shares in history.states for name in shares} - set(NOBODY)
    return _means(history, window, {"in use": held})


def thinned(history: History, window: Window, top: int) -> Stack:
    """Polls are picked, and each is drawn up to the next unless a gap lies between."""
    start, end = micros(window.start), micros(window.end)
    polls = kept_polls(history, start)
    starts, ends = history.covered
    until = ends[np.searchsorted(starts, polls, side="right") - 1]
    following = np.append(polls[1:], until[-1])
    until = np.where(following - until > THINNING // MICROSECOND, until, following)
    edges = np.unique(np.concatenate([polls, until, [start, end]]).clip(start, end))
    which = np.searchsorted(polls, edges[:-1], side="right") - 1
    drawn = (which >= 0) & (edges[:-1] < until[which])
    first, last = (np.searchsorted(polls, history.spells[e].to_numpy()) for e in ("start", "end"))
    layers = {}
    for name, holders in _groups(history, window, top).items():
        weights = _weights(history, holders)
        rises, falls = (np.bincount(each, weights, len(polls) + 1) for each in (first, last))
        layers[name] = _layer(np.where(drawn, np.cumsum(rises - falls)[which], np.nan))
    return Stack(pl.Series(edges).cast(pl.Datetime("us")), layers, None)


def kept_polls(history: History, back_to: int) -> Times:
    """The newest, and going back each that is strictly more than THINNING older than the last."""
    at = history.polls.lazy().filter(pl.col("seconds") > 0).select(pl.col("at").unique().sort())
    times = at.collect().to_series().to_numpy()
    kept: list[int] = []
    place = len(times) - 1
    while place >= 0 and (not kept or kept[-1] > back_to):
        kept.append(times[place])
        place = int(np.searchsorted(times, kept[-1] - THINNING // MICROSECOND)) - 1
    return np.array(kept[::-1])


def _groups(history: History, window: Window, top: int) -> dict[str, set[str]]:
    hours = gpu_hours(history, window)
    users = [name for name in hours if name not in (*NOBODY, UNKNOWN_USER)]
    groups = {name: {name} for name in users[:top]}
    # Everyone else, since a picked poll may lie before the window.
    rest = {name for shares in history.states for name in shares} - {*groups, *NOBODY, UNKNOWN_USER}
    groups |= {OTHERS: rest} if users[top:] else {}
    return groups | {name: {name} for name in (UNKNOWN_USER, UNKNOWN, FREE) if name in hours}


def _means(history: History, window: Window, groups: dict[str, set[str]]) -> Stack:
    """Over the time in each bucket for which any GPU has data."""
    steps = steps_within(window, _BUCKETS) or STEPS[-1:]
    step = next((each for each in steps if each >= 0.9 * history.interval), steps[-1])
    edges = clipped(step_edges(window, step, history.clock), window)
    bounds = edges.to_physical().to_numpy()
    covered = _Overlaps(bounds, *history.covered).sums(np.ones(len(history.covered[0])))
    covered[covered < 1e-3] = np.nan
    spells = _Overlaps(bounds, history.spells["start"].to_numpy(), history.spells["end"].to_numpy())
    layers = {
        name: _layer(spells.sums(_weights(history, holders)) / covered)
        for name, holders in groups.items()
    }
    return Stack(edges, layers, step)


def _weights(history: History, holders: set[str]) -> Values:
    """The share of each spell that these hold."""
    each = [sum(v for name, v in shares.items() if name in holders) for shares in history.states]
    weights: Values = np.array(each, np.float64)[history.spells["state"].to_numpy()]
    return weights


def _layer(values: Values) -> pl.Series:
    return pl.Series(values.round(9).clip(0), nan_to_null=True)


class _Overlaps:
    """The seconds that stretches spend in each bucket, without cutting them into pieces."""

    def __init__(self, bounds: Times, starts: Times, ends: Times) -> None:
        self._widths = np.diff(bounds) / 1e6
        self._inside = np.flatnonzero((ends > bounds[0]) & (starts < bounds[-1]))
        self._edges = []
        for times in (starts, ends):
            within = times[self._inside].clip(bounds[0], bounds[-1])
            bucket = np.searchsorted(bounds[1:-1], within, side="right")
            self._edges.append((bucket, (within - bounds[bucket]) / 1e6))

    def sums(self, weights: Values) -> Values:
        size, weights = len(self._widths), weights[self._inside]
        found = np.zeros(size)
        for sign, (bucket, late) in zip((1, -1), self._edges, strict=True):
            begun = np.cumsum(np.bincount(bucket, weights, size))
            found += sign * (begun * self._widths - np.bincount(bucket, weights * late, size))
        return found
