"""The simulated hardware: three pools of nodes that grow, fail and are repaired.

Throughout the simulation, a time is whole seconds since 1970 in UTC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MINUTE, HOUR, DAY = 60, 3600, 86_400
YEAR = 365 * DAY
NEVER = 2**40

Integers = NDArray[np.int64]
Values = NDArray[np.float64]

CORES_PER_NODE = 64
MEGABYTES_PER_CORE = 4000
MAINTENANCE = 14 * HOUR
_NODE_CAUSES = (
    ("drain", "ECC errors on DIMM B2"),
    ("down,not_responding", "Not responding"),
    ("drain", "Health check: /scratch is not mounted"),
    ("drain", "InfiniBand link is flapping"),
    ("down", "Node unexpectedly rebooted"),
    ("drain", "Kill task failed"),
    ("drain", "Fan 3 has failed"),
)
_GPU_CAUSES = (
    ("drain", "GPU has fallen off the bus"),
    ("drain", "GPU memory errors"),
    _NODE_CAUSES[1],
)
_RACK_CAUSES = (
    ("down", "Leaf switch has failed"),
    ("down", "Breaker tripped"),
    ("down", "Coolant leak"),
)
_RACK = 16
_FLAKY_NODES, _FLAKY_SHARE = (16, 41, 87), 0.12  # a few nodes fail again and again


@dataclass(frozen=True)
class PoolKind:
    """A pool hands out slots: whole nodes, single cores, or a GPU with its share of the cores."""

    name: str
    node_name: str  # a format for its number
    nodes: tuple[int, int, int]  # at first, and after each extension
    slots_per_node: int
    gpus_per_slot: int = 0


STANDARD = PoolKind("standard", "n{:03}", (96, 144, 224), slots_per_node=1)
SHARED = PoolKind("shared", "shared{}", (1, 2, 4), slots_per_node=CORES_PER_NODE)
GPU = PoolKind("gpu", "gpu{:02}", (4, 8, 20), slots_per_node=4, gpus_per_slot=1)


@dataclass(frozen=True)
class Pool:
    kind: PoolKind
    changes: Integers  # each value below holds from its time here
    nodes: Integers
    nodes_up: Integers
    maintenance: Integers  # when each begins
    faults: Integers  # rows of start, end and nodes lost

    def nodes_at(self, times: Integers) -> tuple[Integers, Integers]:
        """How many nodes there are at each time, and how many are up."""
        index = np.searchsorted(self.changes, times, side="right") - 1
        return self.nodes[index], self.nodes_up[index]


def build_pools(first: int, end: int, rng: np.random.Generator) -> list[Pool]:
    maintenance = np.arange(end - end % DAY - 50 * DAY + 6 * HOUR, first, -182 * DAY)[::-1]
    # New nodes come into service during maintenance.
    extensions = np.array([end - 778 * DAY, end - 414 * DAY])
    extensions += 6 * HOUR - end % DAY
    days = (end - first) // DAY

    def faults(count: int, hours: tuple[int, int], sizes: list[int]) -> Integers:
        """Draw rows of start, end and nodes lost, none so recent as to spoil the first screen."""
        start = rng.integers(first, end - (2 if max(sizes) == 1 else 8) * DAY, count)
        length = rng.integers(hours[0] * HOUR, hours[1] * HOUR, count)
        return np.column_stack([start, start + length, rng.choice(sizes, count)])

    planned = np.column_stack(
        [maintenance, maintenance + MAINTENANCE, np.full_like(maintenance, max(STANDARD.nodes))]
    )
    this_week = np.array([[end - 4 * DAY - 100, end - 4 * DAY + 5 * HOUR, 48]])
    downtime = {
        STANDARD: [faults(days // 2, (6, 200), [1]), faults(days // 45, (1, 9), [16, 32, 80])],
        SHARED: [faults(days // 90, (2, 30), [1])],
        GPU: [faults(days // 30, (6, 90), [1])],
    }
    # Single nodes, so that the last day has some failures to show.
    today = np.array(
        [[end - 20 * HOUR - 70, end - 15 * HOUR, 1], [end - 7 * HOUR - 40, end + DAY, 1]]
    )
    downtime[STANDARD] += [this_week, today]
    downtime[GPU].append(np.array([[end - 13 * HOUR - 200, end + DAY, 1]]))

    pools = []
    for kind, unplanned in downtime.items():
        start, stop, lost = np.concatenate([planned, *unplanned]).T
        changes = np.unique(np.concatenate([[first], extensions, start, stop]))
        changes = changes[changes >= first]
        nodes = np.array(kind.nodes)[np.searchsorted(extensions, changes, side="right")]
        down = ((start <= changes[:, None]) & (changes[:, None] < stop)) @ lost
        up = np.maximum(nodes - down, 0)
        pools.append(Pool(kind, changes, nodes, up, maintenance, np.concatenate(unplanned)))
    return pools


class Cause(NamedTuple):
    state: str
    reason: str
    since: int


def node_names(pool: Pool) -> list[str]:
    return [pool.kind.node_name.format(number + 1) for number in range(max(pool.kind.nodes))]


def nodes_down(pool: Pool) -> Iterator[dict[str, Cause]]:
    """Name the nodes that are down, and why, at each of `pool.changes`."""
    names, rng = node_names(pool), np.random.default_rng(11)
    coming = sorted(pool.faults.tolist(), reverse=True)
    planned: list[int] = pool.maintenance.tolist()
    active: list[tuple[int, int, int, Cause, list[int]]] = []
    for now, size in zip(pool.changes.tolist(), pool.nodes.tolist(), strict=True):
        active = [fault for fault in active if fault[0] > now]
        while coming and coming[-1][0] <= now:
            start, end, lost = coming.pop()
            first, (state, reason) = _draw_cause(pool, lost, size, rng)
            active.append((end, lost, first, Cause(state, reason, start), []))
        down = {node: cause for *_, cause, nodes in active for node in nodes}
        for _, lost, first, cause, nodes in active:
            # Where faults overlap in a small pool, one gets its nodes when the other frees them.
            for node in ((first + step) % size for step in range(size)):
                if len(nodes) == lost:
                    break
                if node not in down:
                    nodes.append(node)
                    down[node] = cause
        for start in planned:
            if start <= now < start + MAINTENANCE:
                everything = Cause("maintenance", "Planned maintenance", start)
                down = dict.fromkeys(range(size), everything) | down
        yield {names[node]: cause for node, cause in down.items()}


def _draw_cause(
    pool: Pool, lost: int, size: int, rng: np.random.Generator
) -> tuple[int, tuple[str, str]]:
    """The first node that a fault strikes, and its state and reason."""
    where, luck, what = rng.random(3).tolist()
    if lost > 1:
        racks = max(size - lost, 0) // _RACK + 1
        return int(where * racks) * _RACK, _RACK_CAUSES[int(what * len(_RACK_CAUSES))]
    if pool.kind is STANDARD and luck < _FLAKY_SHARE:
        flaky = int(where**2 * len(_FLAKY_NODES))
        return _FLAKY_NODES[flaky], _NODE_CAUSES[3 * flaky]
    causes = _GPU_CAUSES if pool.kind is GPU else _NODE_CAUSES
    return int(where * size), causes[int(what * len(causes))]
