"""Settings to the current Dataset: the one way in, for pages and commands alike."""

import gc
import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import msgspec
import polars as pl

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.memo import Memo, PartitionMemo
from clusteruse.organization import Organization
from clusteruse.profiles import ProfileCaches, Profiles
from clusteruse.settings import Allocation, OrganizationFiles, Settings
from clusteruse.sheets import Watched
from logparse import limits
from logparse.batch import Options
from logparse.catalog import Catalog
from logparse.files import cache as cache
from logparse.files.stored import CacheDamaged as CacheDamaged
from logparse.kinds import ACCOUNTS, JOBS, KINDS, SAMPLES
from logparse.parse_report import ParseReport
from logparse.profiles import PILOTS, RANKS
from logparse.segment import ParsedRows
from logparse.snapshots.reconcile import Snapshots

if TYPE_CHECKING:
    from clusteruse.anonymize.mask import Mask
    from clusteruse.organization.files import Listed
    from logparse.accounts.reconcile import Accounts
    from logparse.jobs.reconcile import Jobs

REFRESH_SECONDS = 2.0
_IDLE_SECONDS = 15.0  # data unchecked for longer is worth a short wait before it is shown
_STUCK_SECONDS = 30.0
_UNTRACKED_GPUS = (
    "The snapshots show GPUs in use and no job record does, so GPU-hours are not known. "
    "In slurm.conf, add gres/gpu to AccountingStorageTRES."
)


class _Held(NamedTuple):
    files: object  # while this is equal, so is the table
    table: ParseReport
    memo: Memo


class _Joined(NamedTuple):
    listed: "Listed | None"
    tree: "Accounts | None"
    organization: Organization
    fault: str | None


def _hides_gpus(jobs: "Jobs", snapshots: Snapshots) -> bool:
    """Whether the records all say 0 GPUs, over a time in which snapshots show some in use."""
    if "gpu_used" not in snapshots.samples or "gpus" not in jobs.recorded or jobs.most_gpus:
        return False
    first, newest = zip(*jobs.spans.values(), strict=True)
    slack = timedelta(hours=14 * (snapshots.zone != jobs.zone))
    covered = pl.col("time").is_between(min(first) - slack, max(newest) + slack)
    return bool(snapshots.samples.select((covered & (pl.col("gpu_used") > 0)).any()).item())


class Site:
    """Follows the logs for any number of viewers, who all get the same Dataset."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.progress = 0.0
        self.fault: str | None = None  # why the last refresh failed
        options = Options(settings.date_order, settings.columns, settings.fields)
        self._listed = Watched(settings.organization.paths, self._read_organization)
        grants = [Path(name) for name in [settings.charging.allocations] if name]
        self._granted = Watched(grants, self._read_allocations)
        self._sheets: list[Watched[Any]] = [self._listed, self._granted]
        self._organization: _Joined | None = None
        sheets = [path for each in self._sheets for path in each.paths]
        password = settings.mail.password_file if settings.mail else None
        sheets += [*settings.notices.paths, *map(Path, filter(None, [password]))]
        self._catalog = Catalog(settings.paths, options, settings.cache, no_logs=sheets)
        self._dataset: Dataset | None = None
        self._outdated = True
        self._held: dict[str, _Held] = {}
        self._memo, self._profile_caches = Memo(), ProfileCaches()
        self._partition_memo = PartitionMemo()
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._started = self._finished = -float("inf")

    def refresh(self, progress: Callable[[float], None] | None = None) -> Dataset:
        """Read what changed, on this thread."""
        try:
            try:
                return self._refreshed(progress)
            except CacheDamaged:
                self._catalog.check()
                return self._refreshed(progress)
        except limits.TooManyKeysInAll as error:
            told = limits.TooManyKeysInAll() if self.settings.anonymize else error  # names a file
            raise InputError(str(told)) from error

    def _refreshed(self, progress: Callable[[float], None] | None) -> Dataset:
        try:
            for sheet in self._sheets:
                self._outdated |= sheet.update()
        except InputError as error:
            raise InputError(self._told(str(error))) from error
        self._outdated |= self._catalog.update(progress)
        self._outdated |= any(held.table.is_outdated() for held in self._held.values())
        if self._dataset is None or self._outdated:
            self._dataset = self._reconciled()
            self._outdated = False
        return self._dataset

    @cached_property
    def _mask(self) -> "Mask | None":
        if not self.settings.anonymize:
            return None
        from clusteruse.anonymize.mask import Mask

        return Mask(self.settings)

    def _reconciled(self) -> Dataset:
        catalog, settings, mask = self._catalog, self.settings, self._mask
        (parsed, skipped), listings = catalog.lines(), catalog.listings
        if mask:
            skipped, listings = mask.skipped(skipped), mask.listings(listings)
            settings = mask.settings
        if granted := self._granted.contents:
            settings = msgspec.structs.replace(settings, allocations=settings.allocations + granted)
        held = {}
        for kind, rows in parsed.items():
            if rows.members or kind == SAMPLES:
                # A new sample every five minutes is no reason to go through millions of jobs again.
                files, known = (catalog.fingerprints(kind), list(rows.files)), self._held.get(kind)
                if known is None or known.files != files or known.table.is_outdated():
                    known = _Held(files, self._table(kind, rows), Memo())
                held[kind] = known
        self._held = held
        organization, fault = self._organized()
        faults = [each.fault for each in self._sheets if each.fault]
        faults += [fault] if fault and not self._listed.fault else []
        names = (os.path.basename(file.path) for listing in listings for file in listing.files)
        dataset = Dataset(
            {kind: each.table for kind, each in held.items()},
            {kind: each.memo for kind, each in held.items()},
            *(skipped, listings, catalog.vanished, settings),
            version=self._dataset.version + 1 if self._dataset else 0,
            origin=self.settings,
            profiles=Profiles(
                [listing.root for listing in listings],
                catalog.profiles(PILOTS),
                catalog.profiles(RANKS),
                mask.pseudonyms if mask else None,
                self._profile_caches,
            ),
            site_memo=self._memo,
            partition_memo=self._partition_memo,
            organization=organization,
            pseudonyms=mask.pseudonyms if mask else None,
            is_synthetic=any(name.startswith("synthetic-") for name in names),
            refused=tuple(map(self._told, faults)),
        )
        self._partition_memo.keep(dataset.jobs.partitions if dataset.jobs else ())
        if (jobs := dataset.jobs) and _hides_gpus(jobs, dataset.snapshots):
            dataset.tables[JOBS] = jobs.without_gpus(_UNTRACKED_GPUS)
        return dataset

    def _read_organization(self) -> "Listed | None":
        if self.settings.organization == OrganizationFiles():
            return None
        from clusteruse.organization.files import read_files

        return read_files(self.settings.organization)

    def _read_allocations(self) -> tuple[Allocation, ...]:
        if not self._granted.paths:
            return ()
        from clusteruse.allocation_sheet import read_allocations

        granted = read_allocations(self._granted.paths[0], self.settings)
        return self._mask.allocations(granted) if self._mask else granted

    def _organized(self) -> tuple[Organization, str | None]:
        """The files joined with Slurm's tree. If they do not fit, the last that did, and why."""
        held, last = self._held.get(ACCOUNTS), self._organization
        listed, tree = self._listed.contents, cast("Accounts | None", held and held.table)
        if last and last.listed is listed and last.tree is tree:
            return last.organization, last.fault
        organization, fault = Organization(), None
        try:
            if listed or tree:
                from clusteruse.organization.files import joined

                organization = joined(listed, tree)
                if self._mask:
                    organization = self._mask.organization(organization)
        except InputError as error:
            if last is None:
                raise InputError(self._told(str(error))) from error
            organization, fault = last.organization, str(error)
        self._organization = _Joined(listed, tree, organization, fault)
        return organization, fault

    def _told(self, fault: str) -> str:
        return self._mask.fault(fault) if self._mask else fault

    def _table(self, kind: str, rows: ParsedRows) -> ParseReport:
        zone, cluster, mask = self.settings.timezone, self.settings.cluster, self._mask
        if mask is None:
            return KINDS[kind].reconcile(rows, zone, cluster)
        return mask.table(kind, KINDS[kind].reconcile(mask.rows(kind, rows), zone, cluster))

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
