"""What is worked out once from a piece of data, for all viewers, and freed with it."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Built = TypeVar("Built")


class Shared:
    """Each has a lock of its own, so that one kind's slow build holds up no other kind."""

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
