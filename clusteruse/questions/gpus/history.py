"""The history of the GPUs: every poll, joined into intervals in which nothing changed on a GPU."""

from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import cached, portions
from clusteruse.windows import EPOCH, TICK, Clock

Times = npt.NDArray[np.int64]  # microseconds
Flags = npt.NDArray[np.bool_]

_DAY = 86_400_000_000
_FEWEST_FOR_A_DAY = 12
Codes = npt.NDArray[np.uint32]
_IN_CACHE = 131_072
_BATCH, _THREADS = 250_000, 2  # rows at once, which bounds the working memory


@dataclass(frozen=True, eq=False)
class History:
    clock: Clock
    first: datetime
    newest: datetime
    end: datetime
    interval: timedelta  # the usual one
    # gpu, state, idle, and in microseconds start, end and its last reading; by GPU and start
    intervals: pl.DataFrame
    states: list[dict[str, float]]  # the shares that each state gives
    gpus: dict[tuple[str | None, str | None], int]  # by server and device
    polls: pl.DataFrame  # at, seconds and power_w for every row; 0 seconds for a fault

    @cached_property
    def covered(self) -> tuple[Times, Times]:
        """The starts and ends of the intervals in which any GPU has data."""
        starts, ends = (np.sort(self.intervals[edge].to_numpy()) for edge in ("start", "end"))
        breaks = np.flatnonzero(starts[1:] > ends[:-1])
        return starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]


def instant(time: int) -> datetime:
    return EPOCH + int(time) * TICK


@cached
def history(dataset: Dataset) -> History | None:
    """The history, or None until some GPU has been read twice, since one reading has no length."""
    if dataset.gpus is None or (rows := dataset.gpus.rows).is_empty():
        return None
    polled = rows["poll"].null_count() < rows.height
    at = (rows["poll"].fill_null(rows["time"]) if polled else rows["time"]).to_physical()
    with ThreadPoolExecutor(_THREADS) as pool:
        pairs = pool.map(_numbered, rows["server", "users"], rows["device", "in_use"])
        (gpu, gpus), (state, states) = pairs
    quiet = pl.col("util_pct") <= dataset.settings.gpus.idle_percent
    idle = rows.select((quiet & pl.col("in_use") & pl.col("mig").ne_missing(True)).fill_null(False))
    times, is_idle = at.to_numpy(), idle.to_series().to_numpy()
    order = np.arange(rows.height, dtype=np.uint32)
    limit = timedelta(minutes=dataset.settings.gpus.stale_minutes)
    if polled or rows["fault"].null_count() < rows.height:
        order = order[_usable(rows, at, limit)]
    if polled:
        order = order[np.argsort(times[order], kind="stable")]
    # NumPy sorts 16 bits in linear time.
    gpu = gpu.astype(np.min_scalar_type(len(gpus)))
    if polled or len(order) < rows.height:
        order = order.take(np.argsort(gpu.take(order), kind="stable"))
    else:
        order = np.argsort(gpu, kind="stable").astype(np.uint32)
    unlabelled = np.array([device is None for _, device in gpus])
    seconds = np.zeros(rows.height, np.float32)

    def join(batch: Codes) -> tuple[pl.DataFrame, Times]:
        places = batch.astype(np.intp)
        columns = gpu.take(places), times.take(places), state.take(places), is_idle.take(places)
        part, held = _intervals(*columns, unlabelled, limit // TICK)
        seconds[places] = held / 1e6
        return part, held[:: 1 + len(held) // 1000].copy()

    with ThreadPoolExecutor(_THREADS) as pool:
        parts = list(pool.map(join, _batches(order, gpu)))
    if not parts or (intervals := pl.concat(part for part, _ in parts)).is_empty():
        return None
    first, newest, end = intervals.select(pl.min("start"), pl.max("last"), pl.max("end")).row(0)
    sample = np.concatenate([usual for _, usual in parts])
    return History(
        Clock(dataset.gpus.zone),
        *(instant(first), instant(newest), instant(end)),
        interval=int(np.median(sample[sample > 0]) if sample.any() else 1e6) * TICK,
        intervals=intervals,
        states=[portions(*key) for key in states],
        gpus={key: number for number, key in enumerate(gpus)},
        polls=pl.DataFrame({"at": at, "seconds": seconds, "power_w": rows["power_w"]}),
    )


def _usable(rows: pl.DataFrame, at: pl.Series, limit: timedelta) -> Flags:
    """Mark the rows that are no server's fault, repeat of an old reading or copy without names."""
    server, time = pl.col("server"), pl.col("at")
    failed = pl.col("fault").is_not_null() & pl.col("device").is_null()
    unusable = failed | (pl.col("poll") - pl.col("time") > limit)
    if rows["server"].has_nulls():
        named = pl.when(server.is_not_null(), (time.max() > time.min()).over(server)).then(time)
        unusable |= server.is_null() & time.is_between(named.min(), named.max())
    return rows.with_columns(at=at).select(~unusable.fill_null(False)).to_series().to_numpy()


def _numbered(left: pl.Series, right: pl.Series) -> tuple[Codes, list[tuple[Any, Any]]]:
    """A number for each row, and the distinct pairs that the numbers stand for."""
    (ones, lefts), (others, rights) = _ranks(left), _ranks(right)
    codes, seen = np.empty(len(left), np.uint32), np.zeros(len(lefts) * len(rights), np.bool_)
    parts = [slice(start, start + _IN_CACHE) for start in range(0, len(left), _IN_CACHE)]
    for part in parts:
        pairs = ones[_codes(left[part])] * len(rights) + others[_codes(right[part])]
        codes[part], seen[pairs] = pairs, True
    used = np.flatnonzero(seen)
    if not seen.all():
        places = _places(used)
        for part in parts:
            codes[part] = places.take(codes[part])
    return codes, [(lefts[code // len(rights)], rights[code % len(rights)]) for code in used]


def _codes(values: pl.Series) -> Times:
    codes: Times = values.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
    return codes


def _ranks(column: pl.Series) -> tuple[Times, list[Any]]:
    distinct = column.unique()
    distinct = distinct.gather(np.argsort(_codes(distinct)))
    return _places(_codes(distinct)), distinct.to_list()


def _places(values: Times) -> Times:
    """A table that gives each value's place among these."""
    table = np.zeros(int(values.max()) + 1, np.int64)
    table[values] = np.arange(len(values))
    return table


def _batches(order: Codes, gpu: Codes) -> list[Codes]:
    """Split the rows into batches of whole GPUs."""
    marks = order[_BATCH::_BATCH]
    cuts = {bisect_left(order, gpu[mark], key=gpu.__getitem__) for mark in marks}
    return [part for part in np.split(order, sorted(cuts)) if len(part)]


def _intervals(
    gpu: Codes, times: Times, state: Codes, idle: Flags, unlabelled: Flags, bridged: int
) -> tuple[pl.DataFrame, Times]:
    """Join a batch of rows into intervals. Also returns how long each row stands for."""
    first = np.append(True, gpu[1:] != gpu[:-1])
    if unlabelled[gpu[first]].any():
        # Without a device, the rows of one poll are so many GPUs, and not one read again.
        new = first | np.append(True, times[1:] != times[:-1]) | ~unlabelled[gpu]
        held = _reading_lengths(times[new], first[new], bridged)[np.cumsum(new) - 1]
    else:
        held = _reading_lengths(times, first, bridged)
    ends = times + held
    first[1:] |= (state[1:] != state[:-1]) | (idle[1:] != idle[:-1]) | (times[1:] != ends[:-1])
    starts = np.flatnonzero(first)
    lasts = np.append(starts[1:], len(times)) - 1
    intervals = pl.DataFrame(
        {"gpu": gpu[starts], "state": state[starts], "idle": idle[starts]}
        | {"start": times[starts], "end": ends[lasts], "last": times[lasts]}
    )
    return intervals.filter(pl.col("end") > pl.col("start")), held


def _reading_lengths(times: Times, first: Flags, bridged: int) -> Times:
    """How long each reading stands for: until the next, or before a gap one usual interval.

    `times` holds one track after another, each in order, and `first` marks where each begins.
    A track with a single reading has no interval, and so stands for no time. A step of up to
    `bridged` is never a gap: the interval may have changed, or two sources take turns.
    """
    held = np.zeros(len(times), np.int64)
    np.subtract(times[1:], times[:-1], out=held[:-1])
    last = np.append(first[1:], True)
    held[last] = 0
    days = times // _DAY
    new_day = first.copy()
    new_day[1:] |= days[1:] != days[:-1]
    del days
    starts = np.flatnonzero(new_day)
    sizes = np.diff(starts, append=len(times))
    usual = _medians(held, starts, sizes)
    if (sparse := sizes < _FEWEST_FOR_A_DAY).any():
        tracks = np.flatnonzero(first)
        overall = _medians(held, tracks, np.diff(tracks, append=len(times)))
        usual[sparse] = overall[np.searchsorted(tracks, starts[sparse], side="right") - 1]
    usual = np.minimum(usual, _DAY)
    cut = np.flatnonzero(last | (held > np.repeat(np.maximum(usual * 3 // 2, bridged), sizes)))
    held[cut] = usual[np.searchsorted(starts, cut, side="right") - 1]
    return held


def _medians(intervals: Times, starts: Times, sizes: Times, most: int = 48) -> Times:
    """The median of up to `most` intervals spread over each run. Of two, the shorter counts."""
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
    by_run = np.zeros(len(starts), np.int64)
    by_run[medians["run"].to_numpy()] = medians["interval"].to_numpy()
    return by_run
