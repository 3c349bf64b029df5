"""Settings to the current samples: the one way in, for pages and commands alike."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from clusteruse.errors import InputError
from clusteruse.settings import Settings
from logparse import limits
from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.find import Listing, Skipped
from logparse.problems import REJECTED
from logparse.segment import SAMPLES
from logparse.snapshots.settle import Snapshots, settle

REFRESH_SECONDS = 2.0
_IDLE_SECONDS = 15.0  # data unchecked for longer is worth a short wait before it is shown
_STUCK_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class Dataset:
    """The logs at one moment. It never changes, so viewers can share it."""

    snapshots: Snapshots
    skipped: list[Skipped]
    listings: list[Listing]
    vanished: list[str]
    cluster: str | None  # the name for lines that give none
    version: int

    @property
    def is_empty(self) -> bool:
        return self.snapshots.samples.is_empty()

    def places(self) -> list[str]:
        """Where logs were looked for, and what was there."""
        return [
            f"{item.root} ({item.fault or count(len(item.files), 'file')})"
            for item in self.listings
        ]

    def why_empty(self) -> str:
        """One line, for the command line."""
        causes = [f"skipped {file}: {reason}" for file, reason in self.skipped]
        if rejected := self.snapshots.first(REJECTED):
            causes.insert(0, f"rejected {rejected[1]}")
        more = [f"and {len(causes) - 3:,} more"] if len(causes) > 3 else []
        return "; ".join([f"No logs found in {', '.join(self.places())}", *causes[:3], *more])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Store:
    """Follows the logs for any number of viewers, who all get the same Dataset."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.progress = 0.0
        self.fault: str | None = None  # why the last refresh failed
        options = Options(settings.date_order, settings.columns)
        self._catalog = Catalog(settings.paths, options, settings.cache)
        self._dataset: Dataset | None = None
        self._outdated = True
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._started = self._finished = -float("inf")

    def refresh(self, progress: Callable[[float], None] | None = None) -> Dataset:
        """Read what changed, on this thread."""
        try:
            self._outdated |= self._catalog.update(progress)
            if self._dataset is None or self._outdated:
                catalog, cluster = self._catalog, self.settings.cluster
                lines, skipped = catalog.lines()
                snapshots = settle(lines[SAMPLES], self.settings.timezone, cluster)
                version = self._dataset.version + 1 if self._dataset else 0
                self._dataset = Dataset(
                    snapshots, skipped, catalog.listings, catalog.vanished, cluster, version
                )
                self._outdated = False
        except limits.TooManyKeysInAll as error:
            raise InputError(str(error)) from error
        return self._dataset

    def current(self, wait: float = 0.0) -> Dataset | None:
        """The latest data, None until there is any. Starts a refresh where one is due.

        That runs on a thread of its own, so that a hung file server cannot hang the page.
        """
        with self._lock:
            unchecked = time.monotonic() - self._finished
            idle = self._worker is None or not self._worker.is_alive()
            if idle and unchecked > REFRESH_SECONDS:
                self._started = time.monotonic()
                self._worker = threading.Thread(target=self._refresh_behind, daemon=True)
                self._worker.start()
            worker = self._worker
        if worker and unchecked > _IDLE_SECONDS and (self._dataset is None or not self.is_stuck):
            worker.join(wait)
        return self._dataset

    @property
    def is_stuck(self) -> bool:
        running = self._worker is not None and self._worker.is_alive()
        return running and time.monotonic() - self._started > _STUCK_SECONDS

    def _refresh_behind(self) -> None:
        try:
            before = self._dataset and self._dataset.version
            if self.refresh(lambda done: setattr(self, "progress", done)).version != before:
                # Python cannot see how large a frame is, and would let old ones lie in cycles.
                gc.collect()
            self.fault = None
        except BaseException as error:  # a panic in Polars is no Exception
            self.fault = str(error) if isinstance(error, InputError) else repr(error)
        self._finished = time.monotonic()
