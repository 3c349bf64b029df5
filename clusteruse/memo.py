"""Results that are worked out once, for all viewers."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache, cached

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
