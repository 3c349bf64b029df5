"""Fit the process within `ulimit` and a cgroup's pids.max, and name the limit that was hit."""

import os
import re
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from clusteruse.collect.stopping import STOP_SIGNALS, Stopped
from clusteruse.errors import InputError

_MB = 1 << 20
_PR_SET_PDEATHSIG = 1
_MAX_COUNTED_THREADS = 16_384  # a limit on threads above this is not worth counting them for
# Each limit's flag and unit in the shell.
_ULIMITS = {
    resource.RLIMIT_NPROC: ("u", 1),
    resource.RLIMIT_NOFILE: ("n", 1),
    resource.RLIMIT_AS: ("v", 1024),
    resource.RLIMIT_DATA: ("d", 1024),
    resource.RLIMIT_CPU: ("t", 1),
}
_MEMORY = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
# What Python, Polars and the loader say when they run short, and the limits that can be why.
_SHORTAGES = {
    "out of memory": (
        r"MemoryError|(?:failed to|cannot) map|[Cc]annot allocate|bad_alloc",
        _MEMORY,
    ),
    "too many open files": ("Too many open files", (resource.RLIMIT_NOFILE,)),
    "cannot start a thread or process": (
        "can't start new thread|Resource temporarily unavailable",
        (resource.RLIMIT_NPROC, *_MEMORY),
    ),
}

_M_ARENA_MAX = -8


class _Headroom(NamedTuple):
    limit: str
    shortage: str
    left: int
    minimum: int  # with one worker
    per_worker: int


def fit_threads() -> None:
    """Give Polars no more workers than the limits have room for. Call before it is imported."""
    if sys.platform != "linux":
        return
    asked = os.environ.get("POLARS_MAX_THREADS", "")
    workers = (asked.isdecimal() and int(asked)) or len(os.sched_getaffinity(0))
    for room in _headrooms():
        if room.left < room.minimum:
            raise InputError(f"{room.limit} leaves {room.shortage} to run")
        if (max_workers := 1 + (room.left - room.minimum) // room.per_worker) < workers:
            workers, os.environ["POLARS_MAX_THREADS"] = max_workers, str(max_workers)


def _headrooms() -> Iterator[_Headroom]:
    # A worker is three threads in Polars, and in `ranks` also a process with eight and two pipes.
    if (limit := _limit(resource.RLIMIT_NPROC)) is not None:
        yield _Headroom(
            _describe(resource.RLIMIT_NPROC), "too few threads", limit - _user_threads(), 14, 11
        )
    for name, left in _cgroup_limits():
        yield _Headroom(name, "too few threads", left, 14, 11)
    if limit := _limit(resource.RLIMIT_NOFILE):
        yield _Headroom(_describe(resource.RLIMIT_NOFILE), "too few open files", limit, 12, 4)
    # The stacks of a worker's threads take 6 MB. Most of the room is left for the logs.
    for kind, minimum in zip(_MEMORY, (224 * _MB, 48 * _MB), strict=True):
        if limit := _limit(kind):
            yield _Headroom(_describe(kind), "too little memory", limit, minimum, 128 * _MB)


def _limit(kind: int) -> int | None:
    soft = resource.getrlimit(kind)[0]
    if kind == resource.RLIMIT_NPROC and (soft > _MAX_COUNTED_THREADS or os.getuid() == 0):
        return None  # root is exempt
    return None if soft == resource.RLIM_INFINITY else soft


def _describe(*kinds: int) -> str:
    """Name those of the limits that are set, as `ulimit -v 500000`."""
    return " and ".join(
        f"ulimit -{flag} {limit // unit}"
        for kind, (flag, unit) in _ULIMITS.items()
        if kind in kinds and (limit := _limit(kind)) is not None
    )


def _user_threads() -> int:
    """Count the threads of all the user's processes, as `ulimit -u` does."""
    count, user = 0, os.getuid()
    with suppress(OSError):
        for process in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                tasks = os.stat(f"/proc/{process}/task")
                count += max(1, tasks.st_nlink - 2) if tasks.st_uid == user else 0
    return count


def _cgroup_limits(
    own: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup"
) -> Iterator[tuple[str, int]]:
    """The name of each pids.max at or above this process, and the threads left under it."""
    for controller, path in re.findall(r"(?m)^\d+:(pids|):(/.*)", _text(own)):
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts)):
            folder = os.path.join(mount, controller, *parts[: depth + 1])
            if (limit := _text(f"{folder}/pids.max")).isdecimal():
                used = int(_text(f"{folder}/pids.current") or 0)
                yield f"pids.max {limit} of {folder}", int(limit) - used


def _text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read()).strip()
    return ""


def shortage(error: BaseException) -> str | None:
    """One line for an error that means the machine ran short of something, else None."""
    text = f"{type(error).__name__} {getattr(error, 'strerror', None) or error}"
    for what, (pattern, kinds) in _SHORTAGES.items():
        if re.search(pattern, text):
            limits = [_describe(*kinds)]
            if resource.RLIMIT_NPROC in kinds:
                limits += [name for name, _ in _cgroup_limits()]
            return " under ".join(filter(None, [what, " and ".join(filter(None, limits))]))
    return None


def supervise(work: Callable[[], int]) -> int:
    """Run `work`, in a child process where memory or CPU time is limited.

    Native code that meets such a limit ends its process on the spot, so only a parent can say why.
    """
    limits = _describe(*_MEMORY, resource.RLIMIT_CPU)
    if not limits or sys.platform != "linux" or os.environ.get("CLUSTERUSE_DEBUG"):
        return work()
    import ctypes
    import mmap

    finished = mmap.mmap(-1, 1)  # shared with the child
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no exit code is kept
    watched = {*STOP_SIGNALS, signal.SIGCHLD}
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    if not (child := os.fork()):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.environ["RUST_BACKTRACE"] = "0"  # which needs memory, and can hang without it
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        code = work()
        finished[0] = 1
        return code
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if (received := signal.sigwait(watched)) in STOP_SIGNALS:
            os.kill(child, received)
    code = os.waitstatus_to_exitcode(ended[1])
    if finished[0]:
        return code
    if stop := next((stop for stop in STOP_SIGNALS if code in (-stop, 128 + stop)), None):
        raise Stopped(stop)
    ending = f"exit code {code}" if code >= 0 else signal.strsignal(-code)
    raise InputError(f"ended early ({ending}), probably because of {limits}")


def tune_allocators() -> None:
    """Set up the allocators of a process that is clusteruse's own. Call before importing Polars."""
    # In Polars' jemalloc, one arena lets threads reuse what others freed.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    # NumPy's BLAS threads would spin on cores that parsing needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux":
        import ctypes

        # glibc reserves 64 MB for each thread, which a login node's `ulimit -v` counts.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
