"""What is worked out once for each table of GPU readings, and shared by all viewers."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from clusteruse.store import Dataset

T = TypeVar("T")
_lock = threading.RLock()
_built: WeakKeyDictionary[object, dict[object, Any]] = WeakKeyDictionary()


def once(dataset: Dataset, build: Callable[[Dataset], T]) -> T:
    """The result must not refer to the dataset or its ledger, or neither would ever be freed."""
    with _lock:
        built = _built.setdefault(dataset.gpus or dataset, {})
        if build not in built:
            built[build] = build(dataset)
        found: T = built[build]
        return found
