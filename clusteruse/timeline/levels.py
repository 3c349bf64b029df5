"""A quantity that changes in steps, as cores in use do, and its exact figures over a stretch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]  # microseconds
Values = NDArray[Any]

_BEFORE_ALL = np.iinfo(np.int64).min // 2
_BLOCK = 64  # steps between running totals, which for every step would double the memory


@dataclass(frozen=True, eq=False)
class Level:
    """`values[i]` holds from `times[i]` to the next. The first time is before all others."""

    times: Times
    values: Values

    @classmethod
    def of_steps(cls, times: Times, values: Values) -> "Level":
        """Unknown, which is NaN, before the first."""
        return cls(np.append(_BEFORE_ALL, times), np.append(np.nan, values))

    def at(self, times: Times) -> Values:
        return self.values[self._step_at(times)]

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


def levels_of(since: Times, until: Times, weights: dict[str, Values]) -> dict[str, Level]:
    """For each key, the sum of its weights over the stretches that hold at each time."""
    times = np.concatenate([[_BEFORE_ALL], since, until])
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
