"""What is worked out once for each table of GPU readings, and shared by all viewers."""

from collections.abc import Callable

from clusteruse.analysis.sharing import Built, Shared
from clusteruse.store import Dataset

_shared = Shared()


def once(dataset: Dataset, build: Callable[[Dataset], Built]) -> Built:
    """The result must not refer to the dataset or its ledger, or neither would ever be freed."""
    return _shared(dataset.gpus or dataset, build, lambda: build(dataset))
