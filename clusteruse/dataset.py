"""The logs at one moment: all that pages, commands and routes may ask."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import polars as pl

from clusteruse.errors import InputError
from clusteruse.fields import Dimension, dimensions_of
from clusteruse.memo import Memo, PartitionMemo
from clusteruse.organization import Organization
from clusteruse.profiles import ProfileCaches, Profiles
from clusteruse.settings import Settings
from clusteruse.timeline import ACCOUNTING, SNAPSHOTS, Timeline
from clusteruse.timeline.runs import Runs
from clusteruse.timeline.snapshots import UNNAMED, SeriesName, SnapshotTimeline, timelines_in
from clusteruse.timeline.spans import cut, joined, spans_of
from clusteruse.windows import LATEST, Window
from clusteruse.words import count, listed
from logparse.batch import Options
from logparse.files.find import UNREADABLE, Listing, Skipped
from logparse.kinds import CAUSES, EVENTS, GPUS, JOBS, SAMPLES
from logparse.problems import REJECTED

if TYPE_CHECKING:
    from clusteruse.anonymize.pseudonyms import Pseudonyms
    from clusteruse.timeline.downtime import Downtime
    from clusteruse.viewers import Viewer
    from logparse.causes.reconcile import Causes
    from logparse.events.reconcile import Events
    from logparse.gpus.reconcile import Gpus
    from logparse.jobs.reconcile import Jobs
    from logparse.parse_report import ParseReport
    from logparse.snapshots.reconcile import Snapshots

_MOST_VIEWERS = 200  # whose Datasets are kept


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
    partition_memo: PartitionMemo = field(default_factory=PartitionMemo)  # and so does this
    memo: Memo = field(default_factory=Memo)  # for what rests on several kinds
    organization: Organization = field(default_factory=Organization)
    refused: tuple[str, ...] = ()  # why a file that the settings name, as edited, is not in use
    pseudonyms: "Pseudonyms | None" = None
    is_synthetic: bool = False  # told from the files, so that the demo's say so wherever they are
    # These are set by `for_viewer`.
    viewer: "Viewer | None" = None  # None for staff
    has_withheld_faults: bool = False  # whether staff are warned of some that may affect figures
    _public: "Dataset | None" = None  # what anybody may see
    _unmasked: Runs | None = None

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

    def for_viewer(self, login: str | None, accounts: frozenset[str] = frozenset()) -> "Dataset":
        """What someone who is not staff may see; with None, what anybody may.

        `accounts` are theirs on other clusters. No table is copied for any one viewer.
        """
        if self.viewer:
            raise ValueError("this Dataset is a viewer's already")
        recent = self.memo("viewers", lambda: Memo(_MOST_VIEWERS))
        if login is None:
            return self.memo("public", lambda: self._seen_by(None, frozenset()))
        return recent((login, accounts), lambda: self._seen_by(login, accounts))

    def accounts_of(self, login: str) -> frozenset[str]:
        """Those that someone has run jobs under, or leads."""

        def accounts() -> frozenset[str]:
            used = self._members.filter(user=(user := self._user(login)))["account"].drop_nulls()
            return frozenset([*used, *self.organization.led_by(user)])

        return self.memo("accounts", lambda: Memo(_MOST_VIEWERS))(login, accounts)

    def _user(self, login: str) -> str:
        return self.pseudonyms.of("user", login) if self.pseudonyms else login

    @property
    def _members(self) -> pl.DataFrame:
        """Each user, group and account that some run has together."""
        names = ("user", "group", "account")
        if not self.accounted:
            return pl.DataFrame(schema=dict.fromkeys(names, pl.Categorical))
        every = self._all_runs.distinct("members", pl.struct(names), pl.lit(True))
        return every.struct.unnest()

    @property
    def _all_runs(self) -> Runs:
        jobs = cast("Jobs", self.jobs)
        memos = self.memos[JOBS], self.partition_memo
        return Runs(jobs, tuple(jobs.spans), *memos, (), self.organization, self._unmasked)

    def _seen_by(self, login: str | None, elsewhere: frozenset[str]) -> "Dataset":
        from clusteruse import viewers

        viewer, users, whole = viewers.Viewer(), set[str](), self.organization
        if login is not None:
            user = self._user(login)
            leads = frozenset(whole.led_by(user))
            own = self.accounts_of(login) | elsewhere
            viewer = viewers.Viewer(user, own, leads, not own.issuperset(whole.with_children(*own)))
            users = {user, *self._members.filter(whole.under(leads))["user"].drop_nulls()}
            users.update(filter(None, map(whole.pi_of, leads)))
        tables, memos, partition_memo = {}, {}, PartitionMemo()
        for kind, table in self.tables.items():
            if kind == JOBS:
                # Its memos are this viewer's alone, and last until the runs or their rights change.
                recent = self.memos[kind]("viewers", lambda: Memo(_MOST_VIEWERS))
                memos[kind], partition_memo = recent(
                    (viewer, whole), lambda: (Memo(), PartitionMemo())
                )
                tables[kind] = cast(
                    "ParseReport", viewers.masked_jobs(cast("Jobs", table), viewer, whole)
                )
            elif public := self.memos[kind]("public", partial(viewers.public_table, kind, table)):
                tables[kind], memos[kind] = public, self.memos[kind]("public memo", Memo)
        is_unread = any(reason.startswith(UNREADABLE) for _, reason in self.skipped)
        faults = [self.vanished, *(each.fault for each in self.listings), self.refused, is_unread]
        return Dataset(
            *(tables, memos, [], [], []),
            viewers.public_settings(self.settings, viewer.accounts),
            *(self.version, self.origin, Profiles([], (), (), None, ProfileCaches())),
            partition_memo=partition_memo,
            organization=viewers.own_organization(whole, viewer, users),
            is_synthetic=self.is_synthetic,
            viewer=viewer,
            has_withheld_faults=any([*faults, *(each.warnings for each in self.tables.values())]),
            _public=None if login is None else self.for_viewer(None),
            _unmasked=self._all_runs if self.jobs else None,
        )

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
    def events(self) -> "Events | None":
        return cast("Events | None", self.tables.get(EVENTS))

    @property
    def gpus(self) -> "Gpus | None":
        return cast("Gpus | None", self.tables.get(GPUS))

    @property
    def dimensions(self) -> dict[str, Dimension]:
        """Every way to group its runs, with real names, and with the organization's own ways."""
        return dimensions_of(self.organization)

    @property
    def is_empty(self) -> bool:
        """No snapshots and no jobs. There may still be GPUs."""
        return self.snapshots.samples.is_empty() and not (self.jobs and self.jobs.spans)

    @property
    def has_gpus(self) -> bool:
        return self.gpus is not None and not self.gpus.rows.is_empty()

    @property
    def sampled(self) -> dict[SeriesName, SnapshotTimeline]:
        """The clusters and queues that have snapshots."""
        return self.memos[SAMPLES]("series", lambda: timelines_in(self.snapshots, self.settings))

    @cached_property
    def accounted(self) -> dict[str, list[str | None]]:
        """For each cluster that has accounting, what its records call it."""
        recorded = list(self.jobs.spans) if self.jobs else []
        sampled = {name.cluster for name in self.sampled}
        unnamed = self.settings.cluster or UNNAMED
        if len(recorded) == 1:
            # One of each is one cluster, unless both kinds of log name theirs, and differently.
            if len(sampled) == 1 and (recorded == [None] or sampled == {unnamed}):
                return {sampled.pop(): recorded}
            if not sampled and self.settings.cluster:
                return {unnamed: recorded}
        clusters: dict[str, list[str | None]] = {}
        for name in recorded:
            clusters.setdefault(name or unnamed, []).append(name)
        return dict(sorted(clusters.items()))

    @property
    def series(self) -> list[SeriesName]:
        names = {*self.sampled, *map(SeriesName, self.accounted)}
        return sorted(names, key=lambda name: (name.cluster, name.queue or ""))

    def sources_of(self, name: SeriesName) -> list[str]:
        held = {
            SNAPSHOTS: name in self.sampled,
            ACCOUNTING: name.queue is None and name.cluster in self.accounted,
        }
        return [source for source, there in held.items() if there]

    def choose(self, cluster: str | None = None, queue: str | None = None) -> SeriesName:
        """The series that the user means. Series are never merged, so a doubt is an error."""
        if self.is_empty:
            raise InputError(self.why_empty())
        clusters = list(dict.fromkeys(name.cluster for name in self.series))
        if cluster is None:
            sampled = {name.cluster for name in self.sampled}
            meant, usual = sampled if len(sampled) == 1 else clusters, self.settings.cluster
            cluster = next(iter(meant)) if len(meant) == 1 else usual if usual in clusters else None
        if (cluster := self._own_name(cluster)) not in clusters:
            cause = f"no cluster {cluster!r}" if cluster else "several clusters"
            raise InputError(
                f"the logs hold {cause}; pick with --cluster from: {self._listed(clusters)}"
            )
        names = [name for name in self.series if name.cluster == cluster]
        for name in names:
            if name.queue == queue or (queue is None and len(names) == 1):
                return name
        cause = f"no queue {queue!r}" if queue else "no lines for the whole cluster"
        queues = listed([name.queue for name in names if name.queue])
        advice = f"; pick with --queue from: {queues}" if queues else ""
        raise InputError(f"the logs hold {cause}{advice}")

    def runs(self, cluster: str | None = None) -> Runs:
        """The runs of one cluster, or of all."""
        clusters, cluster = self.accounted, self._own_name(cluster)
        if cluster is None and self.settings.is_named and self.settings.cluster in clusters:
            cluster = self.settings.cluster
        if self.jobs is None or not clusters:
            raise InputError(self.why_empty("job accounting"))
        if cluster is not None and cluster not in clusters:
            raise InputError(
                f"the accounting holds no cluster {cluster!r}; pick from: {self._listed(clusters)}"
            )
        recorded = clusters[cluster] if cluster else self.jobs.spans
        return replace(self._all_runs, clusters=tuple(recorded))

    def timeline(self, name: SeriesName, source: str | None = None) -> Timeline:
        """A series over time, from both of its sources unless `source` picks one."""
        if self._public:  # a timeline names nobody, so viewers share one
            return self._public.timeline(name, source)
        sources = self.sources_of(name)
        if source is not None and source not in sources:
            raise InputError(f"the logs hold no {source} for {name.title}")
        used = (source,) if source else tuple(sources)
        return self.memo((name, used), lambda: self._timeline(name, used))

    def _timeline(self, name: SeriesName, sources: tuple[str, ...]) -> Timeline:
        snapshots = self.sampled.get(name)
        if ACCOUNTING not in sources:
            return Timeline(name, snapshots, None)
        # Not at the top: a site with snapshots alone is spared loading NumPy.
        from clusteruse.timeline.accounting import AccountingTimeline, capacity_of

        runs, given = self.runs(name.cluster), self.settings.capacity
        own = [size for size in given if size.cluster in {name.cluster, *runs.clusters} - {None}]
        sizes = own or [size for size in given if size.cluster is None]
        capacity = capacity_of(runs, sizes, snapshots.as_logged if snapshots else None)
        if (downtime := self._downtime(runs)) and "cores" not in dict(self.settings.flags):
            capacity = downtime.sizes(capacity)
        accounting = AccountingTimeline(runs, capacity, self._pulled(runs))
        snapshots = snapshots if SNAPSHOTS in sources else None
        if snapshots and downtime:
            snapshots = downtime.without_unanswered(snapshots, accounting.pulled)
        return Timeline(name, snapshots, accounting, downtime)

    def _downtime(self, runs: Runs) -> "Downtime | None":
        """What slurmdbd recorded of these runs' cluster. Its times are UTC, so theirs must be."""
        if self.events is None or runs.clock.zone is None:
            return None
        from clusteruse.timeline.downtime import Downtime

        def downtime(events: pl.DataFrame) -> Downtime | None:
            own = events.filter(runs.of_these_clusters).drop_nulls("start")
            return Downtime(own) if own.height else None

        return self.memos[EVENTS](runs.clusters, partial(downtime, self.events.rows))

    def _pulled(self, runs: Runs) -> pl.DataFrame:
        """The spans for which the collector has pulled all of these runs."""
        collectors = self.events.collectors if self.events and runs.clock.zone else []
        spans = [Window(*c.pulled) for c in collectors if c.pulled and c.cluster in runs.clusters]
        if not spans:
            return spans_of()
        # Before the first run, slurmdbd may have purged them.
        return cut(joined(spans_of(*spans)), Window(runs.first, LATEST))

    def _listed(self, clusters: Iterable[str]) -> str:
        return listed([self.settings.full_name(name) for name in clusters])

    def _own_name(self, cluster: str | None) -> str | None:
        """A cluster may also be asked for by its full name, or by the name in its records."""
        if cluster and self.settings.is_named and cluster != self.settings.cluster:
            cluster = cluster.removeprefix(f"{self.settings.cluster}/")
        known = self.accounted.items()
        return next((name for name, recorded in known if cluster and cluster in recorded), cluster)

    def source_line(self, file: str, line: int, job: str | None = None) -> str | None:
        """The record that starts on a line. `job` is its id, for JSON with several to a line.

        None if its file has changed, and always with `anonymize` or for a viewer who is not staff.
        """
        from logparse.jobs.source import source_record

        settings = self.settings
        options = Options(settings.date_order, settings.columns, settings.fields)
        if settings.anonymize or self.viewer:
            return None
        return source_record(self.listings, file, line, options, job)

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
        if self.viewer:
            return f"No {wanted} found"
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
