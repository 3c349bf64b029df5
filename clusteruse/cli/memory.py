"""Allocator settings for a process that is clusteruse's own. Call before Polars is imported."""

import os
import sys

_M_ARENA_MAX = -8


def tune_allocators() -> None:
    # In Polars' jemalloc, one arena lets threads reuse what others freed.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    # NumPy's BLAS threads would spin on cores that parsing needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux":
        import ctypes

        # glibc reserves 64 MB for each thread, which a login node's `ulimit -v` counts.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)
