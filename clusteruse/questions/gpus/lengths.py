"""How long each reading stands for."""

import numpy as np
import numpy.typing as npt
import polars as pl

Times = npt.NDArray[np.int64]  # microseconds
Flags = npt.NDArray[np.bool_]

_DAY = 86_400_000_000
_FEWEST_FOR_A_DAY = 12


def lengths(times: Times, first: Flags, bridged: int) -> Times:
    """Until the next reading, or before a gap one usual interval, as for snapshots.

    `times` holds one track after another, each in order, and `first` marks where each begins.
    A track with a single reading has no interval, and so stands for no time. A step of up to
    `bridged` is never a gap: the interval may have changed, or two sources take turns.
    """
    found = np.zeros(len(times), np.int64)
    np.subtract(times[1:], times[:-1], out=found[:-1])
    last = np.append(first[1:], True)
    found[last] = 0
    days = times // _DAY
    new_day = first.copy()
    new_day[1:] |= days[1:] != days[:-1]
    del days
    starts = np.flatnonzero(new_day)
    sizes = np.diff(starts, append=len(times))
    usual = _medians(found, starts, sizes)
    if (sparse := sizes < _FEWEST_FOR_A_DAY).any():
        tracks = np.flatnonzero(first)
        overall = _medians(found, tracks, np.diff(tracks, append=len(times)))
        usual[sparse] = overall[np.searchsorted(tracks, starts[sparse], side="right") - 1]
    usual = np.minimum(usual, _DAY)
    cut = np.flatnonzero(last | (found > np.repeat(np.maximum(usual * 3 // 2, bridged), sizes)))
    found[cut] = usual[np.searchsorted(starts, cut, side="right") - 1]
    return found


def _medians(intervals: Times, starts: Times, sizes: Times, most: int = 48) -> Times:
    """Of up to `most` intervals spread over each run. Of two, the shorter is the usual one."""
    taken = np.minimum(sizes, most)
    run = np.repeat(np.arange(len(starts)), taken)
    nth = np.arange(len(run)) - np.repeat(np.cumsum(taken) - taken, taken)
    sample = intervals[starts[run] + nth * sizes[run] // taken[run]]
    medians = (
        pl.DataFrame({"run": run, "interval": sample})
        .filter(pl.col("interval") > 0)
        .group_by("run")
        .agg(pl.col("interval").quantile(0.5, "lower").cast(pl.Int64))
    )
    found = np.zeros(len(starts), np.int64)
    found[medians["run"].to_numpy()] = medians["interval"].to_numpy()
    return found
