"""The files of causes, as `collect` would have written them at the simulated samples."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from clusteruse.demo.outages import Cause, nodes_down
from clusteruse.demo.simulation import History
from clusteruse.demo.units import DAY
from clusteruse.demo.waiting import reasons
from logparse.causes.lines import Down, Line, Listed, Unchanged, Up, Waiting, encode

# Back to before the last maintenance. All the years would make the demo slow to start.
_WAITING_DAYS = 60


def write_causes(history: History, folder: Path) -> None:
    _write(folder / "synthetic-why-nodes.jsonl", _node_lines(history))
    _write(folder / "synthetic-why-waiting.jsonl", _waiting_lines(history))


def _write(file: Path, lines: Iterable[Line]) -> None:
    file.write_text("".join(f"{encode(line)}\n" for line in lines))


def _node_lines(history: History) -> Iterator[Line]:
    times = history.sample_times
    # A change is seen by the next sample, unless another has undone it by then.
    seen: dict[int, dict[int, dict[str, Cause]]] = {}
    for number, pool in enumerate(history.pools):
        samples = np.searchsorted(times, pool.changes).tolist()
        for sample, down in zip(samples, nodes_down(pool), strict=True):
            if sample < len(times):
                seen.setdefault(sample, {})[number] = down
    before: dict[int, dict[str, Cause]] = {}
    for sample, pools in sorted(seen.items()):
        time = _moment(int(times[sample]))
        for number, down in pools.items():
            was, before[number] = before.get(number, {}), down
            yield from (Up(time, node) for node in was if node not in down)
            for node, cause in down.items():
                if was.get(node) != cause:
                    yield Down(time, node, cause.state, _moment(cause.since), cause.reason)
        if not sample:
            yield Listed(time, sum(map(len, before.values())))
    yield Unchanged(_moment(history.end))


def _waiting_lines(history: History) -> Iterator[Line]:
    times = history.sample_times[history.sample_times > history.end - _WAITING_DAYS * DAY]
    pools = [
        reasons(pool, history.jobs.filter(pool=pool.kind.name), times) for pool in history.pools
    ]
    codes = list(pools[0])
    counts = np.sum([list(pool.values()) for pool in pools], axis=0).T
    for time, row in zip(times.tolist(), counts.tolist(), strict=True):
        yield Waiting(_moment(time), {code: n for code, n in zip(codes, row, strict=True) if n})


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC)
