"""Every poll, joined into spells in which nothing changed on a GPU."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from clusteruse.analysis.clock import Clock
from clusteruse.analysis.gpus.holders import portions
from clusteruse.analysis.gpus.lengths import Flags, Times, lengths
from clusteruse.analysis.gpus.once import once
from clusteruse.analysis.windows import EPOCH
from clusteruse.store import Dataset

MICROSECOND = timedelta(microseconds=1)
Codes = npt.NDArray[np.uint32]
_BATCH = 1_000_000  # rows, which bounds the working memory


@dataclass(frozen=True, eq=False)
class History:
    clock: Clock
    first: datetime
    newest: datetime
    end: datetime
    interval: timedelta  # the usual one
    # gpu, state, idle, and in microseconds start, end and its last reading; by GPU and start
    spells: pl.DataFrame
    states: list[dict[str, float]]  # the shares that each state gives
    gpus: dict[tuple[str | None, str | None], int]  # by server and device
    polls: pl.DataFrame  # at, seconds and power_w for every row; 0 seconds for a fault

    @cached_property
    def covered(self) -> tuple[Times, Times]:
        """The starts and ends of the stretches in which any GPU has data."""
        starts, ends = (np.sort(self.spells[edge].to_numpy()) for edge in ("start", "end"))
        breaks = np.flatnonzero(starts[1:] > ends[:-1])
        return starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]


def history(dataset: Dataset) -> History | None:
    """None until some GPU has been read twice: one reading tells of no length of time."""
    return once(dataset, _history)


def micros(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND


def instant(time: int) -> datetime:
    return EPOCH + int(time) * MICROSECOND


def _history(dataset: Dataset) -> History | None:
    if dataset.gpus is None or (rows := dataset.gpus.rows).is_empty():
        return None
    polled = rows["poll"].null_count() < rows.height
    at = (rows["poll"].fill_null(rows["time"]) if polled else rows["time"]).to_physical()
    gpu, gpus = _numbered(rows["server"], rows["device"])
    state, states = _numbered(rows["users"], rows["in_use"])
    quiet = pl.col("util_pct") <= dataset.settings.gpus.idle_percent
    idle = rows.select((quiet & pl.col("in_use") & pl.col("mig").ne_missing(True)).fill_null(False))
    times, is_idle = at.to_numpy(), idle.to_series().to_numpy()
    order = np.arange(rows.height, dtype=np.uint32)
    if rows["fault"].null_count() < rows.height:
        order = order[rows["fault"].is_null().to_numpy()]
    if polled:
        order = order[np.argsort(times[order], kind="stable")]
    # NumPy sorts 16 bits in linear time.
    order = order[np.argsort(gpu[order].astype(np.min_scalar_type(len(gpus))), kind="stable")]
    unlabelled = np.array([device is None for _, device in gpus])
    seconds = np.zeros(rows.height, np.float32)
    parts, usual = [], []
    for places in _batches(order, gpu):
        part, held = _spells(gpu[places], times[places], state[places], is_idle[places], unlabelled)
        seconds[places] = held / 1e6
        parts.append(part)
        usual.append(held[:: 1 + len(held) // 1000])
    if not parts or (spells := pl.concat(parts)).is_empty():
        return None
    first, newest, end = spells.select(pl.min("start"), pl.max("last"), pl.max("end")).row(0)
    sample = np.concatenate(usual)
    return History(
        Clock(dataset.gpus.zone),
        *(instant(first), instant(newest), instant(end)),
        interval=int(np.median(sample[sample > 0]) if sample.any() else 1e6) * MICROSECOND,
        spells=spells,
        states=[portions(*key) for key in states],
        gpus={key: number for number, key in enumerate(gpus)},
        polls=pl.DataFrame({"at": at, "seconds": seconds, "power_w": rows["power_w"]}),
    )


def _numbered(left: pl.Series, right: pl.Series) -> tuple[Codes, list[tuple[Any, Any]]]:
    """A number for each row, and the distinct pairs that the numbers stand for."""
    codes = np.zeros(len(left), np.uint32)
    size = 1
    for column in (left, right):
        values = (column.to_physical().cast(pl.UInt32) + 1).fill_null(0).to_numpy()
        values, count = _dense(values)
        codes, size = codes * np.uint32(count) + values, size * count
    codes, size = _dense(codes)
    examples = np.zeros(size, np.uint32)
    examples[codes] = np.arange(len(codes), dtype=np.uint32)
    return codes, list(zip(left.gather(examples), right.gather(examples), strict=True))


def _dense(values: Codes) -> tuple[Codes, int]:
    seen = np.zeros(int(values.max()) + 1, np.bool_)
    seen[values] = True
    return (np.cumsum(seen, dtype=np.uint32) - np.uint32(1))[values], int(seen.sum())


def _batches(order: Codes, gpu: Codes) -> list[Codes]:
    """Whole GPUs at a time."""
    ends = np.cumsum(np.bincount(gpu[order]))
    cuts = np.unique(ends[np.searchsorted(ends, np.arange(_BATCH, len(order), _BATCH))])
    return [part for part in np.split(order, cuts) if len(part)]


def _spells(
    gpu: Codes, times: Times, state: Codes, idle: Flags, unlabelled: Flags
) -> tuple[pl.DataFrame, Times]:
    """Also returns how long each row stands for."""
    first = np.append(True, gpu[1:] != gpu[:-1])
    if unlabelled[gpu[first]].any():
        # Without a device, the rows of one poll are so many GPUs, and not one read again.
        new = first | np.append(True, times[1:] != times[:-1]) | ~unlabelled[gpu]
        held = lengths(times[new], first[new])[np.cumsum(new) - 1]
    else:
        held = lengths(times, first)
    ends = times + held
    first[1:] |= (state[1:] != state[:-1]) | (idle[1:] != idle[:-1]) | (times[1:] != ends[:-1])
    starts = np.flatnonzero(first)
    lasts = np.append(starts[1:], len(times)) - 1
    spells = pl.DataFrame(
        {"gpu": gpu[starts], "state": state[starts], "idle": idle[starts]}
        | {"start": times[starts], "end": ends[lasts], "last": times[lasts]}
    )
    return spells.filter(pl.col("end") > pl.col("start")), held
