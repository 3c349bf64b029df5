"""The datasets for /metrics and /api: read with a bounded wait, and with any trouble named."""

import time
from collections.abc import Sequence

from clusteruse.dataset import Dataset
from clusteruse.web.sites import SiteView

WAIT_SECONDS = 5.0  # Prometheus gives a scrape ten


def read(stores: Sequence[SiteView]) -> list[tuple[Dataset | None, str | None]]:
    """Each dataset, and why it may not be all that the logs hold now."""
    deadline = time.monotonic() + WAIT_SECONDS
    for store in stores:
        store.current()  # so that they refresh side by side
    datasets = [store.current(wait=max(0.0, deadline - time.monotonic())) for store in stores]
    return [
        (dataset, _trouble(store, dataset)) for store, dataset in zip(stores, datasets, strict=True)
    ]


def _trouble(store: SiteView, dataset: Dataset | None) -> str | None:
    if store.fault:
        return f"the logs cannot be read: {store.fault}"
    if dataset is None or store.is_stuck:
        return "the logs are still being read"
    if dataset.is_empty:
        return dataset.why_empty()
    return store.missing
