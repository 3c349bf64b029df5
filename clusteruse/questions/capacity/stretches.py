"""The stretches in which something holds, told apart from noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Places = NDArray[np.int64]
Values = NDArray[np.float64]

_LONGEST_DOUBT = 86_400  # seconds in which it may or may not have held
_JITTER = 0.99  # three five-minute samples are a quarter of an hour, even if one came early


class Samples(NamedTuple):
    starts: Values
    ends: Values


def stretches(samples: Samples, holds: Flags, over: Values, least: float) -> tuple[Places, Places]:
    """The first and last sample of each. `over` says, from 0 to 1, how surely it is over in a
    sample. Where that is 0 and it does not hold, as in a gap, it is in doubt.

    It must hold for `least` seconds and two samples, with no break of more than one sample. It
    then goes on until it has been over for as long, or in doubt for a day.
    """
    starts, ends = samples
    at = np.flatnonzero(holds)
    if not len(at):
        return at, at
    lengths = ends - starts
    pause = starts[at[1:]] - ends[at[:-1]]
    first, last = _groups((np.diff(at) <= 2) & (pause <= 1.5 * lengths[at[:-1]]))
    held = np.add.reduceat(lengths[at], first)
    several = last > first
    first, last, enough = at[first[several]], at[last[several]], held[several] >= _JITTER * least
    if not len(first):
        return first, last
    over_until = np.cumsum(lengths * over)
    was_over = over_until[first[1:]] - over_until[last[:-1]]
    pause = starts[first[1:]] - ends[last[:-1]]
    opens, closes = _groups((was_over < _JITTER * least) & (pause < _LONGEST_DOUBT))
    kept = np.logical_or.reduceat(enough, opens)
    return first[opens[kept]], last[closes[kept]]


def _groups(joins_next: Flags) -> tuple[Places, Places]:
    breaks = np.flatnonzero(~joins_next)
    return np.append(0, breaks + 1), np.append(breaks, len(joins_next))
