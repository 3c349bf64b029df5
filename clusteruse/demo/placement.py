"""Put the simulated jobs on nodes, which the simulated scheduler only counts. One node is bad."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache, reduce
from heapq import heappop, heappush
from operator import or_

import numpy as np
import polars as pl

from clusteruse.demo import machine
from clusteruse.demo.machine import GPU, HOUR, MINUTE, NEVER, STANDARD, Pool

BAD_NODE, _BAD_FOR, _EATEN = 136, 9 * HOUR, 38
_LOOKS_AHEAD = 72 * HOUR  # the longest time limit


def with_hosts(jobs: pl.DataFrame, pools: list[Pool], end: int) -> pl.DataFrame:
    """Add `hosts`, the `gpu_type` of the first, and the jobs that the bad node ate."""
    placed = []
    for pool in pools:
        own = jobs.with_row_index("place").filter(pool=pool.kind.name).drop_nulls("start")
        own = own.sort("start", maintain_order=True)
        masks, folded = _place(pool, own, end), cache(_folder(pool))
        older = (1 << GPU.nodes[1]) - 1  # the older GPUs are on the nodes bought first
        placed.append(
            own.select(
                "place",
                hosts=pl.Series([folded(mask) for mask in masks]),
                gpu_type=pl.Series(["a100" if mask & older else "h100" for mask in masks]),
            )
        )
    jobs = jobs.with_row_index("place").join(
        pl.concat(placed), on="place", how="left", maintain_order="left"
    )
    return pl.concat([jobs, _eaten(jobs, end)], how="vertical_relaxed").drop("place")


def _eaten(jobs: pl.DataFrame, end: int) -> pl.DataFrame:
    """Copies of recent jobs that fail in seconds. All fall between two samples, and change none."""
    rng = np.random.default_rng(17)
    recent = jobs.filter(pool=STANDARD.name, nodes=1, tasks=1).drop_nulls("start").tail(_EATEN)
    samples = np.sort(rng.choice(_BAD_FOR // (5 * MINUTE), _EATEN, replace=False))
    start = pl.Series(end - _BAD_FOR + 5 * MINUTE * samples + rng.integers(30, 200, _EATEN))
    last = jobs["id"].str.extract("^([0-9]+)").cast(int).max()
    return recent.with_columns(
        id=(pl.int_range(1, _EATEN + 1) + last).cast(pl.String),
        submit=start - 2,
        eligible=start - 2,
        start=start,
        end=start + pl.Series(rng.integers(2, 12, _EATEN)),
        state=pl.lit("FAILED"),
        cpu_share=0.0,
        memory_share=0.001,
        hosts=pl.lit(STANDARD.node_name.format(BAD_NODE + 1)),
    )


def _place(pool: Pool, jobs: pl.DataFrame, end: int) -> list[int]:
    """Each job's nodes, as the bits of a number.

    A job keeps off the nodes that will fail under it, unless it is one that a failure kills.
    """
    names = {name: number for number, name in enumerate(machine.node_names(pool))}
    changes, installed = pool.changes.tolist(), [(1 << n) - 1 for n in pool.nodes.tolist()]
    down = [sum(1 << names[name] for name in each) for each in machine.nodes_down(pool)]
    room, size = [pool.kind.slots_per_node] * len(names), pool.kind.slots_per_node
    free, masks = (1 << len(names)) - 1, []
    running: list[tuple[int, int, int]] = [(NEVER + 1, 0, 0)]

    @cache
    def out(first: int, after: int) -> int:
        return down[first] | out(first + 1, after) if first < after else 0

    # Each killed job has a failing node kept for it.
    kept: dict[int, int] = {}
    keeping = [0] * (len(changes) + 1)  # by the change at which they fail
    for place, start, stop in jobs.filter(state="NODE_FAIL")["place", "start", "end"].iter_rows():
        at = bisect_left(changes, stop)
        failing = down[at] & ~out(bisect_right(changes, start) - 1, at)
        kept[place] = _lowest(failing & ~keeping[at], 1) or _lowest(failing, 1)
        keeping[at] |= kept[place]

    columns = ("start", pl.col("end").fill_null(NEVER), "nodes", "slots", "place")
    for start, stop, wanted, slots, place in jobs.select(columns).iter_rows():
        while running[0][0] <= start:
            _, mask, each = heappop(running)
            free |= mask
            for node in _numbers(mask) if size > 1 else ():
                room[node] += each
        now, after = bisect_right(changes, start) - 1, bisect_left(changes, min(stop, end))
        up, each = installed[now] & ~down[now], -(-slots // wanted)
        safe = up & ~out(now, after)
        if pool.kind is STANDARD and stop > end - _BAD_FOR:
            safe &= ~(1 << BAD_NODE)
        if size > 1:
            free = sum(1 << node for node in _numbers(up) if room[node] >= each)
        # Nodes that will soon fail take the jobs that end in time, and leave the rest to others.
        horizon = bisect_left(changes, start + _LOOKS_AHEAD)
        spare = free & safe & ~reduce(or_, keeping[after:horizon], 0)
        mask = kept.get(place, 0)
        for among in (spare & out(after, horizon), spare, free & safe, free & up):
            if among and (missing := wanted - mask.bit_count()):
                mask |= _lowest(among & ~mask, missing)
        if missing := wanted - mask.bit_count():  # only a count of slots could have fitted it in
            others = _numbers((safe if (safe & ~mask).bit_count() >= missing else up) & ~mask)
            mask |= sum(1 << node for node in sorted(others, key=lambda n: -room[n])[:missing])
        free &= ~mask
        for node in _numbers(mask) if size > 1 else ():
            room[node] -= each
        heappush(running, (stop, mask, each))
        masks.append(mask)
    return masks


def _lowest(mask: int, count: int) -> int:
    rest = mask
    for _ in range(count):
        rest &= rest - 1
    return mask & ~rest


@cache
def _numbers(mask: int) -> list[int]:
    return [number for number in range(mask.bit_length()) if mask >> number & 1]


def _folder(pool: Pool) -> Callable[[int], str]:
    prefix = pool.kind.node_name.partition("{")[0]
    digits = [name.removeprefix(prefix) for name in machine.node_names(pool)]

    def folded(mask: int) -> str:
        ranges, is_one = [], mask.bit_count() == 1
        while mask:
            lowest = mask & -mask
            block = mask & ~(mask + lowest)
            first, last = digits[lowest.bit_length() - 1], digits[block.bit_length() - 1]
            ranges.append(first if block == lowest else f"{first}-{last}")
            mask ^= block
        return prefix + (ranges[0] if is_one else f"[{','.join(ranges)}]")

    return folded
