"""The logs at one moment: all that pages, commands and routes may ask."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import polars as pl

from clusteruse.memo import Memo
from clusteruse.profiles import Profiles
from clusteruse.settings import Settings
from clusteruse.words import count
from logparse.files.find import Listing, Skipped
from logparse.kinds import CAUSES, GPUS, JOBS, SAMPLES
from logparse.problems import REJECTED

if TYPE_CHECKING:
    from logparse.causes.reconcile import Causes
    from logparse.gpus.reconcile import Gpus
    from logparse.jobs.reconcile import Jobs
    from logparse.parse_report import ParseReport
    from logparse.snapshots.reconcile import Snapshots


@dataclass(frozen=True, eq=False)
class Dataset:
    """The logs at one moment. It never changes, so viewers can share it."""

    tables: dict[str, "ParseReport"]  # by kind of data; a kind that no file holds is absent
    # By kind of data too. Each passes to the next Dataset for as long as its table is the same.
    memos: dict[str, Memo]
    skipped: list[Skipped]
    listings: list[Listing]
    vanished: list[str]
    settings: Settings  # with `anonymize`, its allocations have the accounts' pseudonyms
    version: int
    origin: Settings  # as its Site was given them: for finding that Site, and never to show
    profiles: Profiles  # pilot sessions and the ranks of training jobs
    site_memo: Memo = field(default_factory=Memo)  # passes to each later Dataset of its Site
    memo: Memo = field(default_factory=Memo)  # for what rests on several kinds

    @classmethod
    def of_profiles(cls, settings: Settings) -> "Dataset":
        """A Dataset with no tables, for the commands that read profiles and must parse no logs."""
        shown, pseudonyms = settings, None
        if settings.anonymize:
            from clusteruse.anonymize.mask import Mask

            mask = Mask(settings)
            shown, pseudonyms = mask.settings, mask.pseudonyms
        profiles = Profiles.under(settings.logs, pseudonyms)
        return cls({}, {}, [], [], [], shown, version=0, origin=settings, profiles=profiles)

    @property
    def snapshots(self) -> "Snapshots":
        return cast("Snapshots", self.tables[SAMPLES])

    @property
    def jobs(self) -> "Jobs | None":
        return cast("Jobs | None", self.tables.get(JOBS))

    @property
    def causes(self) -> "Causes | None":
        return cast("Causes | None", self.tables.get(CAUSES))

    @property
    def gpus(self) -> "Gpus | None":
        return cast("Gpus | None", self.tables.get(GPUS))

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
    def counts(self) -> dict[str, int]:
        """What became of the lines of every kind."""
        return {
            key: sum(kind.counts[key] for kind in self.tables.values())
            for key in self.snapshots.counts
        }

    @property
    def problems(self) -> pl.DataFrame:
        return pl.concat(kind.problems for kind in self.tables.values())

    def first(self, problem: str) -> tuple[int, str] | None:
        found = [first for kind in self.tables.values() if (first := kind.first(problem))]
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
            "pilot sessions": self.profiles.has_pilots and "pilots",
            "rank profiles": self.profiles.has_ranks and "ranks",
        }
        for what, command in others.items():
            if command and self.is_empty:
                wanted = "snapshots or job accounting" if wanted == "logs" else wanted
                causes.insert(0, f"for the {what} there, run `clusteruse {command}`")
        more = [f"and {len(causes) - 3:,} more"] if len(causes) > 3 else []
        return "; ".join([f"No {wanted} found in {', '.join(self.places())}", *causes[:3], *more])
