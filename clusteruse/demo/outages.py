"""Which nodes each simulated fault takes down, and what the administrators say of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clusteruse.demo.machine import GPU, MAINTENANCE, SHARED, STANDARD, Pool

_NAMES = {STANDARD: "n{:03}", SHARED: "shared{}", GPU: "gpu{:02}"}
_OF_ONE = (
    ("drain", "ECC errors on DIMM B2"),
    ("down,not_responding", "Not responding"),
    ("drain", "Health check: /scratch is not mounted"),
    ("drain", "InfiniBand link is flapping"),
    ("down", "Node unexpectedly rebooted"),
    ("drain", "Kill task failed"),
    ("drain", "Fan 3 has failed"),
)
_OF_A_GPU = (("drain", "GPU has fallen off the bus"), ("drain", "GPU memory errors"), _OF_ONE[1])
_OF_MANY = (
    ("down", "Leaf switch has failed"),
    ("down", "Breaker tripped"),
    ("down", "Coolant leak"),
)
_RACK = 16
_LEMONS, _LEMONS_SHARE = (16, 41, 87), 0.12  # a few nodes fail again and again


class Cause(NamedTuple):
    state: str
    reason: str
    since: int


def node_names(pool: Pool) -> list[str]:
    return [_NAMES[pool.kind].format(number + 1) for number in range(max(pool.kind.nodes))]


def nodes_down(pool: Pool) -> Iterator[dict[str, Cause]]:
    """At each of `pool.changes`: as many nodes as `pool.nodes_up` leaves out."""
    names, rng = node_names(pool), np.random.default_rng(11)
    coming = sorted(pool.faults.tolist(), reverse=True)
    planned: list[int] = pool.maintenance.tolist()
    active: list[tuple[int, int, int, Cause, list[int]]] = []
    for now, size in zip(pool.changes.tolist(), pool.nodes.tolist(), strict=True):
        active = [fault for fault in active if fault[0] > now]
        while coming and coming[-1][0] <= now:
            start, end, lost = coming.pop()
            first, said = _draw(pool, lost, size, rng)
            active.append((end, lost, first, Cause(*said, start), []))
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


def _draw(
    pool: Pool, lost: int, size: int, rng: np.random.Generator
) -> tuple[int, tuple[str, str]]:
    """The first node that a fault strikes, and its state and reason."""
    where, luck, what = rng.random(3).tolist()
    if lost > 1:
        racks = max(size - lost, 0) // _RACK + 1
        return int(where * racks) * _RACK, _OF_MANY[int(what * len(_OF_MANY))]
    if pool.kind is STANDARD and luck < _LEMONS_SHARE:
        lemon = int(where**2 * len(_LEMONS))
        return _LEMONS[lemon], _OF_ONE[3 * lemon]
    causes = _OF_A_GPU if pool.kind is GPU else _OF_ONE
    return int(where * size), causes[int(what * len(causes))]
