"""The map on this machine's cores.

Python's process pools either fork, which is unsafe beside threads, or run `__main__` again, which
under Streamlit is the page. So each thread of a pool talks to a plain child process.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue

import polars as pl

from clusteruse.recipes.installed import describe
from clusteruse.recipes.mapping import Mapped, Work, failed, map_rank
from logparse.limits import MB
from logparse.ranks.sources import Source

# About a second and a half of work, below which starting children gains nothing.
_FEW_RANKS, _FEW_BYTES = 256, 64 * MB
_PACKING = 15
_MOST_CHILDREN, _BYTES_AT_ONCE = 16, 4096 * MB
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def map_locally(sources: Sequence[Source], work: Work) -> Generator[Mapped, None, None]:
    if (count := _children_for(sources)) < 2:
        yield from (map_rank(source, work) for source in sources)
        return
    children = [_Child() for _ in range(count)]
    idle: SimpleQueue[_Child] = SimpleQueue()
    for child in children:
        idle.put(child)

    def in_child(source: Source) -> Mapped:
        child = idle.get()
        try:
            return child.map(source, work)
        finally:
            idle.put(child)

    pool = ThreadPoolExecutor(count)
    try:
        for done in as_completed([pool.submit(in_child, source) for source in sources]):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.stop()


def _children_for(sources: Sequence[Source]) -> int:
    sizes = [
        s.size * (1 if s.path.endswith(".json") or s.family == "ascend" else _PACKING)
        for s in sources
    ]
    if len(sources) <= _FEW_RANKS and sum(sizes) <= _FEW_BYTES:
        return 0
    cores = pl.thread_pool_size()  # which keeps within ulimit and a cgroup's limits
    return min(cores, len(sources), _MOST_CHILDREN, _BYTES_AT_ONCE // (max(sizes) + 1))


class _Child:
    def __init__(self) -> None:
        self._process = _started()
        self._stopped = False

    def map(self, source: Source, work: Work) -> Mapped:
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((source, work)))
            process.stdin.flush()
            mapped: Mapped = pickle.load(process.stdout)
            return mapped
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            _end(process)
            if not self._stopped:
                self._process = _started()
            return failed(source, work, "the process that read it died, perhaps for lack of memory")

    def stop(self) -> None:
        self._stopped = True
        _end(self._process)


def _started() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-c", _CHILD, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"POLARS_MAX_THREADS": "1"},
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:  # closes the pipes and waits
        pass


def serve() -> None:
    """In the child. What a recipe prints must not get among the answers."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError):
        while True:
            answers.write(packed(*pickle.load(sys.stdin.buffer)))
            answers.flush()


def packed(source: Source, work: Work) -> bytes:
    mapped = map_rank(source, work)
    try:
        return pickle.dumps(mapped)
    except Exception as error:
        return pickle.dumps(failed(source, work, f"its part does not pickle: {describe(error)}"))
