"""The datasets for /metrics and /api: read with a bounded wait, and with any trouble named."""

import time
from collections.abc import Sequence

from clusteruse.dataset import Dataset
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.web.live import shared_site

WAIT_SECONDS = 5.0  # Prometheus gives a scrape ten


def read(each: Sequence[Settings]) -> list[tuple[Dataset | None, str | None]]:
    """Each dataset, and why it may not be all that the logs hold now."""
    stores, deadline = [shared_site(one) for one in each], time.monotonic() + WAIT_SECONDS
    for store in stores:
        store.current()  # so that they refresh side by side
    datasets = [store.current(wait=max(0.0, deadline - time.monotonic())) for store in stores]
    return [
        (dataset, _trouble(store, dataset)) for store, dataset in zip(stores, datasets, strict=True)
    ]


def _trouble(store: Site, dataset: Dataset | None) -> str | None:
    if store.fault:
        return f"the logs cannot be read: {store.fault}"
    if dataset is None or store.is_stuck:
        return "the logs are still being read"
    if dataset.is_empty:
        return dataset.why_empty()
    faults = [f"{item.root}: {item.fault}" for item in dataset.listings if item.fault]
    return (
        "; ".join(faults + [f"{root} has gone, or is empty" for root in dataset.vanished]) or None
    )
