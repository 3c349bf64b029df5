"""Run replays in child processes, so that the server's other viewers never wait for one.

A replay lives only while someone watches it. A page that is left ends its own.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

import numpy as np

from clusteruse.errors import InputError
from clusteruse.questions.planning import easy
from clusteruse.timeline.levels import Values

Result = TypeVar("Result")
Progress = Callable[[float], object]

MOST_AT_ONCE = min(os.cpu_count() or 1, 4)
_slots = threading.BoundedSemaphore(MOST_AT_ONCE)  # for all viewers together
_POLL_SECONDS = 0.25


class Abandoned(Exception):
    """Nobody is waiting for the result any more."""


class Task:
    """Some replays that one viewer waits for."""

    def __init__(self, niceness: int = 0) -> None:
        self.niceness = niceness  # of its processes
        self.expected = 0  # jobs to replay in all
        self.done: dict[Hashable, int] = {}  # jobs, for each replay
        self.abandoned = threading.Event()

    @property
    def share_done(self) -> float:
        return min(1.0, sum(self.done.copy().values()) / max(1, self.expected))

    def check(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned


def watched(work: Callable[[Task], Result], progress: Progress | None, niceness: int) -> Result:
    """Do the work in a thread, and abandon it if `progress` raises, as a page's does when left."""
    task, pool = Task(niceness), ThreadPoolExecutor(1)
    try:
        result = pool.submit(work, task)
        while wait([result], _POLL_SECONDS).not_done:
            if progress:
                progress(task.share_done)
        return result.result()
    finally:
        task.abandoned.set()
        pool.shutdown(wait=False)


def replayed(columns: Callable[[], Iterable[Values]], task: Task, key: Hashable) -> Values:
    """The starts, for the columns of an `easy.Problem`. They are made once a worker is free."""
    while not _slots.acquire(timeout=_POLL_SECONDS):
        task.check()
    try:
        task.check()
        command = [sys.executable, "-I", "-S", easy.__file__, str(task.niceness)]
        pipe = subprocess.PIPE
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        try:
            return _exchange(child, list(columns()), task, key)
        finally:
            child.kill()
            with suppress(OSError), child:  # closes the pipes and waits
                pass
    finally:
        _slots.release()


def _exchange(
    child: "subprocess.Popen[bytes]",
    columns: list[Values],
    task: Task,
    key: Hashable,
) -> Values:
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError):
        for column in columns:
            child.stdin.write(np.append(len(column), column).astype(np.int64).data)
        child.stdin.flush()
        while len(word := child.stdout.read(8)) == 8:
            task.check()
            if (done := int.from_bytes(word, sys.byteorder, signed=True)) >= 0:
                task.done[key] = done
            elif len(starts := child.stdout.read()) == 8 * len(columns[0]):
                task.done[key] = len(columns[0])
                return np.frombuffer(starts, np.int64)
    raise InputError("the replay's process died, perhaps for lack of memory; try a shorter window")
