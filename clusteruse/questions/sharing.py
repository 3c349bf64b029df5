"""What is worked out once, for all viewers."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

Built = TypeVar("Built")


class Shared:
    """Freed with its owner. Each has its own lock, so a slow build holds up no other kind."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._built: WeakKeyDictionary[object, dict[Hashable, Any]] = WeakKeyDictionary()

    def __call__(self, owner: object, name: Hashable, build: Callable[[], Built]) -> Built:
        """The result must not refer to `owner`, or neither would ever be freed."""
        with self._lock:
            built = self._built.setdefault(owner, {})
            if name not in built:
                built[name] = build()
            found: Built = built[name]
            return found


class Recent(Generic[Built]):
    """The last few that were asked for. One is built at a time, and a hit waits for nobody."""

    def __init__(self, size: int) -> None:
        self._size, self._order, self._building = size, threading.Lock(), threading.RLock()
        self._kept: OrderedDict[Hashable, Built] = OrderedDict()

    def get(self, key: Hashable) -> Built | None:
        with self._order:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key)

    def put(self, key: Hashable, built: Built) -> Built:
        with self._order:
            self._kept[key] = built
            if len(self._kept) > self._size:
                self._kept.popitem(last=False)
        return built

    def __call__(self, key: Hashable, build: Callable[[], Built]) -> Built:
        if (found := self.get(key)) is not None:
            return found
        with self._building:
            found = self.get(key)  # another viewer may have built it meanwhile
            return self.put(key, build()) if found is None else found
