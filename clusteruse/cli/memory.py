"""Allocator settings for a process that is clusteruse's own. Call before Polars is imported."""

import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MB = 1 << 20


def tune_allocators() -> None:
    # In Polars' jemalloc, one arena lets threads reuse what others freed.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            # glibc reserves 64 MB for each thread, which a login node's `ulimit -v` counts.
            mallopt(_M_ARENA_MAX, 1)
            # Reusing a batch's buffer is quicker than having the system clear a new one.
            mallopt(_M_MMAP_THRESHOLD, 32 * _MB)
            mallopt(_M_TRIM_THRESHOLD, 64 * _MB)
