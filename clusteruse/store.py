"""Settings to the current data: the one way in, for pages and commands alike."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from clusteruse.errors import InputError
from clusteruse.settings import Settings
from clusteruse.words import count
from logparse import limits, plausible
from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.find import Found, Listing, Skipped
from logparse.ledger import Ledger
from logparse.problems import REJECTED
from logparse.profiles import PILOTS, RANKS
from logparse.segment import CAUSES, GPUS, JOBS, SAMPLES, Lines
from logparse.snapshots.settle import Snapshots, settle

if TYPE_CHECKING:
    from clusteruse.anonymize.mask import Mask
    from logparse.causes.settle import Causes
    from logparse.gpus.settle import Gpus
    from logparse.jobs.settle import Jobs

REFRESH_SECONDS = 2.0
_IDLE_SECONDS = 15.0  # data unchecked for longer is worth a short wait before it is shown
_STUCK_SECONDS = 30.0
_UNTRACKED_GPUS = (
    "The snapshots show GPUs in use and no job record does, so GPU-hours are not known. "
    "In slurm.conf, add gres/gpu to AccountingStorageTRES."
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The logs at one moment. It never changes, so viewers can share it."""

    snapshots: Snapshots
    jobs: "Jobs | None"  # None where no file is accounting
    causes: "Causes | None"
    skipped: list[Skipped]
    listings: list[Listing]
    vanished: list[str]
    settings: Settings  # with `anonymize`, its allocations have the accounts' pseudonyms
    version: int
    origin: Settings  # as its store was given them: for finding that store, and never to show
    gpus: "Gpus | None" = None  # None where no file is about GPUs
    # Where the profiles of single jobs lie, under their real names. They are read when shown.
    pilots: tuple[Found, ...] = ()
    ranks: tuple[Found, ...] = ()

    @property
    def is_empty(self) -> bool:
        """No snapshots and no jobs. There may still be GPUs."""
        return self.snapshots.samples.is_empty() and not (self.jobs and self.jobs.spans)

    @property
    def has_gpus(self) -> bool:
        return self.gpus is not None and not self.gpus.rows.is_empty()

    @property
    def files(self) -> list[str]:
        return [found.path for listing in self.listings for found in listing.files]

    @property
    def ledgers(self) -> list[Ledger]:
        return [self.snapshots, *filter(None, (self.jobs, self.causes, self.gpus))]

    @property
    def counts(self) -> dict[str, int]:
        """What became of the lines of every kind."""
        return {
            key: sum(kind.counts[key] for kind in self.ledgers) for key in self.snapshots.counts
        }

    @property
    def problems(self) -> pl.DataFrame:
        return pl.concat(kind.problems for kind in self.ledgers)

    def first(self, problem: str) -> tuple[int, str] | None:
        found = [first for kind in self.ledgers if (first := kind.first(problem))]
        return (sum(number for number, _ in found), found[0][1]) if found else None

    def places(self) -> list[str]:
        """Where logs were looked for, and what was there."""

        def held(item: Listing) -> str:
            folders = f" and {count(len(item.folders), 'profile folder')}" if item.folders else ""
            return item.fault or count(len(item.files), "file") + folders

        return [f"{item.root} ({held(item)})" for item in self.listings]

    def why_empty(self, wanted: str = "logs") -> str:
        """One line, for the command line."""
        causes = [f"skipped {file}: {reason}" for file, reason in self.skipped]
        if rejected := self.first(REJECTED):
            causes.insert(0, f"rejected {rejected[1]}")
        if self.jobs and self.jobs.kept_as["steps"] and not self.jobs.spans:
            causes.insert(0, "the rows are all job steps, as 123.0 is; export their jobs too")
        others = {
            "GPU readings": self.has_gpus and "gpus",
            "pilot sessions": self.pilots and "pilots",
            "rank profiles": self.ranks and "ranks",
        }
        for what, command in others.items():
            if command and self.is_empty:
                wanted = "snapshots or job accounting" if wanted == "logs" else wanted
                causes.insert(0, f"for the {what} there, run `clusteruse {command}`")
        more = [f"and {len(causes) - 3:,} more"] if len(causes) > 3 else []
        return "; ".join([f"No {wanted} found in {', '.join(self.places())}", *causes[:3], *more])


def _hides_gpus(jobs: "Jobs", snapshots: Snapshots) -> bool:
    """Whether the records all say 0 GPUs, over a time in which snapshots show some in use."""
    if "gpu_used" not in snapshots.samples or "gpus" not in jobs.recorded or jobs.most_gpus:
        return False
    first, newest = zip(*jobs.spans.values(), strict=True)
    slack = timedelta(hours=14 * (snapshots.zone != jobs.zone))
    covered = pl.col("time").is_between(min(first) - slack, max(newest) + slack)
    return bool(snapshots.samples.select((covered & (pl.col("gpu_used") > 0)).any()).item())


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
        self._job_files: object = None
        self._all_jobs: Jobs | None = None
        self._gpuless_jobs: Jobs | None = None
        self._gpu_files: object = None
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._started = self._finished = -float("inf")

    def refresh(self, progress: Callable[[float], None] | None = None) -> Dataset:
        """Read what changed, on this thread."""
        try:
            self._outdated |= self._catalog.update(progress)
            ledgers = self._dataset.ledgers if self._dataset else []
            if any(kind.recheck and kind.recheck <= plausible.latest() for kind in ledgers):
                self._outdated, self._job_files, self._gpu_files = True, (), ()
            if self._dataset is None or self._outdated:
                self._dataset = self._settled()
                self._outdated = False
        except limits.TooManyKeysInAll as error:
            told = limits.TooManyKeysInAll() if self.settings.anonymize else error  # names a file
            raise InputError(str(told)) from error
        return self._dataset

    @cached_property
    def _mask(self) -> "Mask | None":
        if not self.settings.anonymize:
            return None
        from clusteruse.anonymize.mask import Mask

        return Mask(self.settings)

    def _settled(self) -> Dataset:
        catalog, settings, before = self._catalog, self.settings, self._dataset
        (lines, skipped), listings = catalog.lines(), catalog.listings
        if mask := self._mask:
            lines = {kind: mask.lines(each) for kind, each in lines.items()}
            skipped, listings = mask.skipped(skipped), mask.listings(listings)
            settings = mask.settings
        snapshots = settle(lines[SAMPLES], settings.timezone, settings.cluster)
        # A new sample every five minutes is no reason to go through millions of jobs again.
        job_files = catalog.fingerprints(JOBS) if lines[JOBS].members else None
        if not before or job_files != self._job_files:
            self._all_jobs, self._gpuless_jobs = self._jobs(lines[JOBS]), None
        jobs = self._all_jobs
        if jobs and _hides_gpus(jobs, snapshots):
            jobs = self._gpuless_jobs = self._gpuless_jobs or jobs.without_gpus(_UNTRACKED_GPUS)
        gpu_files = catalog.fingerprints(GPUS) if lines[GPUS].members else None
        gpus = before.gpus if before and gpu_files == self._gpu_files else self._gpus(lines[GPUS])
        self._job_files, self._gpu_files = job_files, gpu_files
        version = before.version + 1 if before else 0
        causes = self._causes(lines[CAUSES])
        return Dataset(
            *(snapshots, jobs, causes, skipped, listings, catalog.vanished, settings, version),
            origin=self.settings,
            gpus=gpus,
            pilots=catalog.profiles(PILOTS),
            ranks=catalog.profiles(RANKS),
        )

    def _gpus(self, lines: Lines) -> "Gpus | None":
        if not lines.members:
            return None
        from logparse.gpus import settle

        hidden = self._mask.gpu_users(lines) if self._mask else lines
        return settle.settle(hidden, self.settings.timezone)

    def _causes(self, lines: Lines) -> "Causes | None":
        if not lines.members:
            return None
        from logparse.causes import settle

        causes = settle.settle(lines, self.settings.timezone)
        return self._mask.causes(causes) if self._mask else causes

    def _jobs(self, lines: Lines) -> "Jobs | None":
        if not lines.members:
            return None
        from logparse.jobs import settle

        if mask := self._mask:
            return mask.job_names(settle.settle(mask.records(lines), self.settings.timezone))
        return settle.settle(lines, self.settings.timezone)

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
            # A library's message may quote the value that it choked on.
            unforeseen = type(error).__name__ if self.settings.anonymize else repr(error)
            self.fault = str(error) if isinstance(error, InputError) else unforeseen
        self._finished = time.monotonic()
