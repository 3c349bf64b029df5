"""The hardware: three pools of nodes that grow, break and are mended."""

from dataclasses import dataclass

import numpy as np

from clusteruse.demo.units import DAY, HOUR, Integers

CORES_A_NODE = 64
MEGABYTES_A_CORE = 4000
MAINTENANCE = 14 * HOUR


@dataclass(frozen=True)
class Kind:
    """A pool hands out slots: whole nodes, single cores, or a GPU with its share of the cores."""

    name: str
    nodes: tuple[int, int, int]  # at first, and after each extension
    slots_a_node: int
    gpus_a_slot: int = 0

    @property
    def cores_a_slot(self) -> int:
        return CORES_A_NODE // self.slots_a_node


STANDARD = Kind("standard", (96, 144, 224), slots_a_node=1)
SHARED = Kind("shared", (1, 2, 4), slots_a_node=CORES_A_NODE)
GPU = Kind("gpu", (4, 8, 20), slots_a_node=4, gpus_a_slot=1)


@dataclass(frozen=True)
class Pool:
    kind: Kind
    changes: Integers  # each value below holds from its time here
    nodes: Integers
    nodes_up: Integers
    maintenance: Integers  # when each begins
    faults: Integers  # rows of start, end and nodes lost

    def nodes_at(self, times: Integers) -> tuple[Integers, Integers]:
        """How many there are, and how many are up."""
        index = np.searchsorted(self.changes, times, side="right") - 1
        return self.nodes[index], self.nodes_up[index]


def build_pools(first: int, end: int, rng: np.random.Generator) -> list[Pool]:
    maintenance = np.arange(end - end % DAY - 50 * DAY + 6 * HOUR, first, -182 * DAY)[::-1]
    # New nodes come into service during maintenance.
    extensions = np.array([end - 778 * DAY, end - 414 * DAY])
    extensions += 6 * HOUR - end % DAY
    days = (end - first) // DAY

    def faults(count: int, hours: tuple[int, int], sizes: list[int]) -> Integers:
        """Rows of start, end and nodes lost. None is so recent that it spoils the first screen."""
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
