"""Map recipes over ranks, in this process or on this machine's cores.

Python's process pools either fork, which is unsafe beside threads, or run `__main__` again, which
under Streamlit is the page. So each thread of a pool talks to a plain child process.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, NamedTuple

import polars as pl

from clusteruse.recipes.recipe import Rank, Recipe, describe
from logparse.limits import MB
from logparse.ranks.ascend import AscendProfile
from logparse.ranks.events import Facts, Profile, Unreadable
from logparse.ranks.kineto import KinetoProfile
from logparse.ranks.sources import Source

PLUGIN_FAULTS = (Exception, SystemExit, pl.exceptions.PanicException)
_LISTED = 10
# About a second and a half of work, below which starting children gains nothing.
_FEW_RANKS, _FEW_BYTES = 256, 64 * MB
_PACKING = 15
_MOST_CHILDREN, _BYTES_AT_ONCE = 16, 4096 * MB
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Work(NamedTuple):
    recipes: Mapping[str, Recipe[Any]]
    step: int | None


@dataclass
class Mapped:
    """The outcome for one rank, which is all that travels back from a worker."""

    rank: int
    parts: dict[str, Any] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # by recipe, as are the parts
    facts: Facts = field(default_factory=Facts)
    steps: tuple[int, ...] = ()
    span: tuple[int, int] | None = None  # of those steps
    notes: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()  # the first few events with impossible times
    rejected_count: int = 0


def failed(source: Source, work: Work, reason: str) -> Mapped:
    return Mapped(source.rank or 0, faults=dict.fromkeys(work.recipes, reason))


def map_rank(source: Source, work: Work) -> Mapped:
    try:
        reader = AscendProfile if source.family == "ascend" else KinetoProfile
        with closing(reader(source)) as profile:
            return _mapped(source, profile, work)
    except Unreadable as fault:
        return failed(source, work, str(fault))
    except MemoryError:
        return failed(source, work, "there is too little memory to read it")


def _mapped(source: Source, profile: Profile, work: Work) -> Mapped:
    mapped = Mapped(source.rank or 0, facts=profile.facts())
    with suppress(Unreadable):  # the profiler's own table may still serve
        if (steps := profile.steps()).height:
            mapped.steps = tuple(steps["step"])
            mapped.span = steps["start_ns"][0], steps["end_ns"][-1]
    mapped.steps = mapped.steps or _traced_steps(profile)
    step = work.step if work.step in mapped.steps else None
    rank = Rank(mapped.rank, source.family, profile, step)
    for name, recipe in work.recipes.items():
        try:
            if (part := recipe.map(rank)) is None:
                mapped.faults[name] = "it has no data for this recipe"
            else:
                mapped.parts[name] = part
        except Unreadable as fault:
            mapped.faults[name] = str(fault)
        except PLUGIN_FAULTS as error:
            mapped.faults[name] = f"the recipe failed on it: {describe(error)}"
    mapped.notes = tuple(dict.fromkeys(profile.notes))
    rejected = profile.times.rejected
    mapped.rejected, mapped.rejected_count = tuple(rejected[:_LISTED]), len(rejected)
    return mapped


def _traced_steps(profile: Profile) -> tuple[int, ...]:
    try:
        own = profile.step_trace()
    except Unreadable:
        return ()
    return () if own is None else tuple(own["step"].cast(pl.Int64, strict=False).drop_nulls())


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
    """Answer the parent's requests, in a child. What a recipe prints goes to stderr."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError):
        while True:
            answers.write(packed(*pickle.load(sys.stdin.buffer)))
            answers.flush()


def packed(source: Source, work: Work) -> bytes:
    """Map a rank and pickle the outcome."""
    mapped = map_rank(source, work)
    try:
        return pickle.dumps(mapped)
    except Exception as error:
        return pickle.dumps(failed(source, work, f"its part does not pickle: {describe(error)}"))
