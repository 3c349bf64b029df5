"""GPUs that someone holds now, and has left with next to no load."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.questions.gpus.board import Gpu, board
from clusteruse.questions.gpus.history import MICROSECOND, History, history, instant
from clusteruse.questions.gpus.once import once
from clusteruse.questions.gpus.totals import HOUR


@dataclass(frozen=True)
class Idle:
    gpu: Gpu
    since: datetime
    gpu_hours: float  # wasted: from then to its newest reading, less any gaps


@dataclass(frozen=True)
class Idleness:
    idle: list[Idle]  # most wasted first
    unknown: int  # held GPUs that cannot be judged


def held_but_idle(dataset: Dataset) -> Idleness:
    return once(dataset, _held_but_idle)


def _held_but_idle(dataset: Dataset) -> Idleness:
    now, past, limits = board(dataset), history(dataset), dataset.settings.gpus
    stretches = _stretches(past, timedelta(minutes=limits.stale_minutes)) if past else {}
    idle, unknown = [], 0
    for server in now.servers if now else []:
        for gpu in (gpu for gpu in server.gpus if gpu.is_held):
            if not server.is_reporting or gpu.mig or gpu.util_pct is None or gpu.device is None:
                unknown += 1
            elif gpu.util_pct <= limits.idle_percent:
                number = past.gpus.get((gpu.server, gpu.device)) if past else None
                if number not in stretches:
                    unknown += 1  # read only once
                elif (found := stretches[number])[1] * 60 > limits.idle_minutes:
                    idle.append(Idle(gpu, *found))
    return Idleness(sorted(idle, key=lambda each: -each.gpu_hours), unknown)


def _stretches(past: History, longest_gap: timedelta) -> dict[int | None, tuple[datetime, float]]:
    """For each GPU that ends idle: since when, and its hours. A missed poll does not end that."""
    gpu, holders, start, end = (pl.col(name) for name in ("gpu", "holders", "start", "end"))
    # States that list the same holders in another order, or one of them twice, are alike.
    numbers: dict[frozenset[str], int] = {}
    alike = pl.Series([numbers.setdefault(frozenset(s), len(numbers)) for s in past.states])
    goes_on = (gpu == gpu.shift()) & (holders == holders.shift()) & pl.col("idle").shift()
    goes_on &= pl.col("idle") & (start - end.shift() <= longest_gap // MICROSECOND)
    stretch = pl.col("stretch")
    found = (
        past.spells.with_columns(holders=alike.gather(past.spells["state"]))
        .lazy()
        .with_columns(stretch=(~goes_on.fill_null(False)).cum_sum())
        .filter(pl.col("idle"), stretch == stretch.max().over("gpu"))
        .group_by("gpu")
        .agg(start.min(), held=(end - start).sum() - (end.max() - pl.col("last").max()))
        .collect()
    )
    return {number: (instant(since), held / HOUR) for number, since, held in found.iter_rows()}
