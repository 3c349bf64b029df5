"""Record what changed: which nodes are down and why, and what jobs wait for.

A month's file is the only memory. It is read, compared and added to under one lock, so whatever
an interrupted run left unwritten is still a difference for the next one.
"""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path

from clusteruse.collect.counting import Node, by_host, is_offline
from clusteruse.collect.logfiles import locked, logged_name, write_all
from logparse.causes.lines import (
    HOLDS_FOR,
    Down,
    Gone,
    Line,
    Listed,
    Unchanged,
    Up,
    Waiting,
    decode,
    encode,
)
from logparse.unfinished import MARK

_REASON_CHARACTERS = 200
_WAITING_TAIL_BYTES = 1 << 19  # a line from before that is at worst repeated early


class _Log:
    def __init__(self, folder: Path, topic: str, time: datetime, cluster: str | None) -> None:
        self._zone, self._cluster = time.tzinfo, cluster
        self._time = _with_offset(time, self._zone)
        # The month in UTC, so that collectors in different zones share a file.
        self.file = folder / f"why-{topic}-{self._time.astimezone(UTC):%Y-%m}.jsonl"

    def _own_lines(self, content: bytes) -> list[Line]:
        lines = map(decode, content.decode(errors="replace").split("\n"))
        return [n for n in lines if not isinstance(n, str) and n.cluster == self._cluster]


class NodeLog(_Log):
    """The month's log of node outages. Create it before asking the scheduler."""

    def __init__(self, folder: Path, time: datetime, cluster: str | None = None) -> None:
        super().__init__(folder, "nodes", time, cluster)
        try:
            self._size_before = self.file.stat().st_size
        except OSError:
            self._size_before = 0

    def record(self, nodes: Sequence[Node], lock_timeout: float) -> None:
        """Append a line for each node whose state has changed. Raises OSError."""
        with locked(self.file, lock_timeout) as descriptor:
            content = _read_from(descriptor, 0)
            # What another collector wrote meanwhile may be newer than this answer.
            if not self._own_lines(content[self._size_before :]):
                _append(descriptor, content, list(self._changes(self._own_lines(content), nodes)))

    def _changes(self, earlier: list[Line], nodes: Sequence[Node]) -> Iterator[Line]:
        time, cluster, hosts = self._time, self._cluster, by_host(nodes)
        newest = max((line.time for line in earlier), default=None)
        if newest and time <= newest:  # the order of times must be the order of events
            time = _with_offset(newest + timedelta(seconds=1), self._zone)
        last = {line.node: line for line in earlier if isinstance(line, Down | Up | Gone)}
        down_before = {name: (n.state, n.reason) for name, n in last.items() if isinstance(n, Down)}
        down_now = {
            _printable(host): self._down(time, host, parts)
            for host, parts in hosts.items()
            if is_offline(parts)
        }
        listed = any(isinstance(line, Listed) for line in earlier)
        present = set(map(_printable, hosts))
        # A state that is not understood neither begins an outage nor ends one.
        unknown = {_printable(host) for host, parts in hosts.items() if is_offline(parts) is None}
        changes: list[Line] = [
            (Up if name in present else Gone)(time, name, cluster)
            for name in sorted(down_before.keys() - down_now.keys() - unknown)
        ]
        changes += [
            line
            for name, line in sorted(down_now.items())
            if not listed or down_before.get(name) != (line.state, line.reason)
        ]
        yield from changes
        if not listed:
            yield Listed(time, len(down_now), cluster)
        elif not changes and newest and time - newest >= HOLDS_FOR:
            yield Unchanged(time, cluster)

    def _down(self, time: datetime, host: str, parts: list[Node]) -> Down:
        faults = sorted({fault for part in parts for fault in part.faults})
        # While it has a job it counts as running, not as offline.
        if any(part.has_job for part in parts):
            faults = ["draining", *(fault for fault in faults if not fault.startswith("drain"))]
        reason = next((part.reason for part in parts if part.reason), "")
        since = max((part.since for part in parts if part.since), default=None)
        queue_lists = [part.queues for part in parts if part.queues is not None]
        return Down(
            time,
            _printable(host),
            state=",".join(faults) or None,
            since=since and _with_offset(since, self._zone),
            reason=" ".join(_printable(reason).split())[:_REASON_CHARACTERS] or None,
            queues=tuple(sorted({logged_name(q) for own in queue_lists for q in own}))
            if queue_lists
            else None,
            cluster=self._cluster,
        )


class WaitingLog(_Log):
    def __init__(self, folder: Path, time: datetime, cluster: str | None = None) -> None:
        super().__init__(folder, "waiting", time, cluster)

    def record(self, reasons: dict[str | None, dict[str, int]], lock_timeout: float) -> None:
        """Append the counts that changed. The queue None is the whole cluster. Raises OSError."""
        with locked(self.file, lock_timeout) as descriptor:
            tail = _read_from(descriptor, os.fstat(descriptor).st_size - _WAITING_TAIL_BYTES)
            earlier = sorted(self._own_lines(tail), key=lambda line: line.time)
            last = {line.queue: line for line in earlier if isinstance(line, Waiting)}
            lines = [
                Waiting(self._time, jobs, queue and logged_name(queue), self._cluster)
                for queue, jobs in reasons.items()
            ]
            _append(descriptor, tail, [n for n in lines if not _still_holds(last.get(n.queue), n)])


def _still_holds(last: Waiting | None, now: Waiting) -> bool:
    return bool(last and last.jobs == now.jobs and last.time <= now.time < last.time + HOLDS_FOR)


def _with_offset(time: datetime, zone: tzinfo | None) -> datetime:
    """Cut a time to the second, and fix its offset so that arithmetic survives a clock change."""
    local = time.astimezone(zone)
    return local.replace(microsecond=0, tzinfo=timezone(local.utcoffset() or timedelta()))


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _read_from(descriptor: int, start: int) -> bytes:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(max(start, 0))
        return file.read()


def _append(descriptor: int, tail: bytes, lines: Sequence[Line]) -> None:
    if not lines:
        return
    last = tail.rpartition(b"\n")[2].decode(errors="replace")
    ending = "" if not last else f"{MARK}\n" if isinstance(decode(last), str) else "\n"
    text = ending + "".join(f"{encode(line)}\n" for line in lines)
    write_all(descriptor, text.encode(), os.fstat(descriptor).st_size)
