"""Results that are worked out once, for all viewers."""

import math
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache, cached

if TYPE_CHECKING:
    from logparse.jobs.reconcile import Partition

Built = TypeVar("Built")


class Memo:
    """Keeps the `size` results last asked for. Viewers who ask at once wait for one build."""

    def __init__(self, size: float = math.inf) -> None:
        @cached(LRUCache(size), key=lambda key, _: key, condition=threading.Condition())
        def result(key: Hashable, build: Callable[[], Any]) -> Any:
            return build()

        self._result = result

    def __call__(self, key: Hashable, build: Callable[[], Built]) -> Built:
        result: Built = self._result(key, build)
        return result


class PartitionMemo:
    """Results that rest on some partitions of the runs, and so outlast changes to the others."""

    def __init__(self) -> None:
        self._memos: dict[tuple[frozenset[str], Hashable], Memo] = {}

    def of(self, partitions: Iterable["Partition"], *topic: Hashable) -> Memo:
        """The memo for one topic. It keeps the last few variants, as for different windows."""
        key = frozenset(each.extent.name for each in partitions), topic
        return self._memos.get(key) or self._memos.setdefault(key, Memo(6))

    def keep(self, partitions: Iterable["Partition"]) -> None:
        """Forget whatever rests on any other partition."""
        names = {each.extent.name for each in partitions}
        self._memos = {key: memo for key, memo in self._memos.copy().items() if key[0] <= names}
