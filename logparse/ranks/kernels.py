"""Which kernels of a trace are collectives, by their names and by what launched them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

GENERIC = "Generic"  # NCCL's word for a kernel that serves any operation
# PyTorch's operators and annotations around a collective, as JSON.
OPERATOR = re.compile(
    rb'"(?:record_param_comms"|c10d::|(?:[a-z]{1,4}ccl|cncl|gloo|mpi|ucc):[a-z_])'
)
_LIBRARY = re.compile(
    r"(?i)(?<![a-z])(?:[nrxhm]ccl|msccl|oneccl|ccl::|cncl|(?:nv|roc|i)shmem|deep_ep::|userbuffers"
    r"|cross_device_reduce)"
)
_OPERATION = re.compile(
    r"(?:(?<![A-Za-z])all|All)_?(?i:reduce|gather|(?:to|2)_?all)|(?i:reduce_?scatter|send_?recv)"
)
# Copies and fused arithmetic, which may be named after a collective or launched by one.
_PYTORCHS_OWN = ("at::", "triton_")


class Operator(NamedTuple):
    thread: Hashable
    start: int
    end: int
    name: str


class Launch(NamedTuple):
    thread: Hashable
    time: int
    kernel: int  # its place among the kernels


@lru_cache(4096)
def function_name(name: str) -> str:
    """A C++ kernel's name without its return type, template arguments and parameters."""
    bare = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"[<(]", bare, maxsplit=1)[0].strip() or name


def is_pytorchs_own(name: str) -> bool:
    return function_name(name).startswith(_PYTORCHS_OWN)


@lru_cache(4096)
def collective_type(name: str) -> str | None:
    """The operation that a kernel's name gives, or None if it is no collective's name."""
    function = function_name(name)
    if name.startswith("nccl") or "ncclKernel" in name or "ncclDevKernel" in name:
        return found[1] if (found := re.search(r"Kernel_([A-Za-z]+)", name)) else function
    if is_pytorchs_own(name):
        return None
    if _OPERATION.search(function):
        return function
    return GENERIC if _LIBRARY.search(function) or "ncclDevComm" in name else None


def by_operator(
    operators: Iterable[Operator], launches: Iterable[Launch], types: Sequence[str | None]
) -> tuple[dict[int, str], bool]:
    """The type of each unnamed kernel that is all that a collective's operator launched.

    Also whether some operator launched several, so that its collective cannot be told.
    """
    spans: dict[Hashable, list[Operator]] = defaultdict(list)
    for operator in sorted(operators, key=lambda operator: operator.start):
        own = spans[operator.thread]
        if own and operator.start < own[-1].end:  # nested, and the inner one says more
            own[-1] = own[-1]._replace(end=max(own[-1].end, operator.end), name=operator.name)
        else:
            own.append(operator)
    launched: dict[Operator, list[int]] = defaultdict(list)
    for thread, time, kernel in launches:
        if own := spans.get(thread, []):
            place = bisect_right(own, time, key=lambda operator: operator.start) - 1
            if place >= 0 and time < own[place].end:
                launched[own[place]].append(kernel)
    unnamed = {op: found for op, found in launched.items() if not any(types[k] for k in found)}
    lone = {
        found[0]: op.name.rpartition(":")[2] if ":" in op.name else GENERIC
        for op, found in unnamed.items()
        if len(found) == 1
    }
    return lone, any(lone.keys().isdisjoint(found) for found in unnamed.values())
