"""Allocator settings for a process that is clusteruse's own. Call before Polars is imported."""

import os
import sys

_HUGE_PAGES = "/sys/kernel/mm/transparent_hugepage/enabled"
_M_ARENA_MAX = -8


def tune_allocators(*, short_lived: bool) -> None:
    # In Polars' jemalloc, one arena lets threads reuse what others freed. Huge pages spare most
    # page faults, which a server would pay for in memory.
    huge = short_lived and os.path.exists(_HUGE_PAGES)
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,thp:always" if huge else "narenas:1")
    if sys.platform == "linux":
        import ctypes

        # glibc reserves 64 MB for each thread, which a login node's `ulimit -v` counts.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
