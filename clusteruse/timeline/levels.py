"""A quantity that changes in steps, as cores in use do, and its exact figures over a stretch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]  # microseconds
Values = NDArray[Any]

BEFORE_ALL, AFTER_ALL = np.iinfo(np.int64).min // 2, np.iinfo(np.int64).max // 2
_BLOCK = 64  # steps between running totals, which for every step would double the memory


@dataclass(frozen=True, eq=False)
class Level:
    """`values[i]` holds from `times[i]` to the next. The first time is before all others."""

    times: Times
    values: Values

    @classmethod
    def of_steps(cls, times: Times, values: Values) -> "Level":
        """Unknown, which is NaN, before the first."""
        return cls(np.append(BEFORE_ALL, times), np.append(np.nan, values))

    def at(self, times: Times) -> Values:
        return self.values[self._step_at(times)]

    def without_repeats(self) -> "Level":
        before, after = self.values[:-1], self.values[1:]
        differs = np.append(True, (before != after) & ~(np.isnan(before) & np.isnan(after)))
        return Level(self.times[differs], self.values[differs])

    def over(self, edges: Times) -> tuple[Values, Values, Values]:
        """The mean, least and greatest value between each two of these strictly rising times."""
        firsts, lasts = self._step_at(edges[:-1]), self._step_at(edges[1:] - 1)
        values, starts = self.values[firsts[0] : lasts[-1] + 1], firsts - firsts[0]
        # reduceat stops short of a step that reaches into the next stretch.
        low = np.minimum(np.minimum.reduceat(values, starts), self.values[lasts])
        high = np.maximum(np.maximum.reduceat(values, starts), self.values[lasts])
        mean = np.diff(self._area_until(edges)) / np.diff(edges)
        return np.clip(mean, low, high), low, high

    def _step_at(self, times: Times) -> Times:
        return np.searchsorted(self.times, times, side="right") - 1

    def _area_until(self, times: Times) -> Values:
        blocks = self._step_at(times) // _BLOCK
        steps = np.minimum(blocks[:, None] * _BLOCK + np.arange(_BLOCK + 1), len(self.times))
        last = len(self.times) - 1
        bounds = np.where(steps > last, times[:, None], self.times[np.minimum(steps, last)])
        lengths = np.diff(np.minimum(bounds, times[:, None])).astype(float)
        rest = (lengths * self.values[np.minimum(steps[:, :-1], last)]).sum(axis=1)
        # From the first block on, so that years of area before it do not round these away.
        before: Values = np.append(0, np.cumsum(self._areas[blocks[0] : blocks[-1]]))
        areas: Values = before[blocks - blocks[0]] + rest
        return areas

    @cached_property
    def _areas(self) -> Values:
        whole = (len(self.times) - 1) // _BLOCK * _BLOCK
        lengths = np.diff(self.times[: whole + 1]).reshape(-1, _BLOCK)
        areas: Values = np.einsum(
            "ij,ij->i", lengths, self.values[:whole].reshape(-1, _BLOCK), dtype=float
        )
        return areas


@dataclass(frozen=True, eq=False)
class ChunkedLevel:
    """A Level in chunks of time, each of which is built when it is first needed."""

    bounds: Times  # from BEFORE_ALL to AFTER_ALL
    chunk: Callable[[int], Level]  # which holds from the bound of that number to the next

    def chunks(self, start: int, end: int) -> Iterator[tuple[int, int, Level]]:
        """Those between two times, each with the times from and to which it holds there."""
        first, after = self.bounds.searchsorted([start, end - 1], "right")
        for number in range(first - 1, after):
            since, until = self.bounds[number : number + 2]
            yield max(start, since), min(end, until), self.chunk(number)

    def at(self, times: Times) -> Values:
        values, numbers = np.zeros(len(times)), self.bounds.searchsorted(times, "right") - 1
        for number in np.unique(numbers).tolist():
            values[numbers == number] = self.chunk(number).at(times[numbers == number])
        return values

    def over(self, edges: Times) -> tuple[Values, Values, Values]:
        """As `Level.over`."""
        lengths = np.diff(edges)
        mean, low, high = (np.full(len(lengths), each) for each in (0.0, np.inf, -np.inf))
        for start, end, level in self.chunks(edges[0], edges[-1]):
            first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(end)
            own, place = edges[first : last + 1].clip(start, end), slice(first, last)
            means, lows, highs = level.over(own)
            mean[place] += means * (np.diff(own) / lengths[place])
            low[place], high[place] = np.minimum(low[place], lows), np.maximum(high[place], highs)
        return np.clip(mean, low, high), low, high

    def zeros(self) -> tuple[Times, Times]:
        """From when and until when it is 0, but for the time after its last step."""
        starts, ends = [], []
        for start, end, level in self.chunks(BEFORE_ALL, AFTER_ALL):
            idle = np.flatnonzero(level.values == 0)
            starts.append(level.times[idle].clip(start, end))
            ends.append(np.append(level.times, end)[idle + 1].clip(start, end))
        since, until = np.concatenate(starts), np.concatenate(ends)
        since, until = since[since < until], until[since < until]
        apart = since[1:] != until[:-1]
        return since[np.append(True, apart)][:-1], until[np.append(apart, True)][:-1]


def levels_of(since: Times, until: Times, weights: dict[str, Values]) -> dict[str, Level]:
    """For each key, the sum of its weights over the stretches that hold at each time."""
    times = np.concatenate([[BEFORE_ALL], since, until])
    order = np.argsort(times).astype(np.uint32)
    times = times[order]
    settled = np.append(times[1:] != times[:-1], True)  # the last change at each time
    times = times[settled]

    def summed(weight: Values) -> Values:
        changes = np.concatenate([np.zeros(1, weight.dtype), weight, -weight])[order]
        sums: Values = np.cumsum(changes, out=changes)[settled]
        if sums.dtype.kind == "f":
            # Fractions that are added and taken away again leave a trace of rounding.
            sums[sums < 1e-6] = 0
        return sums

    return {key: Level(times, summed(weight)) for key, weight in weights.items()}
