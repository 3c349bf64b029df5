"""What is worked out once for each table of GPU readings, and shared by all viewers."""

from collections.abc import Callable

from clusteruse.dataset import Dataset
from clusteruse.memo import Built
from logparse.kinds import GPUS


def once(dataset: Dataset, build: Callable[[Dataset], Built]) -> Built:
    """The result must not refer to the dataset, which it outlives."""
    return dataset.memos.get(GPUS, dataset.memo)(build, lambda: build(dataset))
